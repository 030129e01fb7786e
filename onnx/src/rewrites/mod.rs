//! The closed list of rewrites that change rounding: subgraphs that exporters write for GELU, SiLU,
//! layer norm and attention become one fused kernel each.
//!
//! Every node is first recorded as it stands. If it is the last node of a pattern, the fused kernel's
//! result replaces its own, and the compiler drops the nodes that are then dead. So a rewrite
//! depends on what comes before a node, and never on what comes after.

mod activation;
mod attention;
mod layer_norm;

use samebits::Backend;

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Node, ValueId};
use crate::scope::Scope;

/// How many consecutive identity nodes a pattern may look through.
const MAX_IDENTITIES: usize = 8;

/// The replacement for `unfused`, the first result of `node`, if a pattern ends there.
pub fn rewrite(
    scope: &Scope,
    node: &Node,
    unfused: &Array,
    backend: &dyn Backend,
) -> Result<Option<Array>> {
    let result = match node.operator.name {
        _ if !unfused.data_type.is_float() => None,
        "MatMul" => attention::rewrite(scope, node, &unfused.shape(), backend)?,
        "Add" | "Div" | "Mul" => match activation::find(scope, node) {
            Some((x, activation)) => Some(x.with_data(backend.activate(&x.floats()?, activation)?)),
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
        (node.outputs[0] == Some(id)).then_some(node)
    }

    /// The value that `id` is a copy of, looking through nodes that change nothing.
    fn skip_identities(&self, mut id: ValueId) -> ValueId {
        for _ in 0..MAX_IDENTITIES {
            let Some((node, &[Some(input), ..])) =
                self.producer(id).map(|node| (node, &*node.inputs))
            else {
                break;
            };
            match node.operator.name {
                "Identity" | "Dropout" => id = input,
                "Cast" | "CastLike" if self.get(input).data_type == self.get(id).data_type => {
                    id = input
                }
                _ => break,
            }
        }
        id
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
        self.get(id).as_number()
    }

    /// The operand of `[a, b]` that is not a constant, and the one that is.
    fn with_constant(&self, [a, b]: [ValueId; 2]) -> Option<(ValueId, ValueId)> {
        [(a, b), (b, a)]
            .into_iter()
            .find(|&(data, constant)| self.get(constant).is_constant && !self.get(data).is_constant)
    }
}
