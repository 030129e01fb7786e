//! The methods of `TrainingOps`. Their steps, rates and seeds are options here.

use samebits::{
    BackwardOps, BinaryCrossEntropyOptions, FocalOptions, IndexTensor, TrainingOps, TypedTensor,
};

use super::case::set_if;
use super::losses::reduction;
use super::optimisers::{adamw, sgd};
use super::value::{IntoOutcome, on_tensor};
use super::{Case, Outcome, Value};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, target] = ["input", "target"].map(|name| move || case.tensor(name));
    let list = |name| [case.tensor(name).clone()];
    let plain = || reduction(case).unwrap_or_default();
    let number = |name| case.option::<f32>(name);
    let rate = || TypedTensor::scalar(case.option("learning_rate"));
    let seed = || TypedTensor::scalar(case.option::<u64>("seed").cast_signed());
    let shape = || case.option::<Vec<usize>>("shape");
    Some(match case.op.as_str() {
        "binary_cross_entropy" => {
            let options = BinaryCrossEntropyOptions::new().reduction(plain());
            let weight = case.optional_tensor("positive_weight");
            let options = set_if(options, weight, BinaryCrossEntropyOptions::positive_weight);
            backend.binary_cross_entropy(input(), target(), &options).outcome()
        }
        "focal_loss" => {
            let options = set_if(
                FocalOptions::new().reduction(plain()),
                case.optional("alpha"),
                FocalOptions::alpha,
            );
            let options = set_if(options, case.optional("gamma"), FocalOptions::gamma);
            backend.focal_loss(input(), target(), &options).outcome()
        }
        "l1_loss" => backend.l1_loss(input(), target(), plain()).outcome(),
        "huber_loss" => backend.huber_loss(input(), target(), number("delta"), plain()).outcome(),
        "update_sgd" => {
            let [mut parameter, mut velocity] = ["parameter", "velocity"].map(list);
            let done = backend.update_sgd(
                &mut parameter,
                &list("gradient"),
                &mut velocity,
                &rate(),
                &sgd(case),
            );
            done.map(|()| [parameter, velocity].map(|[tensor]| tensor)).outcome()
        }
        "update_adamw" => {
            let [mut parameter, mut first, mut second] =
                ["parameter", "first_moment", "second_moment"].map(list);
            // Through a float, so that a number too large for the argument becomes the largest that fits.
            let step = IndexTensor::scalar(case.option::<f64>("step") as i32);
            let moments = [&mut first[..], &mut second];
            let done = backend.update_adamw(
                &mut parameter,
                &list("gradient"),
                moments,
                &step,
                &rate(),
                &adamw(case),
            );
            done.map(|()| [parameter, first, second].map(|[tensor]| tensor)).outcome()
        }
        "update_moving_average" => {
            let mut average = list("average");
            let done = backend.update_moving_average(
                &mut average,
                &list("parameter"),
                case.option("decay"),
            );
            done.map(|()| average).outcome()
        }
        "clip_by_global_norm" => {
            let mut gradients = ["first", "second"].map(|name| case.tensor(name).clone());
            let norm = backend.clip_by_global_norm(&mut gradients, number("max_norm"));
            let [first, second] = gradients;
            norm.map(|norm| [norm, first, second]).outcome()
        }
        "dynamic_dropout" => backend.dynamic_dropout(input(), number("p"), &seed()).outcome(),
        "dynamic_random_uniform" => backend
            .dynamic_random_uniform(&shape(), number("low"), number("high"), &seed())
            .outcome(),
        "dynamic_random_normal" => backend
            .dynamic_random_normal(&shape(), number("mean"), number("std"), &seed())
            .outcome(),
        "random_crop" => {
            on_tensor!(case.input("images"), images => backend.random_crop(images, case.option("size"), &seed()).outcome())
        }
        "random_flip" => {
            on_tensor!(case.input("images"), images => backend.random_flip(images, &seed()).outcome())
        }
        "shuffle" => backend.shuffle(case.option("len"), case.option("seed")).outcome(),
        _ => return None,
    })
}
