//! The `Attention` operator, with its cache, masks and windows, and rotary embeddings.

use std::ops::Range;

use samebits::{AttentionOptions, Causal};

use super::Call;
use crate::data_type::DataType::{Bool, Float64, Int32, Int64};
use crate::error::{Result, invalid, require};
use crate::term::{Term, Terms};

pub const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads \
    qk_matmul_output_mode right_window_size scale softcap softmax_precision";

/// As many queries as the kernel takes at once, so that a causal mask leaves out the same keys.
const STRIP: usize = 256;

/// Whether scores of `[queries, keys]` are too many to keep for all queries at once.
pub fn wants_strips([queries, keys]: [usize; 2]) -> bool {
    queries > STRIP && queries.saturating_mul(keys) >= 1 << 20
}

/// The rows of all queries, from those of each strip.
pub fn by_strips<'a>(
    terms: &'a Terms,
    queries: usize,
    rows: impl Fn(Range<usize>) -> Term<'a>,
) -> Term<'a> {
    let strips: Vec<_> =
        (0..queries).step_by(STRIP).map(|first| rows(first..queries.min(first + STRIP))).collect();
    strips[0].compose(|shape| Ok(terms.concat(&strips, shape.len() - 2)))
}

/// `[B, S, heads × D]` as `[B, heads, S, D]`.
pub fn split_heads(x: Term, heads: usize) -> Term {
    x.compose(|_| {
        let [batch, tokens, width] = x.dims("[B, S, heads × D]")?;
        Ok(x.reshape(&[batch, tokens, heads, width / heads.max(1)]).transpose(&[0, 2, 1, 3]))
    })
}

pub fn join_heads(x: Term) -> Term {
    x.compose(|_| {
        let [batch, heads, tokens, width] = x.dims("[B, heads, S, D]")?;
        Ok(x.transpose(&[0, 2, 1, 3]).reshape(&[batch, tokens, heads * width]))
    })
}

/// Input `index` as `[B, heads, S, D]`. `count` names the attribute with the number of heads.
fn heads<'a>(call: &Call<'a>, index: usize, count: &str) -> Result<Term<'a>> {
    match call.input(index)?.shape()[..] {
        [_, heads, _, _] => {
            let stated = call.attributes.count(count, Some(heads))?;
            require!(
                stated == heads || stated == 0,
                "`{count}` is {stated}, but input {index} has {heads} heads"
            );
            Ok(call.term(index))
        }
        [_, _, _] => Ok(split_heads(call.term(index), call.attributes.count(count, None)?)),
        ref shape => Err(invalid!("input {index} needs 3 or 4 axes, not shape {shape:?}")),
    }
}

/// What becomes of the scores of some queries.
#[derive(Clone, Copy, Default)]
pub struct Scoring<'a> {
    pub scale: Option<f32>,
    pub soft_cap: Option<f32>,
    pub bias: Option<Term<'a>>,
    pub mask: Option<Term<'a>>,
    /// The first query sees the first key, and each later one sees one more.
    pub is_causal: bool,
}

impl<'a> Scoring<'a> {
    pub fn hide_unless(&mut self, is_seen: Term<'a>) {
        self.mask = Some(self.mask.map_or(is_seen, |mask| mask & is_seen));
    }

