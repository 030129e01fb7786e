//! Attention, a strip of queries at a time, so that memory is linear in the sequence.

use super::matmul::multiply;
use super::softmax::finite_max;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::tensor::Tensor;

/// The scores that a strip aims to hold.
const STRIP_SCORES: usize = 1 << 18;
/// The fewest queries in a strip, over which packing the keys and values is spread.
const STRIP_QUERIES: usize = 96;

pub fn attention(
    op: Operation,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    mask: Option<&Tensor>,
) -> Result<Tensor> {
    let [queries, depth] = op.dims("query", query, "[seq_q, d_k]")?;
    let [keys, _] = op.dims("key", key, "[seq_k, d_k]")?;
    let [_, width] = op.dims("value", value, "[seq_k, d_v]")?;
    op.expect_shape("key", key, &[keys, depth])?;
    op.expect_shape("value", value, &[keys, width])?;
    mask.map_or(Ok(()), |mask| op.expect_stretches("mask", mask.shape(), &[queries, keys]))?;
    crate::tensor::element_count(op.name, &[queries, width])?;

    let scale = 1.0 / (depth.max(1) as f32).sqrt();
    let height = if width == 0 { 0 } else { (STRIP_SCORES / keys.max(1)).max(STRIP_QUERIES) };
    if queries == 0 || height == 0 {
        [query, key, value]
            .into_iter()
            .chain(mask)
            .try_for_each(|tensor| tensor.storage().check())?;
        return Tensor::zeros([queries, width]);
    }
    let strip = |top: usize| -> Result<View> {
        let rows = height.min(queries - top);
        let products =
            multiply(op, View::from(query).narrowed(0, top, rows), View::from(key).transposed())?;
        let mut scores = Expr::from(&products) * scale;
        if let Some(mask) = mask {
            scores = scores + View::from(mask).broadcast(&[queries, keys]).narrowed(0, top, rows);
        }
        let weights: Tensor =
            op.along(&[rows, keys], &[1], &(&scores - finite_max(&scores)).exp())?;
        let total: Tensor = op.along(&[rows, keys], &[1], &Expr::from(&weights).sum())?;
        let (blend, total) = (multiply(op, (&weights).into(), value.into())?, Expr::from(&total));
        let output: Tensor =
            op.map(&[rows, width], &total.equal(0.0).select(0.0, Expr::from(&blend) / &total))?;
        Ok((&output).into())
    };
    op.join((0..queries).step_by(height).map(strip).collect::<Result<_>>()?, 0)
}
