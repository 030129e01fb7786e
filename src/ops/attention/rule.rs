//! The gradient rules of attention's two results.

use super::backward::{BackwardPass, gradients};
use super::{AttentionGradients, AttentionOptions};
use crate::error::Result;
use crate::ops::Operation;
use crate::ops::operation::Gradients;
use crate::tensor::{MaskTensor, Tensor};

/// A call's arguments.
struct Call {
    tensors: [Tensor; 3],
    bias: Option<Tensor>,
    mask: Option<MaskTensor>,
    /// The options that are not tensors.
    options: AttentionOptions<'static>,
}

fn with_rule(
    op: Operation,
    output: Tensor,
    tensors @ [query, key, value]: [&Tensor; 3],
    &AttentionOptions { scale, soft_cap, bias, mask, causal, fallback: _ }: &AttentionOptions,
    rule: fn(&Call, Operation, &Tensor, &mut Gradients) -> Result<()>,
) -> Tensor {
    let inputs =
        [Some(query), Some(key), Some(value), bias].map(|input| input.map(Tensor::storage));
    op.with_rule(output, &inputs, |_| {
        let options = AttentionOptions { scale, soft_cap, causal, ..AttentionOptions::new() };
        let call = Call {
            tensors: tensors.map(Tensor::clone),
            bias: bias.cloned(),
            mask: mask.cloned(),
            options,
        };
        move |op, upstream, to| rule(&call, op, upstream, to)
    })
}

impl Call {
    /// Gives all gradients but the values', which it returns.
    fn run(
        &self,
        op: Operation,
        value: &Tensor,
        upstream: &Tensor,
        of_logsumexp: Option<&Tensor>,
        to: &mut Gradients,
    ) -> Result<Tensor> {
        let [query, key, _] = &self.tensors;
        let options =
            AttentionOptions { bias: self.bias.as_ref(), mask: self.mask.as_ref(), ..self.options };
        let pass = BackwardPass { upstream, saved: None, of_logsumexp, for_bias: to.wants(3) };
        let (AttentionGradients { query, key, value }, bias) =
            gradients(op, pass, [query, key, value], &options)?;
        to.give_all([query, key])?;
        bias.map_or(Ok(()), |bias| to.give(3, || Ok(bias)))?;
        Ok(value)
    }
}

pub fn of_output(
    op: Operation,
    output: Tensor,
    tensors: [&Tensor; 3],
    options: &AttentionOptions,
) -> Tensor {
    with_rule(op, output, tensors, options, |call, op, upstream, to| {
        let for_value = call.run(op, &call.tensors[2], upstream, None, to)?;
        to.give(2, || Ok(for_value))
    })
}

pub fn of_logsumexp(
    op: Operation,
    sums: Tensor,
    tensors: [&Tensor; 3],
    options: &AttentionOptions,
) -> Tensor {
    with_rule(op, sums, tensors, options, |call, op, upstream, to| {
        // The values play no part, so a column of zeros stands for them, and for the output's gradient.
        let column = |rows: &Tensor| Tensor::zeros([&rows.shape()[..3], &[1]].concat());
        call.run(op, &column(&call.tensors[1])?, &column(upstream)?, Some(upstream), to).map(drop)
    })
}
