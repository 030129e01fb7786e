//! The blocked GEMM: `C[M, N] = epilogue(A[M, K] × B[K, N])`, for each entry of a batch.
//!
//! ```text
//! for each task, an MC × NC rectangle of C, on any thread    `run`, `Partition`
//!     for each block of KC values of k, in order             `Task::run_with`
//!         pack B[KC, NC] into panels, unless B is packed     stays in L2
//!         for each MR rows                                   `Macrokernel::over_*`
//!             point at those rows of A                       stay in L1
//!             for each panel of NR columns                   `Macrokernel::run_panels`
//!                 C[MR, NR] += A[MR, KC] × B[KC, NR]         `Microkernel`, in registers
//! ```
//!
//! It departs from the BLIS loop nest in two ways. K is never divided among threads, and KC is fixed,
//! because they decide the rounding. And A is read in place: the microkernel takes a pointer for each row
//! and an offset for each run of consecutive `k`. In a convolution those point into the image, so the im2col matrix is
//! never built. Its rows go by [`regions`](super::regions), so that all rows of a tile have the same runs in the padding, which the
//! microkernel passes over. Only a transposed A is copied.
//!
//! The `+=` is a rounding of its own: each block is summed from +0, and then added to C.

use std::ops::Range;

use super::macrokernel::{BlockOfB, Macrokernel, STRIP_PITCH};
use super::microkernel::{GemmLane, MR};
use super::pack::{self, Packed, Panels};
use super::store::Target;
use super::{Job, ZEROS_LEN};
use crate::cpu::memory::with_lanes;
use crate::cpu::share;
use crate::cpu::simd::{Isa, Lane, Simd, WIDEST, dispatch};
use crate::plan::{BatchAxis, KC};

/// The most elements of C in a task. Each K block adds to all of them, so they should stay in L2.
const MOST_TASK_OUTPUTS: usize = 48 << 10;
/// A task of this many rows works long enough on a block of B to hide the fetching of the next.
const TALL_TASK_ROWS: usize = 96;
/// MC where each task packs B for itself: enough rows that the packing hardly counts.
const ROWS_PER_PACKING: usize = 2048;
/// What a task pays for its operands. Fetching a column of B, or packing it, takes as long as multiplying it by so many
/// rows, and fetching a row of A as multiplying it by so many columns.
const FETCHING_ROWS: usize = 12;
const PACKING_ROWS: usize = 32;
const FETCHING_COLUMNS: usize = 8;
/// The most values of A that the layer before is taken to have left in L2.
const CACHED_LHS: usize = 128 << 10;
/// The fewest tiles that can prefetch a panel of the widest kind, a cache line at a time.
const TILES_FOR_B: usize = 8;
/// The columns of all the groups that a task takes together.
const GROUPED_COLUMNS: usize = 64;

pub fn run<T: GemmLane>(job: &Job<T>, packed: Option<&Packed>) {
    let gemm = job.gemm;
    let nr = job.cpu.vectors.nr() / T::WIDTH.words();
    let panels = gemm.columns.len.div_ceil(nr);
    let wanted = job.task_count(1);
    let groups = if packed.is_some() { groups_per_task(job, nr) } else { 1 };
    let batches = gemm.batches().div_ceil(groups);
    let Partition { down, across } = Partition::new(job, batches, packed.is_some(), wanted);

    let packed = packed.map(Packed::panels);
    let task = |index: usize| {
        let batch = index / across / down * groups;
        let groups = groups.min(gemm.batches() - batch);
        let rows = share(gemm.rows(), down, index / across % down);
        let panels = share(panels, across, index % across);
        let columns = panels.start * nr..gemm.columns.len.min(panels.end * nr);
        let columns_to_next = groups * columns.len().next_multiple_of(job.cpu.vectors.lanes());
        Task { job, packed, batch, groups, rows, columns, columns_to_next }.run();
    };
    let tasks = batches * down * across;
    match wanted {
        1 => (0..tasks).for_each(task),
        _ => job.cpu.run_tasks(tasks, task),
    }
}

/// A convolution's groups of one narrow panel each lie side by side in C. A task takes several as its panels, so
/// that they share the work of finding the rows.
fn groups_per_task<T>(job: &Job<T>, nr: usize) -> usize {
    let columns = job.gemm.columns.len;
    match *job.gemm.batch {
        [BatchAxis { len, strides: [.., out] }]
            if out == columns
                && columns <= nr
                && len * columns == job.plan.channels
                && !job.gemm.transposed =>
        {
            GROUPED_COLUMNS / columns
        }
        _ => 1,
    }
}

/// How many tasks C is cut into along M and along N. That makes MC and NC.
struct Partition {
    down: usize,
    across: usize,
}

