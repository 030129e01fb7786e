//! The closed list of rewrites that change rounding: spellings of GELU, SiLU, layer norm and attention.
//!
//! Every node is first recorded as it stands. One that ends a spelling then takes the result of our
//! kernel, and the compiler drops whatever nothing else reads. So a rewrite depends on what comes
//! before a node, and never on what comes after.

mod activation;
mod attention;
mod layer_norm;

use samebits::Backend;

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::scope::Scope;

/// How far back a spelling is followed through nodes that change nothing.
const MOST_PASSES: usize = 8;

/// What takes the place of `plain`, the first result of `node`.
pub fn rewrite(
    scope: &Scope,
    node: &Node,
    plain: &Array,
    backend: &dyn Backend,
) -> Result<Option<Array>> {
    let result = match node.operator.name {
        _ if !plain.data_type.is_float() => None,
        "MatMul" => attention::rewrite(scope, node, &plain.shape(), backend)?,
        "Add" | "Div" | "Mul" => match activation::find(scope, node) {
            Some((x, activation)) => Some(x.holding(backend.activate(&x.floats()?, activation)?)),
            None => layer_norm::rewrite(scope, node, backend)?,
        },
        _ => None,
    };
    Ok(result
        .filter(|result| result.shape() == plain.shape())
        .map(|result| result.typed(plain.data_type)))
}

impl Scope<'_> {
    fn maker(&self, id: Id) -> Option<&Node> {
        let node = &self.graph.nodes[self.graph.makers[id]?];
        (node.outputs[0] == Some(id)).then_some(node)
    }

    /// The value that `id` is a copy of.
    fn source(&self, mut id: Id) -> Id {
        for _ in 0..MOST_PASSES {
            let Some((node, &[Some(input), ..])) = self.maker(id).map(|node| (node, &*node.inputs))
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
    fn operands<const N: usize>(&self, node: &Node, operator: &str) -> Option<[Id; N]> {
        let inputs = node.inputs.get(..N).filter(|_| node.operator.name == operator)?;
        inputs
            .iter()
            .map(|id| Some(self.source((*id)?)))
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    }

    /// The same for the node that makes `id`.
    fn made_by<const N: usize>(&self, id: Id, operator: &str) -> Option<[Id; N]> {
        self.operands(self.maker(id)?, operator)
    }

    fn number(&self, id: Id) -> Option<f64> {
        self.get(id).as_number()
    }

    /// The operand of `[a, b]` that is not a constant, and the one that is.
    fn with_constant(&self, [a, b]: [Id; 2]) -> Option<(Id, Id)> {
        [(a, b), (b, a)]
            .into_iter()
            .find(|&(data, constant)| self.get(constant).is_constant && !self.get(data).is_constant)
    }
}
