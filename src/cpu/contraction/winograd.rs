//! Winograd's 3×3 convolution, F(2×2, 3×3) or F(4×4, 3×3).
//!
//! ```text
//! U[plane, c, n]      = G × taps[c, n] × Gᵀ                      once for constant weights
//! V[plane, square, c] = Bᵀ × pixels[square, c] × B
//! M[plane]            = V[plane] × U[plane]                      a GEMM for each of 16 or 36 planes
//! out[square, n]      = epilogue(Aᵀ × M[·, square, n] × A)
//! ```
//!
//! A task takes a band of squares through the last three lines, so that V and M stay in its cache.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::gemm::Task;
use super::microkernel::{MR, unrolled};
use super::multiply_add::FloatFma;
use super::pack::{self, Packed};
use super::store::{Target, read};
use super::{Job, ZEROS_LEN, zeros};
use crate::cpu::memory::{Shared, expect_scratch, with_scratch};
use crate::cpu::share;
use crate::cpu::simd::{Isa, WIDEST, dispatch, enter};
use crate::error::Result;
use crate::plan::{Arithmetic, Gemm, Input, Layout, Operands, Transform, Winograd, Word};
use crate::tensor::Buffer;

const SIDE: usize = Winograd::LARGEST;
/// Transformed weights of this many values stay in the second-level cache beside a short band. More
/// are fetched again for each band, which is then long.
const CACHED_WEIGHTS: usize = 160 << 10;
const SHORT_BAND: usize = 4 * MR;
const LONG_BAND: usize = 16 * MR;
/// The most values of a band's transformed inputs and sums, unless one tile of squares has more.
const MOST_HELD: usize = 4 << 20;

/// A kernel, transformed and packed.
pub struct Weights {
    source: Layout,
    packed: Packed,
}

/// Calls a function with the constant that says whether `$job` has squares of 4×4.
macro_rules! sized {
    ($job:expr, $function:ident($($argument:expr),*)) => {
        dispatch!($job.cpu.vectors, |isa| match Winograd::of($job.gemm).outputs.rows {
            4 => $function::<_, true>(isa, $job, $($argument),*),
            _ => $function::<_, false>(isa, $job, $($argument),*),
        })
    };
}

const fn transforms(large: bool) -> &'static Winograd {
    if large { &Winograd::FOUR_BY_FOUR } else { &Winograd::TWO_BY_TWO }
}

/// Runs `body` on the planes' GEMMs, as a job that has no epilogue.
fn with_planes<R>(
    job: &Job,
    gemm: &Gemm,
    [lhs, rhs]: [&[f32]; 2],
    out: &mut [f32],
    body: impl FnOnce(&Job) -> R,
) -> R {
    let plan = &job.plan.bare();
    let operands = Operands::bare(lhs, rhs);
    body(&Job { cpu: job.cpu, plan, gemm, operands, out: &Shared::new(out) })
}

fn kernel_len(gemm: &Gemm) -> usize {
    Winograd::of(gemm).planes() * gemm.lhs.channels * gemm.columns.len
}

/// Fills `out` with the transformed kernel.
fn fill_kernel(job: &Job, out: &mut [f32]) {
    let out = &Shared::new(out);
    let channels = job.gemm.lhs.channels;
    let tasks = job.cpu.elementwise_tasks(out.len()).min(channels);
    job.cpu
        .run_tasks(tasks, |task| sized!(job, transform_kernel(share(channels, tasks, task), out)));
}

/// The kernel's transform in panels, if it is worth keeping so.
pub fn weights(job: &Job, kernel: Input) -> Result<Option<Arc<Weights>>> {
    let (Input::Stored(kernel), true) = (kernel, job.plan.rhs_is_weights) else { return Ok(None) };
    let planes = &Winograd::of(job.gemm).plane_gemms(job.gemm, 1, [0; 2], [0; 2]);
    let make = || {
        let mut values = Buffer::reused(4 * kernel_len(job.gemm))?;
        let values = bytemuck::cast_slice_mut(values.bytes_mut());
        fill_kernel(job, values);
        let packed = with_planes(job, planes, [&[], values], &mut [], pack::all)?;
        Ok(Weights { source: job.gemm.rhs.clone(), packed })
    };
    let serves = |weights: &Weights| {
        weights.source == job.gemm.rhs
            && with_planes(job, planes, [&[]; 2], &mut [], |job| weights.packed.serves(job))
    };
    kernel.derived(serves, make).map(Some)
}

pub fn run(job: &Job, weights: Option<&Weights>) -> Result<()> {
    let Some(weights) = weights else {
        expect_scratch(kernel_len(job.gemm))?;
        return with_scratch(kernel_len(job.gemm), |kernel| {
            fill_kernel(job, kernel);
            run_with(job, kernel, None)
        });
    };
    run_with(job, &[], Some(&weights.packed))
}

