//! Roots of unity, worked out on the host in plain `f64` arithmetic.

use std::f64::consts::FRAC_PI_4;

use num_complex::Complex;

use crate::error::{Result, try_with_capacity};
use crate::tensor::{Float, TypedTensor};

/// `exp(-2πi exponent(j) / order)` for each `j` below `len`. The exponents are below the order.
pub fn roots<T: Float>(
    len: usize,
    order: usize,
    exponent: impl Fn(usize) -> usize,
) -> Result<TypedTensor<Complex<T>>> {
    let mut values = try_with_capacity(len)?;
    values.extend((0..len).map(|index| {
        let [cosine, sine] = on_unit_circle(exponent(index) as u64, order as u64);
        Complex::new(T::nearest(cosine), T::nearest(0.0 - sine))
    }));
    TypedTensor::from_vec([len], values)
}

/// The cosine and sine of `step / steps` turns. The angle is brought within an eighth of a turn of an
/// axis in integers, so the circle's symmetries hold exactly.
fn on_unit_circle(step: u64, steps: u64) -> [f64; 2] {
    let quarters = (8 * step + steps) / (2 * steps);
    let eighths = (8 * step) as i64 - (2 * quarters * steps) as i64;
    let angle = eighths as f64 / steps as f64 * FRAC_PI_4;
    let square = angle * angle;
    // Taylor's series, nested: 1 - x²/(n (n + 1)) (1 - …).
    let tail = |first: u32| {
        let factors = (first..first + 16).step_by(2).rev().map(|n| f64::from(n * (n + 1)));
        factors.fold(0.0, |inner, factor| square / factor * (1.0 - inner))
    };
    let cosine = 1.0 - tail(1);
    let sine = angle - angle * tail(2);
    match quarters % 4 {
        0 => [cosine, sine],
        1 => [0.0 - sine, cosine],
        2 => [-cosine, 0.0 - sine],
        _ => [sine, -cosine],
    }
}
