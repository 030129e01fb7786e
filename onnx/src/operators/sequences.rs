//! Sequences and optionals. They only arrange arrays, and copy nothing.

use imbl::Vector;

use super::{Call, axis, movement};
use crate::array::{Array, Item, lengths};
use crate::attributes::missing;
use crate::data_type::DataType::{Bool, Int64};
use crate::error::{Result, invalid, require};
use crate::limits;

pub fn sequence<'a>(call: &Call<'a>, index: usize) -> Result<&'a Vector<Array>> {
    let Item::Sequence(arrays) = call.item(index)? else {
        return Err(invalid!("input {index} must be a sequence"));
    };
    Ok(arrays)
}

/// Input `index`, a position in a sequence of `len`, which must be below `end`. By default it is the last.
fn position(call: &Call, index: usize, len: usize, end: usize) -> Result<usize> {
    let number = call.long(index)?.unwrap_or(end as i64 - 1);
    let position = usize::try_from(if number < 0 { number + len as i64 } else { number });
    position
        .ok()
        .filter(|&position| position < end)
        .ok_or_else(|| invalid!("there is no position {number} in a sequence of {len}"))
}

pub fn construct(call: &Call) -> Result<Item> {
    // An empty sequence has the type of what is put in it.
    call.attributes.have_no_effect(&["dtype"]);
    (0..call.inputs.len())
        .map(|index| call.input(index).cloned())
        .collect::<Result<_>>()
        .map(Item::Sequence)
}

pub fn at(call: &Call) -> Result<Item> {
    let arrays = sequence(call, 0)?;
    call.input(1)?;
    Ok(Item::Tensor(arrays[position(call, 1, arrays.len(), arrays.len())?].clone()))
}

pub fn insert(call: &Call) -> Result<Item> {
    let mut arrays = sequence(call, 0)?.clone();
    let end = limits::ENTRIES.check(arrays.len() as u128 + 1)?;
    arrays.insert(position(call, 2, arrays.len(), end)?, call.input(1)?.clone());
    Ok(Item::Sequence(arrays))
}

pub fn erase(call: &Call) -> Result<Item> {
    let mut arrays = sequence(call, 0)?.clone();
    arrays.remove(position(call, 1, arrays.len(), arrays.len())?);
    Ok(Item::Sequence(arrays))
}

pub fn length(call: &Call) -> Result<Item> {
    Ok(Item::Tensor(Array::integer(sequence(call, 0)?.len() as i64, Int64)))
}

pub fn concat(call: &Call) -> Result<Item> {
    let arrays = sequence(call, 0)?;
    let rank = arrays.front().ok_or_else(|| invalid!("the sequence is empty"))?.rank();
    let parts: Vec<_> = arrays.iter().map(|array| call.terms.of(array)).collect();
    let number = *call.attributes.int("axis")?.ok_or_else(|| missing("axis"))?;
    let joined = match call.attributes.flag("new_axis", false)? {
        true => call.terms.stack(&parts, axis(number, rank + 1)?),
        false => call.terms.concat(&parts, axis(number, rank)?),
    };
    joined.array().map(Item::Tensor)
}

pub fn split(call: &Call) -> Result<Item> {
    let axis = call.axis(0, call.rank(0)?)?;
    let size = call.input(0)?.shape()[axis];
    let lens = match call.optional(1) {
        Some(lens) if lens.rank() > 0 => lengths(&lens.read_longs()?, "`split`")?,
        _ => {
            let each = call.count(1, Some(1))?;
            require!(each > 0, "parts cannot be of length 0");
            limits::ENTRIES.check(size.div_ceil(each) as u128)?;
            (0..size).step_by(each).map(|first| each.min(size - first)).collect()
        }
    };
    let squeezes = !call.attributes.flag("keepdims", true)? && call.optional(1).is_none();
    let parts = movement::parts(call.term(0), axis, &lens)?.into_iter();
    parts
        .map(|part| if squeezes { part.squeeze(&[axis]) } else { part }.array())
        .collect::<Result<_>>()
        .map(Item::Sequence)
}

pub fn optional(call: &Call) -> Result<Item> {
    call.attributes.have_no_effect(&["type"]);
    Ok(call.item(0).map_or(Item::Absent, Item::clone))
}

pub fn has_element(call: &Call) -> Result<Item> {
    let has_element = !matches!(call.item(0), Ok(Item::Absent) | Err(_));
    Ok(Item::Tensor(Array::integer(has_element.into(), Bool)))
}

pub fn element(call: &Call) -> Result<Item> {
    require!(!matches!(call.item(0)?, Item::Absent), "the optional is empty");
    call.item(0).cloned()
}
