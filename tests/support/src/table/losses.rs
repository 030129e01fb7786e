//! Cross-entropy, mean squared error and CTC.

use samebits::{BackwardOps, CrossEntropyOptions, CtcOptions, Reduction};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [upstream, logits, input, target, log_probs] =
        ["upstream", "logits", "input", "target", "log_probs"]
            .map(|name| move || case.tensor(name));
    let [targets, input_lengths, target_lengths] =
        ["targets", "input_lengths", "target_lengths"].map(|name| move || case.input(name).index());
    let [steps, labels] =
        ["input_lengths", "target_lengths"].map(|name| move || case.option::<Vec<usize>>(name));
    let plain = || reduction(case).unwrap_or_default();
    Some(match case.op.as_str() {
        "cross_entropy" => {
            backend.cross_entropy(logits(), targets(), &cross_entropy(case)).outcome()
        }
        "cross_entropy_backward" => backend
            .cross_entropy_backward(upstream(), logits(), targets(), &cross_entropy(case))
            .outcome(),
        "mse_loss" => backend.mse_loss(input(), target(), plain()).outcome(),
        "mse_loss_backward" => {
            backend.mse_loss_backward(upstream(), input(), target(), plain()).outcome()
        }
        "ctc_loss" => {
            backend.ctc_loss(log_probs(), targets(), &steps(), &labels(), &ctc(case)).outcome()
        }
        "ctc_loss_backward" => backend
            .ctc_loss_backward(upstream(), log_probs(), targets(), &steps(), &labels(), &ctc(case))
            .outcome(),
        "dynamic_ctc_loss" => backend
            .dynamic_ctc_loss(log_probs(), targets(), input_lengths(), target_lengths(), &ctc(case))
            .outcome(),
        "dynamic_ctc_loss_backward" => backend
            .dynamic_ctc_loss_backward(
                upstream(),
                log_probs(),
                targets(),
                input_lengths(),
                target_lengths(),
                &ctc(case),
            )
            .outcome(),
        _ => return None,
    })
}

pub(super) fn reduction(case: &Case) -> Option<Reduction> {
    let choices = [("none", Reduction::None), ("mean", Reduction::Mean), ("sum", Reduction::Sum)];
    case.choice("reduction", &choices)
}

fn cross_entropy(case: &Case) -> CrossEntropyOptions<'_> {
    type Options<'a> = CrossEntropyOptions<'a>;
    // Through a float, so that a number too large for the argument becomes the largest that fits.
    let ignored = case.optional::<f64>("ignore_index").map(|index| index as i32);
    let options = set_if(Options::new(), reduction(case), Options::reduction);
    let options = set_if(options, case.optional("label_smoothing"), Options::label_smoothing);
    let options = set_if(options, ignored, Options::ignore_index);
    set_if(options, case.optional_tensor("class_weights"), Options::class_weights)
}

fn ctc(case: &Case) -> CtcOptions {
    let options = set_if(CtcOptions::new(), case.optional("blank"), CtcOptions::blank);
    let options = set_if(options, reduction(case), CtcOptions::reduction);
    set_if(options, case.optional("zero_infinity"), CtcOptions::zero_infinity)
}
