//! Quantized tensors. The argument `NAME` is its codes (i32, or the bytes of an 8-bit type), the inputs
//! `NAME_scales` and `NAME_zero_points`, and the options `NAME_type` and `NAME_axis` or `NAME_blocks`.

use samebits::{
    BackwardOps, CpuBackend, Granularity, IndexTensor, KernelError, MatmulOperand, QuantParams,
    QuantScheme, QuantType, QuantizedOps, QuantizedTensor, TypedTensor,
};

use super::conv::options;
use super::value::IntoOutcome;
use super::{Case, Outcome, Value};

/// The types of codes, by their names in a case.
pub const CODE_TYPES: [(&str, QuantType); 6] = [
    ("i8", QuantType::I8),
    ("u8", QuantType::U8),
    ("i4", QuantType::I4),
    ("u4", QuantType::U4),
    ("i2", QuantType::I2),
    ("u2", QuantType::U2),
];

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let is_mine = case.options.keys().any(|option| option.ends_with("_type"));
    is_mine.then(|| call(backend, case))
}

fn call(backend: &dyn BackwardOps, case: &Case) -> Outcome {
    let [input, kernel, lhs, rhs] =
        ["input", "kernel", "lhs", "rhs"].map(|name| move || quantized(case, name));
    let list = |name| case.option::<Vec<usize>>(name);
    let (bias, output) = (case.optional_tensor("bias"), || params(case, "output"));
    let packed = |result: QuantizedTensor| {
        let bytes = result.try_bytes()?;
        TypedTensor::from_vec([bytes.len()], bytes.to_vec()).outcome()
    };
    let moved = |result: QuantizedTensor| {
        (backend.unpack_codes(&result)?, backend.dequantize(&result)?).outcome()
    };
    match case.op.as_str() {
        "calibrate" => {
            let scheme =
                if case.option("symmetric") { QuantScheme::symmetric } else { QuantScheme::affine };
            let scheme = scheme(code_type(case, "output")).granularity(granularity(case, "output"));
            let found = backend.calibrate(case.tensor("finite"), &scheme)?;
            let zero_points = found.zero_points().cloned().map(Value::from);
            Ok([found.scales().clone().into()].into_iter().chain(zero_points).collect())
        }
        "quantize" => packed(backend.quantize(case.tensor("input"), &output()?)?),
        "requantize" => packed(backend.requantize(&input()?, &output()?)?),
        "pack_codes" => {
            packed(backend.pack_codes(case.input("input").index(), &params(case, "input")?)?)
        }
        "dequantize" => backend.dequantize(&input()?).outcome(),
        "dequantize_to_f16" => backend.dequantize_to_f16(&input()?).outcome(),
        "dequantize_to_bf16" => backend.dequantize_to_bf16(&input()?).outcome(),
        "quantized_reshape" => moved(backend.quantized_reshape(&input()?, &list("shape"))?),
        "quantized_expand" => moved(backend.quantized_expand(&input()?, &list("shape"))?),
        "quantized_permute" => moved(backend.quantized_permute(&input()?, &list("order"))?),
        "quantized_flip" => moved(backend.quantized_flip(&input()?, &list("axes"))?),
        "quantized_swap_axes" => moved(backend.quantized_swap_axes(
            &input()?,
            case.option("first"),
            case.option("second"),
        )?),
        "quantized_select" => moved(backend.quantized_select(
            &input()?,
            case.option("axis"),
            case.input("indices").index(),
        )?),
        "quantized_slice" => moved(backend.quantized_slice(
            &input()?,
            &list("starts"),
            &list("limits"),
            &list("strides"),
        )?),
        "quantized_slice_signed" => {
            // Through floats, so that a number too large for the argument becomes the largest that fits.
            let strides =
                case.option::<Vec<f64>>("strides").into_iter().map(|stride| stride as isize);
            moved(backend.quantized_slice_signed(
                &input()?,
                &list("starts"),
                &list("limits"),
                &strides.collect::<Vec<_>>(),
            )?)
        }
        "integer_matmul" => backend.integer_matmul(&lhs()?, &rhs()?).outcome(),
        "quantized_matmul" => {
            let codes = |name| {
                matches!(case.input(name), Value::Index(_) | Value::Byte(_))
                    .then(|| quantized(case, name))
                    .transpose()
            };
            let (lhs, rhs) = (codes("lhs")?, codes("rhs")?);
            let [lhs, rhs] = [("lhs", &lhs), ("rhs", &rhs)].map(|(name, codes)| {
                codes.as_ref().map_or_else(|| case.tensor(name).into(), MatmulOperand::from)
            });
            backend.quantized_matmul(lhs, rhs).outcome()
        }
        "integer_conv" => backend.integer_conv(&input()?, &kernel()?, &options(case)).outcome(),
        "quantized_conv" => {
            backend.quantized_conv(&input()?, &kernel()?, bias, &options(case)).outcome()
        }
        "quantized_conv_transpose" => backend
            .quantized_conv_transpose(&input()?, &kernel()?, bias, &super::conv::transposed(case))
            .outcome(),
        "quantized_depthwise_conv" => {
            backend.quantized_depthwise_conv(&input()?, &kernel()?, bias, &options(case)).outcome()
        }
        other => panic!("{other} takes no codes"),
    }
}

fn code_type(case: &Case, name: &str) -> QuantType {
    case.choice(&format!("{name}_type"), &CODE_TYPES).expect("codes have a type")
}

fn granularity(case: &Case, name: &str) -> Granularity {
    let channel = case.optional(&format!("{name}_axis")).map(Granularity::Channel);
    let blocks = case.optional(&format!("{name}_blocks")).map(Granularity::Blocks);
    channel.or(blocks).unwrap_or(Granularity::Tensor)
}

fn params(case: &Case, name: &str) -> Result<QuantParams, KernelError> {
    let zero_points: Option<&IndexTensor> =
        case.inputs.get(&format!("{name}_zero_points")).map(Value::index);
    QuantParams::new(
        code_type(case, name),
        granularity(case, name),
        case.tensor(&format!("{name}_scales")),
        zero_points,
    )
}

/// The case's argument `name`.
pub fn quantized(case: &Case, name: &str) -> Result<QuantizedTensor, KernelError> {
    match case.input(name) {
        Value::Byte(bytes) => {
            QuantizedTensor::from_bytes(bytes.shape(), bytes.data(), &params(case, name)?)
        }
        codes => CpuBackend.pack_codes(codes.index(), &params(case, name)?),
    }
}
