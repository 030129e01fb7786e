//! `softmax(q × kᵀ + bias) × v`, with constant factors on `q`, on `kᵀ` or on their product.

use samebits::{AttentionOptions, Backend};

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::operators::axis;
use crate::scope::Scope;

/// The value under at most two constant factors or divisors, and their product.
fn unscaled(scope: &Scope, id: Id) -> (Id, f64) {
    let step = |(id, factor): (Id, f64)| {
        if let Some([value, divisor]) = scope.made_by(id, "Div") {
            return Some((value, factor / scope.number(divisor)?));
        }
        let (value, constant) = scope.with_constant(scope.made_by(id, "Mul")?)?;
        Some((value, factor * scope.number(constant)?))
    };
    std::iter::successors(Some((id, 1.0)), |&scaled| step(scaled))
        .take(3)
        .last()
        .unwrap_or((id, 1.0))
}

/// The query, the transposed key and the scale.
fn products(scope: &Scope, id: Id) -> Option<([Id; 2], f32)> {
    let (products, outer) = unscaled(scope, id);
    let [(query, a), (key, b)] = scope.made_by(products, "MatMul")?.map(|id| unscaled(scope, id));
    Some(([query, key], Some((outer * a * b) as f32).filter(|scale| scale.is_finite())?))
}

/// The input of a softmax over the last axis. PyTorch then turns NaN into 0, for rows that are
/// wholly masked, as our kernel does.
fn scores(scope: &Scope, mut weights: Id) -> Option<Id> {
    if let Some([is_nan, zero, softmax]) = scope.made_by(weights, "Where") {
        weights = (scope.made_by(is_nan, "IsNaN")? == [softmax] && scope.number(zero)? == 0.0)
            .then_some(softmax)?;
    }
    let ([scores], rank) = (scope.made_by(weights, "Softmax")?, scope.get(weights).rank());
    let number = scope
        .maker(weights)?
        .attributes
        .int_or("axis", if scope.graph.opset >= 13 { -1 } else { 1 });
    (axis(number.ok()?, rank).ok()? == rank - 1).then_some(scores)
}

/// The query, the transposed key, the value, the scale and the bias.
fn find(scope: &Scope, node: &Node) -> Option<([Id; 3], f32, Option<Id>)> {
    let [weights, value] = scope.operands(node, "MatMul")?;
    let scores = scores(scope, weights)?;
    let (([query, key], scale), bias) = match scope.made_by(scores, "Add") {
        Some([a, b]) => [(a, b), (b, a)]
            .into_iter()
            .find_map(|(id, bias)| Some((products(scope, id)?, Some(bias))))?,
        None => (products(scope, scores)?, None),
    };
    let [a, b, c, whole] = [query, key, value, scores].map(|id| scope.get(id).shape());
    // A bias may not stretch the scores' own two axes.
    let are_matrices = [&a, &b, &c].iter().all(|shape| shape.len() >= 2)
        && whole.ends_with(&[a[a.len() - 2], b[b.len() - 1]]);
    are_matrices.then_some(([query, key, value], scale, bias))
}

/// `shape` is the result's.
pub fn rewrite(
    scope: &Scope,
    node: &Node,
    shape: &[usize],
    on: &dyn Backend,
) -> Result<Option<Array>> {
    let Some(([query, key, value], scale, bias)) = find(scope, node) else { return Ok(None) };
    let leading = &shape[..shape.len() - 2];
    let (outer, heads) = leading.split_at(leading.len().saturating_sub(1));
    let as_heads = |array: &Array| {
        let matrix = &array.with_rank(shape.len())?.shape()[leading.len()..];
        let stretched = array.expanded(on, &[leading, matrix].concat())?;
        stretched
            .reshaped(on, &[&[outer.iter().product(), heads.iter().product()], matrix].concat())?
            .plain(on)?
            .floats()
    };
    let bias = bias.map(|bias| {
        if shape.len() <= 4 {
            scope.get(bias).plain(on)?.floats()
        } else {
            as_heads(scope.get(bias))
        }
    });
    let (bias, mut options) = (bias.transpose()?, AttentionOptions::new().scale(scale));
    options.bias = bias.as_ref();
    let (query, key, value) = (scope.get(query), scope.get(key).swapped(), scope.get(value));
    let output = on.attention(&as_heads(query)?, &as_heads(&key)?, &as_heads(value)?, &options)?;
    Ok(Some(Array::new(output.reshape(shape)?, query.data_type)))
}
