//! The three primitives that evaluate a formula, `Map`, `Rows` and `Reduce`: how each cuts its domain
//! into strips for the [`evaluator`].

mod chain;
mod evaluator;
mod fetch;
mod fused;
mod narrow;
mod prefetcher;
mod reduce;
mod schedule;

use bytemuck::cast_slice_mut;

use super::Cpu;
use super::memory::{UNCACHED_WORDS, with_lanes};
use super::simd::{Lane, WIDEST, dispatch};
use super::steps::{self, Values};
use crate::plan::{CHUNK, Formula, LANES, Plan, Reduce, Rows};
use crate::tensor::Width;
use evaluator::{Evaluator, Prepared};
#[cfg(feature = "internals")]
pub use fused::FusedKernel;
use reduce::{STREAMS, accumulate_streams, reduce_each_row};
pub use reduce::{reduce_lanes, reduce_spaced_rows};
pub use schedule::KeptSchedule;
use schedule::Schedule;

/// Positions in a strip: long enough to hide the interpreter, and a few fit the first-level cache.
const STRIP: usize = 1024;

/// A strip of a `Rows` plan is longer, because each per-row step is one loop over all of its rows.
const ROWS_STRIP: usize = 3 * STRIP;

/// Shorter runs of an operand that repeats are laid out over a whole strip.
const SHORTEST_ROW: usize = 64;

/// The shortest run of any operand that has more than one.
fn shortest_run(formula: &Formula) -> Option<usize> {
    let layouts = formula.operands.iter().map(|operand| &operand.layout);
    layouts.filter(|layout| layout.axes.len() > 1).map(|layout| layout.innermost().len).min()
}

/// The length of the rows in which a formula without reductions is taken, or 1 for none.
fn row_len(formula: &Formula) -> usize {
    shortest_run(formula).filter(|run| (SHORTEST_ROW..=2 * STRIP).contains(run)).unwrap_or(1)
}

/// A strip length in step with the operands that repeat, so that they are laid out only once.
fn strip_len(formula: &Formula, is_one_pass: bool) -> usize {
    let run = shortest_run(formula);
    let is_short = run.is_some_and(|run| run < SHORTEST_ROW);
    let most = match run {
        _ if is_one_pass && !is_short => 4 * STRIP,
        // A processor has only so many requests to main memory in flight.
        None if formula.len * formula.body.lane.words() >= UNCACHED_WORDS => STRIP / 2,
        _ => STRIP,
    };
    let len = match run {
        Some(run) if is_short => most - most % (run * WIDEST),
        Some(run) if run <= 2 * STRIP => (most / run).max(1) * run,
        _ => most,
    };
    len.min(formula.len)
}

fn prepare_map<'a>(cpu: &Cpu, formula: &'a Formula, inputs: &'a [&[u8]]) -> Prepared<'a> {
    Prepared::new(cpu.vectors, formula, inputs, row_len(formula), None)
}

fn prepare_rows<'a>(cpu: &Cpu, plan: &'a Rows, inputs: &'a [&[u8]]) -> Prepared<'a> {
    Prepared::new(cpu.vectors, &plan.formula, inputs, plan.row_len, None)
}

fn prepare_reduce<'a>(cpu: &Cpu, plan: &'a Reduce, inputs: &'a [&[u8]]) -> Prepared<'a> {
    let row_len = if (SHORTEST_ROW..=COLUMNS).contains(&plan.inner) { plan.inner } else { 1 };
    let by_columns = (plan.inner > 1).then_some(plan.reduction);
    Prepared::new(cpu.vectors, &plan.formula, inputs, row_len, by_columns)
}

/// The fused kernels that the CPU would run for `plan`.
#[cfg(feature = "internals")]
pub fn fused_kernels(plan: &Plan) -> Vec<FusedKernel> {
    let cpu = Cpu::sequential();
    match plan {
        Plan::Map(formula, _) => prepare_map(cpu, formula, &[]).fused_kernels(),
        Plan::Rows(rows) => prepare_rows(cpu, rows, &[]).fused_kernels(),
        Plan::Reduce(reduce) => prepare_reduce(cpu, reduce, &[]).fused_kernels(),
        _ => Vec::new(),
    }
}

/// The schedule of a map so short that working it out would be much of its time.
pub fn kept_schedule(plan: &Plan) -> Option<KeptSchedule> {
    let Plan::Map(formula, _) = plan else { return None };
    (formula.len <= 16 * STRIP).then(|| Schedule::new(formula, row_len(formula), false).into())
}

