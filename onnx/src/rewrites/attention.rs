//! `softmax(q × kᵀ + bias) × v`, with constant factors on `q`, on `kᵀ` or on their product.

use std::ops::Range;

use samebits::{AttentionOptions, Backend};

use super::strips::{follows_softmax, rows};
use crate::array::Array;
use crate::error::{Result, invalid};
use crate::graph::{Node, ValueId};
use crate::operators::{by_strips, wants_strips};
use crate::scope::Scope;
use crate::term::{Term, Terms};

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
    /// Whether weights that are NaN become 0, as PyTorch has it for rows that are wholly masked.
    is_guarded: bool,
    /// The lengths of the scores' last two axes.
    matrix: [usize; 2],
}

fn match_product(scope: &Scope, id: ValueId) -> Option<ScaledProduct> {
    let (product, product_factor) = unscaled(scope, id);
    let [lhs, rhs] = scope.produced_by(product, "MatMul")?;
    let (query, query_factor) = unscaled(scope, lhs);
    let (transposed_key, key_factor) = unscaled(scope, rhs);
    let scale = (product_factor * query_factor * key_factor) as f32;
    scale.is_finite().then_some(ScaledProduct { query, transposed_key, scale })
}

/// The input of a softmax over the last axis, and whether it is guarded against NaN.
fn match_softmax(scope: &Scope, mut weights: ValueId) -> Option<(ValueId, bool)> {
    let guard = scope.produced_by(weights, "Where");
    if let Some([is_nan, zero, softmax]) = guard {
        weights = (scope.produced_by(is_nan, "IsNaN")? == [softmax] && scope.number(zero)? == 0.0)
            .then_some(softmax)?;
    }
    let [scores] = scope.produced_by(weights, "Softmax")?;
    scope.is_along_last_axis(scope.producer(weights)?).then_some((scores, guard.is_some()))
}

fn match_attention(scope: &Scope, node: &Node) -> Option<Attention> {
    let [weights, value] = scope.operands(node, "MatMul")?;
    let (scores, is_guarded) = match_softmax(scope, weights)?;
    let (product, bias) = match scope.produced_by(scores, "Add") {
        Some([a, b]) => [(a, b), (b, a)]
            .into_iter()
            .find_map(|(id, bias)| Some((match_product(scope, id)?, Some(bias))))?,
        None => (match_product(scope, scores)?, None),
    };
    let [queries, _] = *scope.get(product.query)?.shape().last_chunk()?;
    let [_, keys] = *scope.get(product.transposed_key)?.shape().last_chunk()?;
    let matrix = *scope.get(scores)?.shape().last_chunk()?;
    // The kernel cannot broadcast the product to a bias. Only a bias whose rows might be the batch is
    // worth stretching the queries for: it would fit at batch 1 alone.
    let stretches = bias
        .and_then(|bias| scope.get(bias))
        .is_some_and(|bias| !bias.has_fixed_shape && bias.rank() == 2);
    let fits = scope.get(value)?.rank() >= 2
        && keys > 0
        && matrix[1] == keys
        && (matrix[0] == queries || stretches);
    fits.then_some(Attention { product, bias, value, is_guarded, matrix })
}

/// A better way to the result of `node`, of `shape`, if it is the last product of an attention.
pub fn rewrite(
    scope: &Scope,
    node: &Node,
    shape: &[usize],
    may_round: bool,
    backend: &dyn Backend,
) -> Result<Option<Array>> {
    let terms = Terms::new(backend);
    let result = match match_attention(scope, node).filter(|_| may_round) {
        Some(attention) => Some(fused(scope, &terms, &attention, shape)),
        None => as_written(scope, &terms, node),
    };
    Ok(terms.finish(result.map(Term::array).transpose())?.0)
}

fn term_of<'a>(scope: &Scope, terms: &'a Terms, id: ValueId) -> Term<'a> {
    terms.attempt(|| scope.get(id).cloned().ok_or_else(|| invalid!("expected a tensor")))
}

/// Any other long attention keeps its steps and their bits, and takes its queries a strip at a time.
fn as_written<'a>(scope: &Scope, terms: &'a Terms, node: &Node) -> Option<Term<'a>> {
    let &[Some(weights), Some(value)] = &*node.inputs else { return None };
    let matrix = *scope.get(weights)?.shape().last_chunk()?;
    (wants_strips(matrix) && scope.get(value)?.rank() >= 2 && follows_softmax(scope, weights)).then(
        || {
            let value = term_of(scope, terms, value).contiguous();
            by_strips(terms, matrix[0], |range| {
                terms.attempt(|| rows(scope, weights, range, terms.backend)).matmul(value)
            })
        },
    )
}

fn fused<'a>(scope: &Scope, terms: &'a Terms, attention: &Attention, shape: &[usize]) -> Term<'a> {
    let &Attention { ref product, bias, value, is_guarded, matrix } = attention;
    let leading = &shape[..shape.len() - 2];
    let (outer, heads) = leading.split_at(leading.len().saturating_sub(1));
    let batch_and_heads = [outer.iter().product(), heads.iter().product()];
    let as_heads = |term: Term<'a>| {
        term.compose(|own| {
            let matrix = &[&[1, 1], own].concat()[own.len()..];
            Ok(term
                .broadcast(&[leading, matrix].concat())
                .reshape(&[&batch_and_heads, matrix].concat())
                .contiguous())
        })
    };
    let query = as_heads(term_of(scope, terms, product.query));
    let query = query.compose(|own| Ok(query.broadcast(&[own[0], own[1], matrix[0], own[3]])));
    let key = as_heads(term_of(scope, terms, product.transposed_key).swap_last());
    let value = as_heads(term_of(scope, terms, value));
    // A row whose softmax is undefined has weights that are all NaN, or under the guard all 0.
    let fallback = if is_guarded {
        (value * 0.0).sum(&[2]).contiguous()
    } else {
        terms.number(f64::NAN, value.data_type())
    };
    let attend = |range: Range<usize>| {
        query.narrow(2, range.clone()).map(|backend, query| {
            let bias = bias.map(|bias| {
                let bias = if range.len() < matrix[0] {
                    terms.of(&rows(scope, bias, range, backend)?)
                } else {
                    term_of(scope, terms, bias)
                };
                if shape.len() <= 4 { bias.contiguous() } else { as_heads(bias) }.array()?.floats()
            });
            let bias = bias.transpose()?;
            let [key, value, fallback] = [key, value, fallback].map(|term| term.array()?.floats());
            let fallback = fallback?;
            let mut options = AttentionOptions::new().scale(product.scale).fallback(&fallback);
            options.bias = bias.as_ref();
            Ok(query.with_data(backend.attention(&query.floats()?, &key?, &value?, &options)?))
        })
    };
    // The kernel takes strips itself, but of a bias that is already whole.
    let has_large_bias = bias.is_some_and(|bias| {
        scope.as_written.contains(&bias)
            && scope.get(bias).is_some_and(|bias| bias.shape().ends_with(&matrix))
    });
    let output = if has_large_bias && wants_strips(matrix) {
        by_strips(terms, matrix[0], attend)
    } else {
        attend(0..matrix[0])
    };
    output.reshape(shape)
}
