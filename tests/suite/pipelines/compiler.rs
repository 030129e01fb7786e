//! What compiling makes of a graph, and what a pipeline says of itself.

use samebits::{
    Backend, BackwardOps, ConvOptions, CpuBackend, InstructionSet, Pipeline, Recorder, Tensor,
    TensorOps,
};

use super::{Recorded, random_graphs};
use crate::backends::{self, ALWAYS_PARALLEL, Named, threaded};
use crate::compare::{ones, tensor};
use crate::table::{Random, Value};

/// Compiles `body`, having checked that it replays with its eager bits.
pub fn compiled(
    shapes: &[&[usize]],
    body: impl Fn(&dyn BackwardOps, &[&Tensor]) -> Vec<Tensor>,
) -> Pipeline {
    let random = &mut Random::new(0);
    let inputs: Vec<Value> = shapes.iter().map(|shape| random.tensor(shape).into()).collect();
    let network = |backend: &dyn BackwardOps, inputs: &[Value]| {
        Ok(body(backend, &inputs.iter().map(Value::float).collect::<Vec<_>>())
            .into_iter()
            .map(Value::from)
            .collect())
    };
    let recorded = Recorded::new(&inputs, network).unwrap();
    recorded.replays_as(&CpuBackend, &network(&CpuBackend, &inputs).unwrap()).unwrap();
    recorded.compile(&CpuBackend)
}

pub fn steps(pipeline: &Pipeline) -> Vec<String> {
    pipeline.steps().iter().map(|step| step.operations().join(" + ")).collect()
}

#[test]
fn a_pipeline_prints_what_was_fused_folded_and_dropped() {
    let pipeline = compiled(&[&[1, 8, 8, 4]], |backend, x| {
        let kernel = backend.mul_scalar(&ones(&[1, 1, 4, 4]), 0.5);
        let _unused = backend.exp(x[0]);
        let y = backend.conv(x[0], &kernel, None, &ConvOptions::new()).unwrap();
        let y = backend.add(x[0], &backend.add(&y, &ones(&[4])).unwrap()).unwrap();
        let y = backend.silu(&y);
        vec![backend.mul(&y, &backend.sigmoid(&y)).unwrap()]
    });
    let expected = r#"input "x0": f32 [1, 8, 8, 4]
    0  conv + add + add + silu -> f32 [1, 8, 8, 4]
    1  sigmoid + mul -> f32 [1, 8, 8, 4]
output "y0": f32 [1, 8, 8, 4]
steps: 2 (besides 4 fused into them, 1 folded to constants and 1 dropped as unused)
memory: arena 1.0 kB, constants 80 B"#;
    assert_eq!(pipeline.to_string(), expected);
}

#[test]
fn chains_diamonds_and_broadcasts_take_one_pass() {
    let pipeline = compiled(&[&[5, 7], &[5]], |backend, x| {
        let spread = backend.broadcast_in_dim(x[1], &[5, 7], &[0]).unwrap();
        let mut y = x[0].clone();
        for _ in 0..4 {
            let shared = backend.add(&y, &spread).unwrap();
            y = backend.mul(&backend.relu(&shared), &backend.neg(&shared)).unwrap();
        }
        vec![backend.softmax(&y, 1).unwrap()]
    });
    assert_eq!((pipeline.steps().len(), pipeline.arena_bytes()), (1, 0));
}

#[test]
fn a_value_that_is_wanted_twice_is_made_once() {
    let pipeline = compiled(&[&[3, 3]], |backend, x| {
        let product = backend.matmul_2d(x[0], x[0]).unwrap();
        let positive = backend.relu(&product);
        vec![product, positive.clone(), positive, x[0].clone(), ones(&[2]), ones(&[0])]
    });
    assert_eq!(steps(&pipeline), ["matmul_2d", "relu", "output", "output", "output"]);
}

#[test]
fn ten_thousand_operations_need_two_buffers() {
    let pipeline = compiled(&[&[16, 16]], |backend, x| {
        let layer = |y: Tensor, index| match index % 500 {
            0 => backend.transpose_2d(&y).unwrap(),
            _ => backend.add(&y, &Tensor::filled([16], 1.0 / index as f32).unwrap()).unwrap(),
        };
        vec![(0..10_000).fold(x[0].clone(), layer)]
    });
    assert!(pipeline.steps().len() < 800, "{} steps", pipeline.steps().len());
    assert_eq!(pipeline.arena_bytes(), 2 * 1024);
}

