//! The operations that resample or rearrange positions.

use samebits::BackwardOps;

use super::{Case, Outcome};

pub fn run(_backend: &dyn BackwardOps, _case: &Case) -> Option<Outcome> {
    None
}
