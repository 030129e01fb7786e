//! The `com.microsoft` operators that ONNX Runtime's optimiser writes, as the layers that they fuse.

pub mod quantized;

use samebits::Activation;

use super::attention::{Scoring, join_heads, split_heads};
use super::matmul::{gemm, oriented, scaled};
use super::norm::{self, Norm};
use super::{Call, conv, functions};
use crate::data_type::DataType::Int32;
use crate::error::{Result, invalid, require};
use crate::term::Term;

/// `layer` on `[N, C, spatial…]`, for data that has its channels last if `is_last`.
pub fn with_channels_first<'a>(
    x: Term<'a>,
    is_last: bool,
    layer: impl FnOnce(Term<'a>) -> Result<Term<'a>>,
) -> Result<Term<'a>> {
    let last = x.shape()?.len().saturating_sub(1);
    if is_last { Ok(layer(x.move_axis(last, 1))?.move_axis(1, last)) } else { layer(x) }
}

/// Applies the attribute `activation`, if there is one.
fn activated<'a>(
    call: &Call<'a>,
    x: Term<'a>,
    parameter: &mut dyn FnMut(&str, f32) -> Result<f64>,
) -> Result<Term<'a>> {
    match call.attributes.text("activation")? {
        Some(b"HardSwish") => Ok(x.activate(Activation::HardSwish)),
        Some(name) => functions::named(&String::from_utf8_lossy(name), x, parameter),
        None => Ok(x),
    }
}

pub fn fused_conv<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let mut parameters = call.attributes.floats("activation_params")?.unwrap_or_default().iter();
    activated(call, call.biased(conv::conv(call)?, 3), &mut |_, default| {
        Ok((*parameters.next().unwrap_or(&default)).into())
    })
}

pub fn nhwc_conv<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let weights = call.term(1).move_axis(call.rank(1)?.saturating_sub(1), 1);
    with_channels_first(call.term(0), true, |x| {
        conv::convolved(call, x, weights, call.optional_term(2))
    })
}

pub fn fused_gemm<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    activated(call, gemm(call)?, &mut |name, default| {
        call.attributes.number(&format!("activation_{name}"), default)
    })
}

pub fn fused_matmul<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let operand = |index, batch, name| {
        let rank = call.rank(index)?;
        let moves = call.attributes.flag(batch, false)? && rank > 2;
        oriented(
            call,
            if moves { call.term(index).move_axis(0, rank - 2) } else { call.term(index) },
            name,
        )
    };
    scaled(
        call,
        operand(0, "transBatchA", "transA")?.matmul(operand(1, "transBatchB", "transB")?),
        "alpha",
    )
}

pub fn bias_split_gelu<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.term(0) + call.term(1);
    let [_, _, width] = x.dims("[N, S, D]")?;
    Ok(x.narrow(2, 0..width / 2) * x.narrow(2, width / 2..width).activate(Activation::GeluErf))
}

/// The norm of input 0 plus the skip and the bias. Its fourth output is that sum.
pub fn skip_layer_norm<'a>(call: &Call<'a>, norm: Norm) -> Result<Vec<Term<'a>>> {
    let (beta, bias) = if norm == Norm::Layer { (call.optional_term(3), 4) } else { (None, 3) };
    let sum = call.biased(call.term(0) + call.term(1), bias);
    let epsilon = call.attributes.float_or("epsilon", 1e-12)?;
    let results = norm::over_last_axes(
        norm,
        sum,
        call.rank(0)?.saturating_sub(1),
        call.term(2),
        beta,
        epsilon,
    )?;
    Ok(results.into_iter().chain([sum]).collect())
}

pub fn group_norm<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let groups = call.attributes.count("groups", None)?;
    let is_last = call.attributes.flag("channels_last", true)?;
    let normal = with_channels_first(call.term(0), is_last, |x| {
        norm::in_groups(x, Some(groups), [call.term(1), call.term(2)], norm::epsilon(call)?)
    })?;
    Ok(if call.attributes.flag("activation", false)? {
        normal.activate(Activation::Silu)
    } else {
        normal
    })
}

/// Self- or cross-attention of `[B, S, heads × D]`, with the given inputs as the keys' mask and the bias.
fn attended<'a>(
    call: &Call<'a>,
    operands: [Term<'a>; 3],
    mask: usize,
    bias: Option<Term<'a>>,
) -> Result<Term<'a>> {
    let attributes = &call.attributes;
    let heads = attributes.count("num_heads", None)?;
    let [query, key, value] = operands.map(|operand| {
        operand.compose(|shape| {
            Ok(if shape.len() == 4 { operand } else { split_heads(operand, heads) })
        })
    });
    let [batch, _, keys, _] = key.dims("[B, heads, S, D]")?;
    let filter = attributes.number("mask_filter_value", -10000.0)?;
    let is_seen = call.optional_term(mask).map(|mask| {
        mask.compose(|shape| match *shape {
            [len] if len == batch => {
                Ok(call.terms.iota(keys, 0).less(mask.cast(Int32).with_trailing(3)))
            }
            [_, _] => Ok(mask.greater(0).unsqueeze(1).unsqueeze(1)),
            [_, _, _] => Ok(mask.greater(0).unsqueeze(1)),
            _ => Err(invalid!("a mask of shape {shape:?} is not supported")),
        })
    });
    let penalty =
        is_seen.map(|is_seen| is_seen.select(call.terms.number(0.0, query.data_type()), filter));
    let scoring = Scoring {
        scale: attributes.float("scale")?.copied().filter(|&scale| scale != 0.0),
        bias: bias.into_iter().chain(penalty).reduce(|bias, penalty| bias + penalty),
        is_causal: attributes.flag("unidirectional", false)?,
        ..Scoring::default()
    };
    Ok(join_heads(scoring.attend(query, key, value)))
}

/// Self-attention of the queries, keys and values that lie side by side in `projected`.
pub fn of_projection<'a>(
    call: &Call<'a>,
    projected: Term<'a>,
    mask: usize,
    bias: Option<Term<'a>>,
) -> Result<Term<'a>> {
    let [_, _, width] = projected.dims("[B, S, D]")?;
    let sizes = call.lengths("qkv_hidden_sizes", 3)?.unwrap_or(vec![width / 3; 3]);
    let parts = super::movement::parts(projected, 2, &sizes)?;
    attended(call, [parts[0], parts[1], parts[2]], mask, bias)
}

pub fn attention<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    require!(call.optional(4).is_none(), "a cache is not supported");
    of_projection(call, call.biased(call.term(0).matmul(call.term(1)), 2), 3, call.optional_term(5))
}

pub fn multi_head_attention<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let mut operands = match call.rank(0)? {
        // Packed as `[B, S, heads, 3, D]`.
        5 => [0, 1, 2].map(|index| join_heads(call.term(0).at(3, index).transpose(&[0, 2, 1, 3]))),
        _ => [0, 1, 2].map(|index| call.term(index)),
    };
    if let Some(biases) = call.optional_term(3) {
        let mut start = 0;
        for operand in &mut operands {
            let [_, _, width] = operand.dims("[B, S, D] where there is a bias")?;
            *operand = *operand + biases.narrow(0, start..start + width);
            start += width;
        }
    }
    attended(call, operands, 4, call.optional_term(5))
}
