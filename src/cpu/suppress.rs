//! Non-maximum suppression: each box, best first, against a vector of those that have stayed.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Cpu;
use super::memory::{expect_scratch, with_scratch};
use super::simd::{Isa, WIDEST, dispatch};
use crate::error::Result;
use crate::plan::{Arithmetic, Suppress, Word};

/// What is held of a box: its four edges, its area and the bits of its class.
const FIELDS: usize = 6;
const AREA: usize = 4;
/// Scores that are passed over together if none is above the threshold.
const GROUP: usize = 16;

pub fn run(cpu: &Cpu, plan: &Suppress, inputs: &[&[u8]], out: &mut [i32]) -> Result<()> {
    let &Suppress { len, cap, .. } = plan;
    let kept_len = FIELDS * cap.next_multiple_of(WIDEST);
    expect_scratch((kept_len + 2 * len) * plan.lists().min(cpu.threads()))?;
    cpu.fill(out, cap, 16 * len / cap, |start, out| {
        with_scratch(kept_len + 2 * len, |scratch| {
            let (kept, candidates) = scratch.split_at_mut(kept_len);
            for (list, out) in (start / cap..).zip(out.chunks_exact_mut(cap)) {
                let first = list / plan.lists_per_image * len;
                let boxes = &cast_slice(inputs[0])[first..first + len];
                let classes = inputs.get(2).map(|classes| &cast_slice(classes)[first..first + len]);
                let scores = &cast_slice(inputs[1])[list * len..][..len];
                let (kept, candidates) = (&mut *kept, &mut *candidates);
                dispatch!(cpu.vectors, |isa| {
                    let candidates =
                        collect(scores, plan.score_threshold, cast_slice_mut(candidates));
                    let mut kept = Kept { fields: kept, count: 0, threshold: plan.iou_threshold };
                    kept.choose(isa, candidates, boxes, classes, out);
                    out[kept.count..].fill(-1);
                });
            }
        });
    });
    Ok(())
}

/// A key and a place for each score that counts. The best has the least.
#[inline(always)]
fn collect<'a>(scores: &[f32], threshold: Option<f32>, pairs: &'a mut [u64]) -> &'a mut [u64] {
    let pair = |place: usize, score: f32| {
        let magnitude = score.abs().to_bits();
        let rank = if score < 0.0 { magnitude.wrapping_neg() } else { magnitude };
        let key = if score.is_nan() { 0 } else { (f32::INFINITY.to_bits() + 1).wrapping_sub(rank) };
        u64::from(key) << 32 | place as u64
    };
    let Some(threshold) = threshold else {
        for (place, (out, &score)) in pairs.iter_mut().zip(scores).enumerate() {
            *out = pair(place, score);
        }
        return pairs;
    };
    let mut count = 0;
    for (group, scores) in scores.chunks(GROUP).enumerate() {
        if scores.iter().fold(false, |any, &score| any | (score > threshold)) {
            for (place, &score) in (group * GROUP..).zip(scores) {
                pairs[count] = pair(place, score);
                count += usize::from(score > threshold);
            }
        }
    }
    &mut pairs[..count]
}

/// The boxes that have stayed, as `[vector][field][lane]`.
struct Kept<'a> {
    fields: &'a mut [f32],
    count: usize,
    threshold: f32,
}

impl Kept<'_> {
    /// Sorts only as many candidates as it gets to, in runs that grow.
    #[inline(always)]
    fn choose<I: Isa>(
        &mut self,
        isa: I,
        mut candidates: &mut [u64],
        boxes: &[[f32; 4]],
        classes: Option<&[f32]>,
        out: &mut [i32],
    ) {
        let mut wanted = out.len();
        while !candidates.is_empty() {
            wanted = (4 * wanted).min(candidates.len());
            let best;
            (best, candidates) = split_least(candidates, wanted);
            for &pair in &*best {
                let place = pair as u32 as usize;
                let [left, top, right, bottom] = boxes[place];
                let class = classes.map_or(0.0, |classes| classes[place]);
                let fields = [left, top, right, bottom, (right - left) * (bottom - top), class];
                if !self.suppresses(isa, fields) {
                    out[self.count] = place as i32;
                    self.push::<I>(fields);
                    if self.count == out.len() {
                        return;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn push<I: Isa>(&mut self, fields: [f32; FIELDS]) {
        let lane = self.count % I::LANES;
        let vectors = &mut self.fields[(self.count - lane) * FIELDS..][..FIELDS * I::LANES];
        if lane == 0 {
            // A lane with this area suppresses nothing.
            vectors[AREA * I::LANES..][..I::LANES].fill(f32::NAN);
        }
        for (vector, field) in vectors.chunks_exact_mut(I::LANES).zip(fields) {
            vector[lane] = field;
        }
        self.count += 1;
    }

    #[inline(always)]
    fn suppresses<I: Isa>(&self, isa: I, fields: [f32; FIELDS]) -> bool {
        let mut own = [Word(isa.zero()); FIELDS];
        for (own, field) in own.iter_mut().zip(fields) {
            *own = Word(isa.splat(field));
        }
        let all = self.fields.chunks_exact(FIELDS * I::LANES);
        for vectors in all.take(self.count.div_ceil(I::LANES)) {
            let mut kept = own;
            for (kept, vector) in kept.iter_mut().zip(vectors.chunks_exact(I::LANES)) {
                *kept = Word(isa.load(vector));
            }
            if overlaps(own, kept, self.threshold) {
                return true;
            }
        }
        false
    }
}

/// Whether the box in any lane of `kept` suppresses `own`.
#[inline(always)]
fn overlaps<A: Arithmetic>(
    own: [Word<A>; FIELDS],
    kept: [Word<A>; FIELDS],
    threshold: f32,
) -> bool {
    let width = (own[2].at_most(kept[2]) - own[0].at_least(kept[0])).at_least(0.0);
    let height = (own[3].at_most(kept[3]) - own[1].at_least(kept[1])).at_least(0.0);
    let shared = own[5].int_equal(kept[5]).then(width * height, 0.0);
    // Most boxes are far apart, and need no division.
    shared.greater(0.0).may_hold()
        && (shared / (kept[AREA] + own[AREA] - shared)).greater(threshold).may_hold()
}

/// The `count` least, in order, and the rest.
#[inline(never)]
fn split_least(pairs: &mut [u64], count: usize) -> (&mut [u64], &mut [u64]) {
    if count < pairs.len() {
        pairs.select_nth_unstable(count);
    }
    let (least, rest) = pairs.split_at_mut(count);
    least.sort_unstable();
    (least, rest)
}
