//! Contraction over any axes, as a batched matmul.

use super::cast::try_cast;
use super::complex::Parts;
use super::epilogue::GemmOptions;
use super::matmul::gemm;
use super::operation::{lengths, other_axes};
use super::{Operation, View};
use crate::error::Result;
use crate::plan::{Axis, DotKind, Layout};
use crate::tensor::{DType, Element, Shape, TypedTensor};

/// The axes of [`dot_general`](crate::TensorOps::dot_general), in pairs of `[lhs axis, rhs axis]`.
///
/// ```
/// let batched_matmul = samebits::DotDimensions::new().batch(0, 0).contracting(2, 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DotDimensions {
    /// They lead the result, in this order.
    pub batch: Vec<[usize; 2]>,
    /// They are summed over, with the last of them changing fastest.
    pub contracting: Vec<[usize; 2]>,
}

impl DotDimensions {
    /// None of either kind: an outer product.
    pub fn new() -> Self {
        Self::default()
    }

    /// With one more pair of batch axes.
    #[must_use]
    pub fn batch(mut self, lhs: usize, rhs: usize) -> Self {
        self.batch.push([lhs, rhs]);
        self
    }

    /// With one more pair of axes to sum over.
    #[must_use]
    pub fn contracting(mut self, lhs: usize, rhs: usize) -> Self {
        self.contracting.push([lhs, rhs]);
        self
    }

    /// One operand's batch, free and contracting axes.
    fn of(&self, op: Operation, side: usize, rank: usize) -> Result<[Shape; 3]> {
        let [batch, summed] = [&self.batch, &self.contracting]
            .map(|pairs| pairs.iter().map(|pair| pair[side]).collect::<Shape>());
        let named = [&batch[..], &summed].concat();
        op.expect_axes("dimensions", &named, rank)?;
        Ok([batch, other_axes(rank, &named), summed])
    }
}

/// `[batch…, rows, columns]`, copied only if no stride can walk the rows or the columns.
fn matrices<T: Element>(
    op: Operation,
    tensor: &TypedTensor<T>,
    [batch, rows, columns]: [&[usize]; 3],
) -> Result<View> {
    let view = View::from(tensor);
    let merged = [rows, columns].map(|axes| view.layout.permuted(axes).coalesced());
    if let [[rows], [columns]] = merged.each_ref().map(|layout| &*layout.axes) {
        let axes =
            batch.iter().map(|&axis| view.layout.axes[axis]).chain::<[Axis; 2]>([*rows, *columns]);
        return Ok(View { layout: Layout::new(0, axes), ..view.clone() });
    }
    let mut shape = lengths(tensor.shape(), batch);
    shape.extend(merged.iter().map(Layout::count));
    Ok(View::shaped(&op.copy::<T>(view.permuted(&[batch, rows, columns].concat()))?, &shape))
}

/// `conjugated` is for the left operand and the right one.
pub fn dot_general<T: Element>(
    op: Operation,
    lhs: &TypedTensor<T>,
    rhs: &TypedTensor<T>,
    dimensions: &DotDimensions,
    conjugated: [bool; 2],
) -> Result<TypedTensor<T>> {
    if T::DTYPE == DType::I32 {
        // The low halves of wrapping 64-bit sums are the wrapping 32-bit ones.
        let [lhs, rhs] = [lhs, rhs].map(|operand| try_cast::<T, i64>(op, operand));
        return try_cast(op, &dot_general(op, &lhs?, &rhs?, dimensions, conjugated)?);
    }
    let [lhs_batch, rows, lhs_summed] = dimensions.of(op, 0, lhs.rank())?;
    let [rhs_batch, columns, rhs_summed] = dimensions.of(op, 1, rhs.rank())?;
    for &[left, right] in dimensions.batch.iter().chain(&dimensions.contracting) {
        let len = lhs.shape()[left];
        if rhs.shape()[right] != len {
            let expected = format_args!("{len} along axis {right}, as `lhs` has along axis {left}");
            return Err(op.wrong_shape("rhs", expected, rhs.shape()));
        }
    }
    let shape = [
        lengths(lhs.shape(), &lhs_batch),
        lengths(lhs.shape(), &rows),
        lengths(rhs.shape(), &columns),
    ]
    .concat();
    crate::tensor::element_count(op.name, &shape)?;
    let left = matrices(op, lhs, [&lhs_batch, &rows, &lhs_summed])?;
    let right = matrices(op, rhs, [&rhs_batch, &rhs_summed, &columns])?;
    let output = match T::DTYPE.is_complex() {
        true => complex_matmul::<T>(op, left, right, conjugated)?.reshape(shape)?,
        false => real_matmul::<T>(op, left, right)?.reshape(shape)?,
    };
    Ok(op.with_rule(output, &[Some(lhs.storage()), Some(rhs.storage())], |_| {
        let operands = [lhs.clone(), rhs.clone()];
        let axes = [[lhs_batch, rows, lhs_summed], [rhs_batch, columns, rhs_summed]];
        move |op, upstream, gradients| {
            (0..2).try_for_each(|side| {
                gradients.give(side, || {
                    gradient(op, upstream, side, &operands[1 - side], &axes, conjugated)
                })
            })
        }
    }))
}