    /// By the kernel. Each operand is `[B, heads, S, D]`.
    pub fn attend(&self, query: Term<'a>, key: Term<'a>, value: Term<'a>) -> Term<'a> {
        query.contiguous().map(|backend, query| {
            let floats = |term: Term| term.contiguous().array()?.floats();
            let bias = self.bias.map(floats).transpose()?;
            let mask = self.mask.map(|mask| mask.contiguous().array()?.bools()).transpose()?;
            let mut options = AttentionOptions::new();
            options.scale = self.scale;
            options.soft_cap = self.soft_cap;
            options.causal = self.is_causal.then_some(Causal::TopLeft);
            options.bias = bias.as_ref();
            options.mask = mask.as_ref();
            Ok(query.with_data(backend.attention(
                &query.floats()?,
                &floats(key)?,
                &floats(value)?,
                &options,
            )?))
        })
    }

    /// Written out as far as `stage`: 0 is the scaled product, 1 adds the soft cap, 2 the bias and the
    /// mask, and 3 the softmax, in `f64` if `is_precise`.
    fn scores(
        &self,
        query: Term<'a>,
        key: Term<'a>,
        stage: i64,
        is_precise: bool,
    ) -> Result<Term<'a>> {
        let [.., depth] = query.dims::<4>("[B, heads, S, D]")?;
        let default = if query.data_type() == Float64 {
            1.0 / (depth as f64).sqrt()
        } else {
            (1.0 / (depth as f32).sqrt()).into()
        };
        let mut scores =
            grouped_product(query, key.swap_last())? * self.scale.map_or(default, f64::from);
        if let (1.., Some(cap)) = (stage, self.soft_cap.map(f64::from)) {
            scores = (scores / cap).tanh() * cap;
        }
        if let (2.., Some(bias)) = (stage, self.bias) {
            scores = scores + bias;
        }
        if let (2.., Some(mask)) = (stage, self.mask) {
            scores = mask.select(scores, f64::NEG_INFINITY);
        }
        if stage >= 3 {
            let weights = if is_precise { scores.cast(Float64) } else { scores }
                .softmax(3)
                .cast(scores.data_type());
            scores = scores.max_over(&[3]).equal(f64::NEG_INFINITY).select(0.0, weights);
        }
        Ok(scores)
    }
}

/// A product of heads, of which several on the left may share one on the right.
fn grouped_product<'a>(lhs: Term<'a>, rhs: Term<'a>) -> Result<Term<'a>> {
    let [batch, heads, rows, depth] = lhs.dims("[B, heads, S, D]")?;
    let [_, shared, _, columns] = rhs.dims("[B, heads, S, D]")?;
    Ok(lhs
        .reshape(&[batch, shared, heads / shared.max(1) * rows, depth])
        .matmul(rhs)
        .reshape(&[batch, heads, rows, columns]))
}

