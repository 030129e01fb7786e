//! Matrix products.

use samebits::MatmulOptions;

use super::Call;
use super::arithmetic::{ADD, MUL};
use super::cast::through_floats;
use super::reduce::{reduce_axes, sum};
use crate::array::{Array, broadcast_shape};
use crate::error::{Result, require};

/// NumPy's `matmul` rule for vectors: promotes them to matrices, calls `product`, and drops the
/// added axes from its result.
pub fn with_vector_promotion(
    call: &Call,
    lhs: &Array,
    rhs: &Array,
    product: impl FnOnce(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    let backend = call.backend;
    let mut left = lhs.shape();
    let mut right = rhs.shape();
    require!(
        left.last().is_some() && left.last() == right.get(right.len().saturating_sub(2)),
        "shapes {left:?} and {right:?} cannot be multiplied"
    );
    if lhs.rank() == 1 {
        left.insert(0, 1);
    }
    if rhs.rank() == 1 {
        right.push(1);
    }
    let mut shape = broadcast_shape(&left[..left.len() - 2], &right[..right.len() - 2])?;
    shape.extend((lhs.rank() > 1).then(|| left[left.len() - 2]));
    shape.extend((rhs.rank() > 1).then(|| right[right.len() - 1]));
    product(&lhs.reshaped(backend, &left)?, &rhs.reshaped(backend, &right)?)?
        .reshaped(backend, &shape)
}

fn product(call: &Call, lhs: &Array, rhs: &Array) -> Result<Array> {
    let backend = call.backend;
    if !lhs.data_type.is_float() {
        let mut left = lhs.shape();
        let mut right = rhs.shape();
        left.push(1);
        right.insert(right.len() - 2, 1);
        let products =
            MUL.apply(call, &lhs.reshaped(backend, &left)?, &rhs.reshaped(backend, &right)?)?;
        return reduce_axes(call, &products, &[products.rank() - 2], sum);
    }
    if rhs.rank() == 2 && rhs.is_constant {
        // Rows are independent, so the leading axes can keep any storage order.
        let rows = lhs.with_innermost(backend, &[lhs.rank() - 1])?;
        return Ok(rows.with_data(backend.linear(
            &rows.floats()?,
            &rhs.contiguous(backend)?.floats()?,
            None,
        )?));
    }
    let is_transposed = rhs.storage_axis(rhs.rank() - 2) > rhs.storage_axis(rhs.rank() - 1);
    let rhs = if is_transposed { rhs.matrix_transposed() } else { rhs.clone() }
        .contiguous(backend)?
        .floats()?;
    let options = MatmulOptions::new().transpose_rhs(is_transposed);
    Ok(Array::new(
        backend.batched_matmul(&lhs.contiguous(backend)?.floats()?, &rhs, &options)?,
        lhs.data_type,
    ))
}

pub fn multiplied(call: &Call, lhs: &Array, rhs: &Array) -> Result<Array> {
    with_vector_promotion(call, lhs, rhs, |lhs, rhs| product(call, lhs, rhs))
}

pub fn matmul(call: &Call) -> Result<Array> {
    multiplied(call, call.input(0)?, call.input(1)?)
}

pub fn gemm(call: &Call) -> Result<Array> {
    let lhs = call.input(0)?;
    let rhs = call.input(1)?;
    require!(rhs.rank() == 2, "input 1 must be a matrix, not of shape {:?}", rhs.shape());
    let oriented = |operand: &Array, transposed| -> Result<Array> {
        let swaps = call.attributes.flag(transposed, false)? && operand.rank() >= 2;
        Ok(if swaps { operand.matrix_transposed() } else { operand.clone() })
    };
    let scaled = |array: &Array, factor| match call.attributes.float_or(factor, 1.0)? {
        1.0 => Ok(array.clone()),
        factor => {
            through_floats(call, array, |array| MUL.apply(call, array, &Array::scalar(factor)))
        }
    };
    let product = multiplied(call, &oriented(lhs, "transA")?, &oriented(rhs, "transB")?)?;
    let result = scaled(&product, "alpha")?;
    // As in BLAS, an addend that is scaled by 0 is not read: its NaNs do not come through.
    let is_read = call.attributes.float_or("beta", 1.0)? != 0.0;
    let Some(addend) = call.optional(2).filter(|_| is_read) else { return Ok(result) };
    let own = addend.shape();
    let shape = result.shape();
    require!(
        broadcast_shape(&own, &shape)? == shape,
        "shape {own:?} does not stretch to {shape:?}"
    );
    ADD.apply(call, &result, &scaled(addend, "beta")?)
}
