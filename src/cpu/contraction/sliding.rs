//! Depthwise convolutions with 3, 5 or 7 taps across.
//!
//! ```text
//! out[y, x, c] = Σ over (i, j) of image[y × stride + i, x × stride + j, c] × weight[i, j, c]
//! ```
//!
//! The register tile is seven outputs along `x` by one vector of channels. A row of taps stays in
//! registers while it slides over the tile, so each pixel is loaded once for each kernel row and not once
//! for each tap. Tiles are visited down a band of lines, for a group of channels that fits L1.
#![allow(unsafe_code)]

use std::ops::Range;

use super::microkernel::unrolled;
use super::multiply_add::FloatFma;
use super::store::{Target, read};
use super::{Job, ZEROS_LEN, pixel_groups, zeros};
use crate::cpu::list::List;
use crate::cpu::memory::UNCACHED_WORDS;
use crate::cpu::share;
use crate::cpu::simd::{Isa, WIDEST, dispatch, enter, prefetch};
use crate::plan::{KC, WindowAxis, Word};

/// Outputs along a line in a tile. With seven taps and a pixel they fill AVX2's registers, and the
/// sides of most networks' images are multiples of it.
const WIDTH: usize = 7;
/// The most pixels that a line of a tile reads: five taps at stride 2.
const REACH: usize = 2 * (WIDTH - 1) + 5;
/// The most lines that are walked down before the next tile across.
const BAND: usize = 14;
/// The input values that a tile shares with the one below should stay in the first-level cache.
const CACHED: usize = 5 << 10;

pub fn suits(job: &Job) -> bool {
    let gemm = job.gemm;
    let [depth, down, across] = gemm.lhs.axes;
    let slides = |axis: WindowAxis| matches!((axis.stride, axis.dilation), (1 | 2, 1) | (1, -1));
    job.plan.is_depthwise(gemm)
        && !pixel_groups::suit(job)
        && matches!((across.kernel, across.stride), (3 | 5, _) | (7, 1))
        && (depth.input, depth.output, depth.kernel, depth.start) == (1, 1, 1, 0)
        && slides(down)
        && slides(across)
        && across.output >= WIDTH
        && (1..=KC).contains(&gemm.depth())
        && (gemm.transposed, gemm.rhs.axes.len(), gemm.out.axes.len()) == (false, 1, 1)
}

pub fn run(job: &Job) {
    let patches = &job.gemm.lhs;
    let channels = job.gemm.batches();
    let height = patches.axes[1].output;
    let vectors = channels.div_ceil(WIDEST);
    let threads = job.task_count(2).min(job.cpu.threads());
    let lines = patches.images * height;
    // Each task reads the lines around its own, so it has at least half a window of them. The channels are cut only
    // for threads that are left over, because a part of each pixel is slow to read and to finish.
    let spare = if threads > 1 { (lines / threads / BAND).clamp(1, 8) } else { 1 };
    let down = (threads * spare).min(lines.div_ceil(patches.axes[1].kernel.div_ceil(2)));
    let across =
        (threads / down).clamp(1, vectors.div_ceil(4)).max(channels.div_ceil(ZEROS_LEN - WIDEST));
    job.cpu.run_tasks(down * across, |index| {
        let mut lines = share(lines, down, index / across);
        let vectors = share(vectors, across, index % across);
        let channels = vectors.start * WIDEST..channels.min(vectors.end * WIDEST);
        let target = &Target::new(job, channels.clone(), &(0..job.gemm.depth()));
        while !lines.is_empty() {
            let image = lines.start / height;
            let top = lines.start % height;
            let band = &Band {
                job,
                target,
                image,
                lines: top..top + lines.len().min(height - top).min(BAND),
                channel: channels.start,
            };
            dispatch!(
                job.cpu.vectors,
                |isa| match (patches.axes[2].kernel, patches.axes[2].stride) {
                    (3, 1) => band.run::<_, 3, 1>(isa),
                    (3, _) => band.run::<_, 3, 2>(isa),
                    (5, 1) => band.run::<_, 5, 1>(isa),
                    (5, _) => band.run::<_, 5, 2>(isa),
                    _ => band.run::<_, 7, 1>(isa),
                }
            );
            lines.start += band.lines.len();
        }
    });
}

/// Some lines of one image, for the target's channels.
struct Band<'a> {
    job: &'a Job<'a>,
    target: &'a Target<'a>,
    image: usize,
    lines: Range<usize>,
    channel: usize,
}

/// The one of `outputs` to start from. An input gradient's taps run backwards, and so do its outputs.
fn leading(axis: WindowAxis, outputs: &Range<usize>) -> usize {
    if axis.dilation > 0 { outputs.start } else { outputs.end - 1 }
}

