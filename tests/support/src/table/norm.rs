//! Softmax and the norms.

use samebits::{
    BackwardOps, BatchNorm2dParams, GroupNormNhwcParams, LayerNormLastDimParams, NormGradients,
    NormParams, RmsNormLastDimParams,
};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, gamma, beta, upstream, output] =
        ["input", "gamma", "beta", "upstream", "output"].map(|name| move || case.tensor(name));
    let [axis, groups] = ["axis", "groups"].map(|name| move || case.option::<usize>(name));
    let epsilon = || case.option("epsilon");
    Some(match case.op.as_str() {
        "softmax_last_dim" => backend.softmax_last_dim(input()).outcome(),
        "log_softmax_last_dim" => backend.log_softmax_last_dim(input()).outcome(),
        "logsumexp_last_dim" => backend.logsumexp_last_dim(input()).outcome(),
        "layer_norm_last_dim" => {
            let params =
                LayerNormLastDimParams { gamma: gamma(), beta: beta(), epsilon: epsilon() };
            backend.layer_norm_last_dim(input(), params).outcome()
        }
        "rms_norm_last_dim" => {
            let params = RmsNormLastDimParams { gamma: gamma(), epsilon: epsilon() };
            backend.rms_norm_last_dim(input(), params).outcome()
        }
        "batch_norm2d_nhwc" => backend.batch_norm2d_nhwc(input(), batch_norm(case)).outcome(),
        "group_norm_nhwc" => {
            let num_groups = case.option("num_groups");
            let params = GroupNormNhwcParams {
                gamma: gamma(),
                beta: beta(),
                num_groups,
                epsilon: epsilon(),
            };
            backend.group_norm_nhwc(input(), params).outcome()
        }
        "softmax" => backend.softmax(input(), axis()).outcome(),
        "log_softmax" => backend.log_softmax(input(), axis()).outcome(),
        "softmax_backward" => backend.softmax_backward(upstream(), output(), axis()).outcome(),
        "log_softmax_backward" => {
            backend.log_softmax_backward(upstream(), output(), axis()).outcome()
        }
        "layer_norm" => backend.layer_norm(input(), params(case)).outcome(),
        "rms_norm" => backend.rms_norm(input(), params(case)).outcome(),
        "group_norm" => backend.group_norm(input(), groups(), params(case)).outcome(),
        "instance_norm" => backend.instance_norm(input(), params(case)).outcome(),
        "batch_norm" => backend.batch_norm(input(), batch_norm(case)).outcome(),
        "batch_norm_train" => backend
            .batch_norm_train(input(), params(case))
            .map(|result| [result.output, result.mean, result.variance])
            .outcome(),
        "update_running_stats" => {
            let [running_mean, running_variance, mean, variance] =
                ["running_mean", "running_variance", "mean", "variance"]
                    .map(|name| case.tensor(name));
            let (count, momentum) = (case.option("count"), case.option("momentum"));
            backend
                .update_running_stats(
                    running_mean,
                    running_variance,
                    mean,
                    variance,
                    count,
                    momentum,
                )
                .outcome()
        }
        "layer_norm_backward" => {
            backend.layer_norm_backward(upstream(), input(), params(case)).outcome()
        }
        "rms_norm_backward" => {
            backend.rms_norm_backward(upstream(), input(), params(case)).outcome()
        }
        "group_norm_backward" => {
            backend.group_norm_backward(upstream(), input(), groups(), params(case)).outcome()
        }
        "instance_norm_backward" => {
            backend.instance_norm_backward(upstream(), input(), params(case)).outcome()
        }
        "batch_norm_backward" => {
            backend.batch_norm_backward(upstream(), input(), batch_norm(case)).outcome()
        }
        "batch_norm_train_backward" => {
            backend.batch_norm_train_backward(upstream(), input(), batch_norm(case)).outcome()
        }
        _ => return None,
    })
}

impl IntoOutcome for NormGradients {
    fn outcome(self) -> Outcome {
        [self.input, self.gamma, self.beta].outcome()
    }
}

fn params(case: &Case) -> NormParams<'_> {
    let params = NormParams::new(case.tensor("gamma"));
    let params = set_if(params, case.optional_tensor("beta"), NormParams::beta);
    set_if(params, case.optional("epsilon"), NormParams::epsilon)
}

pub fn batch_norm(case: &Case) -> BatchNorm2dParams<'_> {
    let [gamma, beta, mean, variance] =
        ["gamma", "beta", "mean", "variance"].map(|name| case.tensor(name));
    BatchNorm2dParams { gamma, beta, mean, variance, epsilon: case.option("epsilon") }
}
