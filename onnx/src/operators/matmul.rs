//! Matrix products and determinants.

use samebits::Extreme;

use super::reduce::analytic;
use super::{Call, integer};
use crate::array::broadcast_shape;
use crate::data_type::DataType::Float64;
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

/// With its last two axes swapped if the attribute `name` says so.
pub fn oriented<'a>(call: &Call, operand: Term<'a>, name: &str) -> Result<Term<'a>> {
    Ok(if call.attributes.flag(name, false)? && operand.shape()?.len() >= 2 {
        operand.swap_last()
    } else {
        operand
    })
}

/// Times the attribute `name`.
pub fn scaled<'a>(call: &Call, x: Term<'a>, name: &str) -> Result<Term<'a>> {
    Ok(match call.attributes.number(name, 1.0)? {
        1.0 => x,
        factor if x.data_type().is_float() || factor.fract() == 0.0 => x * factor,
        factor => analytic(x, |x| x * factor),
    })
}

/// Of the node's two factors, which may have been transposed.
fn product<'a>(call: &Call, lhs: Term<'a>, rhs: Term<'a>) -> Term<'a> {
    call.codes.map_or_else(|| lhs.matmul(rhs), |codes| integer::matmul(codes, lhs, rhs))
}

pub fn matmul<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    Ok(product(call, call.factor(0), call.factor(1)))
}

pub fn gemm<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    call.term(1).dims::<2>("a matrix as input 1")?;
    // What the first opsets allowed only on request is always done.
    call.attributes.have_no_effect(&["broadcast"]);
    let product = product(
        call,
        oriented(call, call.factor(0), "transA")?,
        oriented(call, call.factor(1), "transB")?,
    );
    let result = scaled(call, product, "alpha")?;
    // As in BLAS, an addend that is scaled by 0 is not read: its NaNs do not come through.
    let is_read = call.attributes.float_or("beta", 1.0)? != 0.0;
    let Some(addend) = call.optional_term(2).filter(|_| is_read) else { return Ok(result) };
    let own = addend.shape()?;
    let shape = result.shape()?;
    require!(
        broadcast_shape(&own, &shape)? == shape,
        "shape {own:?} does not stretch to {shape:?}"
    );
    Ok(result + scaled(call, addend, "beta")?)
}

/// Every group's product, from which each token takes those that it selects.
pub fn grouped<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let [tokens, _] = call.term(0).dims("[M, K]")?;
    let weights = oriented(call, call.term(1), "transB")?;
    let [_, _, columns] = weights.dims("weights of [G, K, N]")?;
    let [_, selected] = call.term(2).dims("indices of [M, S]")?;
    let products = call.biased(call.term(0).matmul(weights).transpose(&[1, 0, 2]), 3);
    Ok(products
        .take_along(1, call.term(2).with_trailing(1).broadcast(&[tokens, selected, columns])))
}

/// Gaussian elimination with partial pivoting, in `f64`.
pub fn determinant<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let shape = call.input(0)?.shape();
    require!(
        matches!(shape[..], [.., rows, columns] if rows == columns),
        "expected square matrices, found shape {shape:?}"
    );
    let (batch, side) =
        (&shape[..shape.len() - 2], limits::UNROLLED.check(shape[shape.len() - 1] as u128)?);
    let count = batch.iter().product();
    let mut matrix = call.term(0).cast(Float64).reshape(&[count, side, side]);
    let mut product = call.terms.filled(&[count, 1, 1], 1.0, Float64);
    for left in (1..=side).rev() {
        let place = matrix.narrow(2, 0..1).abs().arg_extreme(1, Extreme::Largest);
        let pivot_row = matrix.take_along(1, place.broadcast(&[count, 1, left]));
        let others = call
            .terms
            .iota(left, 1)
            .equal(place)
            .select(matrix.narrow(1, 0..1), matrix)
            .narrow(1, 1..left);
        let pivot = pivot_row.narrow(2, 0..1);
        product = product * place.equal(0).select(pivot, -pivot);
        let factors = pivot.equal(0.0).select(0.0, others.narrow(2, 0..1) / pivot);
        matrix = others.narrow(2, 1..left) - factors * pivot_row.narrow(2, 1..left);
    }
    Ok(product.reshape(batch).cast(call.term(0).data_type()))
}
