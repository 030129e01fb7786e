//! Turning index vectors and a window's shape into a table of the operand's rows.

use super::IndexDimensions;
use crate::error::Result;
use crate::ops::operation::{lengths, other_axes};
use crate::ops::table::{Table, checked_indices};
use crate::ops::{Expr, Operation, View};
use crate::plan::{Axis, Layout};
use crate::tensor::{IndexTensor, Shape, element_count};

/// Dimension numbers that agree with an operand and its indices.
pub struct Windows<'a> {
    dimensions: &'a IndexDimensions,
    operand: &'a [usize],
    /// With an axis for the index vector, at `vector_axis`.
    indices: View,
    vector_axis: usize,
    /// The operand's axes that a window has an axis for.
    pub spanned: Shape,
}

impl<'a> Windows<'a> {
    pub fn new(
        op: Operation,
        operand: &'a [usize],
        indices: &IndexTensor,
        dimensions: &'a IndexDimensions,
    ) -> Result<Self> {
        let IndexDimensions { window_axes, collapsed_axes, indexed_axes, index_vector_axis, batch } =
            dimensions;
        op.expect_indexable("operand", operand.iter().product(), "elements")?;
        let vector_axis = index_vector_axis.unwrap_or(indices.rank().saturating_sub(1));
        let expected = format_args!("at most the indices' rank, {}", indices.rank());
        op.require(vector_axis <= indices.rank(), "index_vector_axis", expected, vector_axis)?;
        let mut shape = Shape::from(indices.shape());
        shape.extend((vector_axis == indices.rank()).then_some(1));
        let expected =
            format_args!("an axis for each of an index vector's {} entries", shape[vector_axis]);
        op.require(
            indexed_axes.len() == shape[vector_axis],
            "indexed_axes",
            expected,
            format_args!("{indexed_axes:?}"),
        )?;

        let [in_operand, in_indices] =
            [0, 1].map(|side| batch.iter().map(|pair| pair[side]).collect::<Shape>());
        op.expect_axes("batch", &in_operand, operand.len())?;
        op.expect_axes("batch", &[&in_indices[..], &[vector_axis]].concat(), shape.len())?;
        let own = lengths(operand, &in_operand);
        let theirs = lengths(&shape, &in_indices);
        op.require(
            own == theirs,
            "batch",
            format_args!("the operand's lengths, {own:?}"),
            format_args!("{theirs:?}"),
        )?;
        op.expect_axes("indexed_axes", &[indexed_axes, &in_operand[..]].concat(), operand.len())?;
        let dropped = [collapsed_axes, &in_operand[..]].concat();
        op.expect_axes("collapsed_axes", &dropped, operand.len())?;

        let spanned = other_axes(operand.len(), &dropped);
        op.expect_axes("window_axes", window_axes, shape.len() - 1 + window_axes.len())?;
        let expected = format_args!("ascending axes, one for each of the operand's {spanned:?}");
        let suits = window_axes.len() == spanned.len() && window_axes.is_sorted();
        op.require(suits, "window_axes", expected, format_args!("{window_axes:?}"))?;
        Ok(Self {
            dimensions,
            operand,
            indices: View::shaped(indices, &shape),
            vector_axis,
            spanned,
        })
    }

    /// The rank of a gather's result or of a scatter's updates.
    pub fn rank(&self) -> usize {
        self.indices.rank() - 1 + self.spanned.len()
    }

    /// The shape of a gather's result or of a scatter's updates, for a window of `sizes`.
    pub fn shape(&self, sizes: &[usize]) -> Shape {
        let mut shape = self.indices.shape();
        shape.remove(self.vector_axis);
        for (&axis, &own) in self.dimensions.window_axes.iter().zip(&self.spanned) {
            shape.insert(axis, sizes[own]);
        }
        shape
    }

    /// The operand as `[1, rows, inner]`, and the table of the rows that make up [`shape`](Self::shape).
    /// `sizes` fit the operand, unless there is no window at all.
    pub fn table(
        &self,
        op: Operation,
        argument: &'static str,
        sizes: &[usize],
    ) -> Result<(Table, [usize; 3])> {
        let IndexDimensions { window_axes, indexed_axes, batch, .. } = self.dimensions;
        let mut shape = self.shape(sizes);
        let rank = self.operand.len();
        element_count(op.name, &shape)?;
        // The last axes of both, where a window takes them whole, move as one row.
        let pairs = window_axes.iter().zip(&self.spanned).rev().zip(1..);
        let is_whole = |&((&axis, &own), back): &((&usize, &usize), usize)| {
            (axis + back, own + back, sizes[own]) == (shape.len(), rank, self.operand[own])
        };
        let whole = pairs.take_while(is_whole).count();
        let (leading, row) = self.operand.split_at(rank - whole);
        shape.truncate(shape.len() - whole);

        let strides = Layout::contiguous(leading);
        let stride = |own: usize| strides.axes.get(own).map_or(0, |axis| axis.stride);
        let outside = other_axes(shape.len(), window_axes);
        let within = window_axes.iter().zip(&self.spanned).take(window_axes.len() - whole);
        let in_step = batch.iter().map(|&[own, axis]| {
            (outside[axis - usize::from(axis > self.vector_axis)], stride(own))
        });
        let steps: Vec<_> =
            within.map(|(&axis, &own)| (axis, stride(own))).chain(in_step).collect();
        let mut rows = Expr::position(&shape, &steps);
        for (entry, &own) in indexed_axes.iter().enumerate() {
            let starts: IndexTensor = op.copy(self.indices.clone().at(self.vector_axis, entry))?;
            let bound = (self.operand[own] + 1).saturating_sub(sizes[own]);
            let mut starts = View::from(&checked_indices(op, argument, &starts, bound, false)?);
            window_axes[..window_axes.len() - whole]
                .iter()
                .for_each(|&axis| starts.layout.axes.insert(axis, Axis::UNIT));
            rows = Expr::from(starts).int_mul(stride(own) as i32).int_add(rows);
        }
        Ok((
            Table::copying(op.map(&shape, &rows)?),
            [1, leading.iter().product(), row.iter().product()],
        ))
    }
}
