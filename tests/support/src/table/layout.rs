//! Moves between axis orders, and between pixels and channels.

use samebits::BackwardOps;

use super::conv::options;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, weight, upstream] =
        ["input", "weight", "upstream"].map(|name| move || case.tensor(name));
    let [kernel, shape] =
        ["kernel", "input_shape"].map(|name| move || case.option::<Vec<usize>>(name));
    let factor = || case.option("factor");
    Some(match case.op.as_str() {
        "transpose_2d" => backend.transpose_2d(input()).outcome(),
        "nchw_to_nhwc" => backend.nchw_to_nhwc(input()).outcome(),
        "nhwc_to_nchw" => backend.nhwc_to_nchw(input()).outcome(),
        "kernel_from_pytorch" => backend.kernel_from_pytorch(weight()).outcome(),
        "transposed_kernel_from_pytorch" => {
            backend.transposed_kernel_from_pytorch(weight(), case.option("groups")).outcome()
        }
        "unfold" => backend.unfold(input(), &kernel(), &options(case)).outcome(),
        "unfold_backward" => {
            backend.unfold_backward(upstream(), &shape(), &kernel(), &options(case)).outcome()
        }
        "pixel_shuffle" => backend.pixel_shuffle(input(), factor()).outcome(),
        "pixel_unshuffle" => backend.pixel_unshuffle(input(), factor()).outcome(),
        "pixel_shuffle_backward" => backend.pixel_shuffle_backward(upstream(), factor()).outcome(),
        "pixel_unshuffle_backward" => {
            backend.pixel_unshuffle_backward(upstream(), factor()).outcome()
        }
        _ => return None,
    })
}
