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
    let (on, x) = (call.backend, call.input(0)?);
    let result = converted(call, x, to)?;
    let narrowed: Tensor = match to {
        _ if x.data_type == to => return Ok(result),
        DataType::Float16 => on.cast(&on.cast::<f32, f16>(&result.floats()?)),
        DataType::Bfloat16 => on.cast(&on.cast::<f32, bf16>(&result.floats()?)),
        _ => return Ok(result),
    };
    Ok(result.holding(narrowed))
}

pub fn converted(call: &Call, x: &Array, to: DataType) -> Result<Array> {
    let (on, shape) = (call.backend, x.data.shape());
    let data: Data = match &x.data {
        _ if x.data_type == to => return Ok(x.clone()),
        Data::Float(_) if to.is_float() => return Ok(x.clone().typed(to)),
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
                    values.map(|value| held(to.wrap(value), to)).collect::<Result<_>>()?,
                )?,
            }
        }
        Data::Float(values) if to.is_wide() && call.is_on_host => {
            let cut = values.try_data()?.iter().map(|&value| held(value as i64, to));
            Data::from_longs(shape, cut.collect::<Result<_>>()?)?
        }
        Data::Float(values) if to == DataType::Bool => on.cast::<_, bool>(values).into(),
        Data::Float(values) => {
            if to.is_wide() {
                let is =
                    |bound: f32, comparison| on.compare(values, &Tensor::scalar(bound), comparison);
                let (low, high) = (
                    is(i32::MIN as f32, Comparison::Less)?,
                    is(-(i32::MIN as f32), Comparison::GreaterEqual)?,
                );
                call.forbid_unheld(&on.logical_or(&low, &high)?, to)?;
            }
            call.wrapped(on.cast(values), to)?.into()
        }
        Data::Int(values) if to == DataType::Bool => on.cast::<_, bool>(values).into(),
        Data::Int(values) if to.is_float() => on.cast::<_, f32>(values).into(),
        Data::Int(values) => call.wrapped(values.clone(), to)?.into(),
        Data::Bool(values) if to.is_float() => on.cast::<_, f32>(values).into(),
        Data::Bool(values) => on.cast::<_, i32>(values).into(),
    };
    Ok(x.holding(data).typed(to))
}

fn held(value: i64, to: DataType) -> Result<i64> {
    if value < 0 && to.is_unsigned() {
        Err(invalid!("{value} does not fit {to}"))
    } else {
        Ok(value)
    }
}

/// What `body` makes of `x` as floats, in the type of `x` again.
pub fn through_floats(
    call: &Call,
    x: &Array,
    body: impl FnOnce(&Array) -> Result<Array>,
) -> Result<Array> {
    converted(call, &body(&converted(call, x, DataType::Float32)?)?, x.data_type)
}
