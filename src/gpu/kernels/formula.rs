//! The launchers for the three primitives that evaluate a formula `f`.
//!
//! - Map: `out[i] = f(i)`, with four positions to an invocation, or one word of packed results.
//! - Rows: `f` has reductions along each row. 32 invocations take each chunk of 1,024 of a row.
//! - Reduce: `out[o, chunk, i]` reduces `f(o, j, i)` over a chunk of `j`, with 32 invocations.

use std::sync::Arc;

use crate::error::Result;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File, Name};
use crate::gpu::{Gpu, GpuMode};
use crate::plan::{CHUNK, Formula, FormulaBody, LANES, Node, Reduce, Rows};
use crate::tensor::Width;

/// The positions that one invocation of `map.wgsl` takes.
const EACH: usize = 4;
/// A longer term of `reduce.wgsl` is not written out several times.
const MOST_BATCHED_NODES: usize = 12;

fn launch<'a>(
    gpu: &'a Gpu,
    file: File,
    formula: &Formula,
    body: FormulaBody,
    inputs: &'a [Arc<Allocation>],
) -> Launch<'a> {
    let lane = body.lane;
    let mut launch = Launch::on_lanes(gpu, file, lane);
    for (index, operand) in formula.operands.iter().enumerate() {
        launch.layout(Name("operand", Some(index)), &operand.layout);
        let mut name = Name("input", Some(index));
        if lane.is_wide() && operand.input.is_none_or(|(_, width)| width != lane) {
            let narrow = Name("narrow", Some(index));
            launch.declare(Declaration::Widened { name, narrow, signed: operand.input.is_none() });
            name = narrow;
        }
        match operand.input {
            Some((input, width)) => launch.input(name, &*inputs[input], width.into()),
            None => launch.declare(Declaration::Position(name)),
        };
    }
    for (index, &bits) in formula.constants.iter().enumerate() {
        launch.hidden(Name("constant", Some(index)), bits as u32);
        if lane.is_wide() {
            launch.hidden(Name("constant_high", Some(index)), (bits >> 32) as u32);
        }
    }
    launch.declare(Declaration::Formula(body));
    launch
}

pub fn map(
    gpu: &Gpu,
    formula: &Formula,
    width: Width,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    if width != formula.body.lane {
        let words = width.bytes(formula.len).div_ceil(4);
        return launch(gpu, File::NarrowMap, formula, formula.body.clone(), inputs)
            .size("BITS", width.bits())
            .parameter("len", formula.len)
            .parameter("words", words)
            .run_each(out, Access::Words, words);
    }
    let mut launch = launch(gpu, File::Map, formula, formula.body.clone(), inputs);
    launch.parameter("len", formula.len).run_each(out, width.into(), formula.len.div_ceil(EACH))
}

pub fn rows(
    gpu: &Gpu,
    Rows { formula, row_len }: &Rows,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let body = &formula.body;
    let rows = formula.len / row_len;
    let all_chunks = row_len.div_ceil(CHUNK).next_power_of_two();
    let teams = gpu.device.context.invocations / LANES;
    let chunks = all_chunks.min(teams);
    let rounds = CHUNK.min(*row_len).div_ceil(LANES);
    let batch = if gpu.mode_for(body.lane) == GpuMode::Native { rounds } else { 1 };
    let shuffles = gpu.mode_for(body.lane) == GpuMode::Native && gpu.device.context.has_shuffles;
    launch(
        gpu,
        if shuffles { File::ShuffledRows } else { File::Rows },
        formula,
        body.clone(),
        inputs,
    )
    .size("ROUNDS", rounds)
    .constant("BATCH", batch)
    .size("BATCHES", rounds / batch)
    .size("CHUNKS", chunks)
    .constant("TURNS", all_chunks / chunks)
    .work(8 * formula.len as u64 * body.cost() as u64)
    .constant(
        "REDUCTIONS",
        body.nodes.iter().filter(|node| matches!(node, Node::Reduce(..))).count(),
    )
    .flag("RESULT_PER_ROW", body.result_is_per_row())
    .parameter("rows", rows)
    .parameter("row_len", *row_len)
    .run(out, body.lane.into(), rows.div_ceil(teams / chunks))
}

pub fn reduce(
    gpu: &Gpu,
    plan: &Reduce,
    inputs: &[Arc<Allocation>],
    out: &Allocation,
) -> Result<()> {
    let mut body = plan.formula.body.clone();
    body.push(Node::Reduce(plan.reduction, body.nodes.len() - 1));
    let is_native = gpu.mode_for(body.lane) == GpuMode::Native;
    let batch = if is_native && body.nodes.len() <= MOST_BATCHED_NODES { 8 } else { 1 };
    launch(gpu, File::Reduce, &plan.formula, body, inputs)
        .constant("BATCH", batch)
        .flag("ALONG_ROWS", plan.inner == 1)
        .parameter("len", plan.len)
        .parameter("inner", plan.inner)
        .parameter("chunks", plan.chunks())
        .parameter("outputs", plan.output_len())
        .work(8 * plan.formula.len as u64 * plan.formula.body.cost() as u64)
        .run_each(out, plan.formula.body.lane.into(), plan.output_len() * LANES)
}
