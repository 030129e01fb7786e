//! Quantizing, and products of codes. Codes are held as integers, like any others, so scales and zero
//! points may be data too.

use samebits::{
    Comparison, IndexTensor, QuantParams, QuantType, QuantizedOps, QuantizedTensor, Tensor,
    TensorOps,
};

use super::arithmetic::{ADD, DIV, MUL, SUB};
use super::cast::converted;
use super::{Call, conv, matmul};
use crate::array::{Array, moved};
use crate::data_type::DataType::{self, Float32, Int8, Int32, Uint8};
use crate::error::{Result, invalid, require};

/// Scales or zero points, in a shape that broadcasts over `x` as the attributes say.
fn spread(call: &Call, index: usize, x: &Array) -> Result<Option<Array>> {
    let (on, Some(values)) = (call.backend, call.optional(index)) else { return Ok(None) };
    if values.len() == 1 {
        return values.reshaped(on, &[]).map(Some);
    }
    let (axis, block, shape) =
        (call.axis(1, x.rank())?, call.attributes.count("block_size", Some(0))?, x.shape());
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
        return along(call, values, x.rank() - 1 - axis).map(Some);
    }
    crate::limits::HOST_LIST.check_shape(&[shape[axis]])?;
    let blocks = IndexTensor::from_vec(
        [shape[axis]],
        (0..shape[axis]).map(|index| (index / block) as i32).collect(),
    )?;
    Ok(Some(values.holding(moved!(&values.data, |tensor| on.index_select(
        tensor,
        values.place(axis),
        &blocks
    )?))))
}

/// A vector along the axis that has `trailing` others after it. Anything else stays as it is.
fn along(call: &Call, values: &Array, trailing: usize) -> Result<Array> {
    match values.rank() {
        _ if values.len() == 1 => values.reshaped(call.backend, &[]),
        1 => values.reshaped(call.backend, &[&[values.len()], &*vec![1; trailing]].concat()),
        _ => Ok(values.clone()),
    }
}

/// `round(x / scale) + zero_point`, held to the range of `to`.
fn codes(
    call: &Call,
    x: &Array,
    scale: &Array,
    zero_point: Option<&Array>,
    to: DataType,
) -> Result<Array> {
    require!(to.is_integer() && to.bits() <= 16, "codes cannot be {to}");
    let (on, ratios) = (call.backend, DIV.apply(call, &converted(call, x, Float32)?, scale)?);
    let mut levels = ratios.holding(on.round(&ratios.floats()?));
    if let Some(zero_point) = zero_point {
        levels = ADD.apply(call, &levels, &converted(call, zero_point, Float32)?)?;
    }
    let [least, most] =
        <[_; 2]>::from(to.range().into_inner()).map(|end| Tensor::scalar(end as f32));
    Ok(levels.holding(on.cast::<f32, i32>(&on.clamp(&levels.floats()?, &least, &most)?)).typed(to))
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
    let (scale, zero_point) =
        (spread(call, 1, x)?.ok_or_else(|| invalid!("the scale is missing"))?, spread(call, 2, x)?);
    let to =
        zero_point.as_ref().map(|point| point.data_type).or(stated_type(call)?).unwrap_or(Uint8);
    codes(call, x, &converted(call, &scale, Float32)?, zero_point.as_ref(), to)
}

pub fn dequantize(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let (scale, mut levels) = (
        spread(call, 1, x)?.ok_or_else(|| invalid!("the scale is missing"))?,
        x.clone().typed(Int32),
    );
    if let Some(zero_point) = spread(call, 2, x)? {
        levels = SUB.apply(call, &levels, &zero_point)?;
    }
    Ok(MUL
        .apply(call, &converted(call, &levels, Float32)?, &scale)?
        .typed(stated_type(call)?.unwrap_or(scale.data_type)))
}

pub fn dynamic(call: &Call) -> Result<Vec<Array>> {
    let (on, x) = (call.backend, call.input(0)?);
    let (values, [zero, one, top]) =
        (x.floats()?.reshape([x.len()])?, &[0.0, 1.0, 255.0].map(Tensor::scalar));
    let (low, high) = (
        on.minimum(&on.reduce_min(&values, &[0])?, zero)?,
        on.maximum(&on.reduce_max(&values, &[0])?, zero)?,
    );
    let scale = on.select(
        &on.compare(&low, &high, Comparison::Equal)?,
        one,
        &on.div(&on.sub(&high, &low)?, top)?,
    )?;
    let (scale, depth) = (Array::new(scale, Float32), Array::new(on.neg(&low), Float32));
    let zero_point = codes(call, &depth, &scale, None, Uint8)?;
    Ok(vec![codes(call, x, &scale, Some(&zero_point), Uint8)?, scale, zero_point])
}