fn run_with(job: &Job, kernel: &[f32], packed: Option<&Packed>) -> Result<()> {
    let gemm = job.gemm;
    let winograd = Winograd::of(job.gemm);
    let channels = gemm.lhs.channels;
    let columns = gemm.columns.len;
    let squares = gemm.lhs.images * winograd.squares(gemm).iter().product::<usize>();
    let lanes = job.cpu.vectors.lanes();
    let width = job.cpu.vectors.nr();
    let threads = job.cpu.threads().min(job.task_count(1));
    let is_cached = kernel_len(gemm) <= CACHED_WEIGHTS;
    let tiles = squares.div_ceil(MR);
    let panels = columns.div_ceil(width);
    let square_len = winograd.planes() * (channels + columns);
    let longest =
        (MOST_HELD / square_len).clamp(MR, if is_cached { SHORT_BAND } else { LONG_BAND });
    expect_scratch(threads * longest.next_multiple_of(MR) * square_len)?;
    let bands = squares.div_ceil(longest);
    // A cut of the columns repeats the inputs' transform, so it is made only if bands are too few.
    let across = (threads / bands).clamp(1, panels);
    let down = bands.next_multiple_of(threads.div_ceil(across)).min(tiles);

    let task = |index: usize| {
        let tiles = share(tiles, down, index / across);
        let panels = share(panels, across, index % across);
        let band = &(tiles.start * MR..squares.min(tiles.end * MR));
        let own = panels.start * width..columns.min(panels.end * width);
        // Odd numbers of cache lines, so that rows and planes spread over the cache's sets.
        let odd = |len: usize| (len.div_ceil(WIDEST) | 1) * WIDEST;
        let pitches = [odd(channels), odd(columns)];
        let strides = pitches.map(|pitch| odd(band.len() * pitch));
        let planes = &winograd.plane_gemms(gemm, band.len(), pitches, strides);
        with_scratch(winograd.planes() * (strides[0] + strides[1]), |scratch| {
            let (inputs, sums) = scratch.split_at_mut(winograd.planes() * strides[0]);
            let transformed = &mut *inputs;
            sized!(job, transform_inputs(band.clone(), transformed, [pitches[0], strides[0]]));
            with_planes(job, planes, [inputs, kernel], sums, |job| {
                let columns_to_next = columns.next_multiple_of(lanes);
                for batch in 0..winograd.planes() {
                    Task {
                        job,
                        packed: packed.map(Packed::panels),
                        batch,
                        groups: 1,
                        rows: 0..band.len(),
                        columns: own.clone(),
                        columns_to_next,
                    }
                    .run();
                }
            });
            sized!(job, transform_sums(band.clone(), own.clone(), sums, [pitches[1], strides[1]]));
        });
    };
    match threads {
        1 => (0..down * across).for_each(task),
        _ => job.cpu.run_tasks(down * across, task),
    }
    Ok(())
}

#[inline(always)]
fn along<A: Arithmetic>(transform: &Transform, line: [Word<A>; SIDE]) -> [Word<A>; SIDE] {
    let mut sums = [line[0].constant(0.0); SIDE];
    unrolled!(row in [0 1 2 3 4 5] {
        unrolled!(column in [0 1 2 3 4 5] {
            let entry = transform.entries[row][column];
            if row < transform.rows && column < transform.columns && entry != 0.0 {
                sums[row] = line[column].fma(entry, sums[row]);
            }
        });
    });
    sums
}

/// Transforms the square that `load(y, x)` gives, and calls `store(y, line)` for each of its lines.
#[inline(always)]
fn transform<I: Isa>(
    isa: I,
    transform: &Transform,
    load: impl Fn(usize, usize) -> Word<I::Vector>,
    mut store: impl FnMut(usize, [Word<I::Vector>; SIDE]),
) {
    let mut columns = [[Word(isa.splat(0.0)); SIDE]; SIDE];
    for (x, column) in columns[..transform.columns].iter_mut().enumerate() {
        for (y, value) in column[..transform.columns].iter_mut().enumerate() {
            *value = load(y, x);
        }
        *column = along(transform, *column);
    }
    for y in 0..transform.rows {
        let [a, b, c, d, e, f] = &columns;
        store(y, along(transform, [a[y], b[y], c[y], d[y], e[y], f[y]]));
    }
}

/// The image of a square, and the coordinates of its first output.
fn place(gemm: &Gemm, winograd: &Winograd, square: usize) -> [usize; 3] {
    let [down, across] = winograd.squares(gemm);
    let side = winograd.outputs.rows;
    [square / across / down, square / across % down * side, square % across * side]
}

#[inline(never)]
fn transform_kernel<I: Isa, const LARGE: bool>(
    isa: I,
    job: &Job,
    own: Range<usize>,
    out: &Shared<f32>,
) {
    let channels = job.gemm.lhs.channels;
    let columns = job.gemm.columns.len;
    enter!(
        isa,
        for channel in own {
            let kernel = const { &transforms(LARGE).kernel };
            for column in (0..columns).step_by(I::LANES) {
                let lanes = I::LANES.min(columns - column);
                transform(
                    isa,
                    kernel,
                    #[inline(always)]
                    |y, x| {
                        let row = job.gemm.rhs.address((3 * y + x) * channels + channel);
                        Word(isa.load(&job.operands.rhs[row + column..][..lanes]))
                    },
                    #[inline(always)]
                    |y, line| {
                        for (x, value) in line[..kernel.rows].iter().enumerate() {
                            let row = (y * kernel.rows + x) * channels + channel;
                            // SAFETY: tasks have disjoint channels.
                            isa.store(unsafe { out.part(row * columns + column, lanes) }, value.0);
                        }
                    },
                );
            }
        }
    );
}

