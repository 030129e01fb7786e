//! The losses, which fold over classes, items and time.

use samebits::IndexTensor;

use super::rows::edge_lengths;
use super::{around, drawn, positive, with_gradient};
use crate::table::{Case, Random};

const REDUCTIONS: &[&str] = &["none", "mean", "sum"];

/// Cross-entropy and mean squared error.
pub fn pointwise(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in edge_lengths() {
        for [items, classes] in [[length, random.size(2..=7)], [random.size(1..=5), length]] {
            let logits = random.uniform(&[items, classes], -6.0..9.0);
            let mut case = Case::new("cross_entropy").with("logits", logits);
            case = case.with("targets", random.indices(&[items], classes));
            if random.coin() {
                case = case.with("class_weights", positive(random, &[classes]));
                case = case.set("label_smoothing", 0.1).set("ignore_index", 1);
            }
            let case = case.set("reduction", random.pick(REDUCTIONS));
            cases.extend(with_gradient(random, case));
        }
        let case = drawn(random, "mse_loss", &[("input", &[length]), ("target", &[length])]);
        let case = case.set("reduction", random.pick(REDUCTIONS));
        cases.extend(with_gradient(random, case));
    }
    cases
}

/// A target of `n` labels has `2 n + 1` states, so these lie around the vector widths.
pub fn ctcs(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for longest in around(&[1, 4, 8, 16]) {
        let (items, classes) = (random.size(1..=4), random.pick(&[2, 5, 17, 33]));
        let steps = 2 * longest + 1;
        let blank = random.size(0..=classes - 1);
        let mut targets = random.indices(&[items, longest], classes - 1);
        targets.data_mut().iter_mut().for_each(|label| *label += i32::from(*label >= blank as i32));
        // The first item is as long as can be, and the others may have too few steps.
        let [input_lengths, target_lengths] = [(1, steps), (0, longest)].map(|(least, most)| {
            (0..items)
                .map(|item| if item == 0 { most } else { random.size(least..=most) })
                .collect::<Vec<_>>()
        });
        let case = Case::new("ctc_loss")
            .with("log_probs", random.uniform(&[steps, items, classes], -3.0..-0.5))
            .with("targets", targets)
            .set("input_lengths", input_lengths)
            .set("target_lengths", target_lengths)
            .set("blank", blank)
            .set("zero_infinity", random.coin())
            .set("reduction", random.pick(REDUCTIONS));
        cases.extend(with_gradient(random, case));
    }
    cases
}

/// The same CTC case for the operation that takes its lengths as tensors.
pub fn with_tensor_lengths(mut case: Case) -> Case {
    for name in ["input_lengths", "target_lengths"] {
        let lengths: Vec<i32> = case.option(name);
        case.options.remove(name);
        case = case.with(name, IndexTensor::from_vec([lengths.len()], lengths).unwrap());
    }
    Case { op: format!("dynamic_{}", case.op), ..case }
}

pub fn dynamic_ctcs(random: &mut Random) -> Vec<Case> {
    ctcs(random).into_iter().map(with_tensor_lengths).collect()
}