/// An operand of an integer product.
struct Side {
    codes: Array,
    /// The zero point, if it is one constant.
    fixed: i32,
    /// Or else the zero points, in a shape that broadcasts over the result.
    varying: Option<Array>,
}

impl Side {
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
            None => {
                Self { codes, fixed: 0, varying: Some(along(call, points, trailing)?.typed(Int32)) }
            }
        })
    }

    /// Its codes less the fixed zero point, or else ones of the same shape.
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
fn sums(
    call: &Call,
    lhs: &Side,
    rhs: &Side,
    product: impl Fn(&QuantizedTensor, &QuantizedTensor) -> Result<Array>,
) -> Result<Array> {
    let less = |sums: Array, points: &Array, counts: Array| {
        SUB.apply(call, &sums, &MUL.apply(call, &counts, points)?)
    };
    let with = |ones| {
        let rhs = rhs.packed(call, ones)?;
        let sums = product(&lhs.packed(call, false)?, &rhs)?;
        let Some(points) = &lhs.varying else { return Ok(sums) };
        less(sums, points, product(&lhs.packed(call, true)?, &rhs)?)
    };
    rhs.varying
        .as_ref()
        .map_or_else(|| with(false), |points| less(with(false)?, points, with(true)?))
}

/// The exact sums of a convolution, given the numbers of its weights and of the two zero points.
fn convolved(call: &Call, [weights, first, second]: [usize; 3]) -> Result<Array> {
    let (x, kernel, options) = conv::operands(call, weights)?;
    require!(
        call.optional(first).is_none_or(|point| point.len() == 1),
        "the input must have one zero point"
    );
    let (lhs, rhs) =
        (Side::new(call, x.clone(), first, 0)?, Side::new(call, kernel, second, x.rank() - 2)?);
    sums(call, &lhs, &rhs, |a, b| {
        Ok(x.holding(call.backend.integer_conv(a, b, &options)?).typed(Int32))
    })
}

/// What `finish` makes of a matmul's exact sums, while those are still matrices.
fn multiplied(
    call: &Call,
    [rhs, first, second]: [usize; 3],
    finish: impl FnOnce(Array) -> Result<Array>,
) -> Result<Array> {
    let on = call.backend;
    matmul::with_vectors(call, call.input(0)?, call.input(rhs)?, |lhs, rhs| {
        let (lhs, rhs) = (
            Side::new(call, lhs.plain(on)?, first, 1)?,
            Side::new(call, rhs.plain(on)?, second, 0)?,
        );
        finish(sums(call, &lhs, &rhs, |a, b| Ok(Array::new(on.integer_matmul(a, b)?, Int32)))?)
    })
}

pub fn conv_integer(call: &Call) -> Result<Array> {
    convolved(call, [1, 2, 3])
}

pub fn matmul_integer(call: &Call) -> Result<Array> {
    multiplied(call, [1, 2, 3], Ok)
}

/// The end of both `QLinear` operators. `trailing` places the two operands' scales.
fn requantized(call: &Call, sums: &Array, trailing: [usize; 2]) -> Result<Array> {
    let scales = MUL.apply(
        call,
        &along(call, call.input(1)?, trailing[0])?,
        &along(call, call.input(4)?, trailing[1])?,
    )?;
    let values = MUL.apply(call, &converted(call, sums, Float32)?, &scales)?;
    let (scale, zero_point) =
        (along(call, call.input(6)?, trailing[0])?, along(call, call.input(7)?, trailing[0])?);
    codes(call, &values, &scale, Some(&zero_point), zero_point.data_type)
}

pub fn linear_conv(call: &Call) -> Result<Array> {
    let mut sums = convolved(call, [3, 2, 5])?;
    let spatial = sums.rank() - 2;
    if let Some(bias) = call.optional(8) {
        sums = ADD.apply(call, &sums, &along(call, bias, spatial)?)?;
    }
    requantized(call, &sums, [spatial; 2])
}

pub fn linear_matmul(call: &Call) -> Result<Array> {
    multiplied(call, [3, 2, 5], |sums| requantized(call, &sums, [1, 0]))
}
