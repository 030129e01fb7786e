//! Matrix products.

use samebits::MatmulOptions;

use super::Call;
use super::arithmetic::{ADD, MUL};
use super::cast::through_floats;
use super::reduce::{over, sum};
use crate::array::{Array, broadcast_shape};
use crate::error::{Result, require};

/// NumPy's rule around `product`, which is given operands of rank 2 or more that agree.
pub fn with_vectors(
    call: &Call,
    lhs: &Array,
    rhs: &Array,
    product: impl FnOnce(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    let (on, mut left, mut right) = (call.backend, lhs.shape(), rhs.shape());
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
    product(&lhs.reshaped(on, &left)?, &rhs.reshaped(on, &right)?)?.reshaped(on, &shape)
}

fn product(call: &Call, lhs: &Array, rhs: &Array) -> Result<Array> {
    let on = call.backend;
    if !lhs.data_type.is_float() {
        let (mut left, mut right) = (lhs.shape(), rhs.shape());
        left.push(1);
        right.insert(right.len() - 2, 1);
        let products = MUL.apply(call, &lhs.reshaped(on, &left)?, &rhs.reshaped(on, &right)?)?;
        return over(call, &products, &[products.rank() - 2], sum);
    }
    if rhs.rank() == 2 && rhs.is_constant {
        // Each row is on its own, so the other axes stay as they lie.
        let rows = lhs.ending_in(on, &[lhs.rank() - 1])?;
        return Ok(rows.holding(on.linear(&rows.floats()?, &rhs.plain(on)?.floats()?, None)?));
    }
    let is_transposed = rhs.place(rhs.rank() - 2) > rhs.place(rhs.rank() - 1);
    let rhs = if is_transposed { rhs.swapped() } else { rhs.clone() }.plain(on)?.floats()?;
    let options = MatmulOptions::new().transpose_rhs(is_transposed);
    Ok(Array::new(on.batched_matmul(&lhs.plain(on)?.floats()?, &rhs, &options)?, lhs.data_type))
}

pub fn multiplied(call: &Call, lhs: &Array, rhs: &Array) -> Result<Array> {
    with_vectors(call, lhs, rhs, |lhs, rhs| product(call, lhs, rhs))
}

pub fn matmul(call: &Call) -> Result<Array> {
    multiplied(call, call.input(0)?, call.input(1)?)
}

pub fn gemm(call: &Call) -> Result<Array> {
    let (lhs, rhs) = (call.input(0)?, call.input(1)?);
    require!(rhs.rank() == 2, "input 1 must be a matrix, not of shape {:?}", rhs.shape());
    let oriented = |operand: &Array, transposed| -> Result<Array> {
        let swaps = call.attributes.flag(transposed, false)? && operand.rank() >= 2;
        Ok(if swaps { operand.swapped() } else { operand.clone() })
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
    let (own, shape) = (addend.shape(), result.shape());
    require!(
        broadcast_shape(&own, &shape)? == shape,
        "shape {own:?} does not stretch to {shape:?}"
    );
    ADD.apply(call, &result, &scaled(addend, "beta")?)
}
