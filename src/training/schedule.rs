//! Learning rates with defined bits. The system's `cos` and `powi` differ between platforms.

use std::f64::consts::PI;

use crate::backend::{CpuBackend, TensorOps};
use crate::error::{KernelError, Result};
use crate::ops::function::{BinaryOp, UnaryOp};
use crate::tensor::TypedTensor;

/// A learning rate for each step: a warm-up, and then a decay.
///
/// ```
/// let schedule = samebits::Schedule::cosine(0.5, 110).warm_up(10);
/// assert_eq!(schedule.rate(1)?, 0.05);
/// assert_eq!(schedule.rate(11)?, 0.5);
/// assert_eq!(schedule.rate(61)?, 0.25);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(alias = "lr_scheduler")]
pub struct Schedule {
    peak: f64,
    floor: f64,
    warm_up: u64,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decay {
    Cosine { steps: u64 },
    Stepped { period: u64, factor: f64 },
}

impl Schedule {
    /// The same rate at every step.
    pub fn constant(rate: f64) -> Self {
        Self::stepped(rate, 1, 1.0)
    }

    /// Falls along half a cosine, and reaches the floor after `steps`, which include the warm-up.
    #[doc(alias = "CosineAnnealingLR")]
    pub fn cosine(peak: f64, steps: u64) -> Self {
        Self { peak, floor: 0.0, warm_up: 0, decay: Decay::Cosine { steps } }
    }

    /// Is multiplied by `factor` after every `period` steps, counted from the warm-up's end.
    #[doc(alias = "StepLR")]
    pub fn stepped(peak: f64, period: u64, factor: f64) -> Self {
        Self { peak, floor: 0.0, warm_up: 0, decay: Decay::Stepped { period, factor } }
    }

    /// With a straight rise to the peak over the first `steps`.
    #[must_use]
    pub fn warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// With this as the least rate that the decay reaches. 0 by default.
    #[must_use]
    pub fn floor(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    /// The rate of step number `step`, counted from 1.
    pub fn rate(&self, step: u64) -> Result<f64> {
        let Self { peak, floor, warm_up, decay } = *self;
        require(step > 0, "step", "a count that starts at 1", step)?;
        require(peak.is_finite() && peak >= 0.0, "peak", "a finite rate, at least 0", peak)?;
        require((0.0..=peak).contains(&floor), "floor", "a rate from 0 to the peak", floor)?;
        let done = (step - 1).saturating_sub(warm_up);
        let decayed = match decay {
            Decay::Cosine { steps } => {
                require(steps >= warm_up.max(1), "steps", "at least 1, and the warm-up's", steps)?;
                let len = steps - warm_up;
                let progress = if done < len { done as f64 / len as f64 } else { 1.0 };
                let cosine = CpuBackend.unary(UnaryOp::Cos, &TypedTensor::scalar(PI * progress))?;
                floor + (peak - floor) * (1.0 + cosine.try_data()?[0]) / 2.0
            }
            Decay::Stepped { period, factor } => {
                require(period > 0, "period", "at least 1", period)?;
                require((0.0..=1.0).contains(&factor), "factor", "a number from 0 to 1", factor)?;
                let [base, exponent] = [factor, (done / period) as f64].map(TypedTensor::scalar);
                floor.max(peak * CpuBackend.binary(BinaryOp::Pow, &base, &exponent)?.try_data()?[0])
            }
        };
        Ok(if step <= warm_up { peak * step as f64 / warm_up as f64 } else { decayed })
    }
}

fn require(
    holds: bool,
    argument: &'static str,
    expected: &str,
    found: impl std::fmt::Display,
) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(KernelError::invalid("Schedule::rate", argument, expected, found))
    }
}
