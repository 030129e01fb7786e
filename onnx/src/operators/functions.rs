//! Functions of one value, activations and softmax.

use samebits::{Activation, Extreme};

use super::Call;
use crate::array::Data;
use crate::data_type::DataType::Float64;
use crate::error::{Result, require};
use crate::term::Term;

/// For formulas of several steps: in `f64`, so that a narrower result is rounded once.
pub fn in_f64<'a>(call: &Call<'a>, function: fn(Term<'a>) -> Term<'a>) -> Result<Term<'a>> {
    let x = call.term(0);
    require!(x.data_type().is_float(), "expected floats, found {}", x.data_type());
    Ok(function(x.cast(Float64)).cast(x.data_type()))
}

/// `sqrt(1 - x²)`, which keeps its digits near ±1.
pub fn other_leg(x: Term) -> Term {
    ((1.0 - x) * (x + 1.0)).sqrt()
}

/// An odd function, from its values for positive arguments. A zero keeps its sign.
fn odd<'a>(x: Term<'a>, function: fn(Term<'a>) -> Term<'a>) -> Term<'a> {
    function(x.abs()) * x.sign()
}

/// `eˣ / 2`, which does not overflow before its result does.
fn half_exp(x: Term) -> Term {
    let root = (x * 0.5).exp();
    root * 0.5 * root
}

pub fn sinh(x: Term) -> Term {
    odd(x, |x| {
        let t = x.expm1();
        x.greater(20.0).select(half_exp(x), (t + t / (t + 1.0)) * 0.5)
    })
}

pub fn cosh(x: Term) -> Term {
    half_exp(x) + half_exp(-x)
}

/// Past this, `x² ± 1` is `x²`, and the square would soon overflow.
const LARGE: f64 = 1e9;

pub fn asinh(x: Term) -> Term {
    odd(x, |x| {
        x.greater(LARGE).select(
            x.log() + std::f64::consts::LN_2,
            (x + x * x / ((x * x + 1.0).sqrt() + 1.0)).log1p(),
        )
    })
}

pub fn acosh(x: Term) -> Term {
    let t = x - 1.0;
    x.greater(LARGE)
        .select(x.log() + std::f64::consts::LN_2, (t + t.sqrt() * (x + 1.0).sqrt()).log1p())
}

pub fn atanh(x: Term) -> Term {
    odd(x, |x| ((x + x) / (1.0 - x)).log1p() * 0.5)
}

pub fn relu(x: Term) -> Term {
    if x.data_type().is_integer() { x.max(0) } else { x.activate(Activation::Relu) }
}

pub fn gelu<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let forms = [("none", Activation::GeluErf), ("tanh", Activation::GeluTanh)];
    Ok(call.term(0).activate(call.attributes.choice("approximate", &forms)?))
}

pub fn swish<'a>(call: &Call<'a>, default: f32) -> Result<Term<'a>> {
    let x = call.term(0);
    Ok(match call.attributes.number("alpha", default)? {
        1.0 => x.activate(Activation::Silu),
        alpha => x * (x * alpha).sigmoid(),
    })
}

/// `gate` times input 1, which has its shape.
pub fn gated<'a>(call: &Call<'a>, gate: Term<'a>) -> Result<Term<'a>> {
    let shapes = [call.input(0)?.shape(), call.input(1)?.shape()];
    require!(shapes[0] == shapes[1], "its inputs must have one shape, not {shapes:?}");
    Ok(gate * call.term(1))
}