/// One operand's gradient: `upstream` contracted with the other operand over that one's free axes.
/// `axes` are each operand's batch, free and contracting axes.
fn gradient<T: Element>(
    op: Operation,
    upstream: &TypedTensor<T>,
    side: usize,
    other: &TypedTensor<T>,
    axes: &[[Shape; 3]; 2],
    conjugated: [bool; 2],
) -> Result<TypedTensor<T>> {
    let [batch, free, summed] = &axes[side];
    let [other_batch, other_free, other_summed] = &axes[1 - side];
    let first_shared = batch.len() + if side == 0 { free.len() } else { 0 };
    let paired = |first: usize, axes: &Shape| (first..).zip(axes).map(|(a, &b)| [a, b]).collect();
    let dimensions = DotDimensions {
        batch: paired(0, other_batch),
        contracting: paired(first_shared, other_free),
    };
    let conjugated = [conjugated[side], conjugated[0] == conjugated[1]];
    let product = dot_general(op, upstream, other, &dimensions, conjugated)?;
    // The product ends with the contracting axes, in the order in which the other operand has them.
    let mut pairs: Vec<_> = other_summed.iter().zip(summed).collect();
    pairs.sort_unstable();
    let own: Shape =
        batch.iter().chain(free).chain(pairs.into_iter().map(|(_, axis)| axis)).copied().collect();
    if own.is_sorted() {
        return Ok(product);
    }
    let mut order: Shape = (0..own.len()).collect();
    order.sort_unstable_by_key(|&axis| own[axis]);
    op.copy(View::from(&product).permuted(&order))
}

fn real_matmul<T: Element>(op: Operation, lhs: View, rhs: View) -> Result<TypedTensor<T>> {
    let dot = match T::DTYPE {
        DType::F64 => DotKind::F64,
        DType::I64 => DotKind::I64,
        _ => DotKind::F32,
    };
    let mut shape = lhs.shape();
    shape[lhs.rank() - 1] = rhs.len(lhs.rank() - 1);
    gemm(op, lhs, rhs, &shape, GemmOptions { dot, ..GemmOptions::default() })
}

/// `(A + iB) Z = A Z + i B Z`. A real matrix times a complex one is a real GEMM with twice the columns.
fn complex_matmul<T: Element>(
    op: Operation,
    lhs: View,
    mut rhs: View,
    [conj_lhs, conj_rhs]: [bool; 2],
) -> Result<TypedTensor<T>> {
    let last = rhs.rank() - 1;
    if rhs.layout.axes[last].stride != 1 {
        rhs = View::from(&op.copy::<T>(rhs)?);
    }
    let [mut columns, _] = rhs.parts();
    columns.layout.axes[last] = Axis { len: 2 * rhs.len(last), stride: 1 };
    let mut shape = lhs.shape();
    shape[last] = rhs.len(last);
    let [by_real, by_imaginary] = lhs.parts().map(|part| -> Result<Parts> {
        let sums = real_matmul::<T::Part>(op, part, columns.clone())?;
        let sums = Parts::of(&TypedTensor::<T>::from_storage(&shape, sums.storage().clone()));
        Ok(if conj_rhs { sums.conj() } else { sums })
    });
    let Parts { re: ac, im: ad } = by_real?;
    let Parts { re: bc, im: bd } = by_imaginary?;
    let product = match conj_lhs {
        true => Parts { re: ac + bd, im: ad - bc },
        false => Parts { re: ac - bd, im: ad + bc },
    };
    product.store(op, &shape)
}
