//! Quantizing, and products of codes. Codes are held as integers, like any others, so scales and zero
//! points may be data too.

use samebits::{IndexTensor, QuantParams, QuantizedOps, QuantizedTensor};

use super::integer::{byte_type, packed};
use super::{Call, conv};
use crate::array::Array;
use crate::data_type::DataType::{self, Float32, Float64, Int32, Uint8};
use crate::error::{Result, invalid, require};
use crate::term::Term;

/// Input `index`, scales or zero points, shaped to broadcast against input 0: per tensor, per axis or
/// per block, as the attributes say.
fn parameter<'a>(call: &Call<'a>, index: usize) -> Result<Option<Term<'a>>> {
    let Some(values) = call.optional(index) else { return Ok(None) };
    let block = call.attributes.count("block_size", Some(0))?;
    if values.len() == 1 {
        call.attributes.have_no_effect(&["axis"]);
        return Ok(Some(call.term(index).reshape(&[])));
    }
    let shape = call.input(0)?.shape();
    let axis = call.axis(1, shape.len())?;
    let mut expected = if block == 0 { vec![shape[axis]] } else { shape.clone() };
    if block > 0 {
        expected[axis] = shape[axis].div_ceil(block);
    }
    require!(
        values.shape() == expected,
        "input {index} needs shape {expected:?} for data of shape {shape:?}, not {:?}",
        values.shape()
    );
    Ok(Some(match block {
        0 => call.term(index).with_trailing(shape.len() - 1 - axis),
        _ => call
            .term(index)
            .take(axis, call.terms.table(&[shape[axis]], Int32, |index| (index / block) as i32)),
    }))
}

/// A vector with `trailing` axes of length 1 appended, so that it broadcasts along an earlier axis. A
/// single value becomes a scalar, and anything else stays as it is.
pub fn along(values: Term, trailing: usize) -> Term {
    values.compose(|shape| {
        Ok(match shape {
            _ if shape.iter().all(|&len| len == 1) => values.reshape(&[]),
            [_] => values.with_trailing(trailing),
            _ => values,
        })
    })
}

/// `round(ratios) + zero_point`, saturated to the range of `to`.
pub fn codes<'a>(ratios: Term<'a>, zero_point: Option<Term<'a>>, to: DataType) -> Result<Term<'a>> {
    require!(to.is_integer() && to.bits() <= 16, "codes cannot be {to}");
    let levels = ratios.round();
    let levels =
        zero_point.map_or(levels, |zero_point| levels + zero_point.cast(levels.data_type()));
    Ok(levels.clamp(*to.range().start() as f64, *to.range().end() as f64).cast(Int32).retyped(to))
}

/// Bytes by the kernels' own `quantize`, which a pipeline fuses with its neighbours, if the scale and the zero point are
/// single constants. It differs from [`codes`] in one way: a NaN gives the zero point.
fn fusable_codes<'a>(
    x: Term<'a>,
    scale: Term<'a>,
    zero_point: Option<Term<'a>>,
    to: DataType,
) -> Option<Term<'a>> {
    let number = |term: Term| {
        let array = term.array().ok().filter(|array| array.is_folded() && array.len() == 1)?;
        array.read_doubles().ok()?.pop()
    };
    (x.data_type() == Float32 && scale.data_type() == Float32).then_some(())?;
    let zero_point = zero_point.map_or(Some(0.0), number)?;
    let params =
        QuantParams::per_tensor(byte_type(to).ok()?, number(scale)? as f32, zero_point as i32)
            .ok()?;
    Some(x.map(|backend, x| {
        Ok(x.with_data(backend.unpack_codes(&backend.quantize(&x.floats()?, &params)?)?)
            .with_type(to))
    }))
}

/// The codes of the result of a `QLinear` operator.
pub fn result_codes<'a>(
    call: &Call<'a>,
    x: Term<'a>,
    scale: Term<'a>,
    zero_point: Option<Term<'a>>,
    to: DataType,
) -> Result<Term<'a>> {
    // Its float inputs are scales. While those are of moderate size, no NaN can come of its codes.
    let is_moderate = |scales: &Array| {
        scales.is_folded()
            && scales
                .read_doubles()
                .is_ok_and(|scales| scales.iter().all(|scale| scale.abs() < 1e12))
    };
    let inputs = (0..call.inputs.len()).filter_map(|index| call.optional(index));
    let is_finite = inputs.filter(|input| input.data_type.is_float()).all(is_moderate);
    is_finite
        .then(|| fusable_codes(x, scale, zero_point, to))
        .flatten()
        .map_or_else(|| codes(x / scale, zero_point, to), Ok)
}