impl Partition {
    /// Blocks for the caches, and then cuts further to share the work among the threads.
    fn new<T: Lane>(job: &Job<T>, batches: usize, is_packed: bool, wanted: usize) -> Self {
        let rows = job.gemm.rows();
        let columns = job.gemm.columns.len;
        let nr = job.cpu.vectors.nr() / T::WIDTH.words();
        let tiles = rows.div_ceil(MR);
        let panels = columns.div_ceil(nr);

        // B[KC, NC] stays in L2. It takes 256 KiB where there is AVX-512, and so an L2 of at least
        // 1 MiB, and otherwise 128 KiB.
        let most_nc = if job.cpu.vectors.lanes() == WIDEST { 256 } else { 128 } / T::WIDTH.words();
        let across = panels.div_ceil(most_nc / nr);
        let nc = panels.div_ceil(across) * nr;
        let most_mc = if is_packed { MOST_TASK_OUTPUTS / nc } else { ROWS_PER_PACKING };
        let mut down = rows.div_ceil(most_mc).min(tiles);
        if is_packed {
            // Spare tasks even out the threads, and cost little while they are this tall.
            down = down.max((wanted / batches / across).min(rows / TALL_TASK_ROWS));
        }

        let threads = job.cpu.threads().min(wanted);
        if threads == 1 || batches * down * across >= 4 * threads {
            return Self { down, across };
        }

        // With few tasks, the slowest thread sets the time. Tries the finer cuts that give each one to three.
        let fetching_b = if is_packed { FETCHING_ROWS } else { PACKING_ROWS };
        let time = |&Self { down, across }: &Self| {
            let mc = rows.div_ceil(down);
            // Where each thread takes whole rows of tasks, wide and narrow ones even out.
            let nc = match (batches * down).is_multiple_of(threads) {
                true => columns.div_ceil(across),
                false => columns.min(panels.div_ceil(across) * nr),
            };
            (batches * down * across).div_ceil(threads)
                * ((mc + fetching_b) * nc + FETCHING_COLUMNS * mc)
        };
        let cuts = (across..=panels.min(3 * threads).max(across)).flat_map(|across| {
            [1, 2, 3].map(|each| Self {
                down: (each * threads / batches / across).clamp(down, tiles),
                across,
            })
        });
        let even_rows = Self { down: down.next_multiple_of(threads).min(tiles), across };
        cuts.chain([even_rows]).min_by_key(time).unwrap_or(Self { down, across })
    }
}

/// An MC × NC rectangle of one batch entry's C.
pub struct Task<'a, T> {
    pub job: &'a Job<'a, T>,
    pub packed: Option<Panels<'a>>,
    pub batch: usize,
    /// The batch entries from that one on. See [`groups_per_task`].
    pub groups: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The offset, in columns, from this task's first panel of B to the likely next task's. It is used
    /// only to prefetch.
    pub columns_to_next: usize,
}

impl<T: GemmLane> Task<'_, T> {
    pub fn run(&self) {
        let padded = self.columns.len().next_multiple_of(WIDEST);
        let rhs_len = if self.packed.is_some() { 0 } else { KC * padded };
        let lhs_len = if self.job.gemm.transposed { KC * STRIP_PITCH } else { 0 };
        with_lanes(rhs_len + lhs_len, |scratch: &mut [T]| {
            let (rhs, lhs) = scratch.split_at_mut(rhs_len);
            dispatch!(self.job.cpu.vectors, |isa| self.run_with(isa, rhs, lhs));
        });
    }

    #[inline(always)]
    fn run_with<I: Isa>(&self, isa: I, rhs_scratch: &mut [T], lhs_scratch: &mut [T]) {
        let job = self.job;
        let gemm = self.job.gemm;
        let [lhs_offset, rhs_offset, out_offset] = gemm.batch_offsets(self.batch);
        let depth = gemm.depth();
        let channel = out_offset % job.plan.channels + self.columns.start;
        // Packed weights come from main memory, so each tile of a K block prefetches its share of the
        // next block. It issues one prefetch for every two values of `k`, at most a cache line apart.
        let nr = T::Simd::<I>::LANES * I::NR_VECTORS;
        let step_bytes = 2 * size_of::<T>() * nr;
        let tiles = self.rows.len().div_ceil(MR);
        // If A is beyond the cache too, the first few tiles see to B and leave the others free for A.
        let streams_lhs =
            !gemm.transposed && job.operands.lhs.len() > CACHED_LHS && tiles >= 3 * TILES_FOR_B;
        let prefetch_step = match streams_lhs {
            true => {
                2 * size_of::<T>()
                    * self.columns.len().min(nr).next_multiple_of(T::Simd::<I>::LANES)
                    / TILES_FOR_B
            }
            false => step_bytes.div_ceil(tiles).min(64),
        };
        let (panel_width, group_step) = match self.groups {
            1 => (nr, 0),
            _ => (gemm.columns.len, gemm.batch[0].strides[0]),
        };
        for block in job.k_blocks() {
            let rhs = match self.packed {
                Some(packed) => BlockOfB {
                    values: packed.from(self.batch, self.columns.start, depth),
                    skipped: block.start,
                    panel_k: depth,
                    is_finite: packed.is_finite,
                    columns_to_next: Some(self.columns_to_next),
                },
                None => {
                    pack::panels_of(
                        job,
                        rhs_offset,
                        block.clone(),
                        self.columns.clone(),
                        rhs_scratch,
                    );
                    BlockOfB {
                        values: rhs_scratch,
                        skipped: 0,
                        panel_k: block.len(),
                        is_finite: false,
                        columns_to_next: None,
                    }
                }
            };
            let mut macrokernel = Macrokernel {
                job,
                rows: self.rows.clone(),
                target: Target::new(
                    job,
                    channel..channel + self.groups * self.columns.len(),
                    &block,
                ),
                panel_width,
                group_step,
                lhs_reach: (self.groups - 1) * group_step,
                block,
                depth,
                rhs,
                out_offset: out_offset + self.columns.start,
                prefetch_step,
                prefetches: 0,
                streams_lhs,
            };
            let step = gemm.lhs.axes[2].stride.saturating_mul(gemm.lhs.pitch);
            if !gemm.transposed {
                macrokernel.over_positions(isa, lhs_offset);
            } else if step <= ZEROS_LEN / KC && gemm.lhs.axes[2].output >= WIDEST {
                macrokernel.over_taps_in_place(isa, lhs_offset, step);
            } else {
                macrokernel.over_taps(isa, lhs_offset, lhs_scratch);
            }
        }
    }
}
