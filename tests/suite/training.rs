//! State in pipelines, optimisers whose count advances, and schedules.

mod long_run;
mod shards;

use samebits::{
    AdamWOptions, Backend, CpuBackend, IndexTensor, KernelError, Recorder, Schedule, SgdOptions,
    Tensor, TensorOps, TrainingOps, TypedTensor, derive_seed,
};

use crate::backends;
use crate::compare::{check_each, on_cpu, same_bits, tensor};
use crate::errors::check_error;
use crate::sweeps;

#[test]
fn state_is_kept_between_runs_and_through_a_failure_on_every_backend() {
    let recorder = Recorder::new();
    let total = recorder.state("total", &tensor(&[2], &[1.0, 2.0])).unwrap();
    let index: IndexTensor = recorder.input("index", [2]).unwrap();
    let last = recorder.state("last", &tensor(&[2], &[0.0; 2])).unwrap();
    recorder.state("empty", &tensor(&[0], &[])).unwrap();
    recorder.state("fixed", &TypedTensor::from_vec([3], vec![1_u8, 2, 3]).unwrap()).unwrap();
    let next = recorder.add(&total, &recorder.index_select(&total, 0, &index).unwrap()).unwrap();
    recorder.update("total", &next).unwrap();
    recorder.update("last", &total).unwrap();
    recorder.output("last", &last).unwrap();
    let graph = recorder.finish();
    assert_eq!((graph.inputs().len(), graph.outputs().len()), (1, 1));
    for named in backends::all() {
        let pipeline = graph.compile(&*named.backend).unwrap();
        let mut workspace = pipeline.workspace().unwrap();
        let mut last = [0.0_f32; 2];
        let mut run = |workspace: &mut samebits::Workspace, index: [i32; 2]| {
            workspace.run(&[index[..].into()], &mut [(&mut last[..]).into()]).map(|()| last)
        };
        assert_eq!(run(&mut workspace, [1, 0]), Ok([0.0, 0.0]));
        let early = workspace.state::<f32>("total").unwrap();
        assert!(run(&mut workspace, [2, 0]).is_err());
        assert_eq!(run(&mut workspace, [0, 0]), Ok([1.0, 2.0]));
        assert_eq!(workspace.state::<f32>("total").unwrap().data(), [6.0, 6.0]);
        workspace.set_state("total", &tensor(&[2], &[10.0, 20.0])).unwrap();
        assert_eq!(run(&mut workspace, [1, 1]), Ok([3.0, 3.0]));
        assert_eq!(workspace.state::<f32>("total").unwrap().data(), [30.0, 40.0]);
        assert_eq!(early.data(), [3.0, 3.0], "{}", named.name);
        assert_eq!(workspace.state::<u8>("fixed").unwrap().data(), [1, 2, 3]);
        assert!(workspace.state::<f32>("empty").unwrap().try_data().unwrap().is_empty());
        assert_eq!(pipeline.workspace().unwrap().state::<f32>("total").unwrap().data(), [1.0, 2.0]);
        assert_eq!(
            pipeline.trace(&[[0, 0][..].into()]).unwrap().steps.len(),
            pipeline.steps().len()
        );
    }
}

#[test]
fn state_of_another_name_type_or_shape_is_refused() {
    let recorder = Recorder::new();
    let x = recorder.state("x", &tensor(&[2], &[1.0, 2.0])).unwrap();
    check_error(recorder.update("y", &x), "Recorder::update", ["name", "Recorder::state", "y"])
        .unwrap();
    check_error(
        recorder.update("x", &x.reshape([1, 2]).unwrap()),
        "Recorder::update",
        ["state", "[2]", "[1, 2]"],
    )
    .unwrap();
    recorder.update("x", &x).unwrap();
    check_error(recorder.update("x", &x), "Recorder::update", ["name", "once", "x"]).unwrap();
    let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
    check_error(workspace.state::<i32>("x"), "Workspace::state", ["state", "f32", "i32"]).unwrap();
    check_error(
        workspace.set_state("x", &Tensor::scalar(0.0)),
        "Workspace::set_state",
        ["state", "[2]", "[]"],
    )
    .unwrap();
}

#[test]
fn a_hundred_replays_of_adamw_advance_its_count() {
    let recorder = Recorder::new();
    let names = ["parameter", "first", "second"];
    let [mut parameter, mut first, mut second] =
        names.map(|name| [recorder.state(name, &Tensor::scalar(0.0)).unwrap()]);
    let step = recorder.input("step", []).unwrap();
    let rate = recorder.input("rate", []).unwrap();
    let options = &AdamWOptions::default();
    recorder
        .update_adamw(
            &mut parameter,
            &[Tensor::scalar(1.0)],
            [&mut first, &mut second],
            &step,
            &rate,
            options,
        )
        .unwrap();
    names
        .iter()
        .zip([parameter, first, second])
        .for_each(|(name, [next])| recorder.update(name, &next).unwrap());
    let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
    let mut run =
        |step: i32, rate: f64| workspace.run(&[[step][..].into(), [rate][..].into()], &mut []);
    (1..=100).for_each(|step| run(step, 0.01).unwrap());
    check_error(run(0, 0.01), "update_adamw", ["step", "1..", "0"]).unwrap();
    for rate in [-1.0, f64::NAN, f64::INFINITY] {
        check_error(
            run(1, rate),
            "update_adamw",
            ["learning_rate", "at least 0", &rate.to_string()],
        )
        .unwrap();
    }
    // Each step takes away the rate, after a decay by 1 - 1e-4: a geometric series.
    let expected = -0.01 * (1.0 - 0.9999_f64.powi(100)) / 1e-4;
    let found = workspace.state::<f32>("parameter").unwrap().data()[0];
    assert!((f64::from(found) - expected).abs() < 1e-5, "{found} is not {expected}");
}