#[inline(never)]
fn transform_inputs<I: Isa, const LARGE: bool>(
    isa: I,
    job: &Job,
    band: Range<usize>,
    out: &mut [f32],
    [pitch, stride]: [usize; 2],
) {
    let patches = &job.gemm.lhs;
    let [_, down, across] = job.gemm.lhs.axes;
    assert!(out.len() >= transforms(LARGE).planes() * stride && stride >= band.len() * pitch);
    assert!(pitch >= patches.channels.next_multiple_of(I::LANES));
    enter!(
        isa,
        for (row, square) in band.enumerate() {
            let inputs = const { &transforms(LARGE).inputs };
            let [image, top, left] = place(job.gemm, transforms(LARGE), square);
            for first in (0..patches.channels).step_by(ZEROS_LEN) {
                let len = ZEROS_LEN.min(patches.channels - first);
                let mut pixels = [[zeros().as_ptr(); SIDE]; SIDE];
                for (y, pixels) in (down.origin(top)..).zip(&mut pixels[..inputs.rows]) {
                    for (x, pixel) in (across.origin(left)..).zip(&mut pixels[..inputs.rows]) {
                        let y = y.cast_unsigned();
                        let x = x.cast_unsigned();
                        if y < down.input && x < across.input {
                            let number = (image * down.input + y) * across.input + x;
                            *pixel = job.operands.lhs
                                [patches.offset + number * patches.pitch + first..][..len]
                                .as_ptr();
                        }
                    }
                }
                for channel in (0..len).step_by(I::LANES) {
                    let out = out.as_mut_ptr().wrapping_add(row * pitch + first + channel);
                    transform(
                        isa,
                        inputs,
                        // SAFETY: each pixel was checked to have `len` values.
                        #[inline(always)]
                        |y, x| unsafe {
                            read::<I, 1>(isa, pixels[y][x].add(channel), 0, len - channel)
                        },
                        #[inline(always)]
                        |y, line| {
                            for (x, value) in line[..inputs.rows].iter().enumerate() {
                                // SAFETY: `out` was asserted to hold every plane, each of whole rows of whole vectors.
                                unsafe {
                                    isa.write(out.add((y * inputs.rows + x) * stride), value.0)
                                };
                            }
                        },
                    );
                }
            }
        }
    );
}

#[inline(never)]
fn transform_sums<I: Isa, const LARGE: bool>(
    isa: I,
    job: &Job,
    band: Range<usize>,
    columns: Range<usize>,
    sums: &[f32],
    [pitch, stride]: [usize; 2],
) {
    let gemm = job.gemm;
    let [_, down, across] = job.gemm.lhs.axes;
    let target = &Target::new(job, columns.clone(), &(0..gemm.depth()));
    let step = gemm.out.axes[0].stride as usize;
    assert!(sums.len() >= transforms(LARGE).planes() * stride && stride >= band.len() * pitch);
    assert!(pitch >= columns.start + columns.len().next_multiple_of(I::LANES));
    enter!(
        isa,
        for (row, square) in band.enumerate() {
            let outputs = const { &transforms(LARGE).outputs };
            let [image, top, left] = place(gemm, transforms(LARGE), square);
            let height = outputs.rows.min(down.output - top);
            let width = outputs.rows.min(across.output - left);
            let first = gemm.out.address((image * down.output + top) * across.output + left)
                + columns.start;
            let address = |y: usize, x: usize| first + (y * across.output + x) * step;
            target.check(address(height - 1, width - 1));
            for column in (0..columns.len()).step_by(I::LANES) {
                let sums = sums.as_ptr().wrapping_add(row * pitch + columns.start + column);
                let lanes = I::LANES.min(columns.len() - column);
                transform(
                    isa,
                    outputs,
                    // SAFETY: `sums` was asserted to hold every plane, each of whole rows of whole vectors.
                    #[inline(always)]
                    |y, x| Word(unsafe { isa.read(sums.add((y * outputs.columns + x) * stride)) }),
                    #[inline(always)]
                    |y, line| {
                        for (x, &value) in line[..outputs.rows].iter().enumerate() {
                            if y < height && x < width {
                                // SAFETY: the square's last output passed `check`, and tasks have disjoint
                                // rectangles.
                                unsafe {
                                    target.store::<I, 1, 1, FloatFma>(
                                        isa,
                                        [[value]],
                                        [address(y, x)],
                                        column,
                                        lanes,
                                    )
                                };
                            }
                        }
                    },
                );
            }
            // SAFETY: these are the rows that were just stored, which are this task's alone.
            (0..height).for_each(|y| unsafe { target.finish(address(y, 0), step, width) });
        }
    );
}
