//! The `Attention` operator, with its cache, masks and windows.

use samebits::{
    AttentionOptions, Causal, Comparison, IndexTensor, MaskTensor, Pad, PadMode, Tensor, TensorOps,
};

use super::Call;
use super::call::iota;
use super::matmul::multiplied;
use super::movement::{concatenated, padded};
use crate::array::{Array, Data};
use crate::data_type::DataType;
use crate::error::{Result, invalid, require};

pub const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads \
    qk_matmul_output_mode right_window_size scale softcap softmax_precision";

/// Input `index` as `[B, heads, S, D]`, appended to the KV cache in input `past`. `count` names
/// the attribute with the number of heads.
fn heads(call: &Call, index: usize, count: &str, past: Option<usize>) -> Result<Array> {
    let backend = call.backend;
    let input = call.input(index)?;
    let heads = match input.shape()[..] {
        [_, _, _, _] => input.clone(),
        [batch, tokens, width] => {
            let count = call.attributes.count(count, None)?;
            input
                .reshaped(backend, &[batch, tokens, count, width / count.max(1)])?
                .transposed(&[0, 2, 1, 3])
        }
        _ => {
            return Err(invalid!("input {index} needs 3 or 4 axes, not shape {:?}", input.shape()));
        }
    };
    match past.and_then(|past| call.optional(past)) {
        Some(past) if past.rank() == 4 => {
            concatenated(backend, &[past, &heads], 2)?.contiguous(backend)
        }
        Some(past) => Err(invalid!("a cache needs 4 axes, not shape {:?}", past.shape())),
        None => heads.contiguous(backend),
    }
}

/// The `attn_mask` input, padded to `keys` so that keys beyond its end are masked out.
fn given_mask(call: &Call, keys: usize) -> Result<Option<Data>> {
    let Some(mask) = call.optional(3) else { return Ok(None) };
    let mut mask = mask.with_rank(4)?;
    let len = mask.shape()[3];
    if len < keys && (len != 1 || call.opset >= 24) {
        let hidden = match mask.data_type {
            DataType::Bool => Array::new(MaskTensor::scalar(false), DataType::Bool),
            _ => Array::scalar(f32::NEG_INFINITY),
        };
        let sides = [0, 0, 0, keys - len].map(|added| Pad::new(0, added as isize));
        mask = padded(call.backend, &mask, &sides, PadMode::Constant(&hidden))?;
    }
    Ok(Some(mask.contiguous(call.backend)?.data))
}

/// A mask for each of: the number of keys that are not padding, causality, and each side of the
/// sliding window.
fn position_masks(
    call: &Call,
    is_causal: bool,
    queries: usize,
    keys: usize,
) -> Result<Vec<MaskTensor>> {
    let backend = call.backend;
    let key = iota(keys, 0)?;
    let mut masks = Vec::new();
    let number =
        |value: i64| IndexTensor::scalar(value.clamp(-i64::from(i32::MAX), i32::MAX.into()) as i32);
    let mut offset = number(call.optional(4).map_or(0, |past| past.shape()[2] as i64));
    if let Some(lens) = call.optional(6) {
        let lens = lens.reshaped(backend, &[lens.len(), 1, 1, 1])?.contiguous(backend)?.ints()?;
        masks.push(backend.compare(&key, &lens, Comparison::Less)?);
        offset = backend.int_sub(&lens, &number(queries as i64))?;
    }
    // A negative size means that this side has no window.
    let left = call.attributes.int_or("left_window_size", -1)?;
    let right = call.attributes.int_or("right_window_size", -1)?;
    // Each bounds how far a key may be ahead of its query.
    let bounds = [
        (is_causal.then_some(0), Comparison::LessEqual),
        ((right >= 0).then_some(right), Comparison::LessEqual),
        ((left >= 0).then(|| -left), Comparison::GreaterEqual),
    ];
    for (bound, comparison) in bounds {
        if let Some(bound) = bound {
            let ahead = backend.int_sub(&key, &backend.int_add(&iota(queries, 1)?, &offset)?)?;
            masks.push(backend.compare(&ahead, &number(bound), comparison)?);
        }
    }
    Ok(masks)
}