/// `(codes - zero_point) × scale`
pub fn dequantized<'a>(codes: Term<'a>, scale: Term<'a>, zero_point: Option<Term<'a>>) -> Term<'a> {
    let levels = codes.cast(Int32);
    zero_point.map_or(levels, |zero_point| levels - zero_point.cast(Int32)).cast(Float32) * scale
}

pub fn quantize<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    // It concerns the 8-bit floats alone.
    call.attributes.have_no_effect(&["saturate"]);
    let scale = parameter(call, 1)?.ok_or_else(|| invalid!("the scale is missing"))?;
    let zero_point = parameter(call, 2)?;
    let stated = call.attributes.data_type("output_dtype")?;
    let to = zero_point.map(Term::data_type).or(stated).unwrap_or(Uint8);
    require!(
        stated.is_none_or(|stated| stated == to),
        "`output_dtype` is not the zero point's type, {to}"
    );
    let x = call.term(0);
    let precision = call.attributes.data_type("precision")?;
    if call.in_integers
        && precision.is_none()
        && let Some(codes) = fusable_codes(x, scale, zero_point, to)
    {
        return Ok(codes);
    }
    let ratios = match precision {
        Some(precision) => {
            (x.cast(precision).rounded() / scale.cast(precision).rounded()).rounded()
        }
        None if x.data_type() == Float64 => x / scale.cast(Float64),
        None => x.cast(Float32) / scale.cast(Float32),
    };
    codes(ratios, zero_point, to)
}

pub fn dequantize<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let scale = parameter(call, 1)?.ok_or_else(|| invalid!("the scale is missing"))?;
    require!(call.term(0).data_type().is_integer(), "codes cannot be {}", call.term(0).data_type());
    let to = call.attributes.data_type("output_dtype")?.unwrap_or(scale.data_type());
    Ok(dequantized(call.term(0), scale, parameter(call, 2)?).cast(to))
}

/// The codes, the scale and the zero point of bytes that span the values and 0, over `axes`.
pub fn dynamically<'a>(x: Term<'a>, axes: &[usize]) -> Result<[Term<'a>; 3]> {
    let low = x.min_over(axes).min(0.0);
    let high = x.max_over(axes).max(0.0);
    let scale = low.equal(high).select(1.0, (high - low) / 255.0);
    let zero_point = codes(-low / scale, None, Uint8)?;
    Ok([codes(x / scale, Some(zero_point), Uint8)?, scale, zero_point])
}

pub fn dynamic<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let x = call.input(0)?;
    // Neither a maximum nor a minimum depends on the order, so the data stays where it is.
    let stored = call.terms.of(&Array::new(x.data.reshape(&[x.len()])?, x.data_type));
    let [codes, scale, zero_point] = dynamically(stored, &[0])?;
    let codes =
        codes.map(|_, codes| Ok(x.with_data(codes.data.reshape(x.data.shape())?).with_type(Uint8)));
    Ok(vec![codes, scale.reshape(&[]), zero_point.reshape(&[])])
}

/// An operand of an integer product.
struct Operand<'a> {
    codes: Array,
    /// The zero point, if it is one constant.
    fixed: i32,
    /// Or else the zero points, in a shape that broadcasts over the result.
    varying: Option<Term<'a>>,
}

impl<'a> Operand<'a> {
    /// A vector of zero points runs along the result's axis that has `trailing` others after it.
    fn new(codes: Array, zero_points: Option<Term<'a>>, trailing: usize) -> Result<Self> {
        byte_type(codes.data_type)?;
        let Some(points) = zero_points else { return Ok(Self { codes, fixed: 0, varying: None }) };
        let array = points.array()?;
        let known = if array.is_folded() { array.read_longs()? } else { Vec::new() };
        Ok(match known.first().filter(|first| known.iter().all(|point| point == *first)) {
            Some(&point) => Self { codes, fixed: point as i32, varying: None },
            None => Self { codes, fixed: 0, varying: Some(along(points, trailing).cast(Int32)) },
        })
    }