pub fn attention<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let terms = call.terms;
    let attributes = &call.attributes;
    require!(
        call.optional(4).is_some() == call.optional(5).is_some(),
        "a cache needs both keys and values"
    );
    let query = heads(call, 0, "q_num_heads")?;
    let cached = |index| -> Result<_> {
        let new = heads(call, index, "kv_num_heads")?;
        Ok(call
            .optional_term(index + 3)
            .map_or(new, |past| terms.concat(&[past, new], 2))
            .contiguous())
    };
    let [key, value] = [cached(1)?, cached(2)?];
    let queries = query.shape()?[2];
    let keys = key.shape()?[2];
    let stage = attributes.int_or("qk_matmul_output_mode", 0)?;
    // The kernel's `f32` is as precise as any other type that may be asked for.
    let is_precise =
        attributes.data_type("softmax_precision")? == Some(Float64) || query.data_type() == Float64;
    let is_causal = attributes.flag("is_causal", false)?;
    // A negative size means that this side has no window.
    let [left, right] =
        [attributes.int_or("left_window_size", -1)?, attributes.int_or("right_window_size", -1)?];
    let plain = Scoring {
        scale: attributes.float("scale")?.copied(),
        soft_cap: attributes.float("softcap")?.copied().filter(|&cap| cap > 0.0),
        ..Scoring::default()
    };

    let key_places = terms.iota(keys, 0);
    let lens = call.optional_term(6).map(|lens| {
        lens.cast(Int64).clamp(0, i64::from(i32::MAX)).cast(Int32).flatten().with_trailing(3)
    });
    let past = call.optional(4).map_or(0, |past| past.shape()[2]);
    let offset =
        lens.map_or_else(|| terms.number(past as f64, Int32), |lens| lens - queries as i64);
    let starts_at_0 = call.optional(4).is_none() && lens.is_none();
    let scoring = |range: Range<usize>, masks_causally: bool| -> Result<_> {
        let mut scoring = Scoring { is_causal: is_causal && !masks_causally, ..plain };
        if let Some(lens) = lens {
            scoring.hide_unless(key_places.less(lens));
        }
        // Each bounds how far a key may be ahead of its query.
        let places = terms.iota(range.len(), 1) + range.start as i64 + offset;
        let reach = |size: i64| size.min(i64::from(i32::MAX));
        let ahead = || key_places - places;
        for bound in [(is_causal && masks_causally).then_some(0), (right >= 0).then_some(right)]
            .into_iter()
            .flatten()
        {
            scoring.hide_unless(ahead().less_equal(reach(bound)));
        }
        if left >= 0 {
            scoring.hide_unless(ahead().greater_equal(-reach(left)));
        }
        if let Some(whole) = call.optional(3) {
            let given = if range.len() < queries { (call.rows)(3, range)? } else { whole.clone() }
                .with_rank(4)?;
            // Keys beyond the end of the mask are hidden.
            let len = given.shape()[3];
            let missing =
                if len != 1 || call.opset >= 24 { keys.saturating_sub(len) } else { 0 } as isize;
            match given.data_type {
                Bool => scoring.hide_unless(terms.of(&given).pad_axis(3, 0, missing, 0.0)),
                _ => {
                    scoring.bias = Some(terms.of(&given).cast(query.data_type()).pad_axis(
                        3,
                        0,
                        missing,
                        f64::NEG_INFINITY,
                    ))
                }
            }
        }
        Ok(scoring)
    };

    let kernel_masks = starts_at_0 && !is_precise && !call.needs_output(3);
    let attend = |range: Range<usize>| {
        let rows = query.narrow(2, range.clone());
        rows.compose(|_| {
            let is_whole = range.len() == queries;
            let mut scoring = scoring(range.clone(), !(kernel_masks && is_whole))?;
            if is_precise {
                return grouped_product(scoring.scores(rows, key, 3, true)?, value);
            }
            // As the kernel does, a strip leaves out the keys that causality hides from all of it.
            let seen =
                if is_causal && kernel_masks && !is_whole { keys.min(range.end) } else { keys };
            let narrowed = |term: Term<'a>| {
                term.compose(|shape| {
                    Ok(term.narrow(shape.len() - 1, 0..seen.min(shape[shape.len() - 1])))
                })
            };
            if seen < keys {
                scoring = Scoring {
                    bias: scoring.bias.map(narrowed),
                    mask: scoring.mask.map(narrowed),
                    ..scoring
                };
            }
            Ok(scoring.attend(rows, key.narrow(2, 0..seen), value.narrow(2, 0..seen)))
        })
    };
    let has_square_mask = call
        .optional(3)
        .is_some_and(|mask| mask.rank() >= 2 && mask.shape()[mask.rank() - 2] == queries);
    let needs_square =
        is_precise || has_square_mask || left >= 0 || right >= 0 || is_causal && !kernel_masks;
    let output = if needs_square && wants_strips([queries, keys]) {
        by_strips(terms, queries, attend)
    } else {
        attend(0..queries)
    };
    let scores = call
        .needs_output(3)
        .then(|| scoring(0..queries, true)?.scores(query, key, stage, is_precise))
        .transpose()?;
    Ok([if call.rank(0)? == 3 { join_heads(output) } else { output }, key, value]
        .into_iter()
        .chain(scores)
        .collect())
}

pub fn rotary_embedding<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = heads(call, 0, "num_heads")?;
    let [batch, heads, tokens, width] = x.dims("[B, heads, S, D]")?;
    let turned = Some(call.attributes.count("rotary_embedding_dim", Some(0))?)
        .filter(|&turned| turned > 0)
        .unwrap_or(width);
    require!(
        turned <= width && turned.is_multiple_of(2),
        "it cannot turn {turned} of {width} values"
    );
    let angles = |index| {
        call.optional_term(3)
            .map_or(call.term(index), |places| call.term(index).take(0, places))
            .unsqueeze(1)
    };
    let [cosine, sine] = [angles(1), angles(2)];
    let is_interleaved = call.attributes.flag("interleaved", false)?;
    let [real, imaginary] = [0, 1].map(|part| match is_interleaved {
        true => x.slice(&[(3, part.min(turned)..turned, 2)]),
        false => x.narrow(3, part * turned / 2..(part + 1) * turned / 2),
    });
    let parts = [real * cosine - imaginary * sine, real * sine + imaginary * cosine];
    let rotated = call
        .terms
        .stack(&parts, if is_interleaved { 4 } else { 3 })
        .reshape(&[batch, heads, tokens, turned]);
    let result = call.terms.concat(&[rotated, x.narrow(3, turned..width)], 3);
    Ok(if call.rank(0)? == 3 { join_heads(result) } else { result })
}
