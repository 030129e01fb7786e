//! Takes nodes through a backend: the CPU for constants, and a recorder for the rest.

use std::collections::{BTreeSet, HashMap};

use samebits::{Backend, CpuBackend, Recorder};

use crate::array::{Array, Item};
use crate::error::{Error, Result};
use crate::graph::{Context, Literals, Node, Phase, Schedule, ValueId};
use crate::limits::{self, Limit};
use crate::rewrites::{self, integer};
use crate::scope::Scope;
use crate::term::Guard;

/// A constant mask with this many elements is recorded and not folded, so that attention can work out
/// a strip of it at a time.
const LEAST_DEFERRED: usize = 1 << 18;

pub fn check_guards(guards: Vec<Guard>) -> Result<()> {
    for (flag, reason) in guards {
        if flag.try_data()?.contains(&true) {
            return Err(Error::Invalid { reason });
        }
    }
    Ok(())
}

fn elements<'a>(items: impl IntoIterator<Item = &'a Item>) -> u128 {
    items.into_iter().flat_map(Item::arrays).map(|array| array.len() as u128).sum()
}

/// The weights and all that follows from them alone, which every shape and every session shares.
pub fn literals(schedule: &Schedule) -> &Literals {
    schedule.literals.get_or_init(|| {
        let graph = &*schedule.graph;
        let weights = graph.weights.iter().filter(|(id, _)| schedule.is_literal[*id]);
        let mut values: HashMap<_, _> =
            weights.map(|(id, weight)| (*id, Item::Tensor(weight.clone()))).collect();
        let all: Vec<_> = (0..graph.nodes.len()).collect();
        let kept = graph.outputs.iter().copied().chain(integer::reads(schedule));
        let mut lowerer = Lowerer::new(schedule, &values, &all, kept);
        // A node that fails is left to fail when a run reaches it: it may be in a branch that none takes.
        let fold = |(node, &phase): (&Node, &Phase)| {
            let is_ready = node.inputs.iter().flatten().all(|&id| lowerer.scope.item(id).is_some());
            phase == Phase::Literal && is_ready && lowerer.fold_unless_large(node).unwrap_or(false)
        };
        let is_folded = graph.nodes.iter().zip(&schedule.phases).map(fold).collect();
        let layouts = graph.weight_layouts();
        for (id, item) in lowerer.scope.values {
            values.insert(id, item.try_map(|array| layouts(id, array)).unwrap_or(item));
        }
        Literals { values, is_folded }
    })
}

/// One pass over some of a graph's nodes, in order.
pub struct Lowerer<'a> {
    schedule: &'a Schedule,
    pub scope: Scope<'a>,
    /// For each value, how many reads of it may still come. A constant is freed after the last.
    pending_reads: HashMap<ValueId, usize>,
    /// The elements of the folded constants that are alive.
    folded_elements: u128,
    folding_limit: Limit,
}

impl<'a> Lowerer<'a> {
    /// The values in `kept` outlive the pass.
    pub fn new(
        schedule: &'a Schedule,
        literals: &'a HashMap<ValueId, Item>,
        nodes: &[usize],
        kept: impl Iterator<Item = ValueId>,
    ) -> Self {
        let graph = &*schedule.graph;
        let mut pending_reads = HashMap::new();
        for id in nodes.iter().flat_map(|&index| graph.nodes[index].reads()).chain(kept) {
            *pending_reads.entry(id).or_default() += 1;
        }
        Self {
            schedule,
            scope: Scope::new(graph, literals),
            pending_reads,
            folded_elements: 0,
            folding_limit: limits::constants(schedule.weight_elements),
        }
    }

    /// Folds or records node `index`. The caller must check the returned guards once they have values.
    pub fn apply(
        &mut self,
        index: usize,
        recorder: &dyn Backend,
        context: Context,
    ) -> Result<Vec<Guard>> {
        let node = &self.schedule.graph.nodes[index];
        if !self.scope.is_live(node) {
            return Ok(Vec::new());
        }
        let is_constant = self.schedule.phases[index] <= Phase::Constant;
        let mut apply = || {
            self.fold_deferred(node.host_reads())?;
            if is_constant && self.fold_unless_large(node)? {
                return Ok(Vec::new());
            }
            let rows = |input: usize, rows| {
                let id = node.inputs[input].expect("rows are asked of an input that is there");
                rewrites::rows(&self.scope, id, rows, recorder)
            };
            let may_round = self.schedule.is_before_cuts[index];
            let in_integers = self.schedule.in_integers && may_round && !is_constant;
            let codes =
                in_integers.then(|| integer::layer(self.schedule, &self.scope, node)).flatten();
            let context =
                Context { rows: Some(&rows), in_integers, codes: codes.as_ref(), ..context };
            let (mut results, guards) = node.lower(&self.scope.inputs(node), recorder, context)?;
            let rewritten = match results[0].tensor() {
                Ok(result) if !is_constant && codes.is_none() => {
                    rewrites::rewrite(&self.scope, node, result, may_round, recorder)?
                }
                _ => None,
            };
            match rewritten {
                Some(result) => results[0] = Item::Tensor(result),
                None if codes.is_some() => {}
                None => self.scope.as_written.extend(node.outputs[0]),
            }
            // An operator may pass on a constant, such as the `If` that picks a weight.
            let marked =
                |array: &Array| Ok(Array { is_constant, has_fixed_shape: false, ..array.clone() });
            let results: Vec<_> =
                results.iter().map(|item| item.try_map(marked)).collect::<Result<_>>()?;
            self.scope.set_outputs(node, results);
            Ok(guards)
        };
        apply().map_err(|error: Error| error.at(node))
    }