#[test]
fn a_recorded_count_serves_other_moments_and_refuses_its_own() {
    let recorder = Recorder::new();
    let [parameter, gradient, first, second] =
        ["p", "g", "m", "v"].map(|name| recorder.input(name, [1]).unwrap());
    let next = recorder
        .adamw_step(&parameter, &gradient, &first, &second, 1, &AdamWOptions::default())
        .unwrap();
    recorder.output("m", &next.first_moment).unwrap();
    recorder.output("v", &next.second_moment).unwrap();
    let graph = recorder.finish();
    for named in backends::all() {
        let pipeline = graph.compile(&*named.backend).unwrap();
        assert_eq!(pipeline.state().count(), 0);
        let run = |gradient: f32, [first, second]: [f32; 2]| -> Result<_, KernelError> {
            let inputs = [[0.0], [gradient], [first], [second]];
            let mut outputs = [[0.0_f32]; 2];
            pipeline.workspace()?.run(
                &inputs.each_ref().map(|input| input[..].into()),
                &mut outputs.each_mut().map(|output| (&mut output[..]).into()),
            )?;
            Ok(outputs.map(|[value]| value))
        };
        let moments = [1.0, 0.0, 1.0, 2.0].map(|gradient| run(gradient, [0.0; 2]).unwrap());
        check_error(run(1.0, moments[0]), "adamw_step", ["step", "update_adamw", "count 1"])
            .unwrap();
    }
}

#[test]
fn counts_rates_and_seeds_in_tensors_give_the_bits_of_numbers() {
    let fixed = |op: &str| match op.strip_prefix("dynamic_") {
        Some(op) if !op.contains("ctc") && !op.contains("slice") => Some(op.to_owned()),
        _ => ["sgd", "adamw"]
            .into_iter()
            .find(|name| op == format!("update_{name}"))
            .map(|name| format!("{name}_step")),
    };
    check_each(sweeps::ordinary().into_iter().filter(|case| fixed(&case.op).is_some()), |case| {
        same_bits(
            Ok(on_cpu(case)),
            &on_cpu(&case.clone().for_op(&fixed(&case.op).unwrap()).set("training", true)),
        )
    });
}

#[test]
fn an_update_that_fails_changes_no_tensor() {
    let before = [tensor(&[1], &[1.0]), tensor(&[2], &[1.0, 2.0])];
    let [mut parameters, mut velocities] = [before.clone(), before.clone()];
    let gradients = [before[0].clone(), before[0].clone()];
    for (gradients, blame) in
        [(&gradients[..], ["gradient", "[2]", "[1]"]), (&gradients[..1], ["gradients", "2", "1"])]
    {
        let outcome = CpuBackend.update_sgd(
            &mut parameters,
            gradients,
            &mut velocities,
            &TypedTensor::scalar(0.5),
            &SgdOptions::default(),
        );
        check_error(outcome, "update_sgd", blame).unwrap();
        assert_eq!([&parameters, &velocities], [&before; 2]);
    }
}

#[test]
fn schedules_follow_their_formulas() {
    let cosine = Schedule::cosine(1.0, 10).warm_up(4).floor(0.2);
    // cos(π/3) is a half.
    let rates =
        [(1, 0.25), (4, 1.0), (5, 1.0), (7, 0.8), (8, 0.6), (9, 0.4), (11, 0.2), (u64::MAX, 0.2)];
    let stepped = Schedule::stepped(1.0, 3, 0.5).warm_up(2).floor(0.1);
    let steps = [(1, 0.5), (5, 1.0), (6, 0.5), (9, 0.25), (12, 0.125), (15, 0.1)];
    for (schedule, rates) in
        [(cosine, &rates[..]), (stepped, &steps), (Schedule::constant(0.3), &[(1, 0.3), (99, 0.3)])]
    {
        for &(step, rate) in rates {
            assert!((schedule.rate(step).unwrap() - rate).abs() < 1e-15, "{schedule:?} at {step}");
        }
    }
    for (outcome, argument) in [
        (cosine.rate(0), "step"),
        (cosine.floor(2.0).rate(1), "floor"),
        (cosine.warm_up(11).rate(1), "steps"),
        (Schedule::constant(f64::NAN).rate(1), "peak"),
        (Schedule::stepped(1.0, 0, 0.5).rate(1), "period"),
        (Schedule::stepped(1.0, 1, 2.0).rate(1), "factor"),
    ] {
        check_error(outcome, "Schedule::rate", [argument, "", ""]).unwrap();
    }
}

/// From Python's `hashlib`.
#[test]
fn a_derived_seed_is_what_its_recipe_gives() {
    assert_eq!(derive_seed(7, &[12, 3]), 0x6ec880b4f69ee9a8);
}