impl Band<'_> {
    #[inline(never)]
    fn run<I: Isa, const TAPS: usize, const STRIDE: usize>(&self, isa: I) {
        enter!(isa, {
            let Self { job: Job { gemm, operands, .. }, target, image, ref lines, channel } = *self;
            let patches = &gemm.lhs;
            let [_, down, across] = gemm.lhs.axes;
            let reach = STRIDE * (WIDTH - 1) + TAPS;
            let channels = target.columns;
            let out_step = gemm.out.axes[0].stride;
            let tap_step = gemm.rhs.axes[0].stride;
            let address = |y: usize, x: usize| {
                gemm.out.address((image * down.output + y) * across.output + x) + channel
            };
            target.check(address(lines.end - 1, across.output - 1));
            let weights = &operands.rhs[gemm.rhs.offset + channel..]
                [..(gemm.depth() - 1) * tap_step as usize + channels];
            let line_len = across.input * patches.pitch;
            let pixels = &operands.lhs[patches.offset + image * down.input * line_len + channel..]
                [..(down.input * line_len + channels).saturating_sub(patches.pitch)];
            let group = (CACHED / (reach * down.kernel) / WIDEST).max(1) * WIDEST;
            let ahead =
                (operands.lhs.len() >= UNCACHED_WORDS).then_some(WIDTH * STRIDE * patches.pitch);
            let mut table = List::<[*const f32; REACH]>::new();

            for left in (0..across.output).step_by(WIDTH) {
                // The last tile overlaps the one before, and stores the same values again.
                let left = left.min(across.output - WIDTH);
                let y = leading(down, lines);
                let x = leading(across, &(left..left + WIDTH));
                table.clear();
                for line in 0..(lines.len() - 1) * down.stride + down.kernel {
                    let y = (down.origin(y) + line as isize * down.dilation).cast_unsigned();
                    let mut pointers = [zeros().as_ptr(); REACH];
                    for (index, pointer) in pointers[..reach].iter_mut().enumerate() {
                        let x =
                            (across.origin(x) + index as isize * across.dilation).cast_unsigned();
                        if (y < down.input) & (x < across.input) {
                            *pointer =
                                pixels.as_ptr().wrapping_add(y * line_len + x * patches.pitch);
                        }
                    }
                    table.push(pointers);
                }
                let first = address(y, x);
                let line_step = across.output as isize * out_step * down.dilation;
                for start in (0..channels).step_by(group) {
                    for line in 0..lines.len() {
                        let tile = Tile {
                            pixels: &table[line * down.stride..][..down.kernel],
                            weights: (weights.as_ptr(), tap_step as usize),
                            out: (
                                first.wrapping_add_signed(line as isize * line_step),
                                out_step * across.dilation,
                            ),
                            target,
                            ahead,
                        };
                        let end = channels.min(start + group);
                        let whole = end - end % I::LANES;
                        // SAFETY: each pixel is in the checked image or is zeros, the weights and
                        // the target were checked too, and tasks have disjoint rectangles.
                        unsafe {
                            for column in (start..whole).step_by(I::LANES) {
                                tile.run::<I, TAPS, STRIDE>(isa, column, I::LANES);
                            }
                            if whole < end {
                                tile.run::<I, TAPS, STRIDE>(isa, whole, end - whole);
                            }
                        }
                    }
                }
                for y in lines.clone() {
                    // SAFETY: these are the rows that were just stored, which are this task's alone.
                    unsafe { target.finish(address(y, left), out_step as usize, WIDTH) };
                }
            }
        });
    }
}

/// [`WIDTH`] outputs along a line.
struct Tile<'a> {
    /// For each row of the kernel, the pixels that it slides over.
    pixels: &'a [[*const f32; REACH]],
    /// The first tap, and the step to the next.
    weights: (*const f32, usize),
    /// The first output, and the step to the next.
    out: (usize, isize),
    target: &'a Target<'a>,
    /// How far off the next tile across is, if its pixels have to come from main memory.
    ahead: Option<usize>,
}

impl Tile<'_> {
    /// # Safety
    /// Every pixel and tap reaches over `lanes` channels from `column`, and the outputs are fit for
    /// [`Target::store`].
    #[inline(always)]
    unsafe fn run<I: Isa, const TAPS: usize, const STRIDE: usize>(
        &self,
        isa: I,
        column: usize,
        lanes: usize,
    ) {
        let mut sums = [[Word(isa.splat(0.0))]; WIDTH];
        let mut weights = self.weights.0.wrapping_add(column);
        let rows: [usize; WIDTH] =
            std::array::from_fn(|x| self.out.0.wrapping_add_signed(x as isize * self.out.1));
        if let Some(ahead) = self.ahead {
            for pixels in self.pixels.iter().rev().take(STRIDE) {
                pixels[TAPS - STRIDE..][..WIDTH * STRIDE]
                    .iter()
                    .for_each(|pixel| prefetch(pixel.wrapping_add(column + ahead)));
            }
            let next = rows.map(|row| row.wrapping_add_signed(WIDTH as isize * self.out.1.abs()));
            self.target.prefetch(next, column, lanes);
        }
        // SAFETY: only `lanes` channels from `column` are read of each pixel and tap, and `rows` are the
        // tile's outputs, as this function requires.
        unsafe {
            for pixels in self.pixels {
                let mut taps = [Word(isa.splat(0.0)); TAPS];
                for tap in &mut taps {
                    *tap = read::<I, 1>(isa, weights, 0, lanes);
                    weights = weights.wrapping_add(self.weights.1);
                }
                unrolled!(x in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16] {
                    if x < STRIDE * (WIDTH - 1) + TAPS {
                        let pixel = read::<I, 1>(isa, pixels[x].add(column), 0, lanes);
                        for (output, [sum]) in sums.iter_mut().enumerate() {
                            if let Some(&tap) = taps.get(x.wrapping_sub(STRIDE * output)) {
                                *sum = pixel.fma(tap, *sum);
                            }
                        }
                    }
                });
            }
            self.target.store::<I, WIDTH, 1, FloatFma>(isa, sums, rows, column, lanes);
        }
    }
}
