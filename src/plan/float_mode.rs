//! Whether this thread's floating-point unit is as IEEE 754 and Rust expect it.
//!
//! Another library may have changed its control register. Changing that back is undefined behaviour
//! in Rust, so the mode is only observed.

use std::hint::black_box;

use crate::error::{KernelError, Result};

pub fn check_float_mode() -> Result<()> {
    // Three quarters of the step from 1 to the next number.
    let [least, one, part] = black_box([f32::from_bits(1), 1.0, 0.75 * f32::EPSILON]);
    let reason = if (least + least).to_bits() != 2 {
        "flushes subnormal numbers to zero"
    } else if one + part != 1.0 + f32::EPSILON || one + part / 3.0 != 1.0 {
        "does not round to the nearest number"
    } else {
        return Ok(());
    };
    Err(KernelError::FloatMode { reason })
}
