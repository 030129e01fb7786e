//! Fused attention. A task packs one head's keys and values, and takes its queries a block at a time, so that the
//! scores stay in cache between the two GEMMs.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;
use smallvec::SmallVec;

use super::Job;
use super::gemm::Task;
use super::microkernel::MR;
use super::pack::{self, Panels};
use crate::cpu::formula::{reduce_lanes, reduce_spaced_rows};
use crate::cpu::memory::{Shared, with_scratch};
use crate::cpu::simd::{Isa, WIDEST, dispatch};
use crate::cpu::{Cpu, share};
use crate::plan::{
    Attention, Axis, Contraction, Definition, DotKind, EpilogueStep, EpilogueSteps, Gemm,
    Interleaved, Layout, Op, Operands, Patches, ReduceOp, Word, step,
};

/// The scores of a block, which share the second-level cache with the packed keys and values.
const BLOCK_SCORES: usize = 48 << 10;
/// A task has at least so many queries, where there are, to pay for its packing.
const LEAST_QUERIES: usize = 48;

pub fn run(cpu: &Cpu, plan: &Attention, inputs: &[&[u8]], out: &mut [f32]) {
    let (heads, queries) = (plan.heads(), plan.queries());
    let wanted = cpu.gemm_tasks(
        heads * queries * plan.keys(),
        plan.depth(),
        plan.depth() + plan.width() + 64,
    );
    // As many tasks for each thread as for the next, if the queries allow that.
    let threads = cpu.threads().min(wanted);
    let is_balanced =
        |parts: &usize| (heads * parts).is_multiple_of(threads) || heads * parts >= 6 * threads;
    let most = queries.div_ceil(LEAST_QUERIES);
    let parts = (1..most).find(is_balanced).unwrap_or(most);
    let alone = &Cpu { workers: None, ..*cpu };
    let out = &Shared::new(out);
    let task = |index: usize| {
        Head { cpu: alone, plan, inputs, out, head: index / parts }.run(share(
            queries,
            parts,
            index % parts,
        ));
    };
    if wanted == 1 { (0..heads * parts).for_each(task) } else { cpu.run_tasks(heads * parts, task) }
}

struct Head<'a> {
    cpu: &'a Cpu,
    plan: &'a Attention,
    inputs: &'a [&'a [u8]],
    out: &'a Shared<'a, f32>,
    head: usize,
}

/// `lhs × rhs`, into rows that are `pitch` apart.
fn product(lhs: Patches, rhs: Layout, columns: Axis, pitch: usize) -> Gemm {
    let out = Layout::new(0, [Axis { len: lhs.positions(), stride: pitch as isize }]);
    Gemm { batch: SmallVec::new(), lhs, transposed: false, rhs, columns, out }
}

