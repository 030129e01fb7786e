//! Changes of element type.

use samebits::{Comparison, MaskTensor, Tensor, TensorOps, bf16, f16};

use super::Call;
use crate::array::{Array, Data};
use crate::attributes::missing;
use crate::data_type::DataType;
use crate::error::{Result, invalid};

pub fn cast(call: &Call) -> Result<Array> {
    let to = call.attributes.int("to")?.ok_or_else(|| missing("to"))?;
    rounded(call, DataType::from_code(*to)?)
}

pub fn cast_like(call: &Call) -> Result<Array> {
    rounded(call, call.input(1)?.data_type)
}

/// A cast to a 16-bit float is the one place where a model's arithmetic is cut to that precision.
fn rounded(call: &Call, to: DataType) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let result = converted(call, x, to)?;
    let narrowed: Tensor = match to {
        _ if x.data_type == to => return Ok(result),
        DataType::Float16 => backend.cast(&backend.cast::<f32, f16>(&result.floats()?)),
        DataType::Bfloat16 => backend.cast(&backend.cast::<f32, bf16>(&result.floats()?)),
        _ => return Ok(result),
    };
    Ok(result.with_data(narrowed))
}

pub fn converted(call: &Call, x: &Array, to: DataType) -> Result<Array> {
    let backend = call.backend;
    let shape = x.data.shape();
    let data: Data = match &x.data {
        _ if x.data_type == to => return Ok(x.clone()),
        Data::Float(_) if to.is_float() => return Ok(x.clone().with_type(to)),
        Data::Long(..) => {
            let values = x.data.longs()?.into_iter();
            match to {
                DataType::Bool => {
                    MaskTensor::from_vec(shape, values.map(|value| value != 0).collect())?.into()
                }
                _ if to.is_float() => {
                    Tensor::from_vec(shape, values.map(|value| value as f32).collect())?.into()
                }
                _ => Data::from_longs(
                    shape,
                    values.map(|value| check_sign(to.wrap(value), to)).collect::<Result<_>>()?,
                )?,
            }
        }
        Data::Float(values) if to.exceeds_i32() && call.is_on_host => {
            let cut = values.try_data()?.iter().map(|&value| check_sign(value as i64, to));
            Data::from_longs(shape, cut.collect::<Result<_>>()?)?
        }
        Data::Float(values) if to == DataType::Bool => backend.cast::<_, bool>(values).into(),
        Data::Float(values) => {
            if to.exceeds_i32() {
                let is = |bound: f32, comparison| {
                    backend.compare(values, &Tensor::scalar(bound), comparison)
                };
                let low = is(i32::MIN as f32, Comparison::Less)?;
                let high = is(-(i32::MIN as f32), Comparison::GreaterEqual)?;
                call.fail_if_overflowed(&backend.logical_or(&low, &high)?, to)?;
            }
            call.wrapped(backend.cast(values), to)?.into()
        }
        Data::Int(values) if to == DataType::Bool => backend.cast::<_, bool>(values).into(),
        Data::Int(values) if to.is_float() => backend.cast::<_, f32>(values).into(),
        Data::Int(values) => call.wrapped(values.clone(), to)?.into(),
        Data::Bool(values) if to.is_float() => backend.cast::<_, f32>(values).into(),
        Data::Bool(values) => backend.cast::<_, i32>(values).into(),
    };
    Ok(x.with_data(data).with_type(to))
}

fn check_sign(value: i64, to: DataType) -> Result<i64> {
    if value < 0 && to.is_unsigned() {
        Err(invalid!("{value} does not fit {to}"))
    } else {
        Ok(value)
    }
}

/// Converts `x` to floats, applies `body`, and converts the result back to the type of `x`.
pub fn through_floats(
    call: &Call,
    x: &Array,
    body: impl FnOnce(&Array) -> Result<Array>,
) -> Result<Array> {
    converted(call, &body(&converted(call, x, DataType::Float32)?)?, x.data_type)
}
