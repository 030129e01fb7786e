//! Attention and its gradients, a strip of queries at a time.

mod options;
mod pieces;

pub use options::{AttentionGradients, AttentionOptions, Causal};
use pieces::{Attention, Collected, Scores};

use super::elementwise::sum_to;
use super::epilogue::{Epilogue, GemmOptions};
use super::matmul::{gemm, multiply};
use super::softmax::{finite_max, softmax_gradient};
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::tensor::Tensor;

/// The axis of the keys among a strip's scores.
const KEYS: &[usize] = &[4];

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
    Ok(forward(op, tensors, options, false)?.0)
}

pub fn with_logsumexp(
    op: Operation,
    tensors: [&Tensor; 3],
    options: &AttentionOptions,
) -> Result<(Tensor, Tensor)> {
    let (output, sums) = forward(op, tensors, options, true)?;
    Ok((output, sums.expect("they were asked for")))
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

/// `sums` with rows of zeros after its own, up to `shape`.
fn lengthened(op: Operation, sums: Tensor, shape: &[usize]) -> Result<Tensor> {
    if sums.shape() == shape {
        return Ok(sums);
    }
    let zeros = View::from(&Tensor::scalar(0.0)).broadcast(shape);
    op.join(vec![(&sums).into(), zeros.narrowed(3, 0, shape[3] - sums.shape()[3])], 3)
}

/// `sums + weightsᵀ × rows`: a strip's share of the keys' or the values' gradient.
fn accumulate(op: Operation, sums: Option<Tensor>, weights: &Tensor, rows: View) -> Result<Tensor> {
    let mut shape = rows.shape();
    shape[3] = weights.shape()[4];
    let sums = sums.map(|sums| lengthened(op, sums, &shape)).transpose()?;
    let layer = GemmOptions {
        epilogue: Epilogue { residual: sums.as_ref(), ..Epilogue::new() },
        ..GemmOptions::default()
    };
    gemm(op, View::from(weights).transposed(), rows, &shape, layer)
}

/// What [`with_logsumexp`] returned. It spares the gradients every reduction over the keys.
#[derive(Clone, Copy)]
pub struct Saved<'a> {
    pub output: &'a Tensor,
    pub logsumexp: &'a Tensor,
}

impl Saved<'_> {
    fn check(self, op: Operation, output_shape: &[usize]) -> Result<()> {
        op.expect_shape("output", self.output, output_shape)?;
        op.expect_shape("logsumexp", self.logsumexp, &output_shape[..3])?;
        self.output.storage().check()?;
        self.logsumexp.storage().check()
    }

    /// Two columns with a row for each query: what its scores are shifted by, and the mean of its
    /// weights' gradients under those weights, which equals `upstream · output`.
    fn columns(self, attention: &Attention, upstream: &Tensor) -> Result<[View; 2]> {
        let op = attention.op;
        let sums = Expr::from(self.logsumexp);
        // Where a query sees no key, subtracting -∞ from its scores would give NaN.
        let shifts: Tensor =
            op.map(self.logsumexp.shape(), &sums.equal(f32::NEG_INFINITY).select(0.0, &sums))?;
        let means =
            op.along(upstream.shape(), &[3], &(Expr::from(upstream) * self.output).sum())?;
        let shape = [&attention.heads[..], &[upstream.shape()[2], 1]].concat();
        Ok([shifts, means].map(|column| View::shaped(&column, &shape)))
    }
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    tensors @ [query, key, value]: [&Tensor; 3],
    saved: Option<Saved>,
    options: &AttentionOptions,
) -> Result<AttentionGradients> {
    let attention = Attention::new(op, tensors, options)?;
    let keys = attention.key.len(3);
    let depth = attention.key.len(4);
    let width = attention.value.len(4);
    op.expect_shape("upstream", upstream, &[&query.shape()[..3], &[width]].concat())?;
    upstream.storage().check()?;
    saved.map_or(Ok(()), |saved| saved.check(op, upstream.shape()))?;
    if upstream.is_empty() {
        let [query, key, value] = tensors.map(|tensor| op.filled(tensor.shape(), 0.0));
        return Ok(AttentionGradients { query: query?, key: key?, value: value? });
    }
    let dy = View::from(upstream).split(1, [attention.heads[1], attention.heads[2]]);
    let columns = saved.map(|saved| saved.columns(&attention, upstream)).transpose()?;
    let mut for_query = Collected::new(&attention, query.shape()[2], depth);
    let [mut for_key, mut for_value] =
        [depth, width].map(|len| Collected::new(&attention, keys, len));
    for heads in &attention.head_groups() {
        let mut key_sums = None;
        let mut value_sums = None;
        for strip in attention.strips(heads) {
            let Scores { shape, values, slope } = attention.scores(&strip)?;
            let weights = match &columns {
                Some([shifts, _]) => op.map(&shape, &(&values - strip.of_queries(shifts)).exp())?,
                None => {
                    let e = (&values - finite_max(&values)).exp();
                    op.along(&shape, KEYS, &e.mul_flush(e.sum().at_least(1.0).reciprocal()))?
                }
            };
            drop(values);
            value_sums = Some(accumulate(op, value_sums, &weights, strip.of_queries(&dy))?);

            let by_weight =
                multiply(op, strip.of_queries(&dy), strip.of_keys(&attention.value).transposed())?;
            let by_score = match &columns {
                Some([_, means]) => {
                    Expr::from(&weights).mul_flush(Expr::from(&by_weight) - strip.of_queries(means))
                }
                None => softmax_gradient(&(&by_weight).into(), &(&weights).into()),
            };
            let by_score = slope.into_iter().fold(by_score, |gradient, slope| gradient * slope);
            let by_product = by_score.mul_flush(attention.scale);
            let by_product = match columns {
                Some(_) => op.map(&shape, &by_product)?,
                None => op.along(&shape, KEYS, &by_product)?,
            };
            key_sums =
                Some(accumulate(op, key_sums, &by_product, strip.of_queries(&attention.query))?);
            let rows = multiply(op, (&by_product).into(), strip.of_keys(&attention.key))?;
            for_query.add(heads, strip.first_query(), rows);
        }
        let [a, b, c] = heads.each_ref().map(|range| range.len());
        for (collected, sums, len) in
            [(&mut for_key, key_sums, depth), (&mut for_value, value_sums, width)]
        {
            let sums = sums.expect("there is a strip");
            collected.add(heads, 0, lengthened(op, sums, &[a, b, c, keys, len])?);
        }
    }
    let over_sharing_heads = |collected: Collected, tensor: &Tensor| {
        let mut each = collected.finish(op)?;
        if attention.heads[2] != 1 {
            let shared = View::from(tensor).split(1, [attention.heads[1], 1]).shape();
            each = sum_to(op, each.shape(), &(&each).into(), &shared)?;
        }
        each.reshape(tensor.shape())
    };
    Ok(AttentionGradients {
        query: for_query.finish(op)?.reshape(query.shape())?,
        key: over_sharing_heads(for_key, key)?,
        value: over_sharing_heads(for_value, value)?,
    })
}
