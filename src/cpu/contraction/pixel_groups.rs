//! Depthwise convolutions of so few channels that a pixel fills under half of a vector.
//!
//! Along a line, a group of LANES neighbouring pixels is then taken for one pixel of LANES times the channels, with
//! the weights and the epilogue's operands repeated to match.

use super::Job;
use crate::plan::{EpilogueOperand, EpilogueSteps, KC};

pub fn suit(job: &Job) -> bool {
    let gemm = job.gemm;
    let (channels, lanes) = (gemm.batches(), job.cpu.vectors.lanes());
    let across = gemm.lhs.axes[2];
    2 * channels <= lanes
        && (gemm.lhs.channels, gemm.columns.len, gemm.transposed) == (1, 1, false)
        && (gemm.lhs.pitch, gemm.out.innermost().stride) == (channels, channels as isize)
        && across.stride == 1
        && across.output >= 2 * lanes
}

/// The channels of a group.
pub fn width(job: &Job) -> usize {
    job.gemm.batches() * job.cpu.vectors.lanes()
}

/// Room for a K block's weights and for the epilogue's operands.
pub fn scratch_len(job: &Job) -> usize {
    (job.gemm.depth().min(KC) + EpilogueSteps::MAX_INPUTS) * width(job)
}

/// Takes `width` values of `scratch`, and fills them with copies of `values`.
pub fn repeated<'a>(values: &[f32], width: usize, scratch: &mut &'a mut [f32]) -> &'a [f32] {
    let out = scratch.split_off_mut(..width).expect("it has room");
    out.iter_mut().zip(values.iter().cycle()).for_each(|(out, &value)| *out = value);
    out
}

/// `job`, with per-channel operands that span a group.
pub fn widened<'a>(job: &Job<'a>, scratch: &mut &'a mut [f32]) -> Job<'a> {
    let mut operands = job.operands;
    for operand in job.plan.epilogue.operands() {
        if let EpilogueOperand::PerChannel(input) = operand {
            let values = &operands.epilogue[input][..job.gemm.batches()];
            operands.epilogue[input] = repeated(values, width(job), scratch);
        }
    }
    Job { operands, ..*job }
}
