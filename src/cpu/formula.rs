//! The three primitives that evaluate a formula: how each cuts its domain into strips.

use bytemuck::cast_slice_mut;

use super::Cpu;
use super::evaluator::{Evaluator, with_evaluator};
use super::memory::with_scratch;
use super::simd::WIDEST;
use super::steps::{self, Values};
use crate::plan::{CHUNK, Formula, LANES, Reduce, Rows};
use crate::tensor::Width;

/// Positions in a strip: long enough to hide the interpreter, and a few fit the first-level cache.
const STRIP: usize = 1024;

/// A strip length in step with the operands that repeat, so that they are laid out only once.
fn strip_len(formula: &Formula) -> usize {
    let layouts = formula.operands.iter().map(|operand| &operand.layout);
    let runs = layouts.filter(|layout| layout.axes.len() > 1).map(|layout| layout.innermost().len);
    let len = match runs.min() {
        Some(run) if run * WIDEST <= STRIP => STRIP - STRIP % (run * WIDEST),
        Some(run) if run <= 2 * STRIP => (STRIP / run).max(1) * run,
        _ => STRIP,
    };
    len.min(formula.len)
}

pub fn map(cpu: &Cpu, formula: &Formula, width: Width, inputs: &[&[u8]], out: &mut [u8]) {
    fn in_strips<T: Send>(
        cpu: &Cpu,
        formula: &Formula,
        inputs: &[&[u8]],
        out: &mut [T],
        write: impl Fn(&mut Evaluator, usize, &mut [T]) + Sync,
    ) {
        let strip = strip_len(formula);
        cpu.fill(out, strip, formula.program.cost(), |start, out| {
            with_evaluator(cpu.vectors, formula, inputs, strip, 1, |evaluator| {
                for (index, out) in out.chunks_mut(strip).enumerate() {
                    write(evaluator, start + index * strip, out);
                }
            });
        });
    }

    match width {
        Width::Word => {
            in_strips(cpu, formula, inputs, cast_slice_mut(out), |evaluator, at, out| {
                evaluator.evaluate_into(at, out.len(), out);
            })
        }
        Width::Byte => in_strips(cpu, formula, inputs, out, |evaluator, at, out| {
            let words = evaluator.evaluate(at, out.len());
            out.iter_mut().zip(words).for_each(|(byte, word)| *byte = word.to_bits() as u8);
        }),
    }
}

pub fn rows(cpu: &Cpu, Rows { formula, row_len }: &Rows, inputs: &[&[u8]], out: &mut [f32]) {
    let rows_per_strip = (STRIP / row_len).clamp(1, formula.len / row_len);
    let positions_per_output = formula.len / out.len();
    let strip = rows_per_strip * row_len;
    let outputs = strip / positions_per_output;
    cpu.fill(out, outputs, formula.program.cost() * positions_per_output, |start, out| {
        with_evaluator(cpu.vectors, formula, inputs, strip, *row_len, |evaluator| {
            for (index, out) in out.chunks_mut(outputs).enumerate() {
                let first = start * positions_per_output + index * strip;
                evaluator.evaluate_into(first, out.len() * positions_per_output, out);
            }
        });
    });
}

pub fn reduce(cpu: &Cpu, plan: &Reduce, inputs: &[&[u8]], out: &mut [f32]) {
    let cost = plan.formula.program.cost() * plan.len.min(CHUNK);
    let unit = if plan.inner <= COLUMNS { plan.inner } else { WIDEST };
    cpu.fill(out, unit, cost, |start, out| {
        with_evaluator(cpu.vectors, &plan.formula, inputs, CHUNK, 1, |evaluator| {
            match plan.inner {
                1 => reduce_rows(cpu, plan, evaluator, start, out),
                _ => reduce_columns(cpu, plan, evaluator, start, out),
            }
        });
    });
}

/// The first position along the middle axis of chunk number `index`, and the chunk's length.
fn chunk_at(plan: &Reduce, index: usize) -> (usize, usize) {
    let first = index % plan.chunks() * CHUNK;
    (index / plan.chunks() * plan.len + first, CHUNK.min(plan.len - first))
}

fn reduce_rows(cpu: &Cpu, plan: &Reduce, evaluator: &mut Evaluator, start: usize, out: &mut [f32]) {
    let rows_per_strip = (CHUNK / plan.len).max(1);
    for (index, out) in out.chunks_mut(rows_per_strip).enumerate() {
        let (first, len) = chunk_at(plan, start + index * rows_per_strip);
        let values = evaluator.evaluate(first, len * out.len());
        steps::fold_rows(cpu.vectors, plan.fold, values, len, out);
    }
}

/// The most columns folded at once. Each has [`LANES`] running results.
const COLUMNS: usize = 512;

fn reduce_columns(
    cpu: &Cpu,
    plan: &Reduce,
    evaluator: &mut Evaluator,
    mut start: usize,
    mut out: &mut [f32],
) {
    let (op, identity) = (plan.fold.op(), Values::All(f32::from_bits(plan.fold.identity())));
    with_scratch(LANES * plan.inner.min(COLUMNS), |lanes| {
        while !out.is_empty() {
            let column = start % plan.inner;
            let width = COLUMNS.min(plan.inner - column).min(out.len());
            let (first, len) = chunk_at(plan, start / plan.inner);
            // Whole rows are contiguous, so that several can go to their lanes in one step.
            let whole = width == plan.inner;
            let rows_per_step = if whole { (1 << (CHUNK / width).ilog2()).min(LANES) } else { 1 };
            // Visiting one group of lanes at a time keeps its running results in cache.
            for lane in (0..len.min(LANES)).step_by(rows_per_step) {
                for row in (lane..len).step_by(LANES) {
                    let count = rows_per_step.min(len - row) * width;
                    let values = evaluator.evaluate((first + row) * plan.inner + column, count);
                    let (values, lanes) =
                        (Values::Each(values), &mut lanes[lane * width..][..count]);
                    if row < LANES {
                        steps::apply(cpu.vectors, op, [identity, values, identity], lanes);
                    } else {
                        steps::update(cpu.vectors, op, lanes, [values, identity]);
                    }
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
            (start, out) = (start + width, rest);
        }
    });
}