pub fn attention(call: &Call) -> Result<Vec<Array>> {
    let backend = call.backend;
    let attributes = call.attributes;
    require!(
        call.optional(4).is_some() == call.optional(5).is_some(),
        "a cache needs both keys and values"
    );
    let query = heads(call, 0, "q_num_heads", None)?;
    let key = heads(call, 1, "kv_num_heads", Some(4))?;
    let value = heads(call, 2, "kv_num_heads", Some(5))?;
    let queries = query.shape()[2];
    let keys = key.shape()[2];

    let is_causal = attributes.flag("is_causal", false)?;
    let starts_at_0 =
        call.optional(4).is_none() && call.optional(6).is_none() && !call.needs_output(3);
    let mut masks = position_masks(call, is_causal && !starts_at_0, queries, keys)?;
    let mut bias = None;
    match given_mask(call, keys)? {
        Some(Data::Bool(mask)) => masks.push(mask),
        other => bias = other.map(|bias| bias.floats()).transpose()?,
    }
    let mask = masks
        .into_iter()
        .map(Ok)
        .reduce(|all, mask| backend.logical_and(&all?, &mask?))
        .transpose()?;
    let mut options = AttentionOptions::new();
    options.scale = attributes.float("scale")?.copied();
    options.soft_cap = attributes.float("softcap")?.copied().filter(|&cap| cap > 0.0);
    options.causal = (is_causal && starts_at_0).then_some(Causal::TopLeft);
    options.bias = bias.as_ref();
    options.mask = mask.as_ref();

    let mut output = query.with_data(backend.attention(
        &query.floats()?,
        &key.floats()?,
        &value.floats()?,
        &options,
    )?);
    if let (3, &[batch, heads, tokens, width]) = (call.input(0)?.rank(), &*output.shape()) {
        output =
            output.transposed(&[0, 2, 1, 3]).reshaped(backend, &[batch, tokens, heads * width])?;
    }
    let scores = call.needs_output(3).then(|| scores(call, &query, &key, &options)).transpose()?;
    Ok([output, key, value].into_iter().chain(scores).collect())
}

/// The fourth output. Its mode says how far to go: 0 is the scaled product, 1 adds the soft cap,
/// 2 the bias and the mask, and 3 the softmax.
fn scores(call: &Call, query: &Array, key: &Array, options: &AttentionOptions) -> Result<Array> {
    let backend = call.backend;
    let mode = call.attributes.int_or("qk_matmul_output_mode", 0)?;
    let dimensions = |array: &Array| [0, 1, 2, 3].map(|axis| array.shape()[axis]);
    let [batch, heads, queries, depth] = dimensions(query);
    let [_, kv_heads, keys, _] = dimensions(key);
    let stacked =
        query.reshaped(backend, &[batch, kv_heads, heads / kv_heads.max(1) * queries, depth])?;
    let products = multiplied(call, &stacked, &key.matrix_transposed())?
        .reshaped(backend, &[batch, heads, queries, keys])?;
    let mut scores = backend.mul_scalar(
        &products.contiguous(backend)?.floats()?,
        options.scale.unwrap_or(1.0 / (depth as f32).sqrt()),
    );
    let hidden = &Tensor::scalar(f32::NEG_INFINITY);
    if let (1.., Some(cap)) = (mode, options.soft_cap) {
        scores = backend
            .mul_scalar(&backend.tanh_act(&backend.div(&scores, &Tensor::scalar(cap))?), cap);
    }
    if let (2.., Some(bias)) = (mode, options.bias) {
        scores = backend.add(&scores, bias)?;
    }
    if let (2.., Some(mask)) = (mode, options.mask) {
        scores = backend.select(mask, &scores, hidden)?;
    }
    if mode >= 3 {
        let largest = backend.reduce_max(&scores, &[3])?.reshape([batch, heads, queries, 1])?;
        let sees_nothing = backend.compare(&largest, hidden, Comparison::Equal)?;
        scores =
            backend.select(&sees_nothing, &Tensor::scalar(0.0), &backend.softmax(&scores, 3)?)?;
    }
    Ok(query.with_data(scores))
}
