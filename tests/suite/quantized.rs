//! Quantized tensors against their definitions. All backends share the lowering, so comparing them
//! with one another could not find a fault in it.

mod errors;
mod networks;

use proptest::prelude::*;
use samebits::{
    Backend, CpuBackend, Granularity, IndexTensor, QuantParams, QuantScheme, QuantType,
    QuantizedOps, QuantizedTensor, SubnormalWatch, Subnormals, Tensor, TensorOps,
};

use crate::backends::{self, Named};
use crate::compare::{Tolerance, Verdict, close, on_cpu, same_bits, same_bits_in_bulk};
use crate::properties::{config, holds};
use crate::sweeps::quantized::{conv, matmul, moved, signed_slices, unscaled};
use crate::sweeps::windows::Conv;
use crate::table::{self, CODE_TYPES, Case, Random, Value, quantized};

/// An argument's element at each position: its code less its zero point, and its scale.
fn elements(case: &Case, name: &str) -> (IndexTensor, Tensor) {
    let (codes, sides) =
        (case.input(name).index(), case.option::<Vec<usize>>(&format!("{name}_blocks")));
    let spread = |parameter: &Value| {
        parameter.rearranged(codes.shape(), |mut position| {
            let (mut block, mut stride) = (0, 1);
            for axis in (0..codes.rank()).rev() {
                block += position % codes.shape()[axis] / sides[axis] * stride;
                (position, stride) =
                    (position / codes.shape()[axis], stride * parameter.shape()[axis]);
            }
            block
        })
    };
    let mut centred = codes.clone();
    if let Some(points) = case.inputs.get(&format!("{name}_zero_points")).map(spread) {
        centred
            .data_mut()
            .iter_mut()
            .zip(points.index().data())
            .for_each(|(code, point)| *code -= point);
    }
    (centred, spread(case.input(&format!("{name}_scales"))).float().clone())
}

fn values(case: &Case, name: &str) -> Tensor {
    let (centred, scales) = elements(case, name);
    let values = centred.data().iter().zip(scales.data()).map(|(&code, scale)| code as f32 * scale);
    Tensor::from_vec(centred.shape(), values.collect()).unwrap()
}

/// What a move gives on a plain tensor.
fn moved_plainly<T: samebits::Element>(
    case: &Case,
    input: &samebits::TypedTensor<T>,
) -> samebits::TypedTensor<T> {
    let list = |name| case.option::<Vec<usize>>(name);
    let result = match case.op.trim_start_matches("quantized_") {
        "reshape" => input.reshape(list("shape")),
        "expand" => {
            let axes: Vec<_> = (list("shape").len() - input.rank()..list("shape").len()).collect();
            CpuBackend.broadcast_in_dim(input, &list("shape"), &axes)
        }
        "swap_axes" => {
            let mut order: Vec<_> = (0..input.rank()).collect();
            order.swap(case.option("first"), case.option("second"));
            CpuBackend.permute(input, &order)
        }
        "permute" => CpuBackend.permute(input, &list("order")),
        "flip" => CpuBackend.reverse(input, &list("axes")),
        "select" => {
            CpuBackend.index_select(input, case.option("axis"), case.input("indices").index())
        }
        "slice_signed" => {
            let strides = case.option::<Vec<isize>>("strides");
            let backwards: Vec<_> = (0..input.rank()).filter(|&axis| strides[axis] < 0).collect();
            let distances: Vec<_> = strides.iter().map(|stride| stride.unsigned_abs()).collect();
            let every = vec![1; input.rank()];
            let range = CpuBackend.slice(input, &list("starts"), &list("limits"), &every).unwrap();
            let turned = CpuBackend.reverse(&range, &backwards).unwrap();
            CpuBackend.slice(&turned, &vec![0; input.rank()], range.shape(), &distances)
        }
        _ => CpuBackend.slice(input, &list("starts"), &list("limits"), &list("strides")),
    };
    result.unwrap()
}

/// The exact sums and the scaled ones, as `docs/numerics.md` orders them.
fn matmul_by_definition(case: &Case) -> (IndexTensor, Tensor) {
    let ((a, a_scales), (b, b_scales)) = (elements(case, "lhs"), elements(case, "rhs"));
    let ([m, k], n) = ([a.shape()[0], a.shape()[1]], b.shape()[1]);
    let sides = [("lhs_blocks", 1), ("rhs_blocks", 0)]
        .map(|(name, axis)| case.option::<Vec<usize>>(name)[axis]);
    let depths: Vec<usize> = (0..k).collect();
    let element = |index: usize| {
        let (row, column) = (index / n * k, index % n);
        let runs =
            depths.chunk_by(|_, next| sides.iter().all(|side| next % side != 0)).map(|run| {
                let sum: i32 =
                    run.iter().map(|at| a.data()[row + at] * b.data()[at * n + column]).sum();
                (
                    sum,
                    sum as f32
                        * (a_scales.data()[row + run[0]] * b_scales.data()[run[0] * n + column]),
                )
            });
        runs.reduce(|total, run| (total.0 + run.0, total.1 + run.1)).unwrap_or_default()
    };
    let (exact, scaled) = (0..m * n).map(element).unzip();
    (IndexTensor::from_vec([m, n], exact).unwrap(), Tensor::from_vec([m, n], scaled).unwrap())
}

