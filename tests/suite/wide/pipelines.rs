//! Fusion where lanes of both widths meet.

use samebits::{
    BackwardOps, BinaryOp, Comparison, Complex, CpuBackend, DotDimensions, FftNorm, OutputBuffer,
    Recorder, Tensor, TensorOps, TypedTensor, UnaryOp,
};
use samebits_testing::recorded::Recorded;

use crate::backends;
use crate::table::{Outcome, Random, Value};

fn mixed(b: &dyn BackwardOps, inputs: &[Value]) -> Outcome {
    let x = inputs[0].float();
    let product = b.matmul_2d(x, &b.permute(x, &[1, 0])?)?;
    // It reads and writes 32 bits, but is no epilogue: its steps are on 64-bit lanes.
    let third = b.binary(BinaryOp::Div, &b.cast::<_, f64>(&product), &TypedTensor::scalar(3.0))?;
    let narrowed: Tensor = b.cast(&third);
    let wide: TypedTensor<f64> = b.cast(&b.relu(x));
    let bounded = b.clamp(&wide, &TypedTensor::scalar(0.1), &TypedTensor::scalar(0.7))?;
    let whole: TypedTensor<i64> =
        b.cast(&b.binary(BinaryOp::Mul, &bounded, &TypedTensor::scalar(-1e15))?);
    // Each cast drops the high word of the one before.
    let wrapped: TypedTensor<i64> = b.cast(&b.cast::<_, i32>(&whole));
    let is_less = b.compare(&wrapped, &TypedTensor::scalar(0), Comparison::Less)?;
    let chosen = b.select(&is_less, x, &Tensor::scalar(2.0))?;
    let stretched = b.broadcast_in_dim(&b.reduce_sum(&wrapped, &[0])?, x.shape(), &[1])?;
    let sums = b.binary(BinaryOp::Add, &stretched, &whole)?;
    let spectrum = b.unary(UnaryOp::Neg, &b.rfft(&chosen, 1, FftNorm::Ortho)?)?;
    let weights = TypedTensor::filled([5, 3], Complex::new(0.5, -0.25))?;
    let mixed = b.dot(&spectrum, &weights, &DotDimensions::new().contracting(1, 0))?;
    Ok(vec![b.add(&narrowed, &product)?.into(), sums.into(), mixed.into()])
}

#[test]
fn a_graph_of_several_widths_replays_with_its_eager_bits() {
    let inputs = [Random::new(0).tensor(&[6, 8]).into()];
    let recorded = Recorded::new(&inputs, mixed).unwrap();
    let expected = mixed(&CpuBackend, &inputs).unwrap();
    for named in backends::all() {
        assert_eq!(
            recorded.replays_as(named.backend.as_ref(), &expected),
            Ok(()),
            "{}",
            named.name
        );
    }
}

#[test]
fn f64_steps_fuse_and_fill_a_caller_s_slice() {
    let recorder = Recorder::new();
    let x = recorder.input::<f64>("x", [2]).unwrap();
    let square = recorder.binary(BinaryOp::Mul, &x, &x).unwrap();
    recorder.output("y", &recorder.unary(UnaryOp::Neg, &square).unwrap()).unwrap();
    let pipeline = recorder.finish().compile(&CpuBackend).unwrap();
    assert_eq!(pipeline.steps().len(), 1);
    let mut y = [0.0_f64; 2];
    let given = [0.1_f64, 1e150];
    pipeline
        .workspace()
        .unwrap()
        .run(&[given[..].into()], &mut [OutputBuffer::from_slice(&mut y)])
        .unwrap();
    assert_eq!(y, given.map(|x| -(x * x)));
}
