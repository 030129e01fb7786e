//! Operators that make a tensor from nothing but numbers.

use samebits::Tensor;

use super::Call;
use crate::array::{Array, lengths};
use crate::data_type::DataType;
use crate::error::{Result, invalid, require};
use crate::limits;

pub fn constant(call: &Call) -> Result<Array> {
    let attributes = call.attributes;
    let floats = |shape: &[usize], values: &[f32]| {
        Ok(Array::new(Tensor::from_vec(shape, values.into())?, DataType::Float32))
    };
    if let Some(tensor) = attributes.tensor("value")?.or(attributes.tensor("sparse_value")?) {
        Ok(tensor.clone())
    } else if let Some(&value) = attributes.float("value_float")? {
        floats(&[], &[value])
    } else if let Some(values) = attributes.floats("value_floats")? {
        floats(&[values.len()], values)
    } else if let Some(&value) = attributes.int("value_int")? {
        Array::from_longs(&[], vec![value])
    } else {
        let values = attributes.ints("value_ints")?.ok_or_else(|| invalid!("it has no value"))?;
        Array::from_longs(&[values.len()], values.into())
    }
}

pub fn of_shape(call: &Call) -> Result<Array> {
    let value = call.attributes.tensor("value")?.cloned().unwrap_or_else(|| Array::scalar(0.0));
    let shape = lengths(&call.input(0)?.read_longs()?, "a shape")?;
    value.reshaped(call.backend, &[])?.broadcast_to(call.backend, &shape)
}

pub fn range(call: &Call) -> Result<Array> {
    let data_type = call.input(0)?.data_type;
    let missing = || invalid!("it needs a start, a limit and a step");
    if data_type.is_float() {
        let [start, limit, step] = [0, 1, 2].map(|index| call.float(index)?.ok_or_else(missing));
        let start = start?;
        let step = step?;
        let count = ((f64::from(limit?) - f64::from(start)) / f64::from(step)).ceil();
        require!(step != 0.0 && !count.is_nan(), "it cannot go from {start} by steps of {step}");
        let count = limits::HOST_LIST.check(count as u128)?;
        let values = (0..count).map(|index| start + index as f32 * step).collect();
        return Ok(Array::new(Tensor::from_vec([count], values)?, data_type));
    }
    let [start, limit, step] =
        [0, 1, 2].map(|index| call.long(index)?.map(i128::from).ok_or_else(missing));
    let start = start?;
    let step = step?;
    require!(step != 0, "it cannot go from {start} by steps of 0");
    let distance = ((limit? - start) * step.signum()).max(0).unsigned_abs();
    let count = limits::HOST_LIST.check(distance.div_ceil(step.unsigned_abs()))?;
    let values = (0..count).map(|index| (start + index as i128 * step) as i64).collect();
    Ok(Array::from_longs(&[count], values)?.with_type(data_type))
}
