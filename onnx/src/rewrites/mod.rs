//! The closed list of rewrites that change rounding: subgraphs that exporters write for GELU, SiLU,
//! layer norm and attention become one fused kernel each.
//!
//! Every node is first recorded as it stands. If it is the last node of a pattern, the fused kernel's
//! result replaces its own, and the compiler drops the nodes that are then dead. So a rewrite
//! depends on what comes before a node, and never on what comes after.

mod activation;
mod attention;
pub mod integer;
mod layer_norm;
mod strips;

use samebits::{Activation, Backend, TensorOps};
pub use strips::rows;

use crate::array::{Array, Data};
use crate::error::Result;
use crate::graph::{Node, ValueId};
use crate::operators::axis;
use crate::scope::Scope;

/// How many consecutive identity nodes a pattern may look through.
const MAX_IDENTITIES: usize = 8;

/// The replacement for `unfused`, the first result of `node`, if a pattern ends there. Without
/// `may_round` it has the same bits.
pub fn rewrite(
    scope: &Scope,
    node: &Node,
    unfused: &Array,
    may_round: bool,
    backend: &dyn Backend,
) -> Result<Option<Array>> {
    let may_round = may_round && matches!(unfused.data, Data::Float(_));
    let result = match node.operator.name {
        "MatMul" => attention::rewrite(scope, node, &unfused.shape(), may_round, backend)?,
        "Add" | "Div" | "Mul" if may_round => match activation::find(scope, node) {
            Some((x, Activation::Silu)) => Some(x.with_data(backend.silu(&x.floats()?))),
            // As written, a GELU of -∞ is -∞ × 0. The kernels give its limit.
            Some((x, gelu)) => {
                let values = backend.substitute(&x.floats()?, f32::NEG_INFINITY, f32::NAN);
                Some(x.with_data(backend.activate(&values, gelu)?))
            }
            None => layer_norm::rewrite(scope, node, backend)?,
        },
        _ => None,
    };
    Ok(result
        .filter(|result| result.shape() == unfused.shape())
        .map(|result| result.with_type(unfused.data_type)))
}

impl Scope<'_> {
    fn producer(&self, id: ValueId) -> Option<&Node> {
        let node = &self.graph.nodes[self.graph.producers[id]?];
        let has_inputs = node.inputs.iter().flatten().all(|&input| self.get(input).is_some());
        (node.outputs[0] == Some(id) && has_inputs).then_some(node)
    }

    fn is_along_last_axis(&self, softmax: &Node) -> bool {
        let default = if softmax.opset >= 13 { -1 } else { 1 };
        let rank = softmax.outputs[0].and_then(|id| self.get(id)).map_or(0, Array::rank);
        let number = softmax.attributes.reader().int_or("axis", default);
        number.and_then(|number| axis(number, rank)).is_ok_and(|axis| axis + 1 == rank)
    }

    fn is_constant(&self, id: ValueId) -> bool {
        self.get(id).is_some_and(|array| array.is_constant)
    }

    /// The value that `id` is a copy of, looking through nodes that change nothing.
    fn skip_identities(&self, mut id: ValueId) -> ValueId {
        for _ in 0..MAX_IDENTITIES {
            let Some((node, &[Some(input), ..])) =
                self.producer(id).map(|node| (node, &*node.inputs))
            else {
                break;
            };
            let data_type = |id| self.get(id).map(|array| array.data_type);
            match node.operator.name {
                "Identity" => id = input,
                "Dropout" if !self.is_training(node) => id = input,
                "Cast" | "CastLike" if data_type(input) == data_type(id) => id = input,
                _ => break,
            }
        }
        id
    }

    fn is_training(&self, dropout: &Node) -> bool {
        let input = |index: usize| self.get((*dropout.inputs.get(index)?)?);
        let drops = input(1).and_then(Array::as_number) != Some(0.0);
        dropout.opset < 7
            || drops && input(2).is_some_and(|mode| mode.read_longs().ok() != Some(vec![0]))
    }

    /// The first `N` inputs of `node`, if it is of this operator.
    fn operands<const N: usize>(&self, node: &Node, operator: &str) -> Option<[ValueId; N]> {
        let inputs = node.inputs.get(..N).filter(|_| node.operator.name == operator)?;
        inputs
            .iter()
            .map(|id| Some(self.skip_identities((*id)?)))
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    }

    /// The first `N` inputs of the node that produces `id`, if it is of this operator.
    fn produced_by<const N: usize>(&self, id: ValueId, operator: &str) -> Option<[ValueId; N]> {
        self.operands(self.producer(id)?, operator)
    }

    fn number(&self, id: ValueId) -> Option<f64> {
        self.get(id)?.as_number()
    }

    /// The operand of `[a, b]` that is not a constant, and the one that is.
    fn with_constant(&self, [a, b]: [ValueId; 2]) -> Option<(ValueId, ValueId)> {
        [(a, b), (b, a)]
            .into_iter()
            .find(|&(data, constant)| self.is_constant(constant) && !self.is_constant(data))
    }
}
