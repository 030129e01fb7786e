//! The sweep from a loss to its parameters, and the ways to steer it.

mod rules;

use samebits::{
    Autodiff, BackwardOps, CpuBackend, CrossEntropyOptions, IndexTensor, KernelError, QuantParams,
    QuantType, QuantizedOps, Recorder, SgdOptions, Tensor, TensorOps,
};

use crate::backends;
use crate::compare::tensor;
use crate::errors::check_error;
use crate::table::Random;

const CPU: &dyn BackwardOps = &CpuBackend;

fn gradient(output: &Tensor, parameter: &Tensor) -> Result<Vec<f32>, KernelError> {
    Ok(CPU.gradients(&CPU.sum_all(output), [parameter])?.remove(0).into_vec())
}

#[test]
fn shorthands_free_functions_reshapes_and_transfers_are_differentiated_where_they_run() {
    for named in backends::all() {
        let backend = &*named.backend;
        let x = tensor(&[1, 2], &[4.0, 16.0]).tracked();
        // -8 / sqrt(x), whose derivative is 4 / x^1.5.
        let y = backend.relu(&backend.upload(&x).unwrap()).sqrt().reciprocal().neg().scale(8.0);
        let y = backend.download(&y.transpose_2d().unwrap()).unwrap().reshape([2]).unwrap();
        let y = samebits::mul(&y, &tensor(&[], &[2.0])).unwrap().div(&tensor(&[], &[2.0])).unwrap();
        let found = backend.gradients(&backend.sum_all(&y), [&x]).unwrap();
        assert_eq!(found, [tensor(&[1, 2], &[0.5, 0.0625])], "{}", named.name);
        assert!(y.is_tracked() && !found[0].is_tracked());
    }
}

#[test]
fn a_value_s_gradients_are_added_from_its_latest_reader_back() {
    let x = Tensor::scalar(1.0).tracked();
    let [first, second, third] = [1.0, 1e8, -1e8].map(|factor| CPU.mul_scalar(&x, factor));
    // In any other order the 1 is rounded away.
    for [a, b, c] in [[&first, &second, &third], [&third, &first, &second]] {
        assert_eq!(gradient(&CPU.add(&CPU.add(a, b).unwrap(), c).unwrap(), &x).unwrap(), [1.0]);
    }
}

#[test]
fn equal_extremes_share_a_gradient_evenly() {
    let x = tensor(&[5], &[2.0, 2.0, 1.0, 2.0, 2.0]).tracked();
    assert_eq!(
        gradient(&CPU.reduce_max(&x, &[0]).unwrap(), &x).unwrap(),
        [0.25, 0.25, 0.0, 0.25, 0.25]
    );
}

#[test]
fn detaching_and_writing_make_constants() {
    let x = tensor(&[2], &[2.0, 3.0]).tracked();
    assert_eq!(gradient(&CPU.mul(&x, &x.detach()).unwrap(), &x).unwrap(), [2.0, 3.0]);
    let mut written = x.clone();
    written.data_mut()[0] = 5.0;
    assert_eq!(gradient(&CPU.mul(&x, &written).unwrap(), &x).unwrap(), [5.0, 3.0]);
    assert_eq!(x.data(), [2.0, 3.0]);
}

#[test]
fn an_intermediate_result_has_a_gradient_and_may_be_asked_for_twice() {
    let x = Tensor::scalar(3.0).tracked();
    let hidden = CPU.mul_scalar(&x, 2.0);
    let loss = CPU.mul(&hidden, &hidden).unwrap();
    for _ in 0..2 {
        assert_eq!(
            CPU.gradients(&loss, [&hidden, &x, &x]).unwrap(),
            [12.0, 24.0, 24.0].map(Tensor::scalar)
        );
    }
}

#[test]
fn gradients_pass_through_wide_floats_and_empty_tensors() {
    let x = tensor(&[2], &[2.0, 3.0]).tracked();
    let wide = CPU.cast::<f32, f64>(&x);
    let squares = CPU.binary(samebits::BinaryOp::Mul, &wide, &wide).unwrap();
    assert_eq!(gradient(&CPU.cast(&squares), &x).unwrap(), [4.0, 6.0]);
    assert_eq!(gradient(&CPU.slice(&x, &[1], &[1], &[1]).unwrap(), &x).unwrap(), [0.0, 0.0]);
}

#[test]
fn quantizing_passes_the_gradient_straight_through_where_no_code_saturates() {
    let x = tensor(&[5], &[-70.0, -64.2, 0.3, 63.7, 63.8]).tracked();
    let codes = CPU.quantize(&x, &QuantParams::per_tensor(QuantType::I8, 0.5, 0).unwrap()).unwrap();
    assert_eq!(gradient(&CPU.dequantize(&codes).unwrap(), &x).unwrap(), [0.0, 1.0, 1.0, 1.0, 0.0]);
    let matrix = CPU.quantized_reshape(&codes, &[5, 1]).unwrap();
    let product = CPU.quantized_matmul(&tensor(&[1, 5], &[2.0; 5]), &matrix).unwrap();
    assert_eq!(gradient(&product, &x).unwrap(), [0.0, 2.0, 2.0, 2.0, 0.0]);

    let row = CPU.quantized_reshape(&codes, &[1, 5]).unwrap();
    let flipped = CPU.dequantize(&CPU.quantized_flip(&codes, &[0]).unwrap()).unwrap();
    for (output, operation) in [
        (CPU.quantized_matmul(&row, &matrix).unwrap(), "quantized_matmul"),
        (flipped, "quantized_flip"),
    ] {
        assert_eq!(gradient(&output, &x), Err(KernelError::NoGradient { operation }));
    }
}

