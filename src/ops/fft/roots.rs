//! Roots of unity, worked out on the host in plain `f64` arithmetic.

use std::f64::consts::FRAC_PI_4;

use num_complex::Complex;

use crate::error::{Result, try_with_capacity};
use crate::tensor::{Float, TypedTensor};

/// `exp(-2πi e / order)` for each of the `len` exponents `e`, which are below the order.
pub fn roots<T: Float>(
    len: usize,
    order: usize,
    exponents: impl Iterator<Item = usize>,
) -> Result<TypedTensor<Complex<T>>> {
    let mut values = try_with_capacity(len)?;
    exponents.for_each(|exponent| {
        let [cosine, sine] = on_unit_circle(exponent as u64, order as u64);
        values.push(Complex::new(T::nearest(cosine), T::nearest(0.0 - sine)));
    });
    TypedTensor::from_vec([len], values)
}

/// `1 / n!` for each `n`.
const TAYLOR: [f64; 18] = {
    let mut terms = [1.0; 18];
    let mut factorial = 1;
    let mut n = 1;
    while n < terms.len() {
        factorial *= n as u64;
        terms[n] = 1.0 / factorial as f64;
        n += 1;
    }
    terms
};

/// The cosine and sine of `step / steps` turns. The angle is brought within an eighth of a turn of an
/// axis in integers, so the circle's symmetries hold exactly.
fn on_unit_circle(step: u64, steps: u64) -> [f64; 2] {
    let quarters: u64 =
        [1, 3, 5, 7].map(|eighth| u64::from(8 * step >= eighth * steps)).iter().sum();
    let eighths = (8 * step) as i64 - (2 * quarters * steps) as i64;
    let angle = eighths as f64 / steps as f64 * FRAC_PI_4;
    let square = angle * angle;
    // Every second term of Taylor's series from `first`, by Horner's rule.
    let tail = |first: usize| {
        (0..8).rev().fold(0.0, |inner, term| square * (TAYLOR[first + 2 * term] - inner))
    };
    let cosine = 1.0 - tail(2);
    let sine = angle - angle * tail(3);
    match quarters % 4 {
        0 => [cosine, sine],
        1 => [0.0 - sine, cosine],
        2 => [-cosine, 0.0 - sine],
        _ => [sine, -cosine],
    }
}
