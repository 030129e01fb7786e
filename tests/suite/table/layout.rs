//! Moves between axis orders.

use samebits::BackwardOps;

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let input = || case.tensor("input");
    Some(match case.op.as_str() {
        "transpose_2d" => backend.transpose_2d(input()).outcome(),
        "nchw_to_nhwc" => backend.nchw_to_nhwc(input()).outcome(),
        "nhwc_to_nchw" => backend.nhwc_to_nchw(input()).outcome(),
        "kernel_from_pytorch" => backend.kernel_from_pytorch(case.tensor("weight")).outcome(),
        _ => return None,
    })
}
