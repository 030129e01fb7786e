//! `softmax(q × kᵀ + bias) × v`, with constant factors on `q`, on `kᵀ` or on their product.

use samebits::{AttentionOptions, Backend};

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Node, ValueId};
use crate::operators::axis;
use crate::scope::Scope;

/// Strips up to two multiplications or divisions by a constant from `id`. Returns the value that
/// remains, and the product of the factors.
fn unscaled(scope: &Scope, id: ValueId) -> (ValueId, f64) {
    let step = |(id, factor): (ValueId, f64)| {
        if let Some([value, divisor]) = scope.produced_by(id, "Div") {
            return Some((value, factor / scope.number(divisor)?));
        }
        let (value, constant) = scope.with_constant(scope.produced_by(id, "Mul")?)?;
        Some((value, factor * scope.number(constant)?))
    };
    std::iter::successors(Some((id, 1.0)), |&scaled| step(scaled))
        .take(3)
        .last()
        .unwrap_or((id, 1.0))
}

/// `scale × query × transposed_key`.
struct ScaledProduct {
    query: ValueId,
    transposed_key: ValueId,
    scale: f32,
}

/// `softmax(product + bias) × value`.
struct Attention {
    product: ScaledProduct,
    bias: Option<ValueId>,
    value: ValueId,
}

fn match_product(scope: &Scope, id: ValueId) -> Option<ScaledProduct> {
    let (product, product_factor) = unscaled(scope, id);
    let [lhs, rhs] = scope.produced_by(product, "MatMul")?;
    let (query, query_factor) = unscaled(scope, lhs);
    let (transposed_key, key_factor) = unscaled(scope, rhs);
    let scale = (product_factor * query_factor * key_factor) as f32;
    scale.is_finite().then_some(ScaledProduct { query, transposed_key, scale })
}

/// The input of a softmax over the last axis. PyTorch then turns NaN into 0, for rows that are
/// wholly masked, as our kernel does.
fn match_softmax(scope: &Scope, mut weights: ValueId) -> Option<ValueId> {
    if let Some([is_nan, zero, softmax]) = scope.produced_by(weights, "Where") {
        weights = (scope.produced_by(is_nan, "IsNaN")? == [softmax] && scope.number(zero)? == 0.0)
            .then_some(softmax)?;
    }
    let [scores] = scope.produced_by(weights, "Softmax")?;
    let rank = scope.get(weights).rank();
    let number = scope
        .producer(weights)?
        .attributes
        .int_or("axis", if scope.graph.opset >= 13 { -1 } else { 1 });
    (axis(number.ok()?, rank).ok()? == rank - 1).then_some(scores)
}

fn match_attention(scope: &Scope, node: &Node) -> Option<Attention> {
    let [weights, value] = scope.operands(node, "MatMul")?;
    let scores = match_softmax(scope, weights)?;
    let (product, bias) = match scope.produced_by(scores, "Add") {
        Some([a, b]) => [(a, b), (b, a)]
            .into_iter()
            .find_map(|(id, bias)| Some((match_product(scope, id)?, Some(bias))))?,
        None => (match_product(scope, scores)?, None),
    };
    let query_shape = scope.get(product.query).shape();
    let key_shape = scope.get(product.transposed_key).shape();
    let (&[.., queries, _], &[.., _, keys]) = (&*query_shape, &*key_shape) else { return None };
    // The kernel cannot broadcast the last two axes of the product to those of a bias.
    let fits =
        scope.get(value).rank() >= 2 && scope.get(scores).shape().ends_with(&[queries, keys]);
    fits.then_some(Attention { product, bias, value })
}

/// The fused result, of `shape`, if `node` is the last product of an attention.
pub fn rewrite(
    scope: &Scope,
    node: &Node,
    shape: &[usize],
    backend: &dyn Backend,
) -> Result<Option<Array>> {
    let Some(Attention { product, bias, value }) = match_attention(scope, node) else {
        return Ok(None);
    };
    let leading = &shape[..shape.len() - 2];
    let (outer, heads) = leading.split_at(leading.len().saturating_sub(1));
    let as_heads = |array: &Array| {
        let matrix = &array.with_rank(shape.len())?.shape()[leading.len()..];
        let broadcast = array.broadcast_to(backend, &[leading, matrix].concat())?;
        let batch_and_heads = [outer.iter().product(), heads.iter().product()];
        let rank_4 = broadcast.reshaped(backend, &[&batch_and_heads, matrix].concat())?;
        rank_4.contiguous(backend)?.floats()
    };
    let bias = bias.map(|bias| {
        if shape.len() <= 4 {
            scope.get(bias).contiguous(backend)?.floats()
        } else {
            as_heads(scope.get(bias))
        }
    });
    let bias = bias.transpose()?;
    let mut options = AttentionOptions::new().scale(product.scale);
    options.bias = bias.as_ref();
    let query = scope.get(product.query);
    let key = scope.get(product.transposed_key).matrix_transposed();
    let value = scope.get(value);
    let output =
        backend.attention(&as_heads(query)?, &as_heads(&key)?, &as_heads(value)?, &options)?;
    Ok(Some(Array::new(output.reshape(shape)?, query.data_type)))
}