#[test]
fn a_constant_keeps_the_values_that_it_was_recorded_with() {
    let (recorder, mut offset) = (Recorder::new(), tensor(&[2], &[1.0, 2.0]));
    let x = recorder.input("x", [2]).unwrap();
    let first = recorder.add(&x, &offset).unwrap();
    offset.data_mut()[0] = 100.0;
    recorder.output("y", &recorder.add(&first, &offset).unwrap()).unwrap();
    offset.data_mut()[1] = 100.0;
    let (mut workspace, mut y) =
        (recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap(), [0.0_f32; 2]);
    workspace.run(&[[0.5_f32, 0.5][..].into()], &mut [(&mut y[..]).into()]).unwrap();
    assert_eq!(y, [101.5, 4.5]);
}

#[test]
fn a_profile_counts_each_step_s_work() {
    let pipeline = compiled(&[&[3, 5]], |backend, x| {
        vec![backend.softmax(&backend.matmul_2d(x[0], &ones(&[5, 7])).unwrap(), 1).unwrap()]
    });
    let profile = pipeline.profile(&[(&ones(&[3, 5])).into()]).unwrap();
    let work: Vec<_> = profile.steps.iter().map(|row| (row.flops, row.bytes)).collect();
    assert_eq!(work, [(2 * 3 * 5 * 7, 4 * (15 + 35 + 21)), (0, 4 * (21 + 21))]);
    assert!(profile.to_string().contains("softmax -> f32 [3, 7]\ntotal"), "{profile}");
}

#[test]
fn a_trace_has_each_step_s_digest_under_any_instruction_set() {
    let (inputs, network) = (random_graphs::inputs(0), random_graphs::network(7, 30));
    let recorded = Recorded::new(&inputs, &network).unwrap();
    let trace = |backend: &dyn Backend, inputs: &[Value]| {
        recorded
            .compile(backend)
            .trace(&inputs.iter().map(Value::as_input).collect::<Vec<_>>())
            .unwrap()
    };
    let expected = trace(&CpuBackend, &inputs);
    for output in network(&CpuBackend, &inputs).unwrap() {
        assert!(expected.to_string().contains(&output.digest().to_string()));
    }
    for set in InstructionSet::available() {
        assert_eq!(
            trace(&threaded(2, ALWAYS_PARALLEL).with_instruction_set(set).unwrap(), &inputs),
            expected
        );
    }
    assert_ne!(trace(&CpuBackend, &random_graphs::inputs(1)), expected);
}

#[test]
fn a_broadcast_constant_stays_small_and_can_be_a_bias() {
    let pipeline = compiled(&[&[50, 3]], |backend, x| {
        let bias = backend.broadcast_in_dim(&tensor(&[2], &[1.0, 2.0]), &[50, 2], &[1]).unwrap();
        vec![backend.add(&backend.matmul_2d(x[0], &ones(&[3, 2])).unwrap(), &bias).unwrap()]
    });
    assert_eq!((pipeline.steps().len(), pipeline.constant_bytes()), (1, 4 * (6 + 2)));
}

#[test]
fn a_batch_of_single_products_has_no_channels_to_bias() {
    let pipeline = compiled(&[&[4, 1, 1], &[1]], |backend, x| {
        let products = backend.batched_matmul(x[0], x[0], &Default::default()).unwrap();
        vec![backend.add(&products, x[1]).unwrap()]
    });
    assert_eq!(steps(&pipeline), ["batched_matmul", "add"]);
}

/// What a shader compiler would like to simplify, and the values at which it must not.
#[test]
fn fused_steps_round_one_by_one() {
    let special = [f32::INFINITY, f32::NAN, 0.0, -0.0, -0.7];
    let mut inputs = [1, 2].map(|seed| Random::new(seed).tensor(&[5000]));
    inputs[0].data_mut()[..special.len()].copy_from_slice(&special);
    let network = |backend: &dyn BackwardOps, x: &[Value]| {
        let [a, b] = [x[0].float(), x[1].float()];
        let product = || backend.mul(a, b);
        let bounded =
            |low, high| backend.clamp(&backend.neg(a), &Tensor::scalar(low), &Tensor::scalar(high));
        let outputs = [
            backend.add(&backend.neg(&product()?), b)?,
            backend.neg(&backend.sub(a, a)?),
            backend.sub(&backend.add(a, b)?, a)?,
            backend.add(&product()?, &backend.mul(a, a)?)?,
            backend.mul_scalar(&backend.mul_scalar(a, 1.1), 1.3),
            bounded(0.0, 0.5)?,
            bounded(0.5, -0.5)?,
            bounded(f32::NAN, 0.5)?,
        ];
        Ok(outputs.map(Value::from).into())
    };
    let inputs = inputs.map(Value::from);
    let (recorded, expected) =
        (Recorded::new(&inputs, network).unwrap(), network(&CpuBackend, &inputs).unwrap());
    for Named { name, backend, .. } in backends::all() {
        recorded
            .replays_as(backend.as_ref(), &expected)
            .unwrap_or_else(|why| panic!("on {name}: {why}"));
    }
}
