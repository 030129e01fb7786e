//! Attention's checked arguments, cut into pieces so that memory is linear in the sequence.

use std::ops::Range;

use super::{AttentionOptions, Causal};
use crate::error::Result;
use crate::ops::matmul::multiply;
use crate::ops::{Expr, Operation, View};
use crate::plan::{self, KC, Layout, Plan};
use crate::tensor::{Tensor, element_count};

/// The queries in a strip. It equals a GEMM's block of K, so adding the strips' gradients keeps the
/// order of one long sum.
const STRIP: usize = KC;

/// The axis of the keys among a strip's scores.
pub const KEYS: &[usize] = &[4];

/// Ranges over `[batch, key head, query head within that key head]`.
pub type Heads = [Range<usize>; 3];

/// Each view is `[batch, key heads, query heads per key head, rows, columns]`.
pub struct Attention<'a> {
    pub op: Operation<'a>,
    pub heads: [usize; 3],
    pub query: View,
    pub key: View,
    pub value: View,
    bias: Option<View>,
    mask: Option<View>,
    pub fallback: Option<View>,
    pub scale: f32,
    soft_cap: Option<f32>,
    /// The last key that the first query sees.
    diagonal: Option<isize>,
}

/// Some queries of some heads, and how many keys any of them may see.
pub struct Strip<'a> {
    heads: &'a Heads,
    queries: Range<usize>,
    pub keys: usize,
}

pub struct Scores {
    pub shape: [usize; 5],
    pub values: Expr,
    /// The derivative of the soft cap.
    pub slope: Option<Expr>,
}

fn narrowed(layout: &Layout, ranges: impl IntoIterator<Item = Range<usize>>) -> Layout {
    let cut = |layout: Layout, (axis, range): (usize, Range<usize>)| {
        layout.sliced(axis, range.start, range.len(), 1)
    };
    ranges.into_iter().enumerate().fold(layout.clone(), cut)
}

impl Strip<'_> {
    fn part(&self, view: &View, rows: Range<usize>) -> View {
        View {
            layout: narrowed(&view.layout, self.heads.iter().cloned().chain([rows])),
            ..view.clone()
        }
    }

    /// This strip's part of a view that has a row for each query.
    pub fn of_queries(&self, view: &View) -> View {
        self.part(view, self.queries.clone())
    }

    /// This strip's part of a view that has a row for each key.
    pub fn of_keys(&self, view: &View) -> View {
        self.part(view, 0..self.keys)
    }

    pub fn first_query(&self) -> usize {
        self.queries.start
    }
}

impl<'a> Attention<'a> {
    pub fn new(
        op: Operation<'a>,
        [query, key, value]: [&Tensor; 3],
        options: &AttentionOptions,
    ) -> Result<Self> {
        let AttentionOptions { scale, soft_cap, bias, mask, causal, fallback } = *options;
        let [batch, all_heads, queries, depth] =
            op.dims("query", query, "[B, heads, queries, D]")?;
        let [_, key_heads, keys, _] = op.dims("key", key, "[B, heads, keys, D]")?;
        let [.., width] = op.dims::<4>("value", value, "[B, heads, keys, D_v]")?;
        op.expect_shape("key", key, &[batch, key_heads, keys, depth])?;
        if !all_heads.is_multiple_of(key_heads) {
            let expected = format_args!("a number of heads that divides the query's {all_heads}");
            return Err(op.wrong_shape("key", expected, key.shape()));
        }
        op.expect_shape("value", value, &[batch, key_heads, keys, width])?;
        op.expect_indexable("key", queries + keys, "queries and keys")?;
        scale.map_or(Ok(()), |scale| op.expect_within("scale", scale, ..))?;
        soft_cap.map_or(Ok(()), |cap| op.expect_positive("soft_cap", cap))?;
        element_count(op.name, &[batch, all_heads, queries.max(keys), depth.max(width)])?;

        let sharing = all_heads / key_heads.max(1);
        let by_query = |argument, view: Option<View>, columns| {
            let Some(view) = view else { return Ok(None) };
            let shape = [batch, all_heads, queries, columns];
            op.expect_stretches(argument, &view.shape(), &shape)?;
            Ok(Some(view.broadcast(&shape).split(1, [key_heads, sharing])))
        };
        let shared = |tensor: &Tensor, len| {
            View::from(tensor)
                .split(1, [key_heads, 1])
                .broadcast(&[batch, key_heads, sharing, keys, len])
        };
        let attention = Self {
            op,
            heads: [batch, key_heads, sharing],
            query: View::from(query).split(1, [key_heads, sharing]),
            key: shared(key, depth),
            value: shared(value, width),
            bias: by_query("bias", bias.map(View::from), keys)?,
            mask: by_query("mask", mask.map(View::from), keys)?,
            fallback: by_query("fallback", fallback.map(View::from), width)?,
            scale: scale.unwrap_or(1.0 / (depth.max(1) as f32).sqrt()),
            soft_cap,
            diagonal: causal.map(|causal| match causal {
                Causal::TopLeft => 0,
                Causal::BottomRight => keys as isize - queries as isize,
            }),
        };
        // Where the result is empty, nothing else would report an error that a tensor holds.
        let Self { query, key, value, bias, mask, fallback, .. } = &attention;
        let views = [query, key, value].into_iter().chain(bias).chain(mask).chain(fallback);
        views.flat_map(|view| &view.storage).try_for_each(|storage| storage.check())?;
        Ok(attention)
    }

