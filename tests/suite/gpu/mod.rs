//! What only a GPU can get wrong.

mod applications;
mod arithmetic;
mod device;
mod drivers;
mod limits;
mod placement;
mod whole_table;

use std::io::Write;
use std::sync::LazyLock;

use samebits::{CpuBackend, GpuBackend, GpuMode, GpuOptions, KernelError};

use crate::compare::{check_each, same_bits};
use crate::skip::{self, exhaustive};
use crate::table::{self, Value};
use crate::{golden, sweeps};

/// The first adapter in emulated mode and, if it passes the self-check, in native mode too.
pub fn backends() -> &'static [GpuBackend] {
    static BACKENDS: LazyLock<Vec<GpuBackend>> = LazyLock::new(|| {
        let first = match GpuBackend::new() {
            Err(error @ KernelError::NoAdapter) => {
                skip::cannot_run(format_args!("{error}, so no test runs on a GPU"));
                return Vec::new();
            }
            opened => opened.expect("the GPU tests need an adapter"),
        };
        // A direct write, which the test harness does not capture.
        let line = format!(
            "GPU: {} in {} mode, with {} f64: {}\n",
            first.adapter(),
            first.mode(),
            first.f64_mode(),
            first.mode_reason()
        );
        std::io::stderr().write_all(line.as_bytes()).unwrap();
        let emulated = GpuOptions::new().mode(GpuMode::Emulated);
        let second =
            (first.mode() == GpuMode::Native).then(|| GpuBackend::with_options(&emulated).unwrap());
        [first].into_iter().chain(second).collect()
    });
    &BACKENDS
}

/// A backend that no other test shares, in the faster mode, unless there is no adapter.
pub fn private(options: GpuOptions) -> Option<GpuBackend> {
    Some(GpuBackend::with_options(&options.mode(backends().first()?.mode())).unwrap())
}

#[test]
fn lavapipe_is_refused_native_mode_and_told_why() {
    let mut adapters = GpuBackend::adapters();
    adapters.retain(|adapter| adapter.name().starts_with("llvmpipe"));
    if adapters.is_empty() {
        return skip::cannot_run("lavapipe is not installed");
    }
    for adapter in adapters {
        let options = GpuOptions::new().adapter(adapter);
        let gpu = GpuBackend::with_options(&options).unwrap();
        assert!(gpu.adapter().is_software());
        assert_eq!(gpu.mode(), GpuMode::Emulated);
        assert!(gpu.mode_reason().contains("fma(a, b, c) differs"), "{}", gpu.mode_reason());
        let refusal = GpuBackend::with_options(&options.mode(GpuMode::Native)).unwrap_err();
        assert!(
            matches!(refusal, KernelError::NativeModeRefused { reason, .. } if reason == gpu.mode_reason())
        );
    }
}

/// Small whole numbers multiply and add exactly however they are rounded, so they test the native
/// shaders even on an adapter that the self-check would refuse.
#[test]
fn native_shaders_index_correctly_on_any_adapter() {
    if backends().is_empty() {
        return;
    }
    let gpu = samebits::internals::unchecked_native_gpu().unwrap();
    let mut random = table::Random::new(0);
    let large = [[300, 40, 2100], [4300, 300, 60], [2100, 20, 1030]];
    let large = large.map(|sizes| sweeps::contractions::matmul(&mut random, sizes));
    let products = ["conv", "matmul_2d", "matmul_backward", "conv2d_input_backward"];
    let small = golden::cases().filter(|case| products.contains(&&*case.op)).step_by(3);
    let sums = [
        "embedding_backward",
        "max_pool_backward",
        "unfold_backward",
        "bias_backward",
        "sum_all",
        "conv_weight_backward",
        "cumsum",
        "top_k",
        "scatter",
    ];
    let sums = sums.map(|op| golden::cases().filter(move |case| case.op == op).take(3));
    let small = small.filter(|case| !case.options.contains_key("winograd"));
    let sliding =
        sweeps::shortcuts::sliding(&mut random).into_iter().filter(|case| case.op == "conv");
    let axes = vec![sweeps::windows::Axis::centred(24, 3, 1); 2];
    let wide = sweeps::windows::Conv { batch: 2, axes, groups: 1, inputs: 20, outputs: 18 }
        .case(&mut random);
    let gradients =
        sweeps::spatial::gradients(&mut random, &wide, &["input_backward", "weight_backward"]);
    let small = small.chain(sliding.take(4)).chain(gradients);
    check_each(small.chain(sums.into_iter().flatten()).chain(large), |case| {
        let mut case = case.clone();
        for input in case.inputs.values_mut().filter(|input| matches!(input, Value::Float(_))) {
            *input = Value::from(random.whole_numbers(input.shape(), 5));
        }
        same_bits(table::run(&gpu, &case), &table::run(&CpuBackend, &case).unwrap())
    });
}

/// As above, for 64-bit lanes.
#[test]
fn native_f64_shaders_run_on_any_adapter() {
    if backends().is_empty() {
        return;
    }
    let gpu = samebits::internals::unchecked_native_gpu().unwrap();
    if gpu.f64_mode() != GpuMode::Native {
        return skip::cannot_run("the adapter has no f64");
    }
    let names = [
        "binary/mul_f64",
        "reduce_sum/first_as_f64",
        "reduce_sum/last_as_f64",
        "cumsum/middle_as_f64",
        "dot/blocks_f64",
        "dot/matmul_as_c128",
        "fft/1_c128",
        "top_k/close_largest_f64",
        "dynamic_update_slice/inside_as_f64",
    ];
    let short_transform = golden::case("fft/16_c128");
    let short_transform = short_transform
        .clone()
        .with("input", short_transform.input("input").rearranged(&[2, 4], |at| at));
    check_each(names.map(golden::case).into_iter().chain([short_transform]), |case| {
        let mut case = case.clone();
        for input in case.inputs.values_mut() {
            let parts: &mut [f64] = match input {
                Value::F64(tensor) => tensor.data_mut(),
                Value::C128(tensor) => bytemuck::cast_slice_mut(tensor.data_mut()),
                _ => continue,
            };
            parts.iter_mut().for_each(|part| *part = part.round() + 9.0);
        }
        same_bits(table::run(&gpu, &case), &table::run(&CpuBackend, &case).unwrap())
    });
}
