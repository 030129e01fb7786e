//! When and where each node runs. This follows from the graph alone.
//!
//! The graph is cut wherever the host must see data to know a shape, a branch or a loop's length. Each
//! part between two cuts is one pipeline.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::{Graph, Interface, Node, ValueId};
use crate::array::Item;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It depends on weights alone, and is folded once for the model.
    Literal,
    /// Folded while its part is compiled: it depends on shapes, and on what the host has read.
    Constant,
    /// In its part's pipeline.
    Compiled,
    /// By eager calls before that pipeline: its shapes, or the work to be done, depend on data.
    Eager,
}

/// Nodes are given by their indices, in order.
#[derive(Default)]
pub struct Part {
    pub eager: Vec<usize>,
    pub recorded: Vec<usize>,
    /// What the recorded nodes read from outside, weights aside, and whether the host reads it.
    pub imports: BTreeMap<ValueId, bool>,
    /// What they compute for later parts and for the caller.
    pub exports: BTreeSet<ValueId>,
    /// What nothing reads after this part.
    pub expiring: Vec<ValueId>,
}

/// The weights, and what has been folded from them.
pub struct Literals {
    pub values: HashMap<ValueId, Item>,
    /// For each node, whether it has been folded. A large mask, or a node that fails, is not.
    pub is_folded: Vec<bool>,
}

pub struct Schedule {
    /// Tells it from all others in a cache.
    pub id: u64,
    pub graph: Arc<Graph>,
    pub inputs: Vec<ValueId>,
    /// The names of the model's inputs that are tensors, for its first pipeline to print.
    pub input_names: HashMap<ValueId, String>,
    pub weight_elements: usize,
    /// For each node.
    pub phases: Vec<Phase>,
    /// For each node, whether no cut comes before it. Only there do rewrites change rounding.
    pub is_before_cuts: Vec<bool>,
    /// Whether quantized layers before the cuts are summed in integers.
    pub in_integers: bool,
    /// For each value, whether it depends on weights alone.
    pub is_literal: Vec<bool>,
    /// There is at least one.
    pub parts: Vec<Part>,
    pub literals: OnceLock<Literals>,
}

/// What is known of a value.
#[derive(Clone, Copy)]
struct Status {
    phase: Phase,
    /// The first part whose pipeline can take it.
    part: usize,
    /// The first part before which the host can read it.
    readable: usize,
    /// Whether it may be a sequence or an optional that no pipeline has made.
    is_loose: bool,
}

impl Schedule {
    /// `overridden` are weights that a run replaces.
    pub fn of_model(
        graph: Arc<Graph>,
        interface: &Interface,
        overridden: &[ValueId],
        in_integers: bool,
    ) -> Self {
        let kinds = interface
            .inputs
            .iter()
            .map(|input| !input.is_tensor())
            .chain(overridden.iter().map(|_| false));
        let inputs = graph.inputs.iter().chain(overridden).copied().zip(kinds).collect();
        // The first part needs the inputs' shapes alone, so that it can be compiled ahead of a run.
        let declared = graph
            .inputs
            .iter()
            .zip(&interface.inputs)
            .filter(|(_, input)| input.is_tensor() && !input.name.starts_with('#'));
        let input_names = declared.map(|(&id, input)| (id, input.name.clone())).collect();
        Self { input_names, in_integers, ..Self::new(graph, inputs, 1, false) }
    }

    /// For training, where each step draws anew, so that no random operator is folded. `variables`
    /// are the graph's inputs, and the weights that change.
    pub fn of_training(graph: Arc<Graph>, variables: &[ValueId]) -> Self {
        Self::new(graph, variables.iter().map(|&id| (id, false)).collect(), 1, true)
    }

    /// Whether nothing but pipelines reads the values of this input.
    pub fn only_pipelines_read(&self, input: ValueId) -> bool {
        let reads_on_host = |part: &Part| {
            part.imports.get(&input) == Some(&true)
                || part
                    .eager
                    .iter()
                    .any(|&node| self.graph.nodes[node].reads().any(|id| id == input))
        };
        !self.graph.outputs.contains(&input) && !self.parts.iter().any(reads_on_host)
    }

    /// `draws_anew` is as in [`of_training`](Self::of_training).
    pub fn of_body(graph: Arc<Graph>, draws_anew: bool) -> Self {
        let inputs = graph.inputs.iter().map(|&id| (id, true)).collect();
        Self::new(graph, inputs, 0, draws_anew)
    }

    fn new(
        graph: Arc<Graph>,
        inputs: Vec<(ValueId, bool)>,
        readable: usize,
        draws_anew: bool,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let weight = Status { phase: Phase::Literal, part: 0, readable, is_loose: false };
        let mut statuses = vec![weight; graph.producers.len()];
        for &(id, is_loose) in &inputs {
            statuses[id] = Status { phase: Phase::Eager, is_loose, ..weight };
        }
        let mut phases = Vec::new();
        let mut numbers = Vec::new();
        for node in &graph.nodes {
            let mut status = status_of(node, &statuses, readable);
            if draws_anew && node.operator.is_random() {
                status.phase = status.phase.max(Phase::Compiled);
            }
            node.outputs.iter().flatten().for_each(|&id| statuses[id] = status);
            phases.push(status.phase);
            numbers.push(status.part);
        }
        let is_before_cuts = numbers.iter().map(|&number| number == 0).collect();
        sink_masks(&graph, &phases, &statuses, &mut numbers);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            parts: parts(&graph, &phases, &numbers, &inputs),
            inputs: inputs.iter().map(|&(id, _)| id).collect(),
            input_names: HashMap::new(),
            weight_elements: graph.weights.iter().map(|(_, weight)| weight.len()).sum(),
            is_literal: statuses.iter().map(|status| status.phase == Phase::Literal).collect(),
            phases,
            is_before_cuts,
            in_integers: false,
            graph,
            literals: OnceLock::new(),
        }
    }
}

