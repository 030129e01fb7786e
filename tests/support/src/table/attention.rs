//! Scaled dot-product attention.

use samebits::{AttentionOptions, BackwardOps, Causal};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome, Value};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [query, key, value] = ["query", "key", "value"].map(|name| move || case.tensor(name));
    let mask = || case.optional_tensor("mask");
    Some(match case.op.as_str() {
        "scaled_dot_product_attention" => {
            backend.scaled_dot_product_attention(query(), key(), value(), mask()).outcome()
        }
        "flash_attention" => backend.flash_attention(query(), key(), value(), mask()).outcome(),
        "attention" => backend.attention(query(), key(), value(), &options(case)).outcome(),
        "attention_with_logsumexp" => {
            backend.attention_with_logsumexp(query(), key(), value(), &options(case)).outcome()
        }
        "attention_backward" => backend
            .attention_backward(case.tensor("upstream"), query(), key(), value(), &options(case))
            .map(|gradients| [gradients.query, gradients.key, gradients.value])
            .outcome(),
        "attention_backward_from_output" => {
            let [upstream, output, logsumexp] =
                ["upstream", "output", "logsumexp"].map(|name| case.tensor(name));
            backend
                .attention_backward_from_output(
                    upstream,
                    query(),
                    key(),
                    value(),
                    output,
                    logsumexp,
                    &options(case),
                )
                .map(|gradients| [gradients.query, gradients.key, gradients.value])
                .outcome()
        }
        _ => return None,
    })
}

fn options(case: &Case) -> AttentionOptions<'_> {
    let forms = [("top_left", Causal::TopLeft), ("bottom_right", Causal::BottomRight)];
    let mask = case.inputs.get("mask").map(Value::mask);
    let options = set_if(AttentionOptions::new(), mask, AttentionOptions::mask);
    let options = set_if(options, case.optional_tensor("bias"), AttentionOptions::bias);
    let options = set_if(options, case.optional("scale"), AttentionOptions::scale);
    let options = set_if(options, case.optional("soft_cap"), AttentionOptions::soft_cap);
    set_if(options, case.choice("causal", &forms), AttentionOptions::causal)
}
