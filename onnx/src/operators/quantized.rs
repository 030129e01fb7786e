//! Quantizing, and products of codes. Codes are held as integers, like any others, so scales and zero
//! points may be data too.

use samebits::{
    Comparison, IndexTensor, QuantParams, QuantType, QuantizedOps, QuantizedTensor, Tensor,
    TensorOps,
};

use super::arithmetic::{ADD, DIV, MUL, SUB};
use super::cast::converted;
use super::{Call, conv, matmul};
use crate::array::{Array, map_tensor};
use crate::data_type::DataType::{self, Float32, Int8, Int32, Uint8};
use crate::error::{Result, invalid, require};

/// Input `index`, scales or zero points, shaped to broadcast against `x`: per tensor, per axis or
/// per block, as the attributes say.
fn broadcast_parameter(call: &Call, index: usize, x: &Array) -> Result<Option<Array>> {
    let backend = call.backend;
    let Some(values) = call.optional(index) else { return Ok(None) };
    if values.len() == 1 {
        return values.reshaped(backend, &[]).map(Some);
    }
    let axis = call.axis(1, x.rank())?;
    let block = call.attributes.count("block_size", Some(0))?;
    let shape = x.shape();
    let mut expected = if block == 0 { vec![shape[axis]] } else { shape.clone() };
    if block > 0 {
        expected[axis] = shape[axis].div_ceil(block);
    }
    require!(
        values.shape() == expected,
        "input {index} needs shape {expected:?} for data of shape {shape:?}, not {:?}",
        values.shape()
    );
    if block == 0 {
        return with_trailing_axes(call, values, x.rank() - 1 - axis).map(Some);
    }
    crate::limits::HOST_LIST.check_shape(&[shape[axis]])?;
    let blocks = IndexTensor::from_vec(
        [shape[axis]],
        (0..shape[axis]).map(|index| (index / block) as i32).collect(),
    )?;
    Ok(Some(values.with_data(map_tensor!(&values.data, |tensor| backend.index_select(
        tensor,
        values.storage_axis(axis),
        &blocks
    )?))))
}

/// Appends `trailing` axes of length 1 to a vector, so that it broadcasts along an earlier axis.
/// A single value becomes a scalar, and anything else stays as it is.
fn with_trailing_axes(call: &Call, values: &Array, trailing: usize) -> Result<Array> {
    match values.rank() {
        _ if values.len() == 1 => values.reshaped(call.backend, &[]),
        1 => values.reshaped(call.backend, &[&[values.len()], &*vec![1; trailing]].concat()),
        _ => Ok(values.clone()),
    }
}

/// `round(x / scale) + zero_point`, saturated to the range of `to`.
fn quantized(
    call: &Call,
    x: &Array,
    scale: &Array,
    zero_point: Option<&Array>,
    to: DataType,
) -> Result<Array> {
    require!(to.is_integer() && to.bits() <= 16, "codes cannot be {to}");
    let backend = call.backend;
    let ratios = DIV.apply(call, &converted(call, x, Float32)?, scale)?;
    let mut levels = ratios.with_data(backend.round(&ratios.floats()?));
    if let Some(zero_point) = zero_point {
        levels = ADD.apply(call, &levels, &converted(call, zero_point, Float32)?)?;
    }
    let least = Tensor::scalar(*to.range().start() as f32);
    let most = Tensor::scalar(*to.range().end() as f32);
    Ok(levels
        .with_data(backend.cast::<f32, i32>(&backend.clamp(&levels.floats()?, &least, &most)?))
        .with_type(to))
}

fn stated_type(call: &Call) -> Result<Option<DataType>> {
    call.attributes
        .int("output_dtype")?
        .filter(|&&code| code != 0)
        .map(|&code| DataType::from_code(code))
        .transpose()
}

