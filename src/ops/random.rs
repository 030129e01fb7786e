//! Operations that draw random numbers.

use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::{IndexTensor, MaskTensor, Tensor, TypedTensor, element_count};

/// The generator's key: a number, or an `i64` tensor with its bits, which can be a pipeline's input.
pub enum Seed {
    Fixed(u64),
    Dynamic(TypedTensor<i64>),
}

impl Seed {
    /// Its low word and its high one.
    fn words(&self, op: Operation) -> Result<[Expr; 2]> {
        match self {
            &Self::Fixed(seed) => Ok([seed, seed >> 32].map(|half| (half as i32).into())),
            Self::Dynamic(seed) => {
                op.expect_shape("seed", seed, &[])?;
                let words = IndexTensor::from_storage(&[2], seed.storage().clone());
                Ok([0, 1].map(|word| View::from(&words).at(0, word).into()))
            }
        }
    }
}

/// A draw of `Op::Uniform` or `Op::Normal` for each position of `shape`, fixed by the seed and the
/// position's index.
pub(super) fn draw(
    op: Operation,
    distribution: Op,
    (argument, shape): (&'static str, &[usize]),
    seed: &Seed,
) -> Result<Expr> {
    if element_count(op.name, shape)? as u64 > 1 << 32 {
        return Err(op.wrong_shape(argument, "at most 2³² elements", shape));
    }
    let [low, high] = seed.words(op)?;
    Ok(Expr::apply(distribution, [Expr::index(shape), low, high]))
}

pub fn uniform(op: Operation, shape: &[usize], low: f32, high: f32, seed: Seed) -> Result<Tensor> {
    op.expect_within("low", low, ..)?;
    op.expect_within("high", high, f64::from(low)..)?;
    let expected = format_args!("a finite distance from `low`, {low}");
    op.require((high - low).is_finite(), "high", expected, high)?;
    let value = draw(op, Op::Uniform, ("shape", shape), &seed)?.fma(high - low, low);
    op.map(shape, &value.at_most(high.next_down().max(low)))
}

pub fn normal(op: Operation, shape: &[usize], mean: f32, std: f32, seed: Seed) -> Result<Tensor> {
    op.expect_within("mean", mean, ..)?;
    op.expect_within("std", std, 0.0..)?;
    op.map(shape, &draw(op, Op::Normal, ("shape", shape), &seed)?.fma(std, mean))
}

pub fn dropout(
    op: Operation,
    input: &Tensor,
    p: f32,
    seed: Seed,
    training: bool,
) -> Result<Tensor> {
    op.require((0.0..=1.0).contains(&p), "p", "a probability from 0 to 1", p)?;
    if !training || p == 0.0 {
        return input.reshape(input.shape());
    }
    let scaled = move |op: Operation, values: &Tensor, dropped: &Expr| {
        op.map(values.shape(), &dropped.select(0.0, Expr::from(values) * (1.0 / (1.0 - p))))
    };
    let dropped = draw(op, Op::Uniform, ("input", input.shape()), &seed)?.less(p);
    if !op.is_tracking(&[Some(input.storage())]) {
        return scaled(op, input, &dropped);
    }
    // Drawing again would take five times as long as the rest of the gradient.
    let mask: MaskTensor = op.map(input.shape(), &dropped)?;
    let output = scaled(op, input, &(&mask).into())?;
    Ok(op.with_gradient(output, input, |_| move |op, dy| scaled(op, dy, &(&mask).into())))
}
