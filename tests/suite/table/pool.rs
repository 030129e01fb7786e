//! Max, average and global pooling.

use samebits::{BackwardOps, PoolOptions};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let input = || case.tensor("input");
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
