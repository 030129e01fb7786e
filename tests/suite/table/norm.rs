//! Softmax and the norms.

use samebits::{
    BackwardOps, BatchNorm2dParams, GroupNormNhwcParams, LayerNormLastDimParams,
    RmsNormLastDimParams,
};

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, gamma, beta] = ["input", "gamma", "beta"].map(|name| move || case.tensor(name));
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
        _ => return None,
    })
}

pub fn batch_norm(case: &Case) -> BatchNorm2dParams<'_> {
    let [gamma, beta, mean, variance] =
        ["gamma", "beta", "mean", "variance"].map(|name| case.tensor(name));
    BatchNorm2dParams { gamma, beta, mean, variance, epsilon: case.option("epsilon") }
}