/// A float convolution is exact on the input's base-16 digits, whose sums stay under 2²⁴.
fn exact_conv(case: &Case) -> IndexTensor {
    let (input, kernel) =
        (elements(case, "input").0, CpuBackend.cast::<i32, f32>(&elements(case, "kernel").0));
    assert!(kernel.len() / kernel.shape()[kernel.rank() - 1] < 4096);
    let [high, low] = [|code: i32| code >> 4, |code: i32| code & 15].map(|digit| {
        let digits = input.data().iter().map(|&code| digit(code) as f32).collect();
        let floats = case.clone().with("input", Tensor::from_vec(input.shape(), digits).unwrap());
        on_cpu(&as_float_conv(floats.with("kernel", kernel.clone())))[0].float().clone()
    });
    let sums =
        high.data().iter().zip(low.data()).map(|(&high, &low)| 16 * high as i32 + low as i32);
    IndexTensor::from_vec(high.shape(), sums.collect()).unwrap()
}

fn as_float_conv(mut case: Case) -> Case {
    case.options.retain(|name, _| !name.ends_with("_type"));
    case.for_op("conv")
}

fn conv_matches_floats(case: &Case) -> Verdict {
    let exact = unscaled(case.clone());
    same_bits_in_bulk(&exact, &[exact_conv(&exact).into()])?;
    let floats =
        case.clone().with("input", values(case, "input")).with("kernel", values(case, "kernel"));
    let expected = on_cpu(&as_float_conv(floats));
    close(table::run(&CpuBackend, case), &expected, Tolerance { relative: 0.0, of_largest: 1e-5 })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn moving_codes_is_moving_their_values(seed: u64) {
        let random = &mut Random::new(seed);
        let moves: Vec<_> = (0..14).map(|number| moved(random, number)).collect();
        for case in moves.into_iter().chain(signed_slices(random)) {
            let expected = [moved_plainly(&case, case.input("input").index()).into(), moved_plainly(&case, &values(&case, "input")).into()];
            holds(&case, |case| same_bits(table::run(&CpuBackend, case), &expected))?;
        }
    }

    #[test]
    fn any_matmul_of_codes_follows_its_definition(m in 0..14usize, k in 0..90usize, n in 0..70usize, seed: u64) {
        let case = matmul(&mut Random::new(seed), [&[], &[]], [m, k, n]);
        let (exact, scaled) = matmul_by_definition(&case);
        holds(&unscaled(case.clone()), |case| same_bits_in_bulk(case, &[exact.into()]))?;
        holds(&case, |case| same_bits_in_bulk(case, &[scaled.into()]))?;
        let [lhs, rhs] = ["lhs", "rhs"].map(|name| values(&case, name));
        let floats = [CpuBackend.matmul_2d(&lhs, &rhs).unwrap().into()];
        for mixed in [case.clone().with("lhs", lhs), case.with("rhs", rhs)] {
            holds(&mixed, |case| same_bits(table::run(&CpuBackend, case), &floats))?;
        }
    }

    #[test]
    fn any_convolution_of_codes_matches_that_of_floats(seed: u64) {
        let random = &mut Random::new(seed);
        let mut geometry = Conv::draw(random);
        geometry.inputs = geometry.inputs.min(32);
        holds(&conv(random, &geometry), conv_matches_floats)?;
    }

    #[test]
    fn calibrated_values_come_back_within_half_a_step(len in 1..200usize, side in 1..40usize, low in -9.0..9.0f64, symmetric: bool, seed: u64) {
        let random = &mut Random::new(seed);
        let (input, code_type) = (random.uniform(&[len], low..low + 5.0), random.pick(&CODE_TYPES).1);
        let scheme = if symmetric { QuantScheme::symmetric } else { QuantScheme::affine };
        let params = CpuBackend.calibrate(&input, &scheme(code_type).granularity(Granularity::Blocks(vec![side])))?;
        let back = CpuBackend.dequantize(&CpuBackend.quantize(&input, &params)?)?;
        for (index, (x, y)) in input.data().iter().zip(back.data()).enumerate() {
            prop_assert!((x - y).abs() <= 0.5001 * params.scales().data()[index / side], "{x} became {y}");
        }
    }
}

