//! One step of each optimiser.

use samebits::{AdamWOptions, BackwardOps, SgdOptions};

use super::case::set_if;
use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [parameter, gradient, velocity, first, second] =
        ["parameter", "gradient", "velocity", "first_moment", "second_moment"]
            .map(|name| move || case.tensor(name));
    Some(match case.op.as_str() {
        "sgd_step" => backend.sgd_step(parameter(), gradient(), velocity(), &sgd(case)).outcome(),
        "adamw_step" => backend
            .adamw_step(
                parameter(),
                gradient(),
                first(),
                second(),
                case.option("step"),
                &adamw(case),
            )
            .map(|step| [step.parameter, step.first_moment, step.second_moment])
            .outcome(),
        _ => return None,
    })
}

pub(super) fn sgd(case: &Case) -> SgdOptions {
    let options = SgdOptions::new(case.option("learning_rate"));
    let options = set_if(options, case.optional("momentum"), SgdOptions::momentum);
    let options = set_if(options, case.optional("weight_decay"), SgdOptions::weight_decay);
    set_if(options, case.optional("nesterov"), SgdOptions::nesterov)
}

pub(super) fn adamw(case: &Case) -> AdamWOptions {
    let options = AdamWOptions::new(case.option("learning_rate"));
    let options = set_if(options, case.optional("beta1"), AdamWOptions::beta1);
    let options = set_if(options, case.optional("beta2"), AdamWOptions::beta2);
    let options = set_if(options, case.optional("epsilon"), AdamWOptions::epsilon);
    set_if(options, case.optional("weight_decay"), AdamWOptions::weight_decay)
}
