//! The gradients of a scatter.

use super::ScatterMode;
use crate::error::Result;
use crate::ops::number::select;
use crate::ops::reduce::{ones_for_zeros, product_of_others};
use crate::ops::table::Table;
use crate::ops::{Expr, Operation};
use crate::plan::{ReduceOp, Update};
use crate::tensor::{Element, MaskTensor, TypedTensor};

/// A scatter that has run.
pub(super) struct Scattered<T: Element> {
    pub table: Table,
    pub extents: [usize; 3],
    pub mode: ScatterMode,
    /// The operand and the updates.
    pub tensors: [TypedTensor<T>; 2],
    pub output: TypedTensor<T>,
}

impl<T: Element> Scattered<T> {
    /// For each element of the operand and of the updates, the value of `tensor` where it went.
    fn at_each<U: Element>(
        &self,
        op: Operation,
        tensor: &TypedTensor<U>,
    ) -> Result<[TypedTensor<U>; 2]> {
        Ok([tensor.clone(), self.table.gather(op, tensor, self.extents, self.tensors[1].shape())?])
    }

    /// [`at_each`](Self::at_each) of another scatter to the same places, of `values`.
    fn combined<U: Element>(
        &self,
        op: Operation,
        values: [Expr; 2],
        update: Update,
    ) -> Result<[Expr; 2]> {
        let [operand, updates] = self.mapped::<U>(op, |side| values[side].clone())?;
        let all = self.table.update(
            op,
            &updates,
            self.extents,
            operand.shape(),
            Some(&operand),
            update,
        )?;
        Ok(self.at_each(op, &all)?.each_ref().map(Expr::from))
    }

    /// Tensors in the shapes of the operand and of the updates.
    fn mapped<U: Element>(
        &self,
        op: Operation,
        value: impl Fn(usize) -> Expr,
    ) -> Result<[TypedTensor<U>; 2]> {
        let [operand, updates] =
            [0, 1].map(|side| op.map(self.tensors[side].shape(), &value(side)));
        Ok([operand?, updates?])
    }

    /// For the operand and for the updates.
    pub fn gradients(
        &self,
        op: Operation,
        upstream: &TypedTensor<T>,
    ) -> Result<[TypedTensor<T>; 2]> {
        let dy = self.at_each(op, upstream)?;
        let x = self.tensors.each_ref().map(Expr::from);
        let counted = |flags: &[Expr; 2]| {
            self.combined::<T>(
                op,
                flags.each_ref().map(Expr::to_float),
                Update::Combine(ReduceOp::Sum),
            )
        };
        match self.mode {
            ScatterMode::Add => Ok(dy),
            ScatterMode::Replace => {
                // The last update stays, so each is numbered to find which that was.
                let updates = &self.tensors[1];
                op.expect_indexable("updates", updates.len(), "elements")?;
                let numbers = [Expr::from(-1), Expr::index(updates.shape())];
                let last = self.combined::<i32>(op, numbers.clone(), Update::Replace)?;
                let stays: [MaskTensor; 2] =
                    self.mapped(op, |side| last[side].int_equal(&numbers[side]))?;
                let zero = &TypedTensor::zeros([])?;
                Ok([select(op, &stays[0], &dy[0], zero)?, select(op, &stays[1], &dy[1], zero)?])
            }
            ScatterMode::Multiply => {
                let factors = x.each_ref().map(ones_for_zeros);
                let products =
                    self.combined::<T>(op, factors, Update::Combine(ReduceOp::Product))?;
                let zeros = counted(&x.each_ref().map(|x| x.equal(0.0)))?;
                self.mapped(op, |side| {
                    product_of_others(&x[side], &products[side], &zeros[side]) * &dy[side]
                })
            }
            ScatterMode::Min | ScatterMode::Max => {
                let extremes = self.at_each(op, &self.output)?;
                let is_extreme = [0, 1].map(|side| x[side].equal(&extremes[side]));
                let ties = counted(&is_extreme)?;
                self.mapped(op, |side| {
                    Expr::from(&dy[side]) / &ties[side] * is_extreme[side].to_float()
                })
            }
        }
    }
}
