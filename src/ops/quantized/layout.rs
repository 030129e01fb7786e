//! Moving codes. Each operation finds the largest blocks that still lie within the old ones.

use super::{Grid, packed};
use crate::error::Result;
use crate::ops::indexing::checked_selection;
use crate::ops::structure::{permuted, reversed, sliced};
use crate::ops::table::take;
use crate::ops::{Operation, View};
use crate::plan::{Axis, Layout, gcd};
use crate::tensor::{
    ByteTensor, IndexTensor, QuantizedTensor, Shape, WHOLE_AXIS, Width, element_count, expect_count,
};

fn with_codes(input: &QuantizedTensor, bytes: ByteTensor, grid: Grid) -> Result<QuantizedTensor> {
    let shape = grid.shape.clone();
    let bytes = bytes.reshape([bytes.len()])?;
    Ok(QuantizedTensor { shape, bytes, params: grid.into_params(input.params.code_type)? })
}

/// The codes in `view`. `side` gives the blocks' new side along an axis from the old grid.
fn moved(
    op: Operation,
    input: &QuantizedTensor,
    view: View,
    side: impl Fn(&Grid, usize) -> usize,
) -> Result<QuantizedTensor> {
    let grid = Grid::of(op, input)?;
    let layout = view.layout.clone();
    let bytes = match view.width {
        Width::Bits8 => op.copy(view)?,
        width => op.map_packed(&view.shape(), width, &view.into())?,
    };
    let block = (0..layout.axes.len()).map(|axis| side(&grid, axis)).collect();
    with_codes(input, bytes, grid.moved(op, &layout, block)?)
}

pub fn reshape(op: Operation, input: &QuantizedTensor, shape: &[usize]) -> Result<QuantizedTensor> {
    expect_count(op.name, shape, input.len())?;
    let grid = Grid::of(op, input)?;
    let old = Layout::contiguous(input.shape());
    let new = Layout::contiguous(shape);
    let side = |new: &Axis| {
        let cut = old
            .axes
            .iter()
            .zip(&grid.block)
            .filter(|&(_, &side)| side != WHOLE_AXIS && !input.is_empty());
        let limits = cut.filter_map(|(old, &side)| longest_run(*new, *old, side));
        limits.reduce(gcd).unwrap_or(WHOLE_AXIS)
    };
    let block: Shape = new.axes.iter().map(side).collect();
    with_codes(input, input.bytes.clone(), grid.moved(op, &new, block)?)
}

/// The longest block along `new` that never straddles two blocks of `side` along `old`, both being
/// axes of the same row-major values. `None` if all of `new` lies within one.
fn longest_run(new: Axis, old: Axis, side: usize) -> Option<usize> {
    if new == old {
        return Some(side);
    }
    let step = new.stride as usize;
    let old_step = old.stride as usize;
    if step.is_multiple_of(old_step * old.len) {
        return None;
    }
    let shared = old_step * gcd(side, old.len);
    let run = if shared.is_multiple_of(step) { gcd(shared / step, new.len) } else { 1 };
    (run < new.len).then_some(run)
}

pub fn expand(op: Operation, input: &QuantizedTensor, shape: &[usize]) -> Result<QuantizedTensor> {
    op.expect_stretches("input", input.shape(), shape)?;
    element_count(op.name, shape)?;
    let added = shape.len() - input.rank();
    moved(op, input, packed(input, input.shape()).broadcast(shape), |grid, axis| {
        axis.checked_sub(added).map_or(WHOLE_AXIS, |axis| grid.block[axis])
    })
}

pub fn permute(op: Operation, input: &QuantizedTensor, order: &[usize]) -> Result<QuantizedTensor> {
    moved(op, input, permuted(op, packed(input, input.shape()), order)?, |grid, axis| {
        grid.block[order[axis]]
    })
}

