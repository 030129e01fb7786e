//! Joins along an inner axis, such as the channels: each row of the result is a run from each input.
//!
//! All inputs go in one pass, a block of rows at a time. Each cache line of the result is then written while it is
//! at hand, and the threads meet once and not for each input.

use crate::cpu::Cpu;
use crate::cpu::memory::{UNCACHED_WORDS, for_each_piece};
use crate::cpu::simd::{WIDEST, dispatch};
use crate::plan::{Axis, Region, StridedCopy};
use crate::tensor::Width;

/// The bytes of the result in a block, which stay in the first-level cache.
const BLOCK_BYTES: usize = 16 << 10;

/// The length of the result's rows, if `plan` is such a join.
pub fn row_len(plan: &StridedCopy) -> Option<usize> {
    let [Axis { len: rows, stride: pitch }, _] = *plan.regions.first()?.to.axes else {
        return None;
    };
    let mut end = 0;
    for Region { from, to } in &plan.regions {
        let [down, across] = *from.axes else { return None };
        let is_next = *to.axes == [Axis { len: rows, stride: pitch }, across] && to.offset == end;
        (is_next && across.stride == 1 && down.stride >= 0).then_some(())?;
        end += across.len;
    }
    let is_short = plan.width.bytes(end) <= BLOCK_BYTES;
    // Long runs of words in main memory are quicker an input at a time, with prefetching.
    let is_long = |region: &Region| region.to.innermost().len >= 4 * WIDEST;
    let is_streamed = plan.width == Width::Bits32
        && plan.len >= UNCACHED_WORDS
        && plan.regions.iter().all(is_long);
    (plan.regions.len() > 1
        && is_short
        && !is_streamed
        && end as isize == pitch
        && rows * end == plan.len)
        .then_some(end)
}

pub fn run(cpu: &Cpu, plan: &StridedCopy, row_len: usize, inputs: &[&[u8]], out: &mut [u8]) {
    let size = plan.width.bytes(1);
    let pitch = row_len * size;
    let height = BLOCK_BYTES / pitch;
    let rows = out.len() / pitch;
    let piece = rows.div_ceil(cpu.elementwise_tasks(out.len() / 2)) * pitch;
    for_each_piece(cpu, out, piece, |start, out| {
        for (top, block) in (start / pitch..).step_by(height).zip(out.chunks_mut(height * pitch)) {
            for (Region { from, to }, source) in plan.regions.iter().zip(inputs) {
                let (len, step) = (from.axes[1].len * size, from.axes[0].stride as usize * size);
                let source = &source[from.offset * size + top * step..];
                let out = &mut block[to.offset * size..];
                dispatch!(cpu.vectors, |_isa| copy_runs(source, out, [step, pitch], len));
            }
        }
    });
}

/// Fills `out` with runs of `len` bytes. A call of `memcpy` costs more than a short run does, so the common lengths have a loop each.
#[inline(always)]
fn copy_runs(source: &[u8], out: &mut [u8], [step, pitch]: [usize; 2], len: usize) {
    macro_rules! each {
        ($len:expr) => {
            for (row, out) in out.chunks_mut(pitch).enumerate() {
                out[..$len].copy_from_slice(&source[row * step..][..$len]);
            }
        };
    }
    match len {
        16 => each!(16),
        32 => each!(32),
        64 => each!(64),
        128 => each!(128),
        256 => each!(256),
        _ => each!(len),
    }
}