pub fn quantize(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let scale = broadcast_parameter(call, 1, x)?.ok_or_else(|| invalid!("the scale is missing"))?;
    let zero_point = broadcast_parameter(call, 2, x)?;
    let to =
        zero_point.as_ref().map(|point| point.data_type).or(stated_type(call)?).unwrap_or(Uint8);
    quantized(call, x, &converted(call, &scale, Float32)?, zero_point.as_ref(), to)
}

pub fn dequantize(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let scale = broadcast_parameter(call, 1, x)?.ok_or_else(|| invalid!("the scale is missing"))?;
    let mut levels = x.clone().with_type(Int32);
    if let Some(zero_point) = broadcast_parameter(call, 2, x)? {
        levels = SUB.apply(call, &levels, &zero_point)?;
    }
    Ok(MUL
        .apply(call, &converted(call, &levels, Float32)?, &scale)?
        .with_type(stated_type(call)?.unwrap_or(scale.data_type)))
}

pub fn dynamic(call: &Call) -> Result<Vec<Array>> {
    let backend = call.backend;
    let x = call.input(0)?;
    let values = x.floats()?.reshape([x.len()])?;
    let [zero, one, top] = &[0.0, 1.0, 255.0].map(Tensor::scalar);
    let low = backend.minimum(&backend.reduce_min(&values, &[0])?, zero)?;
    let high = backend.maximum(&backend.reduce_max(&values, &[0])?, zero)?;
    let scale = backend.select(
        &backend.compare(&low, &high, Comparison::Equal)?,
        one,
        &backend.div(&backend.sub(&high, &low)?, top)?,
    )?;
    let scale = Array::new(scale, Float32);
    let negated_low = Array::new(backend.neg(&low), Float32);
    let zero_point = quantized(call, &negated_low, &scale, None, Uint8)?;
    Ok(vec![quantized(call, x, &scale, Some(&zero_point), Uint8)?, scale, zero_point])
}

/// An operand of an integer product.
struct Operand {
    codes: Array,
    /// The zero point, if it is one constant.
    fixed: i32,
    /// Or else the zero points, in a shape that broadcasts over the result.
    varying: Option<Array>,
}

impl Operand {
    /// A vector of zero points runs along the result's axis that has `trailing` others after it.
    fn new(call: &Call, codes: Array, zero_points: usize, trailing: usize) -> Result<Self> {
        require!(
            matches!(codes.data_type, Int8 | Uint8),
            "expected int8 or uint8, found {}",
            codes.data_type
        );
        let Some(points) = call.optional(zero_points) else {
            return Ok(Self { codes, fixed: 0, varying: None });
        };
        let known = if points.is_constant { points.read_longs()? } else { Vec::new() };
        Ok(match known.first().filter(|first| known.iter().all(|point| point == *first)) {
            Some(&point) => Self { codes, fixed: point as i32, varying: None },
            None => Self {
                codes,
                fixed: 0,
                varying: Some(with_trailing_axes(call, points, trailing)?.with_type(Int32)),
            },
        })
    }

    /// Packs its codes with the fixed zero point. With `ones`, it packs ones of the same shape, whose
    /// product with the other operand gives that operand's sums.
    fn packed(&self, call: &Call, ones: bool) -> Result<QuantizedTensor> {
        let code_type = if self.codes.data_type == Int8 { QuantType::I8 } else { QuantType::U8 };
        let (codes, point) = if ones {
            (IndexTensor::ones(self.codes.data.shape())?, 0)
        } else {
            (self.codes.ints()?, self.fixed)
        };
        Ok(call.backend.pack_codes(&codes, &QuantParams::per_tensor(code_type, 1.0, point)?)?)
    }
}