/// `kept` is this formula's [`kept_schedule`], if the caller has that.
pub fn map<T: Lane>(
    cpu: &Cpu,
    formula: &Formula,
    width: Width,
    kept: Option<&KeptSchedule>,
    inputs: &[&[u8]],
    out: &mut [u8],
) {
    let prepared = match kept {
        Some(kept) => {
            Prepared::with_schedule(cpu.vectors, formula, inputs, row_len(formula), kept.into())
        }
        None => prepare_map(cpu, formula, inputs),
    };
    let is_one_pass = prepared.is_one_pass() && width == T::WIDTH;
    let strip = strip_len(formula, is_one_pass || (prepared.is_one_chain() && width == T::WIDTH));
    let lead = (2 * strip).min(STRIP);
    // Only a strip's first pass reads main memory, so its later passes prefetch the next strip.
    let prefetch_ahead = |evaluator: &mut Evaluator<T>, start: usize, out: *const u8| {
        if !is_one_pass && formula.len * formula.body.lane.words() >= UNCACHED_WORDS {
            evaluator.prefetch_strip(
                start + lead,
                strip,
                (out.wrapping_add(width.bytes(lead)), width),
            );
        }
    };
    // A strip is whole bytes of the result.
    let strip = if (strip * width.bits()).is_multiple_of(8) { strip } else { 4 * strip };
    let strip_bytes = width.bytes(strip);
    let has_long_runs = shortest_run(formula).is_none_or(|run| run > 2 * STRIP);
    let cost = formula.body.cost();
    if width != T::WIDTH {
        return cpu.fill(out, strip_bytes, (cost * 8).div_ceil(width.bits()), |start, out| {
            prepared.with_evaluator::<T>(strip, |evaluator| {
                let starts = (start * 8 / width.bits()..).step_by(strip);
                for (out, start) in out.chunks_mut(strip_bytes).zip(starts) {
                    prefetch_ahead(evaluator, start, out.as_ptr());
                    let words = evaluator.evaluate(start, strip.min(formula.len - start));
                    dispatch!(cpu.vectors, |_isa| narrow::store(width, words, out));
                }
            });
        });
    }
    cpu.fill::<T>(cast_slice_mut(out), strip, cost, |mut start, out| {
        // Large buffers start at one offset in a cache line, so this aligns the inputs too.
        let ragged = if has_long_runs && out.len() > strip {
            out.as_ptr().align_offset(64) % (WIDEST / T::WIDTH.words())
        } else {
            0
        };
        let (head, body) = out.split_at_mut(ragged);
        prepared.with_evaluator(strip, |evaluator| {
            for out in head.chunks_mut(strip).chain(body.chunks_mut(strip)) {
                prefetch_ahead(evaluator, start, out.as_ptr().cast());
                evaluator.evaluate_into(start, out.len(), out);
                start += out.len();
            }
        });
    });
}

pub fn rows<T: Lane>(cpu: &Cpu, plan: &Rows, inputs: &[&[u8]], out: &mut [T]) {
    let Rows { formula, row_len } = plan;
    let rows_per_strip = (ROWS_STRIP / row_len).clamp(1, formula.len / row_len);
    let positions_per_output = formula.len / out.len();
    let strip = rows_per_strip * row_len;
    let outputs = strip / positions_per_output;
    let prepared = prepare_rows(cpu, plan, inputs);
    cpu.fill(out, outputs, formula.body.cost() * positions_per_output, |start, out| {
        prepared.with_evaluator(strip, |evaluator| {
            for (index, out) in out.chunks_mut(outputs).enumerate() {
                let first = start * positions_per_output + index * strip;
                evaluator.evaluate_into(first, out.len() * positions_per_output, out);
            }
        });
    });
}

pub fn reduce<T: Lane>(cpu: &Cpu, plan: &Reduce, inputs: &[&[u8]], out: &mut [T]) {
    let cost = plan.formula.body.cost() * plan.len.min(CHUNK);
    let unit = if plan.inner <= COLUMNS { plan.inner } else { WIDEST };
    let prepared = prepare_reduce(cpu, plan, inputs);
    cpu.fill(out, unit, cost, |start, out| match plan.inner {
        1 => prepared
            .with_evaluator(CHUNK, |evaluator| reduce_rows(cpu, plan, evaluator, start, out)),
        inner => prepared.with_evaluator(COLUMN_STRIP.min(LANES * inner), |evaluator| {
            reduce_columns(cpu, plan, evaluator, start, out);
        }),
    });
}

