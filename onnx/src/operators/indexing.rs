//! Gathers and scatters, and the operators that pick by a condition.

use samebits::{CumsumOptions, Extreme, ScatterMode};

use super::{Call, axis};
use crate::data_type::DataType::{Bool, Int32, Int64};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

pub fn gather<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let axis = call.axis(0, call.rank(0)?)?;
    let indices = call.input(1)?;
    if indices.rank() > 0 || !indices.is_folded() {
        return Ok(call.term(0).take(axis, call.term(1)));
    }
    let size = call.input(0)?.shape()[axis] as i64;
    let index = indices.read_longs()?[0];
    require!((-size..size).contains(&index), "there is no index {index} in an axis of {size}");
    Ok(call.term(0).at(axis, index.rem_euclid(size) as usize))
}

/// Applies the attribute `reduction`, given how to scatter updates into values.
fn reduced<'a>(
    call: &Call<'a>,
    scatter: impl Fn(Term<'a>, Term<'a>, ScatterMode) -> Term<'a>,
) -> Result<Term<'a>> {
    use ScatterMode::*;
    let modes = [
        ("none", Some(Replace)),
        ("add", Some(Add)),
        ("mul", Some(Multiply)),
        ("max", Some(Max)),
        ("min", Some(Min)),
        ("mean", None),
    ];
    let x = call.term(0);
    let updates = call.term(2);
    if let Some(mode) = call.attributes.choice("reduction", &modes)? {
        return Ok(scatter(x, updates, mode));
    }
    // The mean of each value and its updates. Integers round down.
    let wide = if x.data_type().is_float() { x.data_type() } else { Int64 };
    let counts = scatter(
        call.terms.filled(&x.shape()?, 1.0, wide),
        call.terms.filled(&updates.shape()?, 1.0, wide),
        Add,
    );
    let sums = scatter(x.cast(wide), updates.cast(wide), Add);
    Ok((if wide.is_float() { sums } else { sums - sums.modulo(counts) } / counts)
        .cast(x.data_type()))
}

pub fn scatter_nd<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    reduced(call, |x, updates, mode| x.scatter_nd(call.term(1), updates, mode))
}

pub fn scatter_elements<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let axis = call.axis(0, call.rank(0)?)?;
    reduced(call, |x, updates, mode| x.scatter_along(axis, call.term(1), updates, mode))
}

pub fn tensor_scatter<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let cache = call.input(0)?.shape();
    let shape = call.input(1)?.shape();
    let axis = call.axis(-2, cache.len())?;
    require!(
        axis > 0 && shape.len() == cache.len(),
        "shape {shape:?} cannot be written along axis {axis} of {cache:?}"
    );
    let mut places = call.terms.iota(shape[axis], shape.len() - 1 - axis).cast(Int64);
    if let Some(starts) = call.optional_term(2) {
        places = places + starts.with_trailing(shape.len() - 1);
    }
    if call.attributes.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places.modulo(cache[axis] as i64);
    }
    places.less(0).forbid("a write index is negative");
    Ok(call.term(0).scatter_along(
        axis,
        places.broadcast(&shape),
        call.term(1),
        ScatterMode::Replace,
    ))
}

pub fn one_hot<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let rank = call.rank(0)?;
    let axis = call.axis(-1, rank + 1)?;
    let depth = call
        .double(1)?
        .filter(|&depth| depth >= 0.0)
        .ok_or_else(|| invalid!("the depth is missing or negative"))? as usize;
    let indices = call.term(0).cast(Int64).unsqueeze(axis);
    let indices = if call.opset >= 11 {
        indices.less(0).select(indices + depth as i64, indices)
    } else {
        indices
    };
    let values = call.term(2).reshape(&[2]);
    Ok(indices.equal(call.terms.iota(depth, rank - axis)).select(values.at(0, 1), values.at(0, 0)))
}

pub fn non_zero<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let shape = call.input(0)?.shape();
    let mut places = call.term(0).cast(Bool).true_places();
    if shape.is_empty() || places.shape()? == [0] {
        return Ok(call.terms.filled(&[shape.len(), places.shape()?[0]], 0.0, Int64));
    }
    let mut rows = Vec::new();
    for &len in shape.iter().rev() {
        rows.insert(0, places % len as i64);
        places = places / len as i64;
    }
    Ok(call.terms.stack(&rows, 0).cast(Int64))
}

/// Input 0 and the attribute `axis`, or without that its elements in a row.
fn along_axis_or_flat<'a>(call: &Call<'a>) -> Result<(Term<'a>, usize)> {
    Ok(match call.attributes.int("axis")? {
        Some(&number) => (call.term(0), axis(number, call.rank(0)?)?),
        None => (call.term(0).flatten(), 0),
    })
}

pub fn compress<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (x, axis) = along_axis_or_flat(call)?;
    Ok(x.take(axis, call.term(1).true_places()))
}

fn sorting_order(keys: Term) -> Term {
    keys.compose(|shape| Ok(keys.top_k(shape[0], 0, Extreme::Smallest)[1]))
}

/// The inverse of a permutation.
fn ranks(order: Term) -> Term {
    order.compose(|shape| {
        Ok(order.scatter_along(0, order, order.terms.iota(shape[0], 0), ScatterMode::Replace))
    })
}

pub fn unique<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let terms = call.terms;
    let is_sorted = call.attributes.flag("sorted", true)?;
    let (x, axis) = along_axis_or_flat(call)?;
    let mut shape = x.shape()?;
    let len = shape.remove(axis);
    if len == 0 {
        return Ok([x].into_iter().chain([terms.filled(&[0], 0.0, Int64); 3]).collect());
    }
    let columns = limits::UNROLLED.check(shape.iter().product::<usize>() as u128)?;
    let rows = if x.data_type() == Bool { x.cast(Int32) } else { x }
        .move_axis(axis, 0)
        .reshape(&[len, columns]);
    // Stable sorts from the last column to the first leave the rows in lexicographic order.
    let order = (0..columns).rev().fold(terms.iota(len, 0), |order, column| {
        order.take(0, sorting_order(rows.at(1, column).take(0, order)))
    });
    let sorted = rows.take(0, order);
    let [earlier, later] = [0..len - 1, 1..len].map(|range| sorted.narrow(0, range));
    let differs = earlier.not_equal(later) & !(earlier.is_nan() & later.is_nan());
    let is_new = differs.max_over(&[1]).flatten().pad_axis(0, 1, 0, 1.0);
    let starts = is_new.true_places();
    let mut firsts = order.take(0, starts);
    let mut counts = starts.pad_axis(0, -1, 1, len as f64) - starts;
    let mut groups =
        (is_new.cast(Int32).cumsum(0, &CumsumOptions::new()) - 1).take(0, ranks(order));
    if !is_sorted {
        let by_appearance = sorting_order(firsts);
        [firsts, counts] = [firsts, counts].map(|list| list.take(0, by_appearance));
        groups = ranks(by_appearance).take(0, groups);
    }
    Ok(vec![x.take(axis, firsts), firsts.cast(Int64), groups.cast(Int64), counts.cast(Int64)])
}
