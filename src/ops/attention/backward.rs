//! Attention's gradients. The scores are computed again, a strip of queries at a time.

use super::pieces::{Attention, Collected, KEYS, Scores};
use super::{AttentionGradients, AttentionOptions};
use crate::error::Result;
use crate::ops::epilogue::{Epilogue, GemmOptions};
use crate::ops::matmul::{gemm, multiply};
use crate::ops::pointwise::sum_to;
use crate::ops::softmax::{finite_max, softmax_gradient};
use crate::ops::{Expr, Operation, View};
use crate::tensor::Tensor;

/// `sums` with zeros after its own entries of `axis`, up to `shape`.
fn lengthened(op: Operation, sums: Tensor, shape: &[usize], axis: usize) -> Result<Tensor> {
    if sums.shape() == shape {
        return Ok(sums);
    }
    let zeros = View::from(&Tensor::scalar(0.0)).broadcast(shape);
    op.join(vec![(&sums).into(), zeros.narrowed(axis, 0, shape[axis] - sums.shape()[axis])], axis)
}

/// `sums + weightsᵀ × rows`: a strip's share of the keys' or the values' gradient.
fn accumulate(op: Operation, sums: Option<Tensor>, weights: &Tensor, rows: View) -> Result<Tensor> {
    let mut shape = rows.shape();
    shape[3] = weights.shape()[4];
    let sums = sums.map(|sums| lengthened(op, sums, &shape, 3)).transpose()?;
    let layer = GemmOptions {
        epilogue: Epilogue { residual: sums.as_ref(), ..Epilogue::new() },
        ..GemmOptions::default()
    };
    gemm(op, View::from(weights).transposed(), rows, &shape, layer)
}

/// What [`with_logsumexp`](super::with_logsumexp) returned. It spares the gradients every reduction over the keys.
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
    tensors: [&Tensor; 3],
    saved: Option<Saved>,
    options: &AttentionOptions,
) -> Result<AttentionGradients> {
    let pass = BackwardPass { upstream, saved, of_logsumexp: None, for_bias: false };
    Ok(gradients(op, pass, tensors, options)?.0)
}

pub(super) struct BackwardPass<'a> {
    pub upstream: &'a Tensor,
    pub saved: Option<Saved<'a>>,
    /// The gradient of each query's log-sum-exp.
    pub of_logsumexp: Option<&'a Tensor>,
    /// Whether the bias's gradient is wanted. It needs memory for all the scores.
    pub for_bias: bool,
}

pub(super) fn gradients(
    op: Operation,
    BackwardPass { upstream, saved, of_logsumexp, for_bias }: BackwardPass,
    tensors @ [query, key, value]: [&Tensor; 3],
    options: &AttentionOptions,
) -> Result<(AttentionGradients, Option<Tensor>)> {
    let attention = Attention::new(op, tensors, options)?;
    let keys = attention.key.len(3);
    let depth = attention.key.len(4);
    let width = attention.value.len(4);
    op.expect_shape("upstream", upstream, &[&query.shape()[..3], &[width]].concat())?;
    upstream.storage().check()?;
    saved.map_or(Ok(()), |saved| saved.check(op, upstream.shape()))?;
    if upstream.is_empty() {
        let [query, key, value] = tensors.map(|tensor| op.filled(tensor.shape(), 0.0));
        return Ok((AttentionGradients { query: query?, key: key?, value: value? }, None));
    }
    let dy = View::from(upstream).split(1, [attention.heads[1], attention.heads[2]]);
    let columns = saved.map(|saved| saved.columns(&attention, upstream)).transpose()?;
    let mut for_query = Collected::new(&attention, query.shape()[2], depth);
    let mut for_scores = for_bias.then(|| Collected::new(&attention, query.shape()[2], keys));
    let of_logsumexp =
        of_logsumexp.map(|column| View::shaped(column, &[&dy.shape()[..4], &[1]].concat()));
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
            let by_score = of_logsumexp.iter().fold(by_score, |by_score, column| {
                by_score + Expr::from(&weights).mul_flush(strip.of_queries(column))
            });
            if let Some(for_scores) = &mut for_scores {
                let seen = op.along(&shape, KEYS, &by_score)?;
                let all = lengthened(op, seen, &[&shape[..4], &[keys]].concat(), 4)?;
                for_scores.add(heads, strip.first_query(), all);
            }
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
            collected.add(heads, 0, lengthened(op, sums, &[a, b, c, keys, len], 3)?);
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
    let for_bias = for_scores.zip(options.bias).map(|(for_scores, bias)| {
        let each = for_scores.finish(op)?.reshape([&query.shape()[..3], &[keys]].concat())?;
        sum_to(op, each.shape(), &(&each).into(), bias.shape())
    });
    let gradients = AttentionGradients {
        query: for_query.finish(op)?.reshape(query.shape())?,
        key: over_sharing_heads(for_key, key)?,
        value: over_sharing_heads(for_value, value)?,
    };
    Ok((gradients, for_bias.transpose()?))
}
