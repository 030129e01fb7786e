//! Row lookup.

use samebits::BackwardOps;

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [weight, indices] = ["weight", "indices"].map(|name| move || case.tensor(name));
    Some(match case.op.as_str() {
        "embedding_lookup" => backend.embedding_lookup(weight(), indices()).outcome(),
        _ => return None,
    })
}
