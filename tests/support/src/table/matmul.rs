//! Matrix products, and the epilogue that they share with convolution.

use samebits::{BackwardOps, Epilogue, MatmulOptions};

use super::case::set_if;
use super::elementwise::activation;
use super::norm::batch_norm;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, weight, lhs, rhs, upstream] =
        ["input", "weight", "lhs", "rhs", "upstream"].map(|name| move || case.tensor(name));
    let bias = case.optional_tensor("bias");
    Some(match case.op.as_str() {
        "matmul_2d" => backend.matmul_2d(lhs(), rhs()).outcome(),
        "matmul_backward" => backend.matmul_backward(upstream(), lhs(), rhs()).outcome(),
        "linear" => backend.linear(input(), weight(), bias).outcome(),
        "linear_fused" => backend.linear_fused(input(), weight(), bias, &epilogue(case)).outcome(),
        "linear_backward" => backend
            .linear_backward(upstream(), input(), weight())
            .map(|gradients| [gradients.input, gradients.weight, gradients.bias])
            .outcome(),
        "batched_matmul" => backend.batched_matmul(lhs(), rhs(), &options(case)).outcome(),
        "batched_matmul_backward" => {
            backend.batched_matmul_backward(upstream(), lhs(), rhs(), &options(case)).outcome()
        }
        _ => return None,
    })
}

fn options(case: &Case) -> MatmulOptions {
    let [lhs, rhs] = ["transpose_lhs", "transpose_rhs"].map(|name| case.optional(name));
    let options = set_if(MatmulOptions::new(), lhs, MatmulOptions::transpose_lhs);
    set_if(options, rhs, MatmulOptions::transpose_rhs)
}

pub fn epilogue(case: &Case) -> Epilogue<'_> {
    let norm = case.inputs.contains_key("gamma").then(|| batch_norm(case));
    let epilogue = set_if(Epilogue::new(), norm, Epilogue::batch_norm);
    let epilogue = set_if(epilogue, case.optional_tensor("residual"), Epilogue::residual);
    set_if(epilogue, activation(case), Epilogue::activation)
}