    /// Packs its codes with the fixed zero point. With `ones`, it packs ones of the same shape, whose
    /// product with the other operand gives that operand's sums.
    fn packed(&self, call: &Call, ones: bool) -> Result<QuantizedTensor> {
        let code_type = byte_type(self.codes.data_type)?;
        let (codes, point) = if ones {
            (IndexTensor::ones(self.codes.data.shape())?, 0)
        } else {
            (self.codes.data.typed()?.clone(), self.fixed)
        };
        packed(call.backend, &codes, &QuantParams::per_tensor(code_type, 1.0, point)?)
    }
}

/// `Σ (a - p)(b - q)`, as `Σ ab - p Σ b - q (Σ a - p Σ 1)`.
fn zero_point_corrected<'a>(
    call: &Call<'a>,
    lhs: &Operand<'a>,
    rhs: &Operand<'a>,
    product: impl Fn(&QuantizedTensor, &QuantizedTensor) -> Result<Array>,
) -> Result<Term<'a>> {
    let corrected_for_lhs = |ones| -> Result<_> {
        let rhs = rhs.packed(call, ones)?;
        let sums = |ones| call.terms.attempt(|| product(&lhs.packed(call, ones)?, &rhs));
        Ok(lhs.varying.map_or_else(|| sums(false), |points| sums(false) - sums(true) * points))
    };
    let sums = corrected_for_lhs(false)?;
    rhs.varying.map_or(Ok(sums), |points| Ok(sums - corrected_for_lhs(true)? * points))
}

/// The exact sums of a convolution, given which inputs are its weights and its two zero points.
pub fn conv_sums<'a>(
    call: &Call<'a>,
    x: Term<'a>,
    [weights, first, second]: [usize; 3],
) -> Result<Term<'a>> {
    let (x, kernel, options) = conv::operands(call, x, call.term(weights))?;
    require!(
        call.optional(first).is_none_or(|point| point.len() == 1),
        "the input must have one zero point"
    );
    let lhs = Operand::new(x.clone(), call.optional_term(first), 0)?;
    let rhs = Operand::new(kernel, call.optional_term(second), x.rank() - 2)?;
    zero_point_corrected(call, &lhs, &rhs, |a, b| {
        Ok(x.with_data(call.backend.integer_conv(a, b, &options)?).with_type(Int32))
    })
}

/// A matmul's exact sums, through `epilogue`, which runs before vectors lose their added axes.
pub fn matmul_sums<'a>(
    call: &Call<'a>,
    [lhs, rhs]: [Term<'a>; 2],
    zero_points: [Option<Term<'a>>; 2],
    epilogue: impl FnOnce(Term<'a>) -> Result<Term<'a>>,
) -> Term<'a> {
    lhs.with_vector_promotion(rhs, |lhs, rhs| {
        lhs.compose(|_| {
            let lhs = Operand::new(lhs.contiguous().array()?, zero_points[0], 1)?;
            let rhs = Operand::new(rhs.contiguous().array()?, zero_points[1], 0)?;
            epilogue(zero_point_corrected(call, &lhs, &rhs, |a, b| {
                Ok(Array::new(call.backend.integer_matmul(a, b)?, Int32))
            })?)
        })
    })
}

pub fn matmul_integer<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    Ok(matmul_sums(
        call,
        [call.term(0), call.term(1)],
        [2, 3].map(|index| call.optional_term(index)),
        Ok,
    ))
}

/// The epilogue of both `QLinear` operators. For each operand, `trailing` counts the axes of the
/// result that follow the one along which its scales vary.
fn requantized<'a>(call: &Call<'a>, sums: Term<'a>, trailing: [usize; 2]) -> Result<Term<'a>> {
    let values =
        sums.cast(Float32) * (along(call.term(1), trailing[0]) * along(call.term(4), trailing[1]));
    result_codes(
        call,
        values,
        along(call.term(6), trailing[0]),
        Some(along(call.term(7), trailing[0])),
        call.term(7).data_type(),
    )
}

pub fn linear_conv<'a>(call: &Call<'a>, x: Term<'a>) -> Result<Term<'a>> {
    let sums = conv_sums(call, x, [3, 2, 5])?;
    let spatial = sums.shape()?.len() - 2;
    requantized(
        call,
        call.optional_term(8).map_or(sums, |bias| sums + along(bias, spatial)),
        [spatial; 2],
    )
}

pub fn linear_matmul<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let zero_points = [2, 5].map(|index| call.optional_term(index));
    Ok(matmul_sums(call, [call.term(0), call.term(3)], zero_points, |sums| {
        requantized(call, sums, [1, 0])
    }))
}
