//! A forward pass on the caller's backend, with no pipeline in between, so that tracked tensors keep
//! their histories, and a caller's recording can hold a whole model.

use std::cell::Cell;

use samebits::{Backend, BinaryOp, TensorOps, TypedTensor};

use crate::array::{Item, with_tensor};
use crate::error::{Error, Result, invalid, require};
use crate::graph::{Context, Node, Schedule, Subgraph};
use crate::lowering::{Lowerer, check_guards, literals};
use crate::operators::Body;
use crate::scope::Scope;
use crate::signature::{Signature, in_order};
use crate::value::Value;

/// 2⁶⁴ over the golden ratio. It keeps the turns of one step's loop from the seeds of the next step's.
const SEED_SPREAD: i64 = 0x9e37_79b9_7f4a_7c15_u64.cast_signed();

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub backend: &'a dyn Backend,
    /// In training, what the step's random operators add to their seeds.
    pub seed: Option<&'a TypedTensor<i64>>,
    /// Called after each node, but for those in the body of a loop.
    pub observer: Option<NodeObserver<'a>>,
}

pub type NodeObserver<'a> = &'a dyn Fn(&Node, &Scope) -> Result<()>;

impl<'a> Pass<'a> {
    pub fn on(backend: &'a dyn Backend) -> Self {
        Self { backend, seed: None, observer: None }
    }

    /// What the caller has given, in the order of `signatures`.
    pub fn admit(self, signatures: &[Signature], inputs: &[(&str, Value)]) -> Result<Vec<Item>> {
        let given = in_order(&Vec::from_iter(signatures), inputs)?;
        let admit = |(input, value): (&Signature, Option<&Value>)| {
            let item = value.map_or_else(|| input.left_out(), |value| input.admit(value))?;
            item.try_map(|array| Ok(array.widened(self.backend)))
        };
        signatures.iter().zip(given).map(admit).collect()
    }

    pub fn graph(self, schedule: &Schedule, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let graph = &*schedule.graph;
        let literals = literals(schedule);
        let nodes: Vec<_> =
            (0..graph.nodes.len()).filter(|&index| !literals.is_folded[index]).collect();
        let mut lowerer =
            Lowerer::new(schedule, &literals.values, &nodes, graph.outputs.iter().copied());
        lowerer.scope.values.extend(schedule.inputs.iter().copied().zip(inputs));
        for index in nodes {
            let node = &graph.nodes[index];
            let at = |error: Error| error.at(node);
            expect_gradients(node, &lowerer.scope).map_err(at)?;
            let body = node.body.as_deref().map(|subgraph| self.bind(subgraph, &lowerer.scope));
            let body = body.as_ref().map(|body| body as &dyn Body);
            let guards = lowerer.apply(
                index,
                self.backend,
                Context { body, step_seed: self.seed, ..Context::default() },
            )?;
            check_guards(guards).map_err(at)?;
            self.observer.map_or(Ok(()), |observer| observer(node, &lowerer.scope)).map_err(at)?;
        }
        let output =
            |&id| lowerer.scope.item(id).cloned().ok_or_else(|| invalid!("an output has no value"));
        graph.outputs.iter().map(output).collect()
    }

    fn bind(self, subgraph: &'a Subgraph, scope: &Scope) -> BoundBody<'a> {
        let captures = subgraph.captures.iter().map(|&id| scope.item(id).cloned()).collect();
        let schedule = Schedule::of_body(subgraph.schedule.graph.clone(), self.seed.is_some());
        BoundBody { pass: self, subgraph, schedule, captures, turns: Cell::new(0) }
    }
}

/// Refuses a node that would silently cut a gradient: it takes a tracked tensor to the host, or to codes.
fn expect_gradients(node: &Node, scope: &Scope) -> Result<()> {
    let is_tracked = |id| {
        scope.get(id).is_some_and(|array| with_tensor!(&array.data, |tensor| tensor.is_tracked()))
    };
    require!(
        !node.host_reads().any(is_tracked),
        "it reads an input on the host, which has no gradient rule: leave the weights behind that input untrained"
    );
    let name = node.operator.name;
    let quantizes = name.contains("Quantize") && !name.contains("Dequantize");
    require!(
        !quantizes || !node.reads().any(is_tracked),
        "it has no gradient rule: train the model before it is quantized"
    );
    Ok(())
}

/// A loop's body, with the values that it captures.
struct BoundBody<'a> {
    pass: Pass<'a>,
    subgraph: &'a Subgraph,
    schedule: Schedule,
    captures: Option<Vec<Item>>,
    turns: Cell<i64>,
}

impl Body for BoundBody<'_> {
    fn run(&self, inputs: Vec<Item>) -> Result<Vec<Item>> {
        let Pass { backend, seed, .. } = self.pass;
        self.turns.update(|turns| turns + 1);
        let of_turn = |seed| {
            let spread = backend.binary(BinaryOp::Mul, seed, &TypedTensor::scalar(SEED_SPREAD))?;
            backend.binary(BinaryOp::Add, &spread, &TypedTensor::scalar(self.turns.get()))
        };
        let seed = seed.map(of_turn).transpose()?;
        let inputs = self.subgraph.inputs(inputs, self.captures.clone())?;
        Pass { seed: seed.as_ref(), ..Pass::on(backend) }.graph(&self.schedule, inputs)
    }

    fn outputs(&self) -> &[Option<Signature>] {
        &self.subgraph.outputs
    }
}
