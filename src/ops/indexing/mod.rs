//! Reading and writing at places that a tensor names.

mod gradient;
mod options;
mod windows;

use gradient::Scattered;
pub use options::{IndexDimensions, ScatterMode};
use windows::Windows;

use super::number::by_type;
use super::reduce::Extreme;
use super::table::{checked_indices, take};
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{ReduceOp, Update};
use crate::tensor::{Element, IndexTensor, Shape, TypedTensor};

fn expect_fit(
    op: Operation,
    argument: &'static str,
    sizes: &[usize],
    operand: &[usize],
) -> Result<()> {
    op.expect_per_axis(argument, sizes, operand)?;
    let fits = sizes.iter().zip(operand).all(|(size, len)| size <= len);
    op.require(
        fits,
        argument,
        format_args!("a window within {operand:?}"),
        format_args!("{sizes:?}"),
    )
}

/// The indices of a selection along `axis` of `shape`, refused if out of range.
pub(super) fn checked_selection(
    op: Operation,
    shape: &[usize],
    axis: usize,
    indices: &IndexTensor,
) -> Result<IndexTensor> {
    op.expect_axis("axis", axis, shape.len())?;
    op.expect_indexable("input", shape[axis], "values along the axis")?;
    checked_indices(op, "indices", indices, shape[axis], false)
}

pub fn index_select<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axis: usize,
    indices: &IndexTensor,
) -> Result<TypedTensor<T>> {
    take(op, input, axis, &checked_selection(op, input.shape(), axis, indices)?)
}

pub fn gather<T: Element>(
    op: Operation,
    operand: &TypedTensor<T>,
    indices: &IndexTensor,
    dimensions: &IndexDimensions,
    sizes: &[usize],
) -> Result<TypedTensor<T>> {
    let windows = Windows::new(op, operand.shape(), indices, dimensions)?;
    op.expect_per_axis("slice_sizes", sizes, operand.shape())?;
    for axis in (0..sizes.len()).filter(|axis| !windows.spanned.contains(axis)) {
        let expected = format_args!("1 for axis {axis}, which a window lacks");
        op.require(sizes[axis] == 1, "slice_sizes", expected, sizes[axis])?;
    }
    expect_room(op, "slice_sizes", sizes, operand.shape(), &windows)?;
    let (table, extents) = windows.table(op, "indices", sizes)?;
    table.gather(op, operand, extents, &windows.shape(sizes))
}

/// As [`expect_fit`], but where nothing moves, an empty axis need not hold its one element.
fn expect_room(
    op: Operation,
    argument: &'static str,
    sizes: &[usize],
    operand: &[usize],
    windows: &Windows,
) -> Result<()> {
    let is_idle = windows.shape(sizes).contains(&0);
    let needed =
        |axis: usize| if is_idle && !windows.spanned.contains(&axis) { 0 } else { sizes[axis] };
    expect_fit(op, argument, &(0..sizes.len()).map(needed).collect::<Shape>(), operand)
}

pub fn scatter<T: Element>(
    op: Operation,
    operand: &TypedTensor<T>,
    indices: &IndexTensor,
    updates: &TypedTensor<T>,
    dimensions: &IndexDimensions,
    mode: ScatterMode,
) -> Result<TypedTensor<T>> {
    let windows = Windows::new(op, operand.shape(), indices, dimensions)?;
    if updates.rank() != windows.rank() {
        return Err(op.wrong_shape(
            "updates",
            format_args!("rank {}", windows.rank()),
            updates.shape(),
        ));
    }
    let mut sizes = Shape::from_elem(1, operand.rank());
    for (&axis, &own) in dimensions.window_axes.iter().zip(&windows.spanned) {
        sizes[own] = updates.shape()[axis];
    }
    op.expect_shape("updates", updates, &windows.shape(&sizes))?;
    expect_room(op, "updates", &sizes, operand.shape(), &windows)?;
    let update = match mode {
        ScatterMode::Replace => Update::Replace,
        ScatterMode::Add => Update::Combine(by_type::<T, _>(ReduceOp::Sum, ReduceOp::IntSum)),
        ScatterMode::Multiply if T::DTYPE.is_complex() => Update::ComplexProduct,
        ScatterMode::Multiply => {
            Update::Combine(by_type::<T, _>(ReduceOp::Product, ReduceOp::IntProduct))
        }
        ScatterMode::Min | ScatterMode::Max if T::DTYPE.is_complex() => {
            return Err(op.unsupported::<T>("operand", "real numbers, for a minimum or a maximum"));
        }
        ScatterMode::Min => Update::Combine(Extreme::Smallest.reduce_op::<T>()),
        ScatterMode::Max => Update::Combine(Extreme::Largest.reduce_op::<T>()),
    };
    let (table, extents) = windows.table(op, "indices", &sizes)?;
    let output = table.update(op, updates, extents, operand.shape(), Some(operand), update)?;
    if matches!(update, Update::ComplexProduct) {
        return Ok(output);
    }
    Ok(op.with_rule(output, &[Some(operand.storage()), Some(updates.storage())], |output| {
        let tensors = [operand.clone(), updates.clone()];
        let scattered = Scattered { table, extents, mode, tensors, output };
        move |op, upstream, gradients| gradients.give_all(scattered.gradients(op, upstream)?)
    }))
}

/// `starts` moved so that a window of `sizes` fits, and the dimensions of that one window.
fn one_window(
    op: Operation,
    operand: &[usize],
    starts: &IndexTensor,
    (argument, sizes): (&'static str, &[usize]),
) -> Result<(IndexTensor, IndexDimensions)> {
    op.expect_shape("starts", starts, &[operand.len()])?;
    expect_fit(op, argument, sizes, operand)?;
    op.expect_indexable(
        "operand",
        operand.iter().copied().max().unwrap_or(0),
        "values along an axis",
    )?;
    let room = operand.iter().zip(sizes).map(|(len, size)| (len - size) as i32).collect();
    let starts = Expr::from(starts)
        .int_maximum(0)
        .int_minimum(&IndexTensor::from_vec([operand.len()], room)?);
    let all: Vec<usize> = (0..operand.len()).collect();
    Ok((
        op.map(&[operand.len()], &starts)?,
        IndexDimensions::new().window_axes(all.clone()).indexed_axes(all),
    ))
}

pub fn dynamic_slice<T: Element>(
    op: Operation,
    operand: &TypedTensor<T>,
    starts: &IndexTensor,
    sizes: &[usize],
) -> Result<TypedTensor<T>> {
    let (starts, dimensions) = one_window(op, operand.shape(), starts, ("sizes", sizes))?;
    gather(op, operand, &starts, &dimensions, sizes)
}

pub fn dynamic_update_slice<T: Element>(
    op: Operation,
    operand: &TypedTensor<T>,
    update: &TypedTensor<T>,
    starts: &IndexTensor,
) -> Result<TypedTensor<T>> {
    let (starts, dimensions) = one_window(op, operand.shape(), starts, ("update", update.shape()))?;
    if T::WIDTH.bits() >= 32 {
        return scatter(op, operand, &starts, update, &dimensions, ScatterMode::Replace);
    }
    // A scatter moves whole lanes, so narrower elements are widened for it.
    let [operand, update] =
        [operand, update].map(|tensor| op.map::<i32>(tensor.shape(), &tensor.into()));
    let words = scatter(op, &operand?, &starts, &update?, &dimensions, ScatterMode::Replace)?;
    op.map(words.shape(), &(&words).into())
}
