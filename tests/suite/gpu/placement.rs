//! Calls that name no backend run where their tensors live.

use samebits::internals::{gpu_counts, lose_device};
use samebits::{Backend, GpuOptions, KernelError, RmsNormLastDimParams, Tensor, TensorOps};

use super::private;
use crate::compare::tensor;

type Call = fn(&Tensor) -> Tensor;

fn on_host() -> Tensor {
    tensor(&[2, 2], &[1.0, 4.0, 9.0, 16.0])
}

const CALLS: [(&str, Call); 11] = [
    ("neg", Tensor::neg),
    ("sqrt", Tensor::sqrt),
    ("reciprocal", Tensor::reciprocal),
    ("scale", |x| x.scale(3.0)),
    ("div, by a host tensor", |x| x.div(&on_host()).unwrap()),
    ("div, of a host tensor", |x| on_host().div(x).unwrap()),
    ("transpose_2d", |x| x.transpose_2d().unwrap()),
    ("relu", samebits::relu),
    ("add", |x| samebits::add(&on_host(), x).unwrap()),
    ("relu_inplace", |x| {
        let mut x = x.clone();
        samebits::relu_inplace(&mut x);
        x
    }),
    ("rms_norm_last_dim, by its gamma", |x| {
        let params = RmsNormLastDimParams { gamma: &x.reshape([4]).unwrap(), epsilon: 1e-5 };
        samebits::rms_norm_last_dim(&on_host().reshape([1, 4]).unwrap(), params).unwrap()
    }),
];

#[test]
fn shorthands_and_free_functions_leave_a_result_on_its_gpu() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let submissions = || gpu_counts(&gpu)[0];
    for (name, call) in CALLS {
        let x = gpu.relu(&on_host());
        gpu.synchronize().unwrap();
        let before = submissions();
        let result = call(&x);
        // Reading from the device takes a submission.
        assert_eq!(submissions(), before, "{name} read its argument");
        assert!(result.same_bits(&call(&on_host())), "{name}");
        assert!(submissions() > before, "{name} left its result on the host");
    }
}

#[test]
fn sum_reads_back_only_its_total() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let x = gpu.relu(&on_host());
    assert_eq!(x.sum(), 30.0);
    // A tensor that had been read would keep its values on the host.
    lose_device(&gpu);
    assert!(matches!(x.try_data(), Err(KernelError::DeviceLost { .. })));
}
