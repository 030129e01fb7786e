//! A model's graph, checked and in order. Functions are inlined, and so are the branches of `If`.

mod import;
mod names;
mod order;
mod recurrence;
mod schedule;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

pub use import::import;
use samebits::{Backend, CpuBackend, TypedTensor};
pub use schedule::{Literals, Part, Phase, Schedule};

use crate::array::{Array, Item};
use crate::attributes::AttributeList;
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::operators::{Body, Call, IntegerLayer, Operator, Rows};
use crate::signature::Signature;
use crate::term::{Guard, Terms};

/// A value's number within its graph.
pub type ValueId = usize;

/// What the model declares.
pub struct Interface {
    pub inputs: Vec<Signature>,
    /// The weights that are also inputs, and their values.
    pub overridable: Vec<Signature>,
    pub overridable_ids: Vec<ValueId>,
    pub outputs: Vec<Signature>,
}

/// The main graph, or the body of a loop.
pub struct Graph {
    /// A body's own inputs are followed by the values that it captures.
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub weights: Vec<(ValueId, Array)>,
    /// The nodes that some output depends on, in topological order.
    pub nodes: Vec<Node>,
    /// For each value, the index of the node that computes it. Inputs and weights have none.
    pub producers: Vec<Option<usize>>,
}

pub struct Node {
    /// The node's name or, if it has none, that of its first output.
    pub name: String,
    pub operator: &'static Operator,
    pub opset: i64,
    /// `None` where an optional input is left out.
    pub inputs: Vec<Option<ValueId>>,
    /// `None` where an output is left out, or nothing reads it.
    pub outputs: Vec<Option<ValueId>>,
    /// How many outputs the file names, read or not.
    pub named_outputs: usize,
    pub attributes: AttributeList,
    /// In a branch of an `If`: a flag that is true if the branch is taken, and false or unset if not.
    pub condition: Option<ValueId>,
    pub body: Option<Box<Subgraph>>,
    /// For a random operator that states no seed.
    pub seed: u64,
}

pub struct Subgraph {
    pub schedule: Schedule,
    /// The values of the outer graph that it reads.
    pub captures: Vec<ValueId>,
    /// What its outputs are declared as, where they are.
    pub outputs: Vec<Option<Signature>>,
}

impl Subgraph {
    /// All the inputs of one turn: its own, and then the captured values, if each has one.
    pub fn inputs(&self, own: Vec<Item>, captures: Option<Vec<Item>>) -> Result<Vec<Item>> {
        let expected = self.schedule.inputs.len() - self.captures.len();
        require!(
            own.len() == expected,
            "its body takes {expected} inputs, and is given {}",
            own.len()
        );
        let captures = captures.ok_or_else(|| invalid!("its body reads a value that has none"))?;
        // What changes from turn to turn must not be compiled in.
        let variable = |item| {
            if let Item::Tensor(array) = item { Item::Tensor(array.variable()) } else { item }
        };
        Ok(own.into_iter().map(variable).chain(captures).collect())
    }
}

/// What only some operators need besides their inputs.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub rows: Option<Rows<'a>>,
    pub body: Option<&'a dyn Body>,
    pub step_seed: Option<&'a TypedTensor<i64>>,
    pub in_integers: bool,
    pub codes: Option<&'a IntegerLayer>,
}

impl Graph {
    /// Transposes a weight to the layout that its kernel reads. Doing that once lets every pipeline
    /// share the model's copy, and the packed one that goes with it.
    pub fn weight_layouts(&self) -> impl Fn(ValueId, &Array) -> Result<Array> {
        let reads = self.nodes.iter().flat_map(|node| {
            (1..3).filter_map(move |index| Some(((*node.inputs.get(index)?)?, (node, index))))
        });
        let readers: HashMap<_, _> = reads.collect();
        move |id, weight| {
            let order = |&(node, index): &(&Node, usize)| {
                node.operator.weight_order(index, &node.attributes.reader(), weight.rank())
            };
            match readers.get(&id).and_then(order) {
                Some(order) => weight.with_order(&CpuBackend, &order),
                None => Ok(weight.clone()),
            }
        }
    }
}

impl Node {
    /// Every value that must be ready before it runs.
    pub fn reads(&self) -> impl Iterator<Item = ValueId> {
        let captures = self.body.iter().flat_map(|body| &body.captures);
        self.inputs.iter().flatten().chain(&self.condition).chain(captures).copied()
    }

    /// Those of them whose values the host must know.
    pub fn host_reads(&self) -> impl Iterator<Item = ValueId> {
        let inputs =
            self.operator.host_inputs.iter().filter_map(|&index| *self.inputs.get(index)?);
        inputs.chain(self.condition)
    }

    /// Runs or records it. The caller must check the guards once they have values.
    pub fn lower(
        &self,
        inputs: &[Option<Item>],
        backend: &dyn Backend,
        context: Context,
    ) -> Result<(Vec<Item>, Vec<Guard>)> {
        if !self.operator.takes_containers {
            inputs.iter().flatten().try_for_each(|input| input.tensor().map(drop))?;
        }
        let terms = Terms::new(backend);
        let slice = |index: usize, rows: Range<usize>| {
            let input = inputs[index].as_ref().expect("rows are asked of an input that is there");
            terms.of(input.tensor()?).rows(rows).array()
        };
        let call = Call {
            backend,
            terms: &terms,
            opset: self.opset,
            attributes: self.attributes.reader(),
            inputs,
            needed_outputs: self.outputs.iter().map(Option::is_some).collect(),
            named_outputs: self.named_outputs,
            seed: self.seed,
            step_seed: context.step_seed,
            rows: context.rows.unwrap_or(&slice),
            body: context.body,
            in_integers: context.in_integers,
            codes: context.codes,
        };
        let (results, guards) = terms.finish(self.operator.lower(&call))?;
        call.attributes.expect_all_read()?;
        let wanted = self.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        require!(wanted <= results.len(), "it has {wanted} outputs, and gives {}", results.len());
        for array in results.iter().filter_map(|item| item.tensor().ok()) {
            limits::ELEMENTS.check_shape(array.data.shape())?;
        }
        Ok((results, guards))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.operator.name, self.name)
    }
}
