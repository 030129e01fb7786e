//! AdamW. Its step count and learning rate are numbers or tensors, with the same bits.

use super::{
    AdamWOptions, AdamWStep, LEAST_SQUARED, Update, checked_rate, expect_as_many, rounded,
};
use crate::error::Result;
use crate::ops::table::checked;
use crate::ops::{Expr, Operation, View};
use crate::plan::{Literal, ReduceOp, Rule};
use crate::tensor::{IndexTensor, Tensor, TypedTensor};

/// What depends on the step count `t` and on the rate.
struct Factors {
    /// `1 / sqrt(1 - β₂ᵗ)`
    correction: Expr,
    /// `-rate / (1 - β₁ᵗ)`
    descent: Expr,
    /// `1 - rate * weight_decay`
    decay: Expr,
}

impl Factors {
    fn fixed(step: u64, options: &AdamWOptions) -> Self {
        // By squaring: `powi` rounds differently from one platform to the next.
        let share = |beta: f64| {
            let square = |power: f64, bit: u32| {
                power * power * if step >> bit & 1 == 1 { beta } else { 1.0 }
            };
            1.0 - (0..u64::BITS).rev().fold(1.0, square)
        };
        let rounded = |value: f64| Expr::from(value as f32);
        Self {
            correction: rounded(1.0 / share(options.beta2).sqrt()),
            descent: rounded(-options.learning_rate / share(options.beta1)),
            decay: rounded(1.0 - options.learning_rate * options.weight_decay),
        }
    }

    /// The same steps in `f64`, on the executor.
    fn dynamic(
        op: Operation,
        step: &IndexTensor,
        rate: &TypedTensor<f64>,
        options: &AdamWOptions,
    ) -> Result<Self> {
        op.expect_shape("step", step, &[])?;
        let from_one = Rule::Whole { first: 1, count: i32::MAX as usize, float: false };
        let step = Expr::from(&checked::<_, i32>(op, "step", step, from_one)?);
        let rate = checked_rate(op, rate)?;
        let betas = TypedTensor::from_vec([2], vec![options.beta1, options.beta2])?;
        let square = |powers: TypedTensor<f64>, bit: u32| {
            let power = Expr::from(&powers);
            op.map(&[2], &(&power * &power * (&step & (1 << bit)).select(&betas, 1.0)))
        };
        let powers = (0..i32::BITS - 1).rev().try_fold(TypedTensor::ones([2])?, square)?;
        let [first, second] =
            [0, 1].map(|at| Expr::from(View::from(&powers).at(0, at)).complement());
        Ok(Self {
            correction: rounded(op, &second.sqrt().reciprocal())?,
            descent: rounded(op, &(-&rate / first))?,
            decay: rounded(op, &(rate * Literal::float(options.weight_decay)).complement())?,
        })
    }
}

fn check(op: Operation, options: &AdamWOptions) -> Result<()> {
    op.expect_within("learning_rate", options.learning_rate, 0.0..)?;
    op.expect_within("beta1", options.beta1, 0.0..1.0)?;
    op.expect_within("beta2", options.beta2, 0.0..1.0)?;
    op.expect_within("epsilon", options.epsilon, 0.0..)?;
    op.expect_within("weight_decay", options.weight_decay, 0.0..)
}

fn stepped(
    op: Operation,
    [parameter, gradient, first, second]: [&Tensor; 4],
    factors: &Factors,
    &AdamWOptions { beta1, beta2, epsilon, .. }: &AdamWOptions,
) -> Result<AdamWStep> {
    op.expect_shape("gradient", gradient, parameter.shape())?;
    let update = Update::new(op, parameter);
    let gradient = Expr::from(gradient).flush(LEAST_SQUARED);
    let average = |old: Expr, new: &Expr, beta: f64| {
        update.write(&old.fma(beta as f32, new * (1.0 - beta) as f32))
    };
    let first_moment = average(update.read("first_moment", first)?, &gradient, beta1)?;
    let second_moment =
        average(update.read("second_moment", second)?, &(&gradient * &gradient), beta2)?;
    let divisor = Expr::from(&second_moment).sqrt().fma(&factors.correction, epsilon as f32);
    let direction = (Expr::from(&first_moment) / divisor).flush(&update.least);
    let decayed = update.read("parameter", parameter)? * &factors.decay;
    let parameter = update.write(&direction.fma(&factors.descent, decayed))?;
    Ok(AdamWStep { parameter, first_moment, second_moment })
}

pub fn step(
    op: Operation,
    tensors: [&Tensor; 4],
    step: u64,
    options: &AdamWOptions,
) -> Result<AdamWStep> {
    op.require(step > 0, "step", "a count that starts at 1", step)?;
    check(op, options)?;
    let result = stepped(op, tensors, &Factors::fixed(step, options), options)?;
    op.executor().note_fixed_step(step, &|| {
        let moments = [tensors[2], tensors[3], &result.first_moment, &result.second_moment];
        Ok(checksums(op.untracked(), moments)?.storage().clone())
    })?;
    Ok(result)
}

/// The wrapping sum of each tensor's bits.
fn checksums(op: Operation, tensors: [&Tensor; 4]) -> Result<IndexTensor> {
    let checksum = |tensor: &Tensor| {
        let flat = [tensor.len()];
        let sum = Expr::from(View::shaped(tensor, &flat)).reduce(ReduceOp::IntSum);
        Ok(View::from(&op.along::<i32>(&flat, &[0], &sum)?))
    };
    op.join(tensors.into_iter().map(checksum).collect::<Result<_>>()?, 0)
}

pub fn update(
    op: Operation,
    parameters: &mut [Tensor],
    gradients: &[Tensor],
    [first, second]: [&mut [Tensor]; 2],
    step: &IndexTensor,
    rate: &TypedTensor<f64>,
    options: &AdamWOptions,
) -> Result<()> {
    check(op, options)?;
    expect_as_many(op, "gradients", gradients, parameters)?;
    expect_as_many(op, "moments", first, parameters)?;
    expect_as_many(op, "moments", second, parameters)?;
    let factors = &Factors::dynamic(op, step, rate, options)?;
    let step = |at: usize| {
        stepped(op, [&parameters[at], &gradients[at], &first[at], &second[at]], factors, options)
    };
    let steps: Vec<_> = (0..parameters.len()).map(step).collect::<Result<_>>()?;
    for (at, step) in steps.into_iter().enumerate() {
        parameters[at] = step.parameter;
        first[at] = step.first_moment;
        second[at] = step.second_moment;
    }
    Ok(())
}
