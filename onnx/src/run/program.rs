//! One part of a graph, compiled for the shapes that it is given and the values that the host reads.

use samebits::{Backend, CompileOptions, InputBuffer, Pipeline, Recorder, Workspace};

use super::{Event, Observer};
use crate::array::{Array, Data, Item, map_tensor, with_tensor};
use crate::error::Result;
use crate::graph::{Context, Part, Schedule, ValueId};
use crate::lowering::{Lowerer, check_guards, literals};
use crate::scope::Scope;

/// A constant that is larger is known by its address, and not by its values.
const MOST_COMPARED: usize = 64;
/// Roughly what a pipeline keeps for each step.
const STEP_BYTES: usize = 2048;

/// All that a compilation depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Vec<u64>);

pub struct Program {
    pub pipeline: Pipeline,
    /// Each array here is a folded constant, or stands for the next output of the pipeline.
    exports: Vec<(ValueId, Item)>,
    /// For each of the pipeline's first outputs, which must be false: its node's index, and the message.
    guards: Vec<(usize, String)>,
    /// The constants whose addresses are in its key, which no others may take.
    _pinned: Vec<Array>,
    /// The memory that it does not share with other programs.
    pub bytes: usize,
}

/// What a part imports, and whether the host reads it. What is folded for the whole model is left out.
fn imports<'a>(
    part: &'a Part,
    scope: &'a Scope,
) -> impl Iterator<Item = (ValueId, Option<&'a Item>, bool)> {
    part.imports.iter().map(|(&id, &is_read)| (id, scope.values.get(&id), is_read))
}

fn is_compiled_in(array: &Array, is_read: bool) -> bool {
    is_read || array.is_constant
}

pub fn key(schedule: &Schedule, part: usize, scope: &Scope) -> Result<Key> {
    let mut words = vec![schedule.id, part as u64];
    for (_, item, is_read) in imports(&schedule.parts[part], scope) {
        words.push(match item {
            None => 0,
            Some(Item::Absent) => 1,
            Some(Item::Tensor(_)) => 2,
            Some(Item::Sequence(arrays)) => 3 + arrays.len() as u64,
        });
        for array in item.into_iter().flat_map(Item::arrays) {
            words.extend([
                array.data_type as u64,
                array.is_constant.into(),
                array.has_fixed_shape.into(),
                array.bytes.is_some().into(),
                array.rank() as u64,
            ]);
            words.extend(array.order.iter().chain(array.data.shape()).map(|&number| number as u64));
            match &array.data {
                _ if !is_compiled_in(array, is_read) => {}
                data if array.is_constant && array.len() > MOST_COMPARED => {
                    words.push(
                        with_tensor!(data, |tensor| tensor.try_data()?.as_ptr().addr() as u64)
                    );
                }
                Data::Float(_) | Data::Double(_) => {
                    words.extend(array.read_doubles()?.into_iter().map(f64::to_bits))
                }
                _ => words.extend(array.read_longs()?.into_iter().map(i64::cast_unsigned)),
            }
        }
    }
    Ok(Key(words))
}

impl Program {
    pub fn new(
        schedule: &Schedule,
        part: usize,
        outer: &Scope,
        recorder: Recorder,
        backend: &dyn Backend,
        options: &CompileOptions,
    ) -> Result<Self> {
        let part = &schedule.parts[part];
        let literals = literals(schedule);
        let mut lowerer =
            Lowerer::new(schedule, &literals.values, &part.recorded, part.exports.iter().copied());
        let mut pinned = Vec::new();
        let mut ports = 0..;
        for (id, item, is_read) in imports(part, outer) {
            let import = |array: &Array| {
                pinned.extend(array.is_constant.then(|| array.clone()));
                match (is_compiled_in(array, is_read), schedule.input_names.get(&id)) {
                    (true, _) => Ok(array.clone()),
                    (false, Some(name)) => array.placeholder(&recorder, name),
                    (false, None) => {
                        array.placeholder(&recorder, &format!("#{}", ports.next().unwrap_or(0)))
                    }
                }
            };
            lowerer
                .scope
                .values
                .extend(item.map(|item| item.try_map(import)).transpose()?.map(|item| (id, item)));
        }

        let mut guards = Vec::new();
        let mut outputs = 0;
        let mut output = |data: &Data| {
            outputs += 1;
            with_tensor!(data, |tensor| recorder.output(&outputs.to_string(), tensor))
        };
        for &index in part.recorded.iter().filter(|&&index| !literals.is_folded[index]) {
            recorder.label(&schedule.graph.nodes[index].to_string());
            for (flag, reason) in lowerer.apply(index, &recorder, Context::default())? {
                output(&flag.into())?;
                guards.push((index, reason));
            }
        }
        let exports =
            part.exports.iter().filter_map(|id| Some((*id, lowerer.scope.values.remove(id)?)));
        let exports: Vec<_> = exports.collect();
        let mut bytes = 0;
        for array in exports.iter().flat_map(|(_, item)| item.arrays()) {
            if array.is_folded() { bytes += array.bytes() } else { output(&array.data)? }
        }
        drop(lowerer);
        let pipeline = recorder.finish().compile_with(backend, options)?;

        let mut weights: Vec<_> =
            part.recorded.iter().flat_map(|&index| schedule.graph.nodes[index].reads()).collect();
        weights.sort_unstable();
        weights.dedup();
        let weights =
            weights.iter().filter_map(|id| literals.values.get(id)).flat_map(Item::arrays);
        let shared = weights.chain(&pinned).map(Array::bytes).sum();
        // A CPU also keeps a packed copy of weights.
        bytes += 2 * pipeline.constant_bytes().saturating_sub(shared)
            + STEP_BYTES * (pipeline.steps().len() + 1);
        Ok(Self { pipeline, exports, guards, _pinned: pinned, bytes })
    }

    /// Returns the part's exports.
    pub fn run(
        &self,
        workspace: &mut Workspace,
        schedule: &Schedule,
        part: &Part,
        scope: &Scope,
        observer: Observer,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<(ValueId, Item)>> {
        let mut inputs: Vec<InputBuffer> = Vec::new();
        for (_, item, is_read) in imports(part, scope) {
            let arrays = item
                .into_iter()
                .flat_map(Item::arrays)
                .filter(|array| !is_compiled_in(array, is_read));
            inputs.extend(arrays.map(|array| match &array.bytes {
                Some(bytes) => bytes.into(),
                None => with_tensor!(&array.data, |tensor| InputBuffer::from(tensor)),
            }));
        }
        if self.pipeline.outputs().is_empty() {
            return Ok(self.exports.clone());
        }
        observer(Event::Pipeline(&self.pipeline, &inputs))?;
        let outputs = workspace.run_to_host(&inputs, is_cancelled)?;
        for (index, (node, reason)) in self.guards.iter().enumerate() {
            check_guards(vec![(outputs.get(index)?, reason.clone())])
                .map_err(|error| error.at(&schedule.graph.nodes[*node]))?;
        }
        let mut next = self.guards.len();
        let mut filled = |array: &Array| {
            if array.is_folded() {
                return Ok(array.clone());
            }
            next += 1;
            Ok(array.with_data(map_tensor!(&array.data, |_like| outputs.get(next - 1)?)))
        };
        self.exports.iter().map(|(id, item)| Ok((*id, item.try_map(&mut filled)?))).collect()
    }
}
