//! The methods of `TrainingOps`, and the gradient of a sum over axes.

use super::{around, drawn, maybe, of_type, positive};
use crate::table::{Case, Random};

pub fn cases(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for length in [around(&[1, 16, 1024]), vec![40_003]].concat() {
        let shape = &[length][..];
        for op in ["binary_cross_entropy", "focal_loss", "l1_loss", "huber_loss"] {
            let case = Case::new(op).with("input", random.uniform(shape, -9.0..9.0));
            let case = case.with("target", random.uniform(shape, 0.0..1.0)).set("delta", 2.5);
            let case = case.set("reduction", random.pick(&["none", "mean", "sum"]));
            cases.push(maybe(random, case, "positive_weight", &[]));
        }
        let step = drawn(random, "update_sgd", &[("parameter", shape), ("gradient", shape)])
            .set("learning_rate", 0.03);
        cases.push(step.clone().with("velocity", random.tensor(shape)).set("momentum", 0.9));
        let adamw = step.for_op("update_adamw").set("step", random.size(1..=5000));
        let adamw = adamw.with("first_moment", random.tensor(shape));
        cases.push(adamw.with("second_moment", positive(random, shape)));
        cases.push(
            drawn(random, "update_moving_average", &[("average", shape), ("parameter", shape)])
                .set("decay", 0.99),
        );
        cases.push(
            drawn(random, "clip_by_global_norm", &[("first", shape), ("second", &[3, 2])])
                .set("max_norm", 2.0),
        );
        let sum = drawn(random, "reduce_sum_axes_backward", &[("upstream", shape)]);
        cases.push(sum.set("input_shape", [2, length, 3]).set("axes", [0, 2]));

        let kind = random.pick(&["f32", "u8"]);
        let images = of_type(random, kind, &[3, 2, length.min(1025), 3]);
        let seeded = [
            drawn(random, "dynamic_dropout", &[("input", shape)]).set("p", 0.3),
            Case::new("dynamic_random_uniform")
                .set("shape", shape)
                .set("low", -0.7)
                .set("high", 0.4),
            Case::new("dynamic_random_normal").set("shape", shape).set("mean", 0.3).set("std", 1.7),
            Case::new("random_crop")
                .with("images", images.clone())
                .set("size", [1, length.min(1025) / 2]),
            Case::new("random_flip").with("images", images),
            Case::new("shuffle").set("len", length.min(1025)),
        ];
        cases.extend(seeded.map(|case| case.set("seed", random.bits())));
    }
    cases
}
