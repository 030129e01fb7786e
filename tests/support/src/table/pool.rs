//! Max and average pooling, windowed, adaptive and global, and their gradients.

use samebits::{BackwardOps, PoolOptions};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, upstream] = ["input", "upstream"].map(|name| move || case.tensor(name));
    let [size, shape] = ["size", "input_shape"].map(|name| move || case.option::<Vec<usize>>(name));
    let [kernel, stride] =
        ["kernel", "stride"].map(|name| move |axis: usize| case.option::<[usize; 2]>(name)[axis]);
    Some(match case.op.as_str() {
        "max_pool" => backend.max_pool(input(), &options(case)).outcome(),
        "avg_pool" => backend.avg_pool(input(), &options(case)).outcome(),
        "max_pool2d_nhwc" => {
            backend.max_pool2d_nhwc(input(), kernel(0), kernel(1), stride(0), stride(1)).outcome()
        }
        "avg_pool2d_nhwc" => {
            backend.avg_pool2d_nhwc(input(), kernel(0), kernel(1), stride(0), stride(1)).outcome()
        }
        "global_max_pool" => backend.global_max_pool(input()).outcome(),
        "global_avg_pool" => backend.global_avg_pool(input()).outcome(),
        "max_pool_with_indices" => backend.max_pool_with_indices(input(), &options(case)).outcome(),
        "adaptive_max_pool" => backend.adaptive_max_pool(input(), &size()).outcome(),
        "adaptive_avg_pool" => backend.adaptive_avg_pool(input(), &size()).outcome(),
        "max_pool_backward" => {
            backend.max_pool_backward(upstream(), input(), &options(case)).outcome()
        }
        "max_pool_backward_from_indices" => {
            let indices = case.input("indices").index();
            backend
                .max_pool_backward_from_indices(upstream(), indices, &shape(), &options(case))
                .outcome()
        }
        "avg_pool_backward" => {
            backend.avg_pool_backward(upstream(), &shape(), &options(case)).outcome()
        }
        "adaptive_max_pool_backward" => {
            backend.adaptive_max_pool_backward(upstream(), input()).outcome()
        }
        "adaptive_avg_pool_backward" => {
            backend.adaptive_avg_pool_backward(upstream(), &shape()).outcome()
        }
        "global_max_pool_backward" => {
            backend.global_max_pool_backward(upstream(), input()).outcome()
        }
        "global_avg_pool_backward" => {
            backend.global_avg_pool_backward(upstream(), &shape()).outcome()
        }
        _ => return None,
    })
}

fn options(case: &Case) -> PoolOptions {
    let options = PoolOptions::new(case.per_axis("kernel").expect("a pool has a kernel"));
    let options = set_if(options, case.per_axis("stride"), PoolOptions::stride);
    let options = set_if(options, case.per_axis("dilation"), PoolOptions::dilation);
    let options = set_if(options, case.padding(), PoolOptions::padding);
    let options = set_if(options, case.optional("ceil_mode"), PoolOptions::ceil_mode);
    set_if(options, case.optional("count_include_pad"), PoolOptions::count_include_pad)
}
