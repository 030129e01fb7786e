//! Optimiser steps, and what else updates parameters or their gradients.
//!
//! The state of a unit that gets no gradient decays towards the subnormals, where a GPU may part
//! from the CPU. So every value is made 0 well before it gets there.

pub mod adamw;
mod options;
pub mod sgd;

pub use options::{AdamWOptions, AdamWStep, SgdOptions};

use super::cast::try_cast;
use super::table::checked;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::Rule;
use crate::tensor::{Tensor, TypedTensor};

/// 2⁻¹⁰⁰: its product with a factor of 2⁻²⁶ or more is still normal.
pub(super) const LEAST_STATE: f32 = f32::from_bits((127 - 100) << 23);
/// 2⁻⁵⁰, whose square is [`LEAST_STATE`].
const LEAST_SQUARED: f32 = f32::from_bits((127 - 50) << 23);

/// Reads and writes tensors of the parameter's shape, without their tiniest values.
struct Update<'a> {
    op: Operation<'a>,
    shape: &'a [usize],
    least: Expr,
}

impl<'a> Update<'a> {
    fn new(op: Operation<'a>, parameter: &'a Tensor) -> Self {
        Self { op, shape: parameter.shape(), least: LEAST_STATE.into() }
    }

    fn read(&self, argument: &'static str, tensor: &Tensor) -> Result<Expr> {
        self.op.expect_shape(argument, tensor, self.shape)?;
        Ok(Expr::from(tensor).flush(&self.least))
    }

    fn write(&self, value: &Expr) -> Result<Tensor> {
        self.op.map(self.shape, &value.flush(&self.least))
    }
}

/// A learning rate that is a tensor, as an `f64` formula. A bad one is refused when it has a value.
fn checked_rate(op: Operation, rate: &TypedTensor<f64>) -> Result<Expr> {
    op.expect_shape("learning_rate", rate, &[])?;
    let passed =
        checked::<_, i32>(op, "learning_rate", &try_cast::<_, f32>(op, rate)?, Rule::NotNegative)?;
    // The check's result is read, so that a pipeline keeps it.
    Ok(Expr::from(&passed).int_less(0).select(0.0, rate))
}

/// An `f64` formula's one value, rounded to `f32`.
fn rounded(op: Operation, value: &Expr) -> Result<Expr> {
    Ok((&try_cast::<f64, f32>(op, &op.map(&[], value)?)?).into())
}

fn expect_as_many(
    op: Operation,
    argument: &'static str,
    list: &[Tensor],
    parameters: &[Tensor],
) -> Result<()> {
    let expected = format_args!("one for each of the {} parameters", parameters.len());
    op.require(list.len() == parameters.len(), argument, expected, list.len())
}

/// Replaces each tensor by what `update` makes of it and its number. After an error none has changed.
fn update_all(
    tensors: &mut [Tensor],
    update: impl Fn(usize, &Tensor) -> Result<Tensor>,
) -> Result<()> {
    let updated = tensors.iter().enumerate().map(|(index, tensor)| update(index, tensor));
    tensors.swap_with_slice(&mut updated.collect::<Result<Vec<_>>>()?);
    Ok(())
}

pub fn clip_by_global_norm(
    op: Operation,
    gradients: &mut [Tensor],
    max_norm: f32,
) -> Result<Tensor> {
    op.expect_positive("max_norm", max_norm)?;
    if gradients.is_empty() {
        return op.filled(&[], 0.0);
    }
    let sum_of_squares = |gradient: &Tensor| {
        let flat = [gradient.len()];
        let value = Expr::from(View::shaped(gradient, &flat)).flush(LEAST_SQUARED);
        Ok(View::shaped(&op.sum_leading(&flat, 0, &(&value * &value))?, &[1]))
    };
    let sums: Tensor = op.join(gradients.iter().map(sum_of_squares).collect::<Result<_>>()?, 0)?;
    let norm: Tensor =
        op.map(&[], &Expr::from(&op.sum_leading(sums.shape(), 0, &(&sums).into())?).sqrt())?;
    // PyTorch's guard against a norm of 0.
    let factor: Tensor =
        op.map(&[], &(Expr::from(max_norm) / (Expr::from(&norm) + 1e-6)).minimum(1.0))?;
    update_all(gradients, |_, gradient| {
        let update = Update::new(op, gradient);
        update.write(&(update.read("gradients", gradient)? * &factor))
    })?;
    Ok(norm)
}

pub fn moving_average(
    op: Operation,
    averages: &mut [Tensor],
    parameters: &[Tensor],
    decay: f64,
) -> Result<()> {
    op.expect_within("decay", decay, 0.0..=1.0)?;
    expect_as_many(op, "averages", averages, parameters)?;
    update_all(averages, |index, average| {
        let update = Update::new(op, &parameters[index]);
        let old = update.read("averages", average)?;
        let gap = update.read("parameters", &parameters[index])? - &old;
        update.write(&gap.fma((1.0 - decay) as f32, old))
    })
}