#[test]
fn an_operation_with_no_rule_is_named_even_beside_a_path_that_has_one() {
    let x = tensor(&[2], &[2.0, 3.0]).tracked();
    let stepped = CPU.sgd_step(&x, &x, &x, &SgdOptions::default()).unwrap().0;
    let bits = CPU.bitcast::<i32, f32>(&CPU.bitcast(&x).unwrap()).unwrap();
    for (output, operation) in [
        (stepped, "sgd_step"),
        (bits, "bitcast"),
        (CPU.relu_backward(&x, &x).unwrap(), "relu_backward"),
    ] {
        assert_eq!(
            gradient(&CPU.add(&output, &x).unwrap(), &x),
            Err(KernelError::NoGradient { operation })
        );
    }
    let options = CrossEntropyOptions::new().class_weights(&x);
    let loss = CPU.cross_entropy(&x, &IndexTensor::scalar(0), &options).unwrap();
    check_error(
        gradient(&loss, &x),
        "cross_entropy",
        ["class_weights", "no gradient rule", "tracked"],
    )
    .unwrap();
}

#[test]
fn parameters_that_can_have_no_gradient_are_refused() {
    let [x, unused] = [1.0, 2.0].map(|value| tensor(&[2], &[value; 2]).tracked());
    let loss = CPU.sum_all(&x);
    for (outcome, blame) in [
        (CPU.gradients(&loss, [&x, &unused]), ["parameters", "used for the result", "number 1"]),
        (CPU.gradients(&loss.detach(), [&x]), ["parameters", "used for the result", "number 0"]),
        (CPU.gradients(&loss, [&x.detach()]), ["parameters", "tracked", "number 0"]),
        (CPU.gradients(&x, [&x]), ["loss", "single", "[2]"]),
    ] {
        check_error(outcome, "gradients", blame).unwrap();
    }
    let recorder = Recorder::new();
    recorder.input::<f32>("x", [2]).unwrap();
    let mut workspace = recorder.finish().compile(CPU).unwrap().workspace().unwrap();
    check_error(
        workspace.run(&[(&x).into()], &mut []),
        "Workspace::run",
        ["inputs", "detach", "tracked"],
    )
    .unwrap();
}

#[test]
fn a_custom_rule_replaces_a_history_and_has_its_shapes_checked() {
    let x = tensor(&[2], &[2.0, 3.0]).tracked();
    let without_a_rule = CPU.relu_backward(&x, &x).unwrap();
    let reversed = CPU.custom_gradient("reversal", &without_a_rule, &[&x], |backend, dy| {
        Ok(vec![backend.neg(dy)])
    });
    assert_eq!(
        (reversed.data(), &*gradient(&reversed, &x).unwrap()),
        (&[2.0, 3.0][..], &[-1.0, -1.0][..])
    );
    let wrong = CPU.custom_gradient("mine", &x, &[&x], |_, _| Ok(vec![Tensor::scalar(1.0)]));
    check_error(gradient(&wrong, &x), "mine", ["rule", "[[2]]", "[[]]"]).unwrap();
}

/// The loss of residual blocks that share a weight, and its gradients.
fn residual_blocks(
    backend: &dyn BackwardOps,
    inputs: [&Tensor; 2],
    recomputed: bool,
) -> Vec<Tensor> {
    fn block(backend: &dyn BackwardOps, inputs: &[Tensor]) -> Result<Tensor, KernelError> {
        let inner = |x: Tensor, _| {
            Ok::<_, KernelError>(backend.tanh_act(&backend.linear(&x, &inputs[1], None)?))
        };
        backend.add(&(0..6).try_fold(inputs[0].clone(), inner)?, &inputs[0])
    }
    let [x, weight] = inputs.map(Tensor::tracked);
    let next = |x: Tensor, _| {
        let output = match recomputed {
            true => backend.recompute(&[&x, &weight], block),
            false => block(backend, &[x.clone(), weight.clone()]),
        };
        backend.add(&output.unwrap(), &backend.mul_scalar(&x, -0.7)).unwrap()
    };
    backend.gradients(&backend.sum_all(&(0..6).fold(x.clone(), next)), [&x, &weight]).unwrap()
}

#[test]
fn recomputing_keeps_the_bits_and_saves_memory() {
    let random = &mut Random::new(0);
    let [x, weight] = [random.tensor(&[512, 8]), random.tensor(&[8, 8])];
    let [plain, recomputed] = [false, true].map(|recomputed| {
        let recorder = Recorder::new();
        let gradients = residual_blocks(
            &recorder,
            [&recorder.input("x", x.shape()).unwrap(), &weight],
            recomputed,
        );
        recorder.output("weight", &gradients[1]).unwrap();
        let arena = recorder.finish().compile(CPU).unwrap().arena_bytes();
        (
            Vec::from_iter(
                residual_blocks(CPU, [&x, &weight], recomputed).iter().map(Tensor::digest),
            ),
            arena,
        )
    });
    assert_eq!(plain.0, recomputed.0);
    assert!(2 * recomputed.1 < plain.1, "{} of {} bytes", recomputed.1, plain.1);

    let captured = weight.tracked();
    let outcome =
        CPU.recompute(&[&x], move |backend, inputs| backend.linear(&inputs[0], &captured, None));
    check_error(outcome, "recompute", ["block", "`inputs`", "another"]).unwrap();
}

#[test]
fn a_long_chain_is_differentiated_and_freed_without_recursion() {
    let [x, one] = [2.0, 1.0].map(|value| Tensor::scalar(value).tracked());
    let y = (0..50_000).fold(x.clone(), |y, _| CPU.mul(&y, &one).unwrap());
    assert_eq!(CPU.gradients(&y, [&x, &one]).unwrap(), [1.0, 100_000.0].map(Tensor::scalar));
}
