//! Operators that read or change a shape, and leave the data where it is if they can.

use samebits::MaskTensor;

use super::{Call, axes, axis};
use crate::array::Array;
use crate::attributes::missing;
use crate::data_type::DataType;
use crate::error::{Result, invalid, require};
use crate::limits;

pub fn identity(call: &Call) -> Result<Array> {
    call.input(0).cloned()
}

pub fn dropout(call: &Call) -> Result<Vec<Array>> {
    let is_training = match call.optional(2) {
        Some(mode) => mode.bools()?.try_data()?.contains(&true),
        None => false,
    };
    require!(
        !is_training || call.float(1)? == Some(0.0),
        "training mode is not supported; call eval() before exporting"
    );
    let mut results = vec![identity(call)?];
    if call.needs_output(1) {
        let kept = Array::new(MaskTensor::scalar(true), DataType::Bool);
        results.push(kept.broadcast_to(call.backend, &results[0].shape())?);
    }
    Ok(results)
}

pub fn shape(call: &Call) -> Result<Array> {
    let shape = call.input(0)?.shape();
    let rank = shape.len() as i64;
    let end = |name, default| -> Result<usize> {
        let end = call.attributes.int_or(name, default)?;
        Ok(if end < 0 { end + rank } else { end }.clamp(0, rank) as usize)
    };
    let part = shape.get(end("start", 0)?..end("end", rank)?).unwrap_or_default();
    Array::from_longs(&[part.len()], part.iter().map(|&len| len as i64).collect())
}

pub fn size(call: &Call) -> Result<Array> {
    Array::from_longs(&[], vec![call.input(0)?.len() as i64])
}

pub fn reshape(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let wanted = call.input(1)?.read_longs()?;
    limits::RANK.check(wanted.len() as u128)?;
    let own = x.shape();
    let keeps_zeros = call.attributes.flag("allowzero", false)?;
    let refusal = || invalid!("shape {own:?} cannot be reshaped to {wanted:?}");
    let open = wanted.iter().position(|&len| len == -1);
    let length = |(axis, &len): (usize, &i64)| match len {
        0 if !keeps_zeros => own.get(axis).copied(),
        _ if open == Some(axis) => Some(1),
        _ => len.try_into().ok(),
    };
    let mut shape: Vec<_> =
        wanted.iter().enumerate().map(length).collect::<Option<_>>().ok_or_else(refusal)?;
    if let Some(axis) = open {
        let others = limits::ELEMENTS.check_shape(&shape)?;
        shape[axis] = x
            .len()
            .checked_div(others)
            .filter(|len| len * others == x.len())
            .ok_or_else(refusal)?;
    }
    x.reshaped(call.backend, &shape)
}

pub fn flatten(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let cut = call.attributes.int_or("axis", 1)?;
    let shape = x.shape();
    let (outer, inner) =
        shape.split_at(if cut == x.rank() as i64 { x.rank() } else { axis(cut, x.rank())? });
    x.reshaped(call.backend, &[outer.iter().product(), inner.iter().product()])
}

pub fn squeeze(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let shape = call.input(0)?.shape();
    let removed = match call.list(1, "axes")? {
        Some(numbers) => axes(&numbers, x.rank())?,
        None => (0..x.rank()).filter(|&axis| shape[axis] == 1).collect(),
    };
    require!(
        removed.iter().all(|&axis| shape[axis] == 1),
        "axes {removed:?} of shape {shape:?} are not all of length 1"
    );
    squeezed(call, x, &removed)
}

/// Removes these axes, which are of length 1.
pub fn squeezed(call: &Call, x: &Array, removed: &[usize]) -> Result<Array> {
    let kept = x.shape().into_iter().enumerate().filter(|(axis, _)| !removed.contains(axis));
    x.reshaped(call.backend, &kept.map(|(_, len)| len).collect::<Vec<_>>())
}

pub fn unsqueeze(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let numbers = call.list(1, "axes")?.ok_or_else(|| missing("axes"))?;
    let mut added = axes(&numbers, limits::RANK.check((x.rank() + numbers.len()) as u128)?)?;
    added.sort_unstable();
    let mut shape = x.shape();
    added.into_iter().for_each(|axis| shape.insert(axis, 1));
    x.reshaped(call.backend, &shape)
}

pub fn transpose(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let permutation = match call.attributes.ints("perm")? {
        Some(numbers) => axes(numbers, x.rank())?,
        None => (0..x.rank()).rev().collect(),
    };
    require!(
        permutation.len() == x.rank(),
        "`perm` {permutation:?} does not suit shape {:?}",
        x.shape()
    );
    Ok(x.transposed(&permutation))
}