pub fn swap_axes(
    op: Operation,
    input: &QuantizedTensor,
    first: usize,
    second: usize,
) -> Result<QuantizedTensor> {
    op.expect_axis("first", first, input.rank())?;
    op.expect_axis("second", second, input.rank())?;
    let mut order: Shape = (0..input.rank()).collect();
    order.swap(first, second);
    permute(op, input, &order)
}

pub fn flip(op: Operation, input: &QuantizedTensor, axes: &[usize]) -> Result<QuantizedTensor> {
    moved(op, input, reversed(op, packed(input, input.shape()), axes)?, |grid, axis| {
        let side = grid.block[axis];
        if axes.contains(&axis) { flipped_side(side, grid.shape[axis]) } else { side }
    })
}

/// The blocks' side once an axis of `len` is reversed, which brings a short last block to the front.
fn flipped_side(side: usize, len: usize) -> usize {
    if side >= len { WHOLE_AXIS } else { gcd(side, len) }
}

/// A slice, whose `flipped` axes are then reversed.
pub fn slice(
    op: Operation,
    input: &QuantizedTensor,
    ranges: [&[usize]; 3],
    flipped: &[usize],
) -> Result<QuantizedTensor> {
    let view = reversed(op, sliced(op, packed(input, input.shape()), ranges)?, flipped)?;
    let shape = view.shape();
    moved(op, input, view, |grid, axis| {
        let side = grid.block[axis];
        let [start, limit, stride] = ranges.map(|range| range[axis]);
        let side = match side.is_multiple_of(stride) {
            _ if start / side == limit.saturating_sub(1) / side => WHOLE_AXIS,
            true => gcd(side / stride, start / stride),
            false => 1,
        };
        if flipped.contains(&axis) { flipped_side(side, shape[axis]) } else { side }
    })
}

pub fn signed_slice(
    op: Operation,
    input: &QuantizedTensor,
    [starts, limits]: [&[usize]; 2],
    strides: &[isize],
) -> Result<QuantizedTensor> {
    op.expect_per_axis("starts", starts, input.shape())?;
    op.expect_per_axis("strides", strides, input.shape())?;
    op.require(!strides.contains(&0), "strides", "no zeros", format_args!("{strides:?}"))?;
    let distances: Shape = strides.iter().map(|stride| stride.unsigned_abs()).collect();
    let flipped: Shape = (0..strides.len()).filter(|&axis| strides[axis] < 0).collect();
    // A walk down from the limit may stop short of the start. Bad ranges are left for `slice` to refuse.
    let mut lowest = Shape::from(starts);
    for ((start, &limit), &stride) in lowest.iter_mut().zip(limits).zip(strides) {
        if stride < 0 && *start < limit {
            *start += (limit - 1 - *start) % stride.unsigned_abs();
        }
    }
    slice(op, input, [&lowest, limits, &distances], &flipped)
}

pub fn select(
    op: Operation,
    input: &QuantizedTensor,
    axis: usize,
    indices: &IndexTensor,
) -> Result<QuantizedTensor> {
    let [len] = op.dims_of("indices", indices.shape(), "[count]")?;
    let indices = &checked_selection(op, input.shape(), axis, indices)?;
    let mut grid = Grid::of(op, input)?.refined(op, axis, 1)?;
    match grid.block[axis] {
        WHOLE_AXIS => grid.shape[axis] = len,
        _ => grid = grid.taken(op, axis, indices, [len, 1])?,
    }
    // Rows of whole bytes move as they are, as an embedding's do. Other codes take a byte each to move.
    let view = packed(input, input.shape());
    let row_len = input.shape()[axis + 1..].iter().product::<usize>();
    let width = view.width;
    if (row_len % 8 * width.bits()).is_multiple_of(8) {
        let rows =
            input.bytes.reshape([&input.shape()[..=axis], &[width.bytes(row_len)]].concat())?;
        return with_codes(input, take(op, &rows, axis, indices)?, grid);
    }
    let chosen = &take::<u8>(op, &op.map(input.shape(), &view.into())?, axis, indices)?;
    with_codes(input, op.map_packed(chosen.shape(), width, &chosen.into())?, grid)
}