/// `Σ (a - p)(b - q)`, as `Σ ab - p Σ b - q (Σ a - p Σ 1)`.
fn zero_point_corrected(
    call: &Call,
    lhs: &Operand,
    rhs: &Operand,
    product: impl Fn(&QuantizedTensor, &QuantizedTensor) -> Result<Array>,
) -> Result<Array> {
    let subtract_product = |sums: Array, points: &Array, counts: Array| {
        SUB.apply(call, &sums, &MUL.apply(call, &counts, points)?)
    };
    let corrected_for_lhs = |ones| {
        let rhs = rhs.packed(call, ones)?;
        let sums = product(&lhs.packed(call, false)?, &rhs)?;
        let Some(points) = &lhs.varying else { return Ok(sums) };
        subtract_product(sums, points, product(&lhs.packed(call, true)?, &rhs)?)
    };
    rhs.varying.as_ref().map_or_else(
        || corrected_for_lhs(false),
        |points| subtract_product(corrected_for_lhs(false)?, points, corrected_for_lhs(true)?),
    )
}

/// The exact sums of a convolution, given which inputs are its weights and its two zero points.
fn conv_sums(call: &Call, [weights, first, second]: [usize; 3]) -> Result<Array> {
    let (x, kernel, options) = conv::operands(call, weights)?;
    require!(
        call.optional(first).is_none_or(|point| point.len() == 1),
        "the input must have one zero point"
    );
    let lhs = Operand::new(call, x.clone(), first, 0)?;
    let rhs = Operand::new(call, kernel, second, x.rank() - 2)?;
    zero_point_corrected(call, &lhs, &rhs, |a, b| {
        Ok(x.with_data(call.backend.integer_conv(a, b, &options)?).with_type(Int32))
    })
}

/// A matmul's exact sums, through `epilogue`, which runs before vectors lose their added axes.
fn matmul_sums(
    call: &Call,
    [rhs, first, second]: [usize; 3],
    epilogue: impl FnOnce(Array) -> Result<Array>,
) -> Result<Array> {
    let backend = call.backend;
    matmul::with_vector_promotion(call, call.input(0)?, call.input(rhs)?, |lhs, rhs| {
        let lhs = Operand::new(call, lhs.contiguous(backend)?, first, 1)?;
        let rhs = Operand::new(call, rhs.contiguous(backend)?, second, 0)?;
        epilogue(zero_point_corrected(call, &lhs, &rhs, |a, b| {
            Ok(Array::new(backend.integer_matmul(a, b)?, Int32))
        })?)
    })
}

pub fn conv_integer(call: &Call) -> Result<Array> {
    conv_sums(call, [1, 2, 3])
}

pub fn matmul_integer(call: &Call) -> Result<Array> {
    matmul_sums(call, [1, 2, 3], Ok)
}

/// The epilogue of both `QLinear` operators. For each operand, `trailing` counts the axes of the
/// result that follow the one along which its scales vary.
fn requantized(call: &Call, sums: &Array, trailing: [usize; 2]) -> Result<Array> {
    let scales = MUL.apply(
        call,
        &with_trailing_axes(call, call.input(1)?, trailing[0])?,
        &with_trailing_axes(call, call.input(4)?, trailing[1])?,
    )?;
    let values = MUL.apply(call, &converted(call, sums, Float32)?, &scales)?;
    let scale = with_trailing_axes(call, call.input(6)?, trailing[0])?;
    let zero_point = with_trailing_axes(call, call.input(7)?, trailing[0])?;
    quantized(call, &values, &scale, Some(&zero_point), zero_point.data_type)
}

pub fn linear_conv(call: &Call) -> Result<Array> {
    let mut sums = conv_sums(call, [3, 2, 5])?;
    let spatial = sums.rank() - 2;
    if let Some(bias) = call.optional(8) {
        sums = ADD.apply(call, &sums, &with_trailing_axes(call, bias, spatial)?)?;
    }
    requantized(call, &sums, [spatial; 2])
}

pub fn linear_matmul(call: &Call) -> Result<Array> {
    matmul_sums(call, [3, 2, 5], |sums| requantized(call, &sums, [1, 0]))
}
