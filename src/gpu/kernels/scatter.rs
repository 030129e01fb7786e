//! The launchers for scatter and top-k, which share a stable merge sort.
//!
//! - Scatter: `out[o, index[tap, r], i]` is updated by `input[o, r, i]`. The table is sorted by
//!   destination, so that one invocation applies all of an output's updates, in order.
//! - Top-k: each row's keys are sorted, and the first `count` positions are copied out.

use std::sync::Arc;

use super::{LOOP_BUDGET, Pass, copy};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::launch::Launch;
use crate::gpu::pool::Allocation;
use crate::gpu::shader::{Access, Declaration, File};
use crate::plan::{Layout, Op, Region, Scatter, Suppress, TopK, Update};
use crate::tensor::Width;

/// Tables of `[taps, tables, rows]` keys, to be sorted each on its own.
#[derive(Clone, Copy)]
pub struct Tables {
    tables: usize,
    rows: usize,
    taps: usize,
}

impl From<&Scatter> for Tables {
    fn from(plan: &Scatter) -> Self {
        Self { tables: plan.tables(), rows: plan.rows, taps: plan.taps }
    }
}

impl From<&TopK> for Tables {
    fn from(plan: &TopK) -> Self {
        Self { tables: plan.rows, rows: plan.len, taps: 1 }
    }
}

impl From<&Suppress> for Tables {
    fn from(plan: &Suppress) -> Self {
        Self { tables: plan.lists(), rows: plan.len, taps: 1 }
    }
}

pub fn run(gpu: &Gpu, plan: &Scatter, inputs: &[Arc<Allocation>], out: &Allocation) -> Result<()> {
    let entries = plan.rows * plan.taps;
    let sorted = Tables::from(plan).sort(gpu, &inputs[1])?;
    let step = match plan.update {
        Update::Combine(reduction) => reduction.op(),
        _ => Op::Replace,
    };
    let [weights, initial] = plan.optional_inputs(inputs).map(|input| input.map(|input| &**input));
    let parts = if plan.update == Update::ComplexProduct { 2 } else { 1 };
    let inner = plan.inner / parts;
    let values = Access::from(plan.lane);
    Pass::all(entries, LOOP_BUDGET).try_for_each(|pass| {
        let slots =
            if pass.rounds.start == 0 { plan.destinations } else { entries.div_ceil(LOOP_BUDGET) };
        let mut launch = pass.launch_on_lanes(gpu, File::Scatter, plan.lane);
        Tables::from(plan)
            .declare(&mut launch)
            .declare(Declaration::Step("update", step))
            .flag("WEIGHTED", weights.is_some())
            .flag("CONTINUES", initial.is_some())
            .declare(Declaration::ComplexProduct)
            .constant("PARTS", parts)
            .constant("WINDOW", LOOP_BUDGET)
            .parameter("len", plan.outer * slots * inner)
            .parameter("slots", slots)
            .parameter("inner", inner)
            .parameter("destinations", plan.destinations)
            .input("sorted", sorted.as_deref().unwrap_or(&inputs[1]), Access::Words)
            .input("source", &*inputs[0], values)
            .input("weights", weights, values)
            .input("initial", initial, values)
            .run_each(out, values, plan.outer * slots * inner)
    })
}

pub fn top_k(gpu: &Gpu, plan: &TopK, keys: &Allocation, out: &Allocation) -> Result<()> {
    let pairs = Layout::contiguous(&[plan.rows, plan.len, 2]);
    let places = pairs.sliced(1, 0, plan.count, 1).sliced(2, 1, 1, 1);
    let region = Region::new(places, Layout::contiguous(&[plan.rows, plan.count, 1]));
    let sorted = Tables::from(plan).sort(gpu, keys)?;
    sorted.map_or(Ok(()), |sorted| copy(gpu, &region, Width::Bits32, &sorted, out))
}

impl Tables {
    /// The size of the sorted tables: a key and a number for each entry.
    pub fn sorted_bytes(self) -> usize {
        8 * self.tables * self.rows * self.taps
    }

    /// Declares what `sorted.wgsl` uses.
    pub(super) fn declare<'a, 'b>(self, launch: &'b mut Launch<'a>) -> &'b mut Launch<'a> {
        launch
            .parameter("tables", self.tables)
            .parameter("rows", self.rows)
            .parameter("taps", self.taps)
    }

    /// A merge sort, which is stable. Empty tables give nothing.
    pub(super) fn sort(self, gpu: &Gpu, keys: &Allocation) -> Result<Option<Arc<Allocation>>> {
        let entries = self.rows * self.taps;
        let doublings = std::iter::successors(Some(1), |width| Some(width * 2));
        let mut sorted: Option<Arc<Allocation>> = None;
        for width in [0].into_iter().chain(doublings).take_while(|&width| width < entries) {
            let merged = gpu.scratch(self.sorted_bytes())?;
            self.declare(&mut Launch::new(gpu, File::Merge))
                .parameter("width", width)
                .input("sorted", sorted.as_deref().unwrap_or(keys), Access::Words)
                .run_each(&merged, Access::Words, self.tables * entries)?;
            sorted = Some(merged);
        }
        Ok(sorted)
    }
}