    /// The inputs whose values count.
    fn value_inputs(node: &Node) -> impl Iterator<Item = ValueId> {
        let inputs = node.inputs.iter().enumerate();
        inputs
            .filter(|(index, _)| !node.operator.shape_only_inputs.contains(index))
            .filter_map(|(_, id)| *id)
    }

    fn is_deferred(&self, id: ValueId) -> bool {
        self.scope.get(id).is_some_and(|array| array.is_constant && !array.is_folded())
    }

    /// Returns whether it has folded the node.
    fn fold_unless_large(&mut self, node: &Node) -> Result<bool> {
        let size = self.size_of_results(node)?;
        let inputs = || Self::value_inputs(node);
        let grows = || size > 4 * elements(inputs().filter_map(|id| self.scope.item(id)));
        if node.operator.is_row_wise()
            && size >= LEAST_DEFERRED as u128
            && (inputs().any(|id| self.is_deferred(id)) || grows())
        {
            return Ok(false);
        }
        self.fold_deferred(inputs())?;
        self.fold(node, size)?;
        for id in node.reads() {
            let pending = self.pending_reads.entry(id).or_insert(1);
            *pending -= 1;
            if *pending == 0 && self.scope.get(id).is_some_and(|array| array.is_constant) {
                self.folded_elements =
                    self.folded_elements.saturating_sub(elements(&self.scope.values.remove(&id)));
            }
        }
        Ok(true)
    }

    /// Found by recording the node alone, before the memory is spent.
    fn size_of_results(&self, node: &Node) -> Result<u128> {
        // A placeholder stands for each input that is not read, since another recording's cannot.
        let recorder = Recorder::new();
        let stand_in = |(index, input): (usize, Option<Item>)| {
            let stand_in = |array: &Array| {
                if array.is_constant && !array.is_folded() {
                    array.placeholder(&recorder, &index.to_string())
                } else {
                    Ok(array.clone())
                }
            };
            input.map(|item| item.try_map(stand_in)).transpose()
        };
        let inputs: Vec<_> =
            self.scope.inputs(node).into_iter().enumerate().map(stand_in).collect::<Result<_>>()?;
        match node.lower(&inputs, &recorder, Context::default()) {
            Ok((results, _)) => Ok(elements(&results)),
            Err(error @ Error::Limit { .. }) => Err(error),
            // Either folding reports the same error, or the node needs its data and checks its own size.
            Err(_) => Ok(0),
        }
    }

    fn fold(&mut self, node: &Node, size: u128) -> Result<()> {
        self.folding_limit.check(self.folded_elements + size)?;
        let (results, guards) =
            node.lower(&self.scope.inputs(node), &CpuBackend, Context::default())?;
        check_guards(guards)?;
        self.folded_elements += size;
        let is_fixed = |id: ValueId| {
            self.scope.item(id).is_some_and(|item| item.arrays().all(|array| array.has_fixed_shape))
        };
        let reads_a_shape = node.inputs.iter().flatten().count() > Self::value_inputs(node).count();
        let has_fixed_shape = Self::value_inputs(node).all(is_fixed)
            && node
                .host_reads()
                .all(|id| self.schedule.is_literal[id] || Some(id) == node.condition)
            && (!reads_a_shape || matches!(node.operator.name, "Shape" | "Size" | "CastLike"));
        let marked = |array: &Array| {
            Ok(Array {
                is_constant: true,
                has_fixed_shape: has_fixed_shape || array.rank() == 0,
                ..array.clone()
            })
        };
        let results: Vec<_> =
            results.iter().map(|item| item.try_map(marked)).collect::<Result<_>>()?;
        self.scope.set_outputs(node, results);
        Ok(())
    }

    /// Works out those of these constants that have only been recorded, and what they need.
    fn fold_deferred(&mut self, ids: impl Iterator<Item = ValueId>) -> Result<()> {
        let graph = self.scope.graph;
        let mut wanted: Vec<_> = ids.collect();
        let mut nodes = BTreeSet::new();
        while let Some(id) = wanted.pop() {
            if let Some(index) =
                graph.producers[id].filter(|&index| self.is_deferred(id) && nodes.insert(index))
            {
                wanted.extend(Self::value_inputs(&graph.nodes[index]));
            }
        }
        for node in nodes.into_iter().map(|index| &graph.nodes[index]) {
            self.fold(
                node,
                elements(node.outputs.iter().flatten().filter_map(|&id| self.scope.item(id))),
            )?;
        }
        Ok(())
    }
}
