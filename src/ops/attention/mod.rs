//! Attention: in one fused pass where that can be, and otherwise a strip of queries at a time.

mod backward;
mod options;
mod pieces;
mod rule;

pub use backward::{Saved, backward};
pub use options::{AttentionGradients, AttentionOptions, Causal};
use pieces::{Attention, Collected, KEYS, Scores};

use super::matmul::multiply;
use super::softmax::finite_max;
use super::{Expr, Operation};
use crate::error::Result;
use crate::tensor::Tensor;

/// The output, and each row's log-sum-exp if it is wanted.
fn forward(
    op: Operation,
    tensors: [&Tensor; 3],
    options: &AttentionOptions,
    logsumexp: bool,
) -> Result<(Tensor, Option<Tensor>)> {
    let attention = Attention::new(op, tensors, options)?;
    let rows = &tensors[0].shape()[..3];
    let width = attention.value.len(4);
    if rows.contains(&0) || (width == 0 && !logsumexp) {
        let sums = logsumexp.then(|| Tensor::zeros(rows)).transpose()?;
        return Ok((Tensor::zeros([rows, &[width]].concat())?, sums));
    }
    if !logsumexp && let Some(output) = attention.fused() {
        return Ok((output?.reshape([rows, &[width]].concat())?, None));
    }
    let mut outputs = Collected::new(&attention, rows[2], width);
    let mut sums = logsumexp.then(|| Collected::new(&attention, rows[2], 1));
    for heads in &attention.head_groups() {
        for strip in attention.strips(heads) {
            let Scores { shape, values, .. } = attention.scores(&strip)?;
            let weights: Tensor = op.along(&shape, KEYS, &(&values - finite_max(&values)).exp())?;
            let total: Tensor = op.along(&shape, KEYS, &Expr::from(&weights).sum())?;
            let blend = multiply(op, (&weights).into(), strip.of_keys(&attention.value))?;
            let sum = Expr::from(&total);
            let mean = Expr::from(&blend) / &total;
            let output = match &attention.fallback {
                Some(fallback) => (sum.greater(0.0) & sum.less(f32::INFINITY))
                    .select(mean, strip.of_queries(fallback)),
                None => sum.equal(0.0).select(0.0, mean),
            };
            outputs.add(heads, strip.first_query(), op.map(blend.shape(), &output)?);
            if let Some(sums) = &mut sums {
                let shift: Tensor = op.along(&shape, KEYS, &finite_max(&values))?;
                let sum = op.map(total.shape(), &(Expr::from(&total).log() + &shift))?;
                sums.add(heads, strip.first_query(), sum);
            }
        }
    }
    let sums = sums.map(|sums| sums.finish(op)?.reshape(rows)).transpose()?;
    Ok((outputs.finish(op)?.reshape([rows, &[width]].concat())?, sums))
}

pub fn attention(
    op: Operation,
    tensors: [&Tensor; 3],
    options: &AttentionOptions,
) -> Result<Tensor> {
    let (output, _) = forward(op.untracked(), tensors, options, false)?;
    Ok(rule::of_output(op, output, tensors, options))
}

pub fn with_logsumexp(
    op: Operation,
    tensors: [&Tensor; 3],
    options: &AttentionOptions,
) -> Result<(Tensor, Tensor)> {
    let (output, sums) = forward(op.untracked(), tensors, options, true)?;
    let sums = sums.expect("they were asked for");
    Ok((
        rule::of_output(op, output, tensors, options),
        rule::of_logsumexp(op, sums, tensors, options),
    ))
}

/// One head, as matrices.
pub fn matrices(
    op: Operation,
    [query, key, value]: [&Tensor; 3],
    mask: Option<&Tensor>,
) -> Result<Tensor> {
    let [queries, depth] = op.dims("query", query, "[seq_q, d_k]")?;
    let [keys, _] = op.dims("key", key, "[seq_k, d_k]")?;
    let [_, width] = op.dims("value", value, "[seq_k, d_v]")?;
    op.expect_shape("key", key, &[keys, depth])?;
    op.expect_shape("value", value, &[keys, width])?;
    mask.map_or(Ok(()), |mask| op.expect_stretches("mask", mask.shape(), &[queries, keys]))?;
    let [query, key, value] =
        [query, key, value].map(|tensor| tensor.reshape([&[1, 1], tensor.shape()].concat()));
    let options = AttentionOptions { bias: mask, ..AttentionOptions::new() };
    attention(op, [&query?, &key?, &value?], &options)?.reshape([queries, width])
}
