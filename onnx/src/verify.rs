//! Checking that every backend of a machine gives a model the same bits.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::thread::available_parallelism;

use samebits::{
    AnyBackend, CompileOptions, CpuBackend, Digest, InstructionSet, SubnormalWatch, Subnormals,
    ThreadedCpuBackend,
};
#[cfg(feature = "gpu")]
use samebits::{GpuBackend, GpuMode, GpuOptions, IntegerUnit};

use crate::error::{Error, Result, invalid};
use crate::graph::Node;
use crate::model::Model;
use crate::pass::Pass;
use crate::scope::Scope;
use crate::value::Value;

/// Each instruction set and integer unit, several thread counts, and each adapter in each of its modes, with a
/// name of one word. An adapter in software takes minutes for a large model, so `takes_software` is asked, with its name.
#[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
pub fn every_backend(takes_software: impl Fn(&str) -> bool) -> Result<Vec<(String, AnyBackend)>> {
    let mut all = vec![("cpu".into(), CpuBackend.into())];
    for set in InstructionSet::available() {
        let backend = ThreadedCpuBackend::new(NonZeroUsize::MIN)?.with_instruction_set(set)?;
        all.push((format!("cpu:{set}"), backend.clone().into()));
        for unit in backend.integer_units().into_iter().rev().skip(1) {
            all.push((
                format!("cpu:{set}:{unit}"),
                backend.clone().with_integer_limit(unit).into(),
            ));
        }
    }
    let cores = available_parallelism().map_or(1, NonZeroUsize::get);
    let mut counts = vec![2, 3, cores.div_ceil(2), cores];
    counts.sort_unstable();
    counts.dedup();
    for threads in counts.into_iter().filter(|&threads| threads > 1) {
        all.push((format!("threaded:{threads}"), format!("threaded:{threads}").parse()?));
    }
    #[cfg(feature = "gpu")]
    for (number, adapter) in GpuBackend::adapters().into_iter().enumerate() {
        if adapter.is_software() && !takes_software(adapter.name()) {
            continue;
        }
        let options = GpuOptions::new().adapter(adapter);
        let best = GpuBackend::with_options(&options)?;
        let unit = IntegerUnit::DotProduct;
        let lesser = (best.integer_unit() > unit)
            .then(|| GpuBackend::with_options(&options.clone().integer_limit(unit)));
        let lesser = lesser
            .transpose()?
            .map(|gpu| (format!("gpu{number}:{}:{unit}", gpu.mode()), gpu.into()));
        let emulated = (best.mode() == GpuMode::Native)
            .then(|| GpuBackend::with_options(&options.mode(GpuMode::Emulated)));
        for gpu in [best].into_iter().chain(emulated.transpose()?) {
            all.push((format!("gpu{number}:{}", gpu.mode()), gpu.into()));
        }
        all.extend(lesser);
    }
    Ok(all)
}

impl Model {
    /// The nodes whose arithmetic meets subnormal `f32` on these inputs, in order. If there is none, a GPU that takes
    /// subnormals for zeros gives the CPU's bits. It runs node by node on one thread, many times slower than a session, and keeps every node's result.
    pub fn subnormals(&self, inputs: &[(&str, Value)]) -> Result<Vec<(String, Subnormals)>> {
        let (watch, found) = (SubnormalWatch::new(), RefCell::new(Vec::new()));
        let observer = |node: &Node, _: &Scope| {
            let seen = Some(watch.take()).filter(|&seen| seen != Subnormals::None);
            found.borrow_mut().extend(seen.map(|seen| (node.to_string(), seen)));
            Ok(())
        };
        let pass = Pass { observer: Some(&observer), ..Pass::on(&watch) };
        let overridable = self.overridable_inputs().iter().zip(&self.interface.overridable_ids);
        let given =
            overridable.filter(|(input, _)| inputs.iter().any(|(name, _)| *name == input.name));
        let (signatures, ids): (Vec<_>, Vec<_>) =
            given.map(|(input, &id)| (input.clone(), id)).unzip();
        let schedule = self.schedule_overriding(&ids);
        pass.graph(&schedule, pass.admit(&[self.inputs(), &signatures].concat(), inputs)?)?;
        Ok(found.into_inner())
    }

    /// Runs it on each of `backends`, such as [`every_backend`], and returns the outputs' digests. If they
    /// differ, the error is [`Error::Disagreement`]. `report` is given each backend's name and digests in
    /// turn, and an error of its own ends the check.
    pub fn verify<E: From<Error>>(
        &self,
        inputs: &[(&str, Value)],
        backends: &[(String, AnyBackend)],
        options: &CompileOptions,
        mut report: impl FnMut(&str, &[Digest]) -> Result<(), E>,
    ) -> Result<Vec<Digest>, E> {
        let mut first = None;
        let mut faults = Vec::new();
        for (name, backend) in backends {
            let digests = || -> Result<Vec<_>> {
                self.compile_with(backend, options)?
                    .run(inputs)?
                    .iter()
                    .map(Value::try_digest)
                    .collect()
            };
            let found = digests().map_err(|error| error.at(format_args!("on {name}")))?;
            report(name, &found)?;
            if *first.get_or_insert_with(|| found.clone()) != found {
                let [expected, found] = [&backends[0].1, backend]
                    .map(|backend| self.compile_with(backend, options)?.trace(inputs));
                let place = match expected?.first_difference(&found?) {
                    Some(step) => format!("first at {step}"),
                    None => "although the steps agree when they run one by one".into(),
                };
                faults.push(format!("{name} differs from {}, {place}", backends[0].0));
            }
        }
        if !faults.is_empty() {
            return Err(Error::Disagreement { reason: faults.join("; ") }.into());
        }
        Ok(first.ok_or_else(|| invalid!("there is no backend to verify"))?)
    }
}
