//! Reductions, and the other operators that run along an axis.

use samebits::{CumsumOptions, Extreme};

use super::{Call, axes, axis};
use crate::data_type::DataType::{Float64, Int64};
use crate::error::{Result, invalid};
use crate::term::Term;

pub fn reduce<'a>(
    call: &Call<'a>,
    reducer: fn(Term<'a>, &[usize]) -> Term<'a>,
) -> Result<Term<'a>> {
    let rank = call.rank(0)?;
    let mut axes = axes(&call.list(1, "axes")?.unwrap_or_default(), rank)?;
    if !call.attributes.flag("noop_with_empty_axes", false)? && axes.is_empty() {
        axes = (0..rank).collect();
    }
    apply_keepdims(call, reducer(call.term(0), &axes), &axes)
}

fn apply_keepdims<'a>(call: &Call, reduced: Term<'a>, axes: &[usize]) -> Result<Term<'a>> {
    Ok(if call.attributes.flag("keepdims", true)? { reduced } else { reduced.squeeze(axes) })
}

/// A function that only floats have. Of integers it is worked out in `f64`, and cut towards zero.
pub fn analytic<'a>(x: Term<'a>, function: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
    if x.data_type().is_float() {
        function(x)
    } else {
        function(x.exactly_as(Float64)).cast(x.data_type())
    }
}

pub fn l2<'a>(x: Term<'a>, axes: &[usize]) -> Term<'a> {
    analytic(x, |x| (x * x).sum(axes).sqrt())
}

pub fn log_sum_exp<'a>(x: Term<'a>, axes: &[usize]) -> Term<'a> {
    analytic(x, |x| {
        let largest = x.max_over(axes);
        let shift = largest.is_finite().select(largest, 0.0);
        (x - shift).exp().sum(axes).log() + shift
    })
}

pub fn arg_extreme<'a>(call: &Call<'a>, extreme: Extreme) -> Result<Term<'a>> {
    let x = call.term(0);
    let axis = call.axis(0, call.rank(0)?)?;
    let found = match call.attributes.flag("select_last_index", false)? {
        true => -x.reverse(&[axis]).arg_extreme(axis, extreme) + (x.shape()?[axis] as i64 - 1),
        false => x.arg_extreme(axis, extreme),
    };
    apply_keepdims(call, found.cast(Int64), &[axis])
}

pub fn top_k<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    // Where no order is asked for, the sorted one is as good as any.
    call.attributes.have_no_effect(&["sorted"]);
    let count =
        if call.opset < 10 { call.attributes.count("k", None)? } else { call.count(1, None)? };
    let extreme =
        if call.attributes.flag("largest", true)? { Extreme::Largest } else { Extreme::Smallest };
    let [values, places] = call.term(0).top_k(count, call.axis(-1, call.rank(0)?)?, extreme);
    Ok(vec![values, places.cast(Int64)])
}

fn running_axis(call: &Call) -> Result<usize> {
    axis(call.long(1)?.ok_or_else(|| invalid!("the axis is missing"))?, call.rank(0)?)
}

pub fn cumsum<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let options = CumsumOptions::new()
        .exclusive(call.attributes.flag("exclusive", false)?)
        .reverse(call.attributes.flag("reverse", false)?);
    Ok(call.term(0).cumsum(running_axis(call)?, &options))
}

/// `x` moved `distance` places along an axis, with `identity` in the gap.
fn shifted(x: Term, axis: usize, distance: usize, identity: f64) -> Term {
    x.pad_axis(axis, distance as isize, -(distance as isize), identity)
}

/// Hillis and Steele's scan: in round `i`, each value takes in the one `2ⁱ` places before it.
fn scan<'a>(
    x: Term<'a>,
    axis: usize,
    identity: f64,
    combine: fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Term<'a> {
    x.compose(|shape| {
        let distances =
            (0..).map(|round| 1 << round).take_while(|&distance| distance < shape[axis]);
        Ok(distances.fold(x, |x, distance| combine(shifted(x, axis, distance, identity), x)))
    })
}

pub fn cumprod<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let axis = running_axis(call)?;
    let reversed = if call.attributes.flag("reverse", false)? { vec![axis] } else { Vec::new() };
    let lag =
        usize::from(call.attributes.flag("exclusive", false)?).min(call.input(0)?.shape()[axis]);
    Ok(scan(shifted(call.term(0).reverse(&reversed), axis, lag, 1.0), axis, 1.0, |a, b| a * b)
        .reverse(&reversed))
}

pub fn log_cumsum_exp<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    Ok(scan(call.term(0), call.axis(0, call.rank(0)?)?, f64::NEG_INFINITY, |a, b| {
        let larger = a.max(b);
        larger.is_finite().select(larger + (a.min(b) - larger).exp().log1p(), larger)
    }))
}
