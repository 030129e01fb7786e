//! Operators that make a tensor from nothing but numbers.

use super::Call;
use crate::array::{Array, lengths};
use crate::data_type::DataType::{Float32, Float64, Int64};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

pub fn constant<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let attributes = &call.attributes;
    let terms = call.terms;
    Ok(if let Some(tensor) = attributes.tensor("value")? {
        terms.of(tensor)
    } else if let Some(tensor) = attributes.tensor("sparse_value")? {
        terms.of(tensor)
    } else if let Some(&value) = attributes.float("value_float")? {
        terms.number(value.into(), Float32)
    } else if let Some(values) = attributes.floats("value_floats")? {
        terms.table(&[values.len()], Float32, |index| values[index])
    } else if let Some(&value) = attributes.int("value_int")? {
        terms.of(&Array::integer(value, Int64))
    } else {
        let values = attributes.ints("value_ints")?.ok_or_else(|| invalid!("it has no value"))?;
        terms.table(&[values.len()], Int64, |index| values[index])
    })
}

pub fn of_shape<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let value = call
        .attributes
        .tensor("value")?
        .map_or_else(|| call.terms.number(0.0, Float32), |value| call.terms.of(value));
    Ok(value.reshape(&[]).broadcast(&lengths(&call.input(0)?.read_longs()?, "a shape")?))
}

pub fn range<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    // The 16-bit floats that it concerns are always computed in `f32`.
    call.attributes.have_no_effect(&["stash_type"]);
    let data_type = call.input(0)?.data_type;
    let missing = || invalid!("it needs a start, a limit and a step");
    if data_type.is_float() {
        let [start, limit, step] = [0, 1, 2].map(|index| call.double(index)?.ok_or_else(missing));
        let start = start?;
        let step = step?;
        let count = ((limit? - start) / step).ceil();
        require!(step != 0.0 && !count.is_nan(), "it cannot go from {start} by steps of {step}");
        let shape = [limits::HOST_LIST.check(count as u128)?];
        return Ok(match data_type {
            Float64 => call.terms.table(&shape, data_type, |index| start + index as f64 * step),
            _ => call
                .terms
                .table(&shape, data_type, |index| start as f32 + index as f32 * step as f32),
        });
    }
    let [start, limit, step] =
        [0, 1, 2].map(|index| call.long(index)?.map(i128::from).ok_or_else(missing));
    let start = start?;
    let step = step?;
    require!(step != 0, "it cannot go from {start} by steps of 0");
    let distance = ((limit? - start) * step.signum()).max(0).unsigned_abs();
    let count = limits::HOST_LIST.check(distance.div_ceil(step.unsigned_abs()))?;
    Ok(call
        .terms
        .table(&[count], Int64, |index| (start + index as i128 * step) as i64)
        .cast(data_type))
}

pub fn eye_like<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let [rows, columns] = call.term(0).dims("a matrix")?;
    let data_type = call.attributes.data_type("dtype")?.unwrap_or(call.input(0)?.data_type);
    let diagonals = call.terms.iota(columns, 0) - call.terms.iota(rows, 1);
    Ok(diagonals.cast(Int64).equal(call.attributes.int_or("k", 0)?).cast(data_type))
}
