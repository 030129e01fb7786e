//! Operators that read or change a shape, and leave the data where it is if they can.

use super::{Call, axes, axis};
use crate::data_type::DataType::Int64;
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

pub fn shape<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let shape = call.input(0)?.shape();
    let rank = shape.len() as i64;
    let end = |name, default| -> Result<usize> {
        let end = call.attributes.int_or(name, default)?;
        Ok(if end < 0 { end + rank } else { end }.clamp(0, rank) as usize)
    };
    let part = shape.get(end("start", 0)?..end("end", rank)?).unwrap_or_default();
    Ok(call.terms.table(&[part.len()], Int64, |axis| part[axis] as i64))
}

pub fn size<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    Ok(call.terms.number(call.input(0)?.len() as f64, Int64))
}

pub fn reshape<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.input(0)?;
    let wanted = call.required_list(1, "shape")?;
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
    Ok(call.term(0).reshape(&shape))
}

pub fn flatten<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.input(0)?;
    let cut = call.attributes.int_or("axis", 1)?;
    let shape = x.shape();
    let (outer, inner) =
        shape.split_at(if cut == x.rank() as i64 { x.rank() } else { axis(cut, x.rank())? });
    Ok(call.term(0).reshape(&[outer.iter().product(), inner.iter().product()]))
}

pub fn squeeze<'a>(call: &Call<'a>) -> Result<Term<'a>> {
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
    Ok(call.term(0).squeeze(&removed))
}

pub fn unsqueeze<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.input(0)?;
    let numbers = call.required_list(1, "axes")?;
    let mut added = axes(&numbers, limits::RANK.check((x.rank() + numbers.len()) as u128)?)?;
    added.sort_unstable();
    let mut shape = x.shape();
    added.into_iter().for_each(|axis| shape.insert(axis, 1));
    Ok(call.term(0).reshape(&shape))
}

pub fn transpose<'a>(call: &Call<'a>) -> Result<Term<'a>> {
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
    Ok(call.term(0).transpose(&permutation))
}
