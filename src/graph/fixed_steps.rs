//! Catches a recorded `adamw_step` that is replayed on its own results.
//!
//! Its step count is a constant of the graph. Replaying it on other moments is right, but feeding its
//! moments back asks for the next step and gets the same one.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::error::{KernelError, Result};

/// A training loop feeds its moments back within its first round, so later ones need not be kept.
const MOST_REMEMBERED: usize = 1 << 16;

/// The checksums of the moments that runs have written, each with its step's count.
#[derive(Default)]
pub(super) struct FixedSteps(Mutex<HashMap<[u32; 2], u64>>);

impl FixedSteps {
    /// Takes the checksums of what step number `step` has read and written.
    pub fn check(&self, step: u64, [read, written]: [[u32; 2]; 2]) -> Result<()> {
        let seen = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(earlier) = seen.get(&read).filter(|&&earlier| earlier >= step) {
            return Err(KernelError::invalid(
                "adamw_step",
                "step",
                "a count that advances between runs, as `update_adamw` takes it",
                format_args!("the recorded count {step}, on the moments that step {earlier} wrote"),
            ));
        }
        // Zeros stay zeros without a gradient, and are also every parameter's first moments.
        if written != [0; 2] && seen.len() < MOST_REMEMBERED {
            seen.insert(written, step);
        }
        Ok(())
    }
}
