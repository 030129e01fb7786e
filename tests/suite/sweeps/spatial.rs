//! The operations that resample or rearrange positions.

use crate::table::{Case, Random};

pub fn cases(_random: &mut Random) -> Vec<Case> {
    Vec::new()
}
