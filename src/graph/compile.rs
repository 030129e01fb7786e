//! Compiling a graph to a program. Each pass visits a node once, so the time is linear in the
//! graph.

use std::sync::Arc;

use super::evaluate::quantizing;
use super::fixed_steps::FixedSteps;
use super::formulas::Producers;
use super::pipeline::Compiled;
use super::placement::place;
use super::reports::Savings;
use super::rewriter::GraphRewriter;
use super::{
    Graph, Node, Pipeline, Port, Step, Work, epilogues, formulas, narrowing, requantizing, views,
};
use crate::error::Result;
use crate::plan::{
    Argument, Contraction, DotKind, Execute, Input, Instruction, Layout, Location, Origin, Plan,
    Program, Replay, StridedCopy, Winograd, check_float_mode,
};

/// With fewer input channels, Winograd's transforms cost more than they save.
const LEAST_WINOGRAD_CHANNELS: usize = 8;
/// A constant formula or broadcast with this many results, of far fewer values, is a mask or the like. Its readers
/// compute it in passing for less than it costs to store and to read.
const LEAST_RECOMPUTED: usize = 1 << 16;

/// The options of [`Graph::compile_with`].
///
/// ```
/// let options = samebits::CompileOptions::new().winograd(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompileOptions {
    /// Whether each convolution that can take [`ConvAlgorithm::Winograd`](crate::ConvAlgorithm), and
    /// has at least eight input channels, does. This changes the bits, alike on every backend.
    pub winograd: bool,
}

impl CompileOptions {
    /// The defaults, which keep the bits of eager calls.
    pub fn new() -> Self {
        Self::default()
    }

    /// With Winograd's algorithm, or without.
    #[must_use]
    pub fn winograd(self, winograd: bool) -> Self {
        Self { winograd }
    }
}

impl Graph {
    /// `host` works out tables.
    pub(crate) fn compile_for(
        &self,
        executor: Box<dyn Replay>,
        host: &dyn Execute,
        options: &CompileOptions,
    ) -> Result<Pipeline> {
        check_float_mode()?;
        let count =
            |nodes: &[Node]| nodes.iter().filter(|node| matches!(node, Node::Work(_))).count();
        let mut graph = GraphRewriter::new(self);
        let live = count(&graph.nodes);
        if options.winograd {
            for node in 0..graph.nodes.len() {
                graph.rewrite(node, |_, work| by_winograd(work));
            }
        }
        // Views are fused before constant folding, which would write a broadcast constant out in
        // full.
        fuse_formulas(&mut graph, Producers::Views, &*executor);
        let unfolded = count(&graph.nodes);
        fold_constants(&mut graph, &*executor)?;
        let folded = unfolded - count(&graph.nodes);
        for node in 0..graph.nodes.len() {
            while graph.rewrite(node, views::reading_in_place) {}
            graph.rewrite(node, views::into_attention);
            graph.rewrite(node, formulas::with_scalars);
            graph.rewrite(node, epilogues::fuse_into_contraction);
        }
        let multiplies_codes = |node| {
            graph.work(node).is_some_and(|work| matches!(work.plan, Plan::ByteContraction(_)))
        };
        let narrowed = (0..graph.nodes.len())
            .any(multiplies_codes)
            .then(|| narrowing::narrowed(self, &graph.nodes, host));
        if let Some(narrowed) = &narrowed {
            graph = GraphRewriter::new(narrowed);
            fuse_requantizations(&mut graph, &*executor, host);
        }
        fuse_formulas(&mut graph, Producers::ViewsAndMaps, &*executor);
        for node in 0..graph.nodes.len() {
            graph.rewrite(node, views::as_a_map);
        }
        let savings = Savings {
            dead: count(&self.nodes) - live,
            folded,
            fused: (live - folded).saturating_sub(count(&graph.nodes)),
        };

        let (program, steps) =
            narrowed.as_ref().unwrap_or(self).program(graph.nodes, &*executor)?;
        debug_assert_eq!(program.validate(), Ok(()));
        executor.prepare(&program)?;
        let inputs = self.inputs().cloned().collect();
        let outputs = self.outputs().cloned().collect();
        Ok(Pipeline(Arc::new(Compiled {
            executor,
            program: Arc::new(program),
            steps,
            inputs,
            outputs,
            state: self.state.clone(),
            fixed_steps: FixedSteps::default(),
            savings,
        })))
    }

    fn program(&self, mut nodes: Vec<Node>, executor: &dyn Replay) -> Result<(Program, Vec<Step>)> {
        // A step writes straight to an output. Any other value is copied to it.
        let mut output_of = vec![None; nodes.len()];
        for (index, &(ref port, node)) in self.outputs.iter().enumerate() {
            if matches!(nodes[node], Node::Work(_)) && output_of[node].is_none() {
                output_of[node] = Some(index);
            } else if port.len() > 0 {
                nodes.push(copy(port, node));
                output_of.push(Some(index));
            }
        }

        let mut instructions = Vec::new();
        let mut steps = Vec::new();
        let mut instruction_of = vec![0; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            let Node::Work(work) = node else { continue };
            let argument = |&input: &usize| match &nodes[input] {
                Node::Input(index) => Argument::Input(*index),
                Node::Constant(storage) => Argument::Constant(storage.clone()),
                _ => Argument::Result(instruction_of[input]),
            };
            let inputs: Vec<_> = work.inputs.iter().map(argument).collect();
            let plan = keeping_weights(work.plan.clone(), &inputs);
            let location = output_of[index].map_or(Location::Arena(0), Location::Output);
            instruction_of[index] = instructions.len();
            steps.push(work.step.clone());
            instructions.push(Instruction { plan, inputs, location, expiring: Vec::new() });
        }
        let arena_bytes = place(&mut instructions, executor)?;
        let input_bytes = self.inputs.iter().map(Port::bytes).collect();
        let output_bytes = self.outputs.iter().map(|(port, _)| port.bytes()).collect();
        let state = self.state.iter().map(|state| state.initial.clone()).collect();
        Ok((Program { instructions, input_bytes, output_bytes, arena_bytes, state }, steps))
    }
}