/// The earliest that a node can run. No eager node comes before part `first_eager`.
fn status_of(node: &Node, statuses: &[Status], first_eager: usize) -> Status {
    let operator = node.operator;
    let is_loose = |id: &Option<ValueId>| id.is_some_and(|id| statuses[id].is_loose);
    // A pipeline would copy every tensor of a sequence that it only passes on.
    let passes_on = operator.takes_containers
        && operator.name != "If"
        && node.inputs.first().is_some_and(is_loose);
    if passes_on || (operator.is_eager)(&node.attributes.reader()) {
        let part = node.reads().map(|id| statuses[id].readable).fold(first_eager, usize::max);
        return Status { phase: Phase::Eager, part, readable: part, is_loose: true };
    }
    let known_at = |id: ValueId| match statuses[id] {
        Status { phase: Phase::Literal | Phase::Constant, part, .. } => part,
        Status { readable, .. } => readable,
    };
    let part =
        node.reads().map(|id| statuses[id].part).chain(node.host_reads().map(known_at)).max();
    let phase_of = |(index, id): (usize, &Option<ValueId>)| {
        let is_settled =
            operator.host_inputs.contains(&index) || operator.shape_only_inputs.contains(&index);
        Some(statuses[(*id)?].phase.min(if is_settled { Phase::Constant } else { Phase::Compiled }))
    };
    // Whether a branch is taken says nothing about what it would compute, but a flag must not be set
    // inside a branch that is not.
    let least = if operator.name == "If" && node.condition.is_some() {
        Phase::Constant
    } else {
        Phase::Literal
    };
    let phase = node.inputs.iter().enumerate().filter_map(phase_of).fold(least, Phase::max);
    let part = part.unwrap_or(0);
    Status { phase, part, readable: part + 1, is_loose: false }
}

/// Moves the nodes that make a mask to the first part that reads it, where attention can take it a
/// strip at a time.
fn sink_masks(graph: &Graph, phases: &[Phase], statuses: &[Status], numbers: &mut [usize]) {
    let mut is_mask = vec![false; graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        let from_mask = |id: ValueId| graph.producers[id].is_some_and(|producer| is_mask[producer]);
        let passes_on = node.reads().any(from_mask)
            && node.reads().all(|id| from_mask(id) || statuses[id].phase <= Phase::Constant);
        is_mask[index] = phases[index] != Phase::Eager
            && (node.operator.starts_mask() || node.operator.is_row_wise() && passes_on);
    }
    // For each value, the last part in which it may be computed.
    let mut deadlines = vec![usize::MAX; statuses.len()];
    graph.outputs.iter().for_each(|&id| deadlines[id] = 0);
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if is_mask[index] {
            let deadline = node.outputs.iter().flatten().map(|&id| deadlines[id]).min();
            numbers[index] = numbers[index].max(deadline.unwrap_or(0));
        }
        let deadline = if phases[index] == Phase::Eager { 0 } else { numbers[index] };
        node.reads().for_each(|id| deadlines[id] = deadlines[id].min(deadline));
        node.host_reads().for_each(|id| deadlines[id] = 0);
    }
}

fn parts(
    graph: &Graph,
    phases: &[Phase],
    numbers: &[usize],
    inputs: &[(ValueId, bool)],
) -> Vec<Part> {
    let count = numbers.iter().max().map_or(1, |last| last + 1);
    let mut parts: Vec<_> = (0..count).map(|_| Part::default()).collect();
    let recorded_in = |id: ValueId| {
        graph.producers[id].filter(|&node| phases[node] != Phase::Eager).map(|node| numbers[node])
    };
    let inputs: BTreeSet<_> = inputs.iter().map(|&(id, _)| id).collect();
    let mut last_reads = BTreeMap::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let number = numbers[index];
        let is_eager = phases[index] == Phase::Eager;
        if is_eager { &mut parts[number].eager } else { &mut parts[number].recorded }.push(index);
        for id in node.reads().filter(|id| graph.producers[*id].is_some() || inputs.contains(id)) {
            if !is_eager && recorded_in(id) == Some(number) {
                continue;
            }
            if let Some(source) = recorded_in(id) {
                parts[source].exports.insert(id);
            }
            if !is_eager {
                *parts[number].imports.entry(id).or_default() |=
                    node.host_reads().any(|read| read == id);
            }
            last_reads
                .entry(id)
                .and_modify(|last: &mut usize| *last = number.max(*last))
                .or_insert(number);
        }
    }
    for &id in &graph.outputs {
        last_reads.remove(&id);
        if let Some(source) = recorded_in(id) {
            parts[source].exports.insert(id);
        }
    }
    last_reads.into_iter().for_each(|(id, number)| parts[number].expiring.push(id));
    parts
}
