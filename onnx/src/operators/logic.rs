//! Comparisons, and operators on their results.

use samebits::{Backend, Comparison, KernelError, MaskTensor, Tensor, TensorOps};

use super::{Call, integers};
use crate::array::{Array, Data, map_tensors, with_common_layout};
use crate::data_type::DataType;
use crate::error::Result;

fn mask(like: &Array, values: MaskTensor) -> Result<Array> {
    Ok(like.with_data(values).with_type(DataType::Bool))
}

pub fn compare(
    call: &Call,
    comparison: Comparison,
    on_host: fn(&i64, &i64) -> bool,
) -> Result<Array> {
    let backend = call.backend;
    let lhs = call.input(0)?;
    let rhs = call.input(1)?;
    if call.computes_in_i64(lhs) {
        let (shape, pairs) = integers::pairs(lhs, rhs)?;
        let values = MaskTensor::from_vec(shape, pairs.map(|(a, b)| on_host(&a, &b)).collect())?;
        return Ok(Array::new(values, DataType::Bool));
    }
    let both = with_common_layout(backend, &[lhs, rhs])?;
    let values = match &both[0].data {
        Data::Float(lhs) => backend.compare(lhs, &both[1].floats()?, comparison),
        Data::Bool(lhs) => {
            backend.compare::<i32>(&backend.cast(lhs), &backend.cast(&both[1].bools()?), comparison)
        }
        lhs => backend.compare(&lhs.ints()?, &both[1].ints()?, comparison),
    };
    mask(&both[0], values?)
}

pub fn binary(
    call: &Call,
    kernel: fn(&dyn Backend, &MaskTensor, &MaskTensor) -> Result<MaskTensor, KernelError>,
) -> Result<Array> {
    let both = with_common_layout(call.backend, &[call.input(0)?, call.input(1)?])?;
    mask(&both[0], kernel(call.backend, &both[0].bools()?, &both[1].bools()?)?)
}

pub fn xor(call: &Call) -> Result<Array> {
    binary(call, |backend, a, b| backend.select(a, &backend.logical_not(b), b))
}

pub fn not(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    mask(x, call.backend.logical_not(&x.bools()?))
}

pub fn is_nan(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    mask(x, call.backend.compare(&x.floats()?, &x.floats()?, Comparison::NotEqual)?)
}

pub fn is_inf(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let detected = |name, infinity| -> Result<_> {
        // Nothing equals NaN.
        let sought = if call.attributes.flag(name, true)? { infinity } else { f32::NAN };
        Ok(backend.compare(&x.floats()?, &Tensor::scalar(sought), Comparison::Equal)?)
    };
    let low = detected("detect_negative", f32::NEG_INFINITY)?;
    let high = detected("detect_positive", f32::INFINITY)?;
    mask(x, backend.logical_or(&low, &high)?)
}

pub fn select(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let all = with_common_layout(backend, &[call.input(0)?, call.input(1)?, call.input(2)?])?;
    let condition = all[0].bools()?;
    Ok(all[1].with_data(map_tensors!(&all[1..], |choices| backend.select(
        &condition,
        &choices[0],
        &choices[1]
    )?)))
}