#[test]
fn products_of_bytes_do_not_saturate_at_16_bits() {
    let bytes = |code_type, shape: [usize; 2], byte| {
        let params = QuantParams::per_tensor(code_type, 1.0, 0).unwrap();
        QuantizedTensor::from_bytes(shape, &vec![byte; shape[0] * shape[1]], &params).unwrap()
    };
    // The second is the longest sum that is allowed, and the most negative.
    for (depth, byte, expected) in [(2, 127, 64_770), (65_793, 0x80, 65_793 * 255 * -128)] {
        let (lhs, rhs) =
            (bytes(QuantType::U8, [1, depth], 255), bytes(QuantType::I8, [depth, 1], byte));
        for Named { name, backend, .. } in backends::all() {
            assert_eq!(backend.integer_matmul(&lhs, &rhs).unwrap().data(), [expected], "{name}");
        }
    }
}

#[test]
fn zeros_get_a_positive_scale_and_come_back() {
    let zeros = Tensor::zeros([3, 5]).unwrap();
    for Named { name, backend, .. } in backends::all() {
        for scheme in [QuantScheme::symmetric(QuantType::I4), QuantScheme::affine(QuantType::I8)] {
            let params = backend.calibrate(&zeros, &scheme).unwrap();
            assert_eq!(params.scales().data(), [1.0], "{name}");
            let back = backend.dequantize(&backend.quantize(&zeros, &params).unwrap()).unwrap();
            assert!(back.same_bits(&zeros), "{name}");
        }
    }
}

#[test]
fn codes_take_the_bytes_that_their_width_says() {
    let input = Random::new(0).tensor(&[1001, 33]);
    for (code_type, bytes) in
        [(QuantType::U8, 33_033), (QuantType::I4, 16_517), (QuantType::I2, 8_259)]
    {
        let params = CpuBackend.calibrate(&input, &QuantScheme::affine(code_type)).unwrap();
        let fresh = CpuBackend.quantize(&input, &params).unwrap();
        assert_eq!(fresh.try_bytes().unwrap().len(), bytes);
        assert_eq!(fresh.params().scales().len(), 1);
        assert_eq!(
            QuantizedTensor::from_bytes([1001, 33], fresh.try_bytes().unwrap(), &params).unwrap(),
            fresh
        );
    }
}

#[test]
fn moves_keep_the_scales_as_few_as_they_can_be() {
    let scales = &Random::new(0).uniform(&[4, 2], 0.5..1.0);
    let params =
        QuantParams::new(QuantType::I4, Granularity::Blocks(vec![1, 32]), scales, None).unwrap();
    let weights = &QuantizedTensor::from_bytes([4, 64], &[0x21; 128], &params).unwrap();
    for (result, granularity) in [
        (CpuBackend.quantized_reshape(weights, &[256]), Granularity::Blocks(vec![32])),
        (CpuBackend.quantized_reshape(weights, &[8, 32]), Granularity::Channel(0)),
        (CpuBackend.quantized_swap_axes(weights, 0, 1), Granularity::Blocks(vec![32, 1])),
        (CpuBackend.quantized_flip(weights, &[1]), Granularity::Blocks(vec![1, 32])),
        (
            CpuBackend.quantized_slice(weights, &[0, 16], &[4, 64], &[1, 2]),
            Granularity::Blocks(vec![1, 8]),
        ),
        (
            CpuBackend.quantized_slice_signed(weights, &[0, 16], &[4, 64], &[-1, -2]),
            Granularity::Blocks(vec![1, 8]),
        ),
        (CpuBackend.quantized_slice(weights, &[1, 35], &[2, 60], &[1, 1]), Granularity::Tensor),
    ] {
        assert_eq!(*result.unwrap().params().granularity(), granularity);
    }
}

#[test]
fn codes_go_to_a_device_and_back() {
    let case = moved(&mut Random::new(3), 0);
    let (codes, expected) = (quantized(&case, "input").unwrap(), values(&case, "input"));
    for Named { name, backend, .. } in backends::all() {
        let there = backend.quantized_upload(&codes).unwrap();
        assert!(backend.dequantize(&there).unwrap().same_bits(&expected), "{name}");
        let made_there = backend.requantize(&there, codes.params()).unwrap();
        assert_eq!(backend.quantized_download(&made_there).unwrap(), codes, "{name}");
    }
}

#[test]
fn quantizing_a_subnormal_is_reported_and_a_small_code_is_not() {
    let (watch, params) =
        (SubnormalWatch::new(), QuantParams::per_tensor(QuantType::U8, 0.5, 0).unwrap());
    for (value, expected) in [(1.0, Subnormals::None), (1e-40, Subnormals::Met)] {
        watch.quantize(&Tensor::filled([3], value).unwrap(), &params).unwrap();
        assert_eq!(watch.take(), expected);
    }
}
