//! Comparisons, and operators on their results.

use samebits::{Backend, Comparison, KernelError, MaskTensor, Tensor, TensorOps};

use super::{Call, integers};
use crate::array::{Array, Data, aligned, joined};
use crate::data_type::DataType;
use crate::error::Result;

fn mask(like: &Array, values: MaskTensor) -> Result<Array> {
    Ok(like.holding(values).typed(DataType::Bool))
}

pub fn compare(
    call: &Call,
    comparison: Comparison,
    on_host: fn(&i64, &i64) -> bool,
) -> Result<Array> {
    let (on, lhs, rhs) = (call.backend, call.input(0)?, call.input(1)?);
    if call.is_long(lhs) {
        let (shape, pairs) = integers::pairs(lhs, rhs)?;
        let values = MaskTensor::from_vec(shape, pairs.map(|(a, b)| on_host(&a, &b)).collect())?;
        return Ok(Array::new(values, DataType::Bool));
    }
    let both = aligned(on, &[lhs, rhs])?;
    let values = match &both[0].data {
        Data::Float(lhs) => on.compare(lhs, &both[1].floats()?, comparison),
        Data::Bool(lhs) => {
            on.compare::<i32>(&on.cast(lhs), &on.cast(&both[1].bools()?), comparison)
        }
        lhs => on.compare(&lhs.ints()?, &both[1].ints()?, comparison),
    };
    mask(&both[0], values?)
}

pub fn connect(
    call: &Call,
    kernel: fn(&dyn Backend, &MaskTensor, &MaskTensor) -> Result<MaskTensor, KernelError>,
) -> Result<Array> {
    let both = aligned(call.backend, &[call.input(0)?, call.input(1)?])?;
    mask(&both[0], kernel(call.backend, &both[0].bools()?, &both[1].bools()?)?)
}

pub fn xor(call: &Call) -> Result<Array> {
    connect(call, |on, a, b| on.select(a, &on.logical_not(b), b))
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
    let (on, x) = (call.backend, call.input(0)?);
    let detected = |name, infinity| -> Result<_> {
        // Nothing equals NaN.
        let sought = if call.attributes.flag(name, true)? { infinity } else { f32::NAN };
        Ok(on.compare(&x.floats()?, &Tensor::scalar(sought), Comparison::Equal)?)
    };
    let (low, high) = (
        detected("detect_negative", f32::NEG_INFINITY)?,
        detected("detect_positive", f32::INFINITY)?,
    );
    mask(x, on.logical_or(&low, &high)?)
}

pub fn select(call: &Call) -> Result<Array> {
    let on = call.backend;
    let all = aligned(on, &[call.input(0)?, call.input(1)?, call.input(2)?])?;
    let condition = all[0].bools()?;
    Ok(all[1].holding(joined!(&all[1..], |choices| on.select(
        &condition,
        &choices[0],
        &choices[1]
    )?)))
}
