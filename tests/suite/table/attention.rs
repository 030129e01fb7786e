//! Scaled dot-product attention.

use samebits::BackwardOps;

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [query, key, value] = ["query", "key", "value"].map(|name| move || case.tensor(name));
    let mask = case.optional_tensor("mask");
    Some(match case.op.as_str() {
        "scaled_dot_product_attention" => {
            backend.scaled_dot_product_attention(query(), key(), value(), mask).outcome()
        }
        "flash_attention" => backend.flash_attention(query(), key(), value(), mask).outcome(),
        _ => return None,
    })
}