/// An activation that takes parameters, by its operator's name. Recurrent layers and fused operators
/// name theirs too. `parameter` gives `alpha` or `beta`, from its name and its default.
pub fn named<'a>(
    name: &str,
    x: Term<'a>,
    parameter: &mut dyn FnMut(&str, f32) -> Result<f64>,
) -> Result<Term<'a>> {
    Ok(match &*name.to_lowercase() {
        "relu" => relu(x),
        "tanh" => x.tanh(),
        "sigmoid" => x.sigmoid(),
        "softplus" => x.activate(Activation::Softplus),
        "softsign" => x / (x.abs() + 1.0),
        "affine" => x * parameter("alpha", 1.0)? + parameter("beta", 0.0)?,
        "scaledtanh" => {
            let alpha = parameter("alpha", 1.0)?;
            (x * parameter("beta", 1.0)?).tanh() * alpha
        }
        "leakyrelu" => match parameter("alpha", 0.01)? {
            slope if slope.is_finite() => x.activate(Activation::LeakyRelu(slope as f32)),
            slope => x.less(0.0).select(x * slope, x),
        },
        "thresholdedrelu" => x.greater(parameter("alpha", 1.0)?).select(x, 0.0),
        "hardsigmoid" => (x * parameter("alpha", 0.2)? + parameter("beta", 0.5)?).clamp(0.0, 1.0),
        "elu" => x.activate(Activation::Elu(parameter("alpha", 1.0)? as f32)),
        "celu" => {
            let alpha = parameter("alpha", 1.0)?;
            x.greater(0.0).select(x, (x / alpha).expm1() * alpha)
        }
        "selu" => {
            x.activate(Activation::Elu(parameter("alpha", 1.673_263_2)? as f32))
                * parameter("gamma", 1.050_701)?
        }
        "clip" => x.clamp(parameter("min", f32::MIN)?, parameter("max", f32::MAX)?),
        _ => return Err(crate::error::invalid!("the activation {name:?} is not supported")),
    })
}

/// [`named`], with the node's attributes as its parameters.
pub fn with_attributes<'a>(call: &Call<'a>, name: &str) -> Result<Term<'a>> {
    named(name, call.term(0), &mut |name, default| call.attributes.number(name, default))
}

pub fn shrink<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let bias = call.attributes.number("bias", 0.0)?;
    let bound = call.attributes.number("lambd", 0.5)?;
    let x = call.term(0).to_float();
    Ok(x.less(-bound)
        .select(x + bias, x.greater(bound).select(x - bias, 0.0))
        .cast(call.term(0).data_type()))
}

pub fn prelu<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.term(0);
    let slopes = call.input(1)?;
    // Before opset 7 a vector of slopes ran along the channels.
    let trailing =
        if call.opset < 7 && slopes.rank() == 1 { call.rank(0)?.saturating_sub(2) } else { 0 };
    let slope = if trailing == 0 { call.term(1) } else { call.term(1).with_trailing(trailing) };
    if !matches!(call.input(0)?.data, Data::Float(_)) {
        return Ok(x.less(0).select(x * slope, x));
    }
    let result = x.zip([slope], |backend, both| {
        Ok(backend.prelu(&both[0].floats()?, &both[1].floats()?)?.into())
    });
    // The kernel multiplies a zero by its slope, which must not make it NaN.
    let is_finite =
        slopes.is_folded() && slopes.read_doubles()?.iter().all(|slope| slope.is_finite());
    Ok(if is_finite { result } else { (x.equal(0.0) & result.is_nan()).select(x, result) })
}

pub fn hardmax(x: Term, axis: usize) -> Term {
    x.compose(|shape| {
        if shape.contains(&0) {
            return Ok(x);
        }
        let places = x.terms.iota(shape[axis], shape.len() - 1 - axis);
        Ok(x.arg_extreme(axis, Extreme::Largest).equal(places).cast(x.data_type()))
    })
}

pub fn along_rows<'a>(
    call: &Call<'a>,
    function: fn(Term<'a>, usize) -> Term<'a>,
) -> Result<Term<'a>> {
    let rank = call.rank(0)?;
    // Until opset 13 all the axes from this one on were a single row.
    if call.opset >= 13 {
        Ok(function(call.term(0), call.axis(-1, rank)?))
    } else {
        Ok(along_last_axes(call.term(0), call.axis(1, rank)?, function))
    }
}

pub fn along_last_axes<'a>(
    x: Term<'a>,
    first: usize,
    function: fn(Term<'a>, usize) -> Term<'a>,
) -> Term<'a> {
    x.compose(|shape| {
        let rows = x.reshape(&[&shape[..first], &[shape[first..].iter().product()]].concat());
        Ok(function(rows, first).reshape(shape))
    })
}
