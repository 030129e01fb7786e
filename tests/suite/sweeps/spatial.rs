//! The operations that resample or rearrange positions, and the gradients of the windowed ones.

pub mod convs;
mod detection;
mod patches;
mod sampling;

pub use patches::pools_from_indices;

use crate::compare::on_cpu;
use crate::table::{Case, Random};

pub fn cases(random: &mut Random) -> Vec<Case> {
    let parts = [
        convs::gradients,
        convs::transposed,
        convs::depthwise_and_separable,
        convs::deformable,
        patches::pools,
        patches::unfolds,
        patches::shuffles,
        sampling::resizes,
        sampling::grids,
        detection::regions,
        detection::suppressions,
    ];
    parts.iter().flat_map(|part| part(&mut Random::new(random.bits()))).collect()
}

/// A forward case turned into those of its gradients, which `endings` name.
///
/// They keep all its arguments, so that a test can run the forward again.
pub fn gradients(random: &mut Random, forward: &Case, endings: &[&str]) -> Vec<Case> {
    let mut case = forward.clone().with("upstream", random.tensor(on_cpu(forward)[0].shape()));
    for (name, option) in [("input", "input_shape"), ("kernel", "kernel_shape")] {
        if let Some(input) = forward.inputs.get(name) {
            case = case.set(option, input.shape());
        }
    }
    endings.iter().map(|ending| case.clone().for_op(&format!("{}_{ending}", forward.op))).collect()
}

/// Each forward case, followed by those of its gradients.
fn with_gradients(random: &mut Random, forwards: Vec<Case>, endings: &[&str]) -> Vec<Case> {
    let mut cases = Vec::new();
    for forward in forwards {
        let backwards = gradients(random, &forward, endings);
        cases.extend([forward].into_iter().chain(backwards));
    }
    cases
}

/// One, two or three lengths that hold at most a few hundred pixels.
fn lengths(random: &mut Random, axes: usize) -> Vec<usize> {
    (0..axes).map(|_| random.size(1..=[40, 12, 5][axes - 1])).collect()
}
