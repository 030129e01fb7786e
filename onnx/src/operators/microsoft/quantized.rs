//! The `com.microsoft` operators that ONNX Runtime's quantizer writes. Products have exact integer sums.
//! Every other layer is dequantized, computed in floats and quantized again.

use super::{of_projection, with_channels_first};
use crate::data_type::DataType::{Float32, Int32};
use crate::error::{Result, require};
use crate::operators::Call;
use crate::operators::matmul::{oriented, scaled};
use crate::operators::quantized::{
    along, dequantized, dynamically, linear_conv, matmul_sums, result_codes,
};
use crate::operators::recurrent::{self, Cell, cell};
use crate::term::Term;

/// The floats of input `first`, whose scale and zero point are the next two.
pub fn floats<'a>(call: &Call<'a>, first: usize) -> Term<'a> {
    dequantized(
        call.term(first),
        along(call.term(first + 1), 0),
        call.optional_term(first + 2).map(|point| along(point, 0)),
    )
}

/// Codes by the scale in input `scale`, and the zero point after it. Without that they are as input 0's.
pub fn requantized<'a>(call: &Call<'a>, x: Term<'a>, scale: usize) -> Result<Term<'a>> {
    let zero_point = call.optional_term(scale + 1);
    let to = zero_point.map_or(call.term(0).data_type(), Term::data_type);
    result_codes(call, x, along(call.term(scale), 0), zero_point.map(|point| along(point, 0)), to)
}

pub fn pool<'a>(
    call: &Call<'a>,
    layer: impl FnOnce(Term<'a>) -> Result<Term<'a>>,
) -> Result<Term<'a>> {
    requantized(
        call,
        with_channels_first(floats(call, 0), call.attributes.flag("channels_last", false)?, layer)?,
        3,
    )
}

pub fn conv<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    with_channels_first(call.term(0), call.attributes.flag("channels_last", false)?, |x| {
        linear_conv(call, x)
    })
}

pub fn concat<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let parts: Vec<_> =
        (2..call.inputs.len()).step_by(3).map(|first| floats(call, first)).collect();
    requantized(call, call.terms.concat(&parts, call.axis(0, call.rank(2)?)?), 0)
}

pub fn softmax<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let axis = call.axis(-1, call.rank(0)?)?;
    let x = floats(call, 0);
    let is_old = call.attributes.int_or("opset", 13)? < 13;
    requantized(
        call,
        if is_old {
            crate::operators::functions::along_last_axes(x, axis, Term::softmax)
        } else {
            x.softmax(axis)
        },
        3,
    )
}

pub fn reduce_mean<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let rank = call.rank(0)?;
    let axes = crate::operators::axes(call.attributes.ints("axes")?.unwrap_or_default(), rank)?;
    let axes = if axes.is_empty() { (0..rank).collect() } else { axes };
    let means = floats(call, 0).mean(&axes);
    requantized(
        call,
        if call.attributes.flag("keepdims", true)? { means } else { means.squeeze(&axes) },
        3,
    )
}

pub fn gemm<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let operands =
        [oriented(call, call.term(0), "transA")?, oriented(call, call.term(3), "transB")?];
    let sums = call
        .biased(matmul_sums(call, operands, [2, 5].map(|index| call.optional_term(index)), Ok), 6);
    let values = sums.cast(Float32)
        * scaled(call, along(call.term(1), 0) * along(call.term(4), 0), "alpha")?;
    if call.optional(7).is_some() { requantized(call, values, 7) } else { Ok(values) }
}

/// The product of two operands, each its codes, its scale and its zero point.
fn float_product<'a>(
    call: &Call<'a>,
    lhs: (Term<'a>, Term<'a>, Option<Term<'a>>),
    rhs: (Term<'a>, Term<'a>, Option<Term<'a>>),
) -> Term<'a> {
    matmul_sums(call, [lhs.0, rhs.0], [lhs.2, rhs.2], |sums| {
        Ok(sums.cast(Float32) * (along(lhs.1, 1) * along(rhs.1, 0)))
    })
}

