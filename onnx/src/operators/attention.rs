//! The `Attention` operator, with its cache, masks and windows.

use samebits::{
    AttentionOptions, Causal, Comparison, IndexTensor, MaskTensor, Pad, PadMode, Tensor, TensorOps,
};

use super::Call;
use super::call::counting;
use super::matmul::multiplied;
use super::movement::{concatenated, padded};
use crate::array::{Array, Data};
use crate::data_type::DataType;
use crate::error::{Result, invalid, require};

pub const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads \
    qk_matmul_output_mode right_window_size scale softcap softmax_precision";

/// An input as `[B, heads, S, D]`, after the cache in input `past`.
fn heads(call: &Call, index: usize, count: &str, past: Option<usize>) -> Result<Array> {
    let (on, input) = (call.backend, call.input(index)?);
    let heads = match input.shape()[..] {
        [_, _, _, _] => input.clone(),
        [batch, tokens, width] => {
            let count = call.attributes.count(count, None)?;
            input
                .reshaped(on, &[batch, tokens, count, width / count.max(1)])?
                .transposed(&[0, 2, 1, 3])
        }
        _ => {
            return Err(invalid!("input {index} needs 3 or 4 axes, not shape {:?}", input.shape()));
        }
    };
    match past.and_then(|past| call.optional(past)) {
        Some(past) if past.rank() == 4 => concatenated(on, &[past, &heads], 2)?.plain(on),
        Some(past) => Err(invalid!("a cache needs 4 axes, not shape {:?}", past.shape())),
        None => heads.plain(on),
    }
}

/// The mask, with keys beyond its end hidden.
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
    Ok(Some(mask.plain(call.backend)?.data))
}

/// A mask for each of the causal rule, the windows and the number of real keys.
fn rules(call: &Call, is_causal: bool, queries: usize, keys: usize) -> Result<Vec<MaskTensor>> {
    let (on, key, mut masks) = (call.backend, counting(keys, 0)?, Vec::new());
    let number =
        |value: i64| IndexTensor::scalar(value.clamp(-i64::from(i32::MAX), i32::MAX.into()) as i32);
    let mut offset = number(call.optional(4).map_or(0, |past| past.shape()[2] as i64));
    if let Some(lens) = call.optional(6) {
        let lens = lens.reshaped(on, &[lens.len(), 1, 1, 1])?.plain(on)?.ints()?;
        masks.push(on.compare(&key, &lens, Comparison::Less)?);
        offset = on.int_sub(&lens, &number(queries as i64))?;
    }
    let [left, right] =
        ["left_window_size", "right_window_size"].map(|name| call.attributes.int_or(name, -1));
    let bounds = [
        (is_causal.then_some(0), Comparison::LessEqual),
        (Some(right?).filter(|&size| size >= 0), Comparison::LessEqual),
    ];
    let behind = Some(left?).filter(|&size| size >= 0).map(|size| -size);
    for (bound, comparison) in bounds.into_iter().chain([(behind, Comparison::GreaterEqual)]) {
        if let Some(bound) = bound {
            let ahead = on.int_sub(&key, &on.int_add(&counting(queries, 1)?, &offset)?)?;
            masks.push(on.compare(&ahead, &number(bound), comparison)?);
        }
    }
    Ok(masks)
}

pub fn attention(call: &Call) -> Result<Vec<Array>> {
    let (on, attributes) = (call.backend, call.attributes);
    require!(
        call.optional(4).is_some() == call.optional(5).is_some(),
        "a cache needs both keys and values"
    );
    let query = heads(call, 0, "q_num_heads", None)?;
    let (key, value) =
        (heads(call, 1, "kv_num_heads", Some(4))?, heads(call, 2, "kv_num_heads", Some(5))?);
    let (queries, keys) = (query.shape()[2], key.shape()[2]);

    let is_causal = attributes.flag("is_causal", false)?;
    let starts_at_0 = call.optional(4).is_none() && call.optional(6).is_none() && !call.wants(3);
    let (mut masks, mut bias) = (rules(call, is_causal && !starts_at_0, queries, keys)?, None);
    match given_mask(call, keys)? {
        Some(Data::Bool(mask)) => masks.push(mask),
        other => bias = other.map(|bias| bias.floats()).transpose()?,
    }
    let mask =
        masks.into_iter().map(Ok).reduce(|all, mask| on.logical_and(&all?, &mask?)).transpose()?;
    let mut options = AttentionOptions::new();
    options.scale = attributes.float("scale")?.copied();
    options.soft_cap = attributes.float("softcap")?.copied().filter(|&cap| cap > 0.0);
    options.causal = (is_causal && starts_at_0).then_some(Causal::TopLeft);
    (options.bias, options.mask) = (bias.as_ref(), mask.as_ref());

    let mut output = query.holding(on.attention(
        &query.floats()?,
        &key.floats()?,
        &value.floats()?,
        &options,
    )?);
    if let (3, &[batch, heads, tokens, width]) = (call.input(0)?.rank(), &*output.shape()) {
        output = output.transposed(&[0, 2, 1, 3]).reshaped(on, &[batch, tokens, heads * width])?;
    }
    let scores = call.wants(3).then(|| scores(call, &query, &key, &options)).transpose()?;
    Ok([output, key, value].into_iter().chain(scores).collect())
}

/// The fourth output: the scores, as far along as the attribute says.
fn scores(call: &Call, query: &Array, key: &Array, options: &AttentionOptions) -> Result<Array> {
    let (on, stage) = (call.backend, call.attributes.int_or("qk_matmul_output_mode", 0)?);
    let ([batch, heads, queries, depth], [_, shared, keys, _]) =
        [query, key].map(|array| [0, 1, 2, 3].map(|axis| array.shape()[axis])).into();
    let stacked = query.reshaped(on, &[batch, shared, heads / shared.max(1) * queries, depth])?;
    let products =
        multiplied(call, &stacked, &key.swapped())?.reshaped(on, &[batch, heads, queries, keys])?;
    let mut scores = on.mul_scalar(
        &products.plain(on)?.floats()?,
        options.scale.unwrap_or(1.0 / (depth as f32).sqrt()),
    );
    let hidden = &Tensor::scalar(f32::NEG_INFINITY);
    if let (1.., Some(cap)) = (stage, options.soft_cap) {
        scores = on.mul_scalar(&on.tanh_act(&on.div(&scores, &Tensor::scalar(cap))?), cap);
    }
    if let (2.., Some(bias)) = (stage, options.bias) {
        scores = on.add(&scores, bias)?;
    }
    if let (2.., Some(mask)) = (stage, options.mask) {
        scores = on.select(mask, &scores, hidden)?;
    }
    if stage >= 3 {
        let largest = on.reduce_max(&scores, &[3])?.reshape([batch, heads, queries, 1])?;
        let sees_nothing = on.compare(&largest, hidden, Comparison::Equal)?;
        scores = on.select(&sees_nothing, &Tensor::scalar(0.0), &on.softmax(&scores, 3)?)?;
    }
    Ok(query.holding(scores))
}
