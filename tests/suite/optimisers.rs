//! The optimisers over a long run, and their refusals.

use samebits::{BackwardOps, CpuBackend, Tensor};

use crate::backends::{self, Named};
use crate::compare::{check_each, same_bits};
use crate::edge_cases::{filled, gives, vector};
use crate::errors::{refused, set, shaped};
use crate::table::{self, Case, Random, Value};

const STEPS: u64 = 2000;
/// From the tenth step on, a unit's gradients are scaled by one of these. The first is alive, the
/// second is dead, the square of the next few underflows, and the last is itself subnormal.
const VITALITY: [f32; 8] = [1.0, 0.0, 1e-15, 1e-19, 1e-22, 1e-30, 1e-37, 1e-40];
const UNITS: usize = 5 * VITALITY.len();

fn gradient(random: &mut Random, step: u64) -> Tensor {
    let mut gradient = random.tensor(&[UNITS]);
    if step >= 10 {
        let scales = VITALITY.iter().cycle();
        gradient.data_mut().iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
    }
    gradient
}

/// The last parameter and state, or the first step that left a subnormal in one of them.
fn train(
    backend: &dyn BackwardOps,
    optimiser: &Case,
    state: &[&str],
) -> Result<Vec<Value>, String> {
    let random = &mut Random::new(0);
    let mut held: Vec<Value> = vec![random.tensor(&[UNITS]).into()];
    held.resize(1 + state.len(), filled(&[UNITS], 0.0).into());
    for step in 1..=STEPS {
        let mut case = optimiser.clone().with("gradient", gradient(random, step)).set("step", step);
        for (name, value) in ["parameter"].iter().chain(state).zip(held) {
            case = case.with(name, value);
        }
        held = table::run(backend, &case).map_err(|error| error.to_string())?;
        if held.iter().flat_map(|value| value.float().data()).any(|x| x.is_subnormal()) {
            return Err(format!("step {step} left a subnormal"));
        }
    }
    Ok(held)
}

#[test]
fn dead_units_never_go_subnormal_and_end_with_the_same_bits_everywhere() {
    // At these rates all that a dead unit holds shrinks by 5% a step, which would take it to 1e-44.
    let sgd = Case::new("sgd_step").set("learning_rate", 0.1).set("momentum", 0.9);
    let adamw = Case::new("adamw_step").set("learning_rate", 0.05).set("beta2", 0.95);
    let runs = [
        (sgd.set("weight_decay", 0.1), &["velocity"][..]),
        (adamw.set("weight_decay", 1.0), &["first_moment", "second_moment"]),
    ];
    check_each(runs, |(optimiser, state)| {
        let expected = train(&CpuBackend, optimiser, state)?;
        for value in &expected {
            let [alive, dead] = [0, 1].map(|unit| value.float().data()[unit].abs());
            assert!(alive > 1e-3 && dead < 1e-28, "the run ended at {alive:e} and {dead:e}");
        }
        backends::all().iter().try_for_each(|Named { name, backend, .. }| {
            let found = train(backend.as_ref(), optimiser, state);
            let verdict = found.and_then(|found| same_bits(Ok(found), &expected));
            verdict.map_err(|why| format!("on {name}: {why}"))
        })
    });
}

/// PyTorch keeps no velocity here, so no golden case can have it.
#[test]
fn without_momentum_the_velocity_is_the_gradient() {
    let case = Case::new("sgd_step").with("parameter", vector(&[1.0])).set("learning_rate", 0.25);
    let case = case.with("gradient", vector(&[2.0])).with("velocity", vector(&[9.0]));
    gives(case, [vector(&[0.5]), vector(&[2.0])]);
}

#[test]
fn bad_arguments() {
    let (sgd, adamw) = ("sgd_step/nesterov", "adamw_step/everything");
    let tensors = [
        (sgd, "gradient"),
        (sgd, "velocity"),
        (adamw, "gradient"),
        (adamw, "first_moment"),
        (adamw, "second_moment"),
    ];
    refused(tensors.map(|(name, input)| (shaped(name, input, &[13]), [input, "[3, 13]", "[13]"])));
    for (name, options) in [
        (sgd, &["learning_rate", "momentum", "weight_decay"][..]),
        (adamw, &["learning_rate", "beta1", "beta2", "epsilon", "weight_decay"]),
    ] {
        refused(options.iter().map(|option| (set(name, option, -0.5), [option, "", "-0.5"])));
    }
    refused([
        (set(adamw, "beta1", 1.0), ["beta1", "1", "1"]),
        (set(adamw, "beta2", 1.0), ["beta2", "1", "1"]),
        (set(adamw, "step", 0), ["step", "1", "0"]),
    ]);
}