/// `x`, quantized as a whole, times quantized weights.
fn dynamic_product<'a>(
    call: &Call<'a>,
    x: Term<'a>,
    weights: (Term<'a>, Term<'a>, Option<Term<'a>>),
) -> Term<'a> {
    x.compose(|shape| {
        let [codes, scale, zero_point] = dynamically(x, &(0..shape.len()).collect::<Vec<_>>())?;
        Ok(float_product(call, (codes, scale, Some(zero_point)), weights))
    })
}

pub fn matmul_to_float<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let operand = |index| (call.term(index), call.term(index + 2), call.optional_term(index + 4));
    Ok(call.biased(float_product(call, operand(0), operand(1)), 6).cast(call.term(2).data_type()))
}

pub fn dynamic_matmul<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    Ok(call.biased(
        dynamic_product(call, call.term(0), (call.term(1), call.term(2), call.optional_term(3))),
        4,
    ))
}

pub fn attention<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let operand = |index| (call.term(index), call.term(index + 3), call.optional_term(index + 6));
    of_projection(call, call.biased(float_product(call, operand(0), operand(1)), 2), 5, None)
}

/// One direction of an LSTM's input 1 or 2, with its scale and its zero point.
fn lstm_weights<'a>(
    call: &Call<'a>,
    input: usize,
    direction: usize,
) -> (Term<'a>, Term<'a>, Option<Term<'a>>) {
    // A zero point that stays a constant needs no correcting products.
    let host = crate::term::Terms::new(&samebits::CpuBackend);
    let zero_point = call
        .input(7 + 2 * input)
        .ok()
        .filter(|all| all.is_folded())
        .and_then(|all| host.of(all).at(0, direction).array().ok());
    let zero_point = zero_point.map_or_else(
        || call.term(7 + 2 * input).at(0, direction),
        |point| call.terms.of(&point.constant()),
    );
    (call.term(input).at(0, direction), call.term(6 + 2 * input).at(0, direction), Some(zero_point))
}

pub fn dynamic_lstm<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let [directions, hidden, _] =
        call.term(2).dims("recurrence weights of [directions, H, 4 × H]")?;
    recurrent::layer(call, Cell::Lstm, hidden, &|x| {
        let product = |direction| dynamic_product(call, x, lstm_weights(call, 1, direction));
        call.terms.concat(&(0..directions).map(product).collect::<Vec<_>>(), 2)
    })
}

pub fn dynamic_lstm_steps<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let weights = lstm_weights(call, 2, cell::direction(call)?.0);
    cell::steps(call, Cell::Lstm, &|state, _| dynamic_product(call, state, weights))
}

/// Weights of a few bits in blocks along K, which are dequantized once.
pub fn matmul_n_bits<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let attributes = &call.attributes;
    // It allows a less exact product, and does not ask for one.
    attributes.have_no_effect(&["accuracy_level"]);
    require!(call.optional(4).is_none(), "group indices are not supported");
    let [depth, columns, block] = [
        attributes.count("K", None)?,
        attributes.count("N", None)?,
        attributes.count("block_size", None)?,
    ];
    let bits = attributes.count("bits", Some(4))?;
    require!(
        matches!(bits, 2 | 4 | 8) && block > 0,
        "it cannot have blocks of {block} codes of {bits} bits"
    );
    let blocks = depth.div_ceil(block);
    let unpacked = |bytes: Term<'a>| -> Result<_> {
        let len = bytes.array()?.len() / columns.max(1);
        let shifted = bytes.cast(Int32).reshape(&[columns, len, 1])
            / call.terms.table(&[8 / bits], Int32, |place| 1 << (place * bits));
        Ok((shifted & ((1_i64 << bits) - 1)).reshape(&[columns, len * 8 / bits]).cast(Float32))
    };
    let zero_points = match call.optional_term(3) {
        Some(points) if points.data_type().is_float() => points.reshape(&[columns, blocks, 1]),
        Some(points) => unpacked(points)?.narrow(1, 0..blocks).with_trailing(1),
        None => call.terms.number(f64::from(1 << (bits - 1)), Float32),
    };
    let weights = (unpacked(call.term(1))?.reshape(&[columns, blocks, block]) - zero_points)
        * call.term(2).reshape(&[columns, blocks, 1]);
    let weights = weights
        .reshape(&[columns, blocks.saturating_mul(block)])
        .narrow(1, 0..depth)
        .swap_last()
        .contiguous();
    Ok(call.biased(call.term(0).matmul(weights), 5))
}
