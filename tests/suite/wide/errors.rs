//! What has no meaning for a type is refused, and the error names the type.

use std::fmt::Debug;

use samebits::{
    BinaryOp, Comparison, Complex, CpuBackend, FftNorm, IndexDimensions, IndexTensor, KernelError,
    Recorder, ScatterMode, Tensor, TensorOps, TypedTensor, UnaryOp,
};

use super::vector;
use crate::backends;

#[track_caller]
fn says<T: Debug>(result: Result<T, KernelError>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn an_operation_without_a_meaning_names_the_type() {
    let whole = &vector([1_i64, 2]);
    let complex = &vector([Complex::new(1.0_f32, 2.0)]);
    says(CpuBackend.unary(UnaryOp::Exp, whole), &["exp", "i64", "floats"]);
    says(CpuBackend.binary(BinaryOp::Pow, whole, whole), &["pow", "i64"]);
    says(CpuBackend.mean(whole, &[0]), &["mean", "i64"]);
    says(CpuBackend.unary(UnaryOp::Floor, complex), &["floor", "Complex<f32>"]);
    says(CpuBackend.compare(complex, complex, Comparison::Less), &["compare", "Complex<f32>"]);
    let first = &IndexTensor::zeros([1, 1]).unwrap();
    let rows = &IndexDimensions::new().collapsed_axes([0]).indexed_axes([0]);
    says(
        CpuBackend.scatter(complex, first, complex, rows, ScatterMode::Max),
        &["scatter", "Complex<f32>"],
    );
}

#[test]
fn a_pipeline_given_another_type_names_both() {
    let recorder = Recorder::new();
    let x = recorder.input::<f64>("x", [2]).unwrap();
    recorder.output("y", &recorder.abs(&x)).unwrap();
    let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
    let mut y = vector([0.0_f64; 2]);
    says(workspace.run(&[(&vector([1_i64, 2])).into()], &mut [(&mut y).into()]), &["f64", "i64"]);
}

#[test]
fn an_i64_divisor_is_zero_only_if_both_of_its_words_are() {
    let top = &vector([7_i64 << 32]);
    for named in backends::all() {
        let divided = |by: [i64; 2]| named.backend.binary(BinaryOp::Div, top, &vector(by));
        assert_eq!(divided([1 << 32, 7]).unwrap().data(), [7, 1 << 32]);
        says(divided([1 << 32, 0]), &["div", "rhs", "0 at position 1"]);
    }
}

#[test]
fn a_transform_refuses_lengths_that_do_not_fit() {
    let norm = FftNorm::Backward;
    let spectrum = &TypedTensor::<Complex<f64>>::ones([2, 5]).unwrap();
    says(CpuBackend.fft(spectrum, 2, norm), &["fft", "axis"]);
    says(CpuBackend.rfft(&Tensor::ones([2, 0]).unwrap(), 1, norm), &["rfft", "input", "found 0"]);
    says(CpuBackend.irfft(spectrum, 10, 1, norm), &["irfft", "6 values", "[2, 5]"]);
    says(CpuBackend.irfft(spectrum, usize::MAX, 1, norm), &["irfft", "len"]);
}

#[test]
fn a_shape_that_only_narrower_elements_could_fill_is_too_large() {
    let shape = [usize::MAX / 16];
    assert!(matches!(TypedTensor::<Complex<f64>>::zeros(shape), Err(KernelError::TooLarge { .. })));
    let stretched =
        CpuBackend.broadcast_in_dim(&vector([Complex::new(0.0_f64, 0.0)]), &shape, &[0]);
    assert!(matches!(stretched, Err(KernelError::TooLarge { .. })));
}

#[test]
fn a_bitcast_keeps_the_bits_and_refuses_another_size_or_a_bool() {
    let minus_zero = TypedTensor::scalar(-0.0_f64);
    assert_eq!(CpuBackend.bitcast::<f64, i64>(&minus_zero).unwrap().data(), [i64::MIN]);
    let narrower = CpuBackend.bitcast::<f64, f32>(&minus_zero).unwrap_err().to_string();
    assert!(narrower.contains("f64") && narrower.contains("f32"), "{narrower}");
    assert!(CpuBackend.bitcast::<u8, bool>(&TypedTensor::scalar(2)).is_err());
}