/// The first position along the middle axis of chunk number `index`, and the chunk's length.
fn chunk_at(plan: &Reduce, index: usize) -> (usize, usize) {
    let first = index % plan.chunks() * CHUNK;
    (index / plan.chunks() * plan.len + first, CHUNK.min(plan.len - first))
}

fn reduce_rows<T: Lane>(
    cpu: &Cpu,
    plan: &Reduce,
    evaluator: &mut Evaluator<T>,
    start: usize,
    out: &mut [T],
) {
    let mut reduce_chunks = |index: usize, out: &mut [T]| {
        let (first, len) = chunk_at(plan, start + index);
        reduce_each_row(
            cpu.vectors,
            plan.reduction,
            evaluator.evaluate(first, len * out.len()),
            len,
            out,
        );
    };
    let chunks = plan.chunks();
    let rows_per_strip = (CHUNK / plan.len).max(1);
    if chunks == 1 || shortest_run(&plan.formula).is_none() {
        let strips = (0..).step_by(rows_per_strip).zip(out.chunks_mut(rows_per_strip));
        return strips.for_each(|(index, out)| reduce_chunks(index, out));
    }
    // A row that is not contiguous is interleaved with its neighbours in memory. Taking a chunk of each
    // in turn reuses their pages and cache lines.
    let group = INTERLEAVED_ROWS * chunks;
    for (first, out) in (0..).step_by(group).zip(out.chunks_mut(group)) {
        let len = out.len();
        for index in (0..chunks).flat_map(|chunk| (chunk..len).step_by(chunks)) {
            reduce_chunks(first + index, &mut out[index..=index]);
        }
    }
}

/// Rows that are reduced in turn, a chunk of each.
const INTERLEAVED_ROWS: usize = 32;
/// The most columns reduced at once. Each has [`LANES`] running results.
const COLUMNS: usize = 2048;
/// The most running results that a step adds to.
const COLUMN_STRIP: usize = 4096;

fn reduce_columns<T: Lane>(
    cpu: &Cpu,
    plan: &Reduce,
    evaluator: &mut Evaluator<T>,
    mut start: usize,
    mut out: &mut [T],
) {
    let op = plan.reduction.op();
    let identity = Values::All(T::of(plan.reduction.identity()));
    let plain = evaluator.plain_values();
    with_lanes(LANES * plan.inner.min(COLUMNS), |lanes: &mut [T]| {
        while !out.is_empty() {
            let column = start % plan.inner;
            let width = COLUMNS.min(plan.inner - column).min(out.len());
            let (first, len) = chunk_at(plan, start / plan.inner);
            // Whole rows are contiguous, so that several can go to their lanes in one step.
            let whole = width == plan.inner;
            let rows_per_step =
                if whole { (1 << (COLUMN_STRIP / width).ilog2()).min(LANES) } else { 1 };
            // Visiting one group of lanes at a time keeps its running results in cache.
            for lane in (0..len.min(LANES)).step_by(rows_per_step) {
                let lanes = &mut lanes[lane * width..][..rows_per_step.min(len - lane) * width];
                lanes.fill(T::of(plan.reduction.identity()));
                let mut next = lane;
                while let Some(values) = plain
                    && next + (STREAMS - 1) * LANES + rows_per_step <= len
                {
                    let stream =
                        |index| &values[(first + next + index * LANES) * plan.inner + column..];
                    accumulate_streams(
                        cpu.vectors,
                        plan.reduction,
                        std::array::from_fn(stream),
                        lanes,
                    );
                    next += STREAMS * LANES;
                }
                for row in (next..len).step_by(LANES) {
                    let count = rows_per_step.min(len - row) * width;
                    evaluator.accumulate((first + row) * plan.inner + column, &mut lanes[..count]);
                }
            }
            // Lanes that no row reached hold the identity, and would change nothing.
            let mut used = len.min(LANES);
            while used > 1 {
                let half = used.next_power_of_two() / 2;
                let (low, high) = lanes[..used * width].split_at_mut(half * width);
                steps::update(
                    cpu.vectors,
                    op,
                    &mut low[..high.len()],
                    [Values::Each(high), identity],
                );
                used = half;
            }
            let (done, rest) = std::mem::take(&mut out).split_at_mut(width);
            done.copy_from_slice(&lanes[..width]);
            start += width;
            out = rest;
        }
    });
}
