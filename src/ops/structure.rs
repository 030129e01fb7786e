//! Moving the elements of a tensor of any type.

use super::operation::{lengths, other_axes};
use super::{Expr, Operation, View, complex};
use crate::error::Result;
use crate::plan::{Axis, Layout};
use crate::tensor::{Element, Shape, TypedTensor, element_count};

pub(super) fn permuted(op: Operation, view: View, order: &[usize]) -> Result<View> {
    let rank = view.rank();
    let complete = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
    let expected = format_args!("each of the {rank} axes once");
    op.require(complete, "order", expected, format_args!("{order:?}"))?;
    Ok(view.permuted(order))
}

pub fn permute<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    order: &[usize],
) -> Result<TypedTensor<T>> {
    op.copy(permuted(op, input.into(), order)?)
}

pub(super) fn reversed(op: Operation, view: View, axes: &[usize]) -> Result<View> {
    op.expect_axes("axes", axes, view.rank())?;
    Ok(axes.iter().fold(view, |view, &axis| view.reversed(axis)))
}

pub fn reverse<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: &[usize],
) -> Result<TypedTensor<T>> {
    op.copy(reversed(op, input.into(), axes)?)
}

pub fn broadcast_in_dim<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    shape: &[usize],
    axes: &[usize],
) -> Result<TypedTensor<T>> {
    op.expect_per_axis("axes", axes, input.shape())?;
    op.expect_axes("axes", axes, shape.len())?;
    let mut view = View::from(input);
    let own = std::mem::replace(&mut view.layout, Layout::new(0, shape.iter().map(|_| Axis::UNIT)));
    for (&axis, own) in axes.iter().zip(own.axes) {
        view.layout.axes[axis] = own;
    }
    if op.expect_stretches("input", &view.shape(), shape).is_err() {
        let expected = format_args!("lengths of 1 or else {:?}", lengths(shape, axes));
        return Err(op.wrong_shape("input", expected, input.shape()));
    }
    op.copy(view.broadcast(shape))
}

/// A diagonal of the matrices along `axes`, after the layout's other axes.
fn diagonal_of(layout: &Layout, axes: [usize; 2], offset: isize) -> Layout {
    let [down, across] = axes.map(|axis| layout.axes[axis]);
    let row = offset.min(0).unsigned_abs().min(down.len);
    let column = offset.max(0).unsigned_abs().min(across.len);
    let len = (down.len - row).min(across.len - column);
    let corner = layout.clone().sliced(axes[0], row, len, 1).sliced(axes[1], column, len, 1);
    let mut diagonal = corner.permuted(&other_axes(layout.axes.len(), &axes));
    diagonal.axes.push(Axis { len, stride: down.stride + across.stride });
    diagonal
}

pub fn extract_diagonal<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: [usize; 2],
    offset: isize,
) -> Result<TypedTensor<T>> {
    op.expect_axes("axes", &axes, input.rank())?;
    let view = View::from(input);
    op.copy(View { layout: diagonal_of(&view.layout, axes, offset), ..view })
}

pub fn embed_diagonal<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axes: [usize; 2],
    offset: isize,
) -> Result<TypedTensor<T>> {
    let (len, leading) =
        input.shape().split_last().ok_or_else(|| op.wrong_shape("input", "rank 1 or more", &[]))?;
    op.expect_axes("axes", &axes, input.rank() + 1)?;
    let mut shape = Shape::from(leading);
    for axis in [axes[0].min(axes[1]), axes[0].max(axes[1])] {
        shape.insert(axis, len.saturating_add(offset.unsigned_abs()));
    }
    element_count(op.name, &shape)?;
    let whole = Layout::contiguous(&shape);
    let zeros = View::from(&TypedTensor::<T>::zeros([])?).broadcast(&shape);
    op.strided_copy(
        &shape,
        &[(zeros, whole.clone()), (input.into(), diagonal_of(&whole, axes, offset))],
    )
}

/// The side of a diagonal that [`triangle`] keeps.
#[derive(Clone, Copy)]
pub enum Triangle {
    Lower = 1,
    Upper = -1,
}

pub fn triangle<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    offset: isize,
    kept: Triangle,
) -> Result<TypedTensor<T>> {
    let shape @ &[.., rows, columns] = input.shape() else {
        return Err(op.wrong_shape("input", "rank 2 or more", input.shape()));
    };
    op.expect_indexable("input", rows.max(columns), "rows or columns")?;
    let rank = shape.len();
    let side = kept as isize;
    let distance = Expr::position(shape, &[(rank - 2, -side), (rank - 1, side)]);
    let limit = offset.clamp(-(rows as isize), columns as isize) * side;
    let is_outside = Expr::from(limit as i32).int_less(distance);
    let output = complex::each_part(op, shape, [input], |[x]| is_outside.select(0, x))?;
    Ok(op.with_gradient(output, input, |_| move |op, dy| triangle(op, dy, offset, kept)))
}

pub fn concatenate<T: Element>(
    op: Operation,
    inputs: &[&TypedTensor<T>],
    axis: usize,
) -> Result<TypedTensor<T>> {
    let first =
        inputs.first().ok_or_else(|| op.invalid("inputs", "a tensor or more", "none"))?.shape();
    op.expect_axis("axis", axis, first.len())?;
    for shape in inputs.iter().map(|input| input.shape()) {
        let agrees = |index: usize| index == axis || shape[index] == first[index];
        if shape.len() != first.len() || !(0..first.len()).all(agrees) {
            let expected = format_args!("the shape of the first, {first:?}, but for axis {axis}");
            return Err(op.wrong_shape("inputs", expected, shape));
        }
    }
    op.join(inputs.iter().map(|&input| input.into()).collect(), axis)
}

pub fn slice<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    ranges: [&[usize]; 3],
) -> Result<TypedTensor<T>> {
    op.copy(sliced(op, input.into(), ranges)?)
}

pub(super) fn sliced(
    op: Operation,
    mut view: View,
    [starts, limits, strides]: [&[usize]; 3],
) -> Result<View> {
    let shape = &view.shape();
    for (argument, numbers) in [("starts", starts), ("limits", limits), ("strides", strides)] {
        op.expect_per_axis(argument, numbers, shape)?;
    }
    for (axis, &len) in shape.iter().enumerate() {
        let start = starts[axis];
        let limit = limits[axis];
        let stride = strides[axis];
        op.require(limit <= len, "limits", format_args!("at most {len} for axis {axis}"), limit)?;
        op.require(
            start <= limit,
            "starts",
            format_args!("at most {limit} for axis {axis}"),
            start,
        )?;
        op.require(stride > 0, "strides", format_args!("at least 1 for axis {axis}"), stride)?;
        view.layout =
            view.layout.sliced(axis, start, (limit - start).div_ceil(stride), stride as isize);
    }
    Ok(view)
}