fn by_winograd(Work { plan, inputs, step }: &Work) -> Option<Work> {
    let Plan::Contraction(plan @ Contraction { dot: DotKind::F32, .. }) = plan else {
        return None;
    };
    let [gemm] = &*plan.gemms else { return None };
    (Winograd::suits(gemm) && gemm.lhs.channels >= LEAST_WINOGRAD_CHANNELS).then(|| Work {
        plan: Plan::Contraction(Contraction { winograd: true, ..plan.clone() }),
        inputs: inputs.clone(),
        step: step.clone(),
    })
}

/// Visits the nodes last to first, so that the readers of a value have been fused into one by the
/// time it is reached.
fn fuse_formulas(graph: &mut GraphRewriter, producers: Producers, executor: &dyn Replay) {
    let fused = |graph: &GraphRewriter, work: &Work| {
        formulas::with_a_producer(graph, work, producers, executor.most_inputs())
    };
    for node in (0..graph.nodes.len()).rev() {
        while graph.rewrite(node, fused) {}
    }
}

/// This comes before the other formulas are fused, since a reader would take a quantizing map into its own.
fn fuse_requantizations(graph: &mut GraphRewriter, executor: &dyn Replay, host: &dyn Execute) {
    let with_its_floats = |graph: &GraphRewriter, work: &Work| {
        quantizing(work.plan.formula()?)?;
        formulas::with_a_producer(graph, work, Producers::ViewsAndMaps, executor.most_inputs())
    };
    for node in 0..graph.nodes.len() {
        while graph.rewrite(node, with_its_floats) {}
        graph.rewrite(node, |graph, map| requantizing::into_contraction(graph, map, host));
        graph.rewrite(node, requantizing::with_recoding);
    }
}

/// For each node, whether only formulas and attention read it, and so on up to where it meets an input of the graph.
fn feeds_only_formulas(graph: &GraphRewriter) -> Vec<bool> {
    let mut varies = vec![false; graph.nodes.len()];
    for (node, kind) in graph.nodes.iter().enumerate() {
        varies[node] = match kind {
            Node::Work(work) => work.inputs.iter().any(|&input| varies[input]),
            other => matches!(other, Node::Input(_)),
        };
    }
    let mut feeds_formulas = vec![true; graph.nodes.len()];
    for node in (0..graph.nodes.len()).rev() {
        let Some(work) = graph.work(node) else { continue };
        let passes_on = match work.plan {
            // The masks of all its strips together would take quadratic memory.
            Plan::Attention(_) if varies[node] => true,
            _ if varies[node] => work.plan.formula().is_some(),
            Plan::Map(..) | Plan::StridedCopy(_) => feeds_formulas[node],
            _ => false,
        };
        work.inputs.iter().for_each(|&input| feeds_formulas[input] &= passes_on);
    }
    feeds_formulas
}

fn fold_constants(graph: &mut GraphRewriter, executor: &dyn Replay) -> Result<()> {
    let feeds_formulas = feeds_only_formulas(graph);
    for (node, feeds_formulas) in feeds_formulas.into_iter().enumerate() {
        let Some(work) = graph.work(node) else { continue };
        if feeds_formulas && matches!(work.plan, Plan::Map(..) | Plan::StridedCopy(_)) {
            let constants = work.inputs.iter().filter_map(|&input| graph.constant(input));
            let read: usize = constants.map(|storage| storage.size()).sum();
            if work.plan.output().0 >= LEAST_RECOMPUTED.max(4 * read) {
                continue;
            }
        }
        let inputs: Option<Vec<_>> =
            work.inputs.iter().map(|&input| graph.constant(input).map(Input::Stored)).collect();
        if let Some(result) = inputs.map(|inputs| executor.run(&work.plan, &inputs)) {
            graph.replace(node, Node::Constant(result?));
        }
    }
    Ok(())
}

fn copy(port: &Port, node: usize) -> Node {
    let len = port.len();
    let all = Layout::contiguous(&[port.len()]);
    let plan =
        Plan::StridedCopy(StridedCopy::new([[&all; 2]].into_iter(), len, port.dtype.width()));
    let origin = Origin { operation: "output", shape: port.shape(), dtype: port.dtype };
    let step = Step::new(origin, None);
    Node::Work(Arc::new(Work { plan, inputs: vec![node], step }))
}

/// A contraction keeps its right operand packed only if that is constant, and is read whole and once.
fn keeping_weights(mut plan: Plan, inputs: &[Argument]) -> Plan {
    if let Plan::Contraction(Contraction { gemms, dot, rhs_is_weights, .. }) = &mut plan
        && !dot.width().is_wide()
    {
        let read: usize =
            gemms.iter().map(|gemm| gemm.batches() * gemm.depth() * gemm.columns.len).sum();
        *rhs_is_weights = matches!(&inputs[1], Argument::Constant(rhs) if *rhs_is_weights || rhs.size() / 4 == read);
    }
    if let Plan::ByteContraction(plan) = &mut plan {
        plan.rhs_is_weights = matches!(&inputs[1], Argument::Constant(_));
    }
    plan
}
