//! Row lookup and its gradient.

use samebits::BackwardOps;

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [weight, upstream] = ["weight", "upstream"].map(|name| move || case.tensor(name));
    let indices = || case.input("indices");
    Some(match case.op.as_str() {
        "embedding_lookup" => backend.embedding_lookup(weight(), indices().float()).outcome(),
        "embedding" => backend.embedding(weight(), indices().index()).outcome(),
        "embedding_backward" => {
            backend.embedding_backward(upstream(), indices().index(), case.option("rows")).outcome()
        }
        _ => return None,
    })
}