    /// The whole output in one pass, where the fused kernels take these sizes and options.
    pub fn fused(&self) -> Option<Result<Tensor>> {
        let Self { query, key, value, bias, fallback, .. } = self;
        let mut shape = query.shape();
        shape[4] = value.len(4);
        let plan = plan::Attention {
            operands: [query, key, value].map(|view| view.layout.clone()),
            bias: bias.as_ref().map(|view| view.layout.clone()),
            fallback: fallback.as_ref().map(|view| view.layout.clone()),
            out: Layout::contiguous(&shape),
            scale: self.scale,
        };
        let is_plain = self.mask.is_none() && self.soft_cap.is_none() && self.diagonal.is_none();
        let views = [query, key, value].into_iter().chain(bias).chain(fallback);
        let inputs: Vec<_> = views.map(|view| view.storage.as_ref()).collect();
        (is_plain && plan.is_within_limits() && self.op.executor().fuses_attention())
            .then(|| self.op.run(&shape, &inputs, |_| Ok(Plan::Attention(plan.into()))))
    }

    /// Cuts the heads into groups whose scores for one strip fit the executor's preferred size.
    pub fn head_groups(&self) -> Vec<Heads> {
        let scores = self.query.len(3).min(STRIP).saturating_mul(self.key.len(3));
        let mut room = self.op.piece_len() / scores.max(1);
        let mut steps = [1; 3];
        for (step, len) in steps.iter_mut().zip(self.heads).rev() {
            *step = room.clamp(1, len.max(1));
            room /= len.max(1);
        }
        let ranges = |axis: usize| {
            let len = self.heads[axis];
            let step = steps[axis];
            (0..len).step_by(step).map(move |start| start..len.min(start + step))
        };
        let within = |a: Range<usize>| {
            ranges(1).flat_map(move |b| {
                let a = a.clone();
                ranges(2).map(move |c| [a.clone(), b.clone(), c])
            })
        };
        ranges(0).flat_map(within).collect()
    }

    pub fn strips<'h>(&self, heads: &'h Heads) -> impl Iterator<Item = Strip<'h>> {
        let queries = self.query.len(3);
        let keys = self.key.len(3);
        (0..queries).step_by(STRIP).map(move |top| {
            let end = queries.min(top + STRIP);
            let seen = self.diagonal.map_or(keys, |diagonal| end.saturating_add_signed(diagonal));
            Strip { heads, queries: top..end, keys: seen.min(keys) }
        })
    }

    pub fn scores(&self, strip: &Strip) -> Result<Scores> {
        let products = multiply(
            self.op,
            strip.of_queries(&self.query),
            strip.of_keys(&self.key).transposed(),
        )?;
        let shape = std::array::from_fn(|axis| products.shape()[axis]);
        let part = |view: &View| Expr::from(strip.of_queries(view).narrowed(4, 0, strip.keys));
        let mut values = Expr::from(&products) * self.scale;
        let mut slope = None;
        if let Some(cap) = self.soft_cap {
            let bent = Expr::from(&self.op.map::<f32>(&shape, &(values / cap).tanh())?);
            values = &bent * cap;
            slope = Some((-&bent).fma(bent, 1.0));
        }
        if let Some(bias) = &self.bias {
            values = values + part(bias);
        }
        if let Some(mask) = &self.mask {
            values = part(mask).select(values, f32::NEG_INFINITY);
        }
        if let Some(diagonal) = self.diagonal {
            let ahead = Expr::position(&shape, &[(3, -1), (4, 1)]);
            let furthest = Expr::from((diagonal + strip.queries.start as isize) as i32);
            values = furthest.int_less(ahead).select(f32::NEG_INFINITY, values);
        }
        Ok(Scores { shape, values, slope })
    }
}

/// A result with a matrix for each head, gathered from its pieces.
pub struct Collected {
    shape: [usize; 5],
    pieces: Vec<(Tensor, Layout)>,
}

impl Collected {
    pub fn new(attention: &Attention, rows: usize, columns: usize) -> Self {
        let [batch, key_heads, sharing] = attention.heads;
        Self { shape: [batch, key_heads, sharing, rows, columns], pieces: Vec::new() }
    }

    pub fn add(&mut self, heads: &Heads, first_row: usize, piece: Tensor) {
        let rows = first_row..first_row + piece.shape()[3];
        let place = narrowed(&Layout::contiguous(&self.shape), heads.iter().cloned().chain([rows]));
        self.pieces.push((piece, place));
    }

    pub fn finish(mut self, op: Operation) -> Result<Tensor> {
        if self.pieces.len() == 1 {
            return Ok(self.pieces.remove(0).0);
        }
        let pieces: Vec<_> =
            self.pieces.into_iter().map(|(piece, to)| (View::from(&piece), to)).collect();
        op.strided_copy(&self.shape, &pieces)
    }
}