impl Head<'_> {
    /// The address of one of this head's rows.
    fn row(&self, layout: &Layout, row: usize) -> usize {
        let heads = Layout::new(layout.offset, layout.axes[..3].iter().copied());
        heads.address(self.head).wrapping_add_signed(row as isize * layout.axes[3].stride)
    }

    fn with_job(
        &self,
        gemm: &Gemm,
        [lhs, rhs]: [&[f32]; 2],
        out: &mut [f32],
        scale: Option<f32>,
        body: impl FnOnce(&Job),
    ) {
        let scaling = |scale| EpilogueStep::with_constants(Op::Mul, [scale, 0.0]);
        let plan = &Contraction {
            gemms: Vec::new(),
            dot: DotKind::F32,
            epilogue: EpilogueSteps(scale.map(scaling).into_iter().collect()),
            len: out.len(),
            channels: gemm.columns.len,
            rhs_is_weights: false,
            winograd: false,
        };
        body(&Job {
            cpu: self.cpu,
            plan,
            gemm,
            operands: Operands::bare(lhs, rhs),
            out: &Shared::new(out),
        });
    }

    fn multiply(
        &self,
        gemm: &Gemm,
        lhs: &[f32],
        packed: &[f32],
        out: &mut [f32],
        scale: Option<f32>,
    ) {
        self.with_job(gemm, [lhs, &[]], out, scale, |job| {
            let packed = Some(Panels { values: packed, matrix_len: 0, is_finite: false });
            // A few panels at a time stay in cache while the rows pass over them.
            for left in (0..gemm.columns.len).step_by(128) {
                let columns = left..gemm.columns.len.min(left + 128);
                Task {
                    job,
                    packed,
                    batch: 0,
                    groups: 1,
                    rows: 0..gemm.rows(),
                    columns_to_next: columns.len(),
                    columns,
                }
                .run();
            }
        });
    }

    fn run(&self, queries: Range<usize>) {
        let plan = self.plan;
        let (keys, depth, width) = (plan.keys(), plan.depth(), plan.width());
        let [query, key, value] = &plan.operands;
        let [all_queries, all_keys, all_values] =
            [0, 1, 2].map(|input| cast_slice(self.inputs[input]));
        // An odd number of cache lines, to spread the rows over the cache's sets.
        let pitch = (keys.div_ceil(WIDEST) | 1) * WIDEST;
        let blend_pitch = width.next_multiple_of(WIDEST);
        let height = (BLOCK_SCORES / pitch / MR).clamp(2, 8) * MR;
        let scoring = |rows: &Range<usize>| {
            let lhs = Patches::matrix(
                self.row(query, rows.start),
                Axis { len: rows.len(), ..query.axes[3] },
                depth,
            );
            product(
                lhs,
                Layout::new(self.row(key, 0), [Axis { len: depth, stride: 1 }]),
                key.axes[3],
                pitch,
            )
        };
        let blending = |rows: &Range<usize>| {
            let lhs = Patches::matrix(0, Axis { len: rows.len(), stride: pitch as isize }, keys);
            product(
                lhs,
                Layout::new(self.row(value, 0), [value.axes[3]]),
                Axis { len: width, stride: 1 },
                blend_pitch,
            )
        };

        with_scratch((depth + height) * pitch + (keys + height) * blend_pitch, |scratch| {
            let (packed_keys, scratch) = scratch.split_at_mut(depth * pitch);
            let (packed_values, scratch) = scratch.split_at_mut(keys * blend_pitch);
            let (scores, blends) = scratch.split_at_mut(height * pitch);
            for (gemm, rhs, packed) in [
                (scoring(&queries), all_keys, &mut *packed_keys),
                (blending(&queries), all_values, &mut *packed_values),
            ] {
                let pack = |job: &Job| {
                    pack::panels_of(job, 0, 0..gemm.depth(), 0..gemm.columns.len, packed)
                };
                self.with_job(&gemm, [&[], rhs], &mut [], None, pack);
            }
            let mut sums = [0.0; 8 * MR];
            for top in queries.clone().step_by(height) {
                let rows = top..queries.end.min(top + height);
                self.multiply(&scoring(&rows), all_queries, packed_keys, scores, Some(plan.scale));
                let block = &mut *scores;
                let (first, own) = (rows.start, &mut sums[..rows.len()]);
                dispatch!(self.cpu.vectors, |isa| self.to_weights(isa, first, block, pitch, own));
                self.multiply(&blending(&rows), scores, packed_values, blends, None);
                for ((row, blend), sum) in rows.zip(blends.chunks(blend_pitch)).zip(sums) {
                    self.store(row, blend, sum);
                }
            }
        });
    }

    /// Turns scaled products into weights, and fills `sums` with theirs. The rows start at query `first`, and are `pitch`
    /// apart.
    #[inline(always)]
    fn to_weights<I: Isa>(
        &self,
        isa: I,
        first: usize,
        scores: &mut [f32],
        pitch: usize,
        sums: &mut [f32],
    ) {
        let keys = self.plan.keys();
        for (row, scores) in (first..).zip(scores.chunks_mut(pitch).take(sums.len())) {
            if let Some(layout) = &self.plan.bias {
                let (biases, first): (&[f32], _) =
                    (cast_slice(self.inputs[3]), self.row(layout, row));
                let own = scores[..keys].iter_mut();
                match layout.axes[4].stride {
                    1 => own.zip(&biases[first..]).for_each(|(score, bias)| *score += bias),
                    step => (0..).zip(own).for_each(|(key, score)| {
                        *score += biases[first.wrapping_add_signed(key * step)]
                    }),
                }
            }
            let padding = &mut scores[keys..keys.next_multiple_of(I::LANES)];
            isa.store(padding, isa.splat(f32::NEG_INFINITY));
        }
        // In a pass of its own, so that no load waits for the stores above.
        for scores in scores.chunks_mut(pitch).take(sums.len()) {
            shifted_exponentials(isa, &mut scores[..keys.next_multiple_of(I::LANES)]);
        }
        reduce_spaced_rows(self.cpu.vectors, ReduceOp::Sum, scores, [keys, pitch], sums);
    }

    fn store(&self, row: usize, blend: &[f32], sum: f32) {
        let plan = self.plan;
        // SAFETY: tasks have disjoint rows, and a valid plan writes no address twice.
        let out = unsafe { self.out.part(self.row(&plan.out, row), plan.width()) };
        match plan.fallback.as_ref().zip(plan.optional_inputs()[1]) {
            Some((layout, input)) if !(sum > 0.0 && sum < f32::INFINITY) => {
                let (values, first): (&[f32], _) =
                    (cast_slice(self.inputs[input]), self.row(layout, row));
                let address =
                    |column: isize| first.wrapping_add_signed(column * layout.axes[4].stride);
                (0..).zip(out).for_each(|(column, out)| *out = values[address(column)]);
            }
            None if sum == 0.0 => out.fill(0.0),
            _ => dispatch!(self.cpu.vectors, |_isa| out
                .iter_mut()
                .zip(blend)
                .for_each(|(out, blend)| *out = blend / sum)),
        }
    }
}

/// `exp(s - m)` in place, for whole vectors.
///
/// The maximum here passes over a NaN. That changes no result: the NaN's own weight makes the row's sum, and all of
/// its blend, NaN in any case.
#[inline(always)]
fn shifted_exponentials<I: Isa>(isa: I, scores: &mut [f32]) {
    let mut maxima = [Word(isa.splat(f32::NEG_INFINITY)); 2];
    for vector in scores.chunks_exact(I::LANES) {
        maxima = [maxima[1], maxima[0].at_least(Word(isa.load(vector)))];
    }
    let largest = reduce_lanes(
        isa,
        maxima[0].at_least(maxima[1]),
        #[inline(always)]
        |a, b| a.at_least(b),
    );
    let shift = isa.splat(if largest.is_infinite() { 0.0 } else { largest });

    let mut fours = scores.chunks_exact_mut(4 * I::LANES);
    for four in &mut fours {
        let mut values = [shift; 4];
        for (value, vector) in values.iter_mut().zip(four.chunks_exact(I::LANES)) {
            *value = isa.load(vector);
        }
        let shifted = Word(Interleaved(values)) - Word(Interleaved([shift; 4]));
        for (vector, weight) in
            four.chunks_exact_mut(I::LANES).zip(step::Exp::apply([shifted; 3]).0.0)
        {
            isa.store(vector, weight);
        }
    }
    for vector in fours.into_remainder().chunks_exact_mut(I::LANES) {
        let shifted = Word(isa.load(vector)) - Word(shift);
        isa.store(vector, step::Exp::apply([shifted; 3]).0);
    }
}
