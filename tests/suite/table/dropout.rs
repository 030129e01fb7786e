//! Dropout.

use samebits::BackwardOps;

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    Some(match case.op.as_str() {
        "dropout" => {
            let (p, seed, training) =
                (case.option("p"), case.option("seed"), case.option("training"));
            backend.dropout(case.tensor("input"), p, seed, training).outcome()
        }
        _ => return None,
    })
}
