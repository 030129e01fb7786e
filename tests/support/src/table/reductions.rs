//! Folds over chosen axes, the places of extremes, running sums, and contraction over any axes.

use samebits::{BackwardOps, CumsumOptions, DotDimensions, Extreme, TensorOps};

use super::case::set_if;
use super::value::{IntoOutcome, on_number, on_scalar};
use super::{Case, Outcome, Value};

const EXTREMES: &[(&str, Extreme)] =
    &[("largest", Extreme::Largest), ("smallest", Extreme::Smallest)];

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let (input, axis) = (|| case.input("input"), || case.option("axis"));
    let axes = || case.option::<Vec<usize>>("axes");
    Some(match case.op.as_str() {
        "reduce_sum" => on_scalar!(input(), x => backend.reduce_sum(x, &axes()).outcome()),
        "reduce_prod" => on_scalar!(input(), x => backend.reduce_prod(x, &axes()).outcome()),
        "reduce_max" => on_number!(input(), x => backend.reduce_max(x, &axes()).outcome()),
        "reduce_min" => on_number!(input(), x => backend.reduce_min(x, &axes()).outcome()),
        "reduce_mean" => backend.reduce_mean(input().float(), &axes()).outcome(),
        "mean" => on_scalar!(input(), x => backend.mean(x, &axes()).outcome()),
        "argmax" => on_number!(input(), x => backend.argmax(x, axis()).outcome()),
        "argmin" => on_number!(input(), x => backend.argmin(x, axis()).outcome()),
        "top_k" => {
            let (k, extreme) = (case.option("k"), case.choice("extreme", EXTREMES)?);
            on_number!(input(), x => backend.top_k(x, k, axis(), extreme).outcome())
        }
        "cumsum" => {
            let options = CumsumOptions::new();
            let options = set_if(options, case.optional("exclusive"), CumsumOptions::exclusive);
            let options = set_if(options, case.optional("reverse"), CumsumOptions::reverse);
            on_scalar!(input(), x => backend.cumsum(x, axis(), &options).outcome())
        }
        "dot_general" => {
            backend.dot_general(case.tensor("lhs"), case.tensor("rhs"), &dimensions(case)).outcome()
        }
        "dot" => {
            on_scalar!(case.input("lhs"), x => backend.dot(x, case.typed("rhs"), &dimensions(case)).outcome())
        }
        "dot_general_with_conj" => {
            let [left, right] = ["conj_lhs", "conj_rhs"].map(|name| case.option(name));
            on_scalar!(case.input("lhs"), x => {
                backend.dot_general_with_conj(x, case.typed("rhs"), &dimensions(case), left, right).outcome()
            })
        }
        _ => return None,
    })
}

fn dimensions(case: &Case) -> DotDimensions {
    let mut dimensions = DotDimensions::new();
    dimensions.batch = case.option("batch");
    dimensions.contracting = case.option("contracting");
    dimensions
}
