//! A session as a server uses it: many shapes, many threads, long sequences, and runs that are stopped.

use std::thread;
use std::time::Duration;

use samebits::{Backend, CpuBackend, Tensor, TensorOps};
use samebits_onnx::internals::proto;
use samebits_onnx::{CancelToken, Error, Value};

use crate::build::{
    Encoded, FLOAT, INT64, WithAttribute, floats, longs, model, node, port, tensor,
};

#[test]
fn threads_share_a_session_across_shapes_that_depend_on_data() {
    let nodes = vec![
        node("NonZero", &["x"], "places"),
        node("Gather", &["x", "places"], "kept"),
        node("Neg", &["kept"], "y"),
    ];
    let session =
        model((FLOAT, &[-1]), nodes, vec![]).load().unwrap().compile(&CpuBackend).unwrap();
    let run = |first: usize| {
        for len in (first..first + 60).map(|turn| turn % 20) {
            let values: Vec<_> = (0..len).map(|index| (index % 3) as f32).collect();
            let kept: Vec<_> =
                values.iter().filter(|&&value| value != 0.0).map(|value| -value).collect();
            assert_eq!(
                session.run(&[("x", tensor(&[len], &values).into())]).unwrap(),
                [tensor(&[1, kept.len()], &kept).into()]
            );
        }
    };
    thread::scope(|scope| (0..4).for_each(|first| drop(scope.spawn(move || run(first)))));
}

#[test]
fn what_follows_a_cut_is_compiled() {
    let nodes = vec![
        node("NonZero", &["x"], "places"),
        node("Gather", &["x", "places"], "kept"),
        node("Neg", &["kept"], "a"),
        node("Exp", &["a"], "y"),
    ];
    let session = model((FLOAT, &[2]), nodes, vec![]).load().unwrap().compile(&CpuBackend).unwrap();
    let profile = session.profile(&[("x", tensor(&[2], &[1.0, 2.0]).into())]).unwrap();
    assert!(profile.steps.iter().any(|row| row.step.operations() == ["neg", "exp"]), "{profile}");
}

#[test]
fn an_endless_loop_can_be_cancelled() {
    let input = vec![port("turn", INT64, None), port("go", 9, None), port("a", FLOAT, None)];
    let output = vec![port("go", 9, None), port("b", FLOAT, None)];
    let body =
        proto::Graph { node: vec![node("Neg", &["a"], "b")], input, output, ..Default::default() };
    let endless =
        model((FLOAT, &[1]), vec![node("Loop", &["", "", "x"], "y").graph("body", body)], vec![]);
    let session = endless.load().unwrap().compile(&CpuBackend).unwrap();
    let token = CancelToken::new();
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(50));
            token.cancel();
        });
        session.run_until(&[("x", tensor(&[1], &[1.0]).into())], &token)
    });
    assert!(matches!(outcome, Err(Error::Cancelled)), "{outcome:?}");
}

#[test]
fn an_input_overrides_its_weight_for_one_run() {
    let nodes = vec![node("Neg", &["gain"], "folded"), node("Mul", &["x", "folded"], "y")];
    let mut scaled = model((FLOAT, &[1]), nodes, vec![floats("gain", &[1], &[2.0])]);
    scaled.graph.as_mut().unwrap().input.push(port("gain", FLOAT, Some(&[1])));
    let session = scaled.load().unwrap().compile(&CpuBackend).unwrap();
    let one = |value| Value::from(tensor(&[1], &[value]));
    for gain in [None, Some(5.0), None, Some(7.0)] {
        let inputs: Vec<_> =
            [("x", one(3.0))].into_iter().chain(gain.map(|gain| ("gain", one(gain)))).collect();
        assert_eq!(session.run(&inputs).unwrap(), [one(-3.0 * gain.unwrap_or(2.0))]);
    }
}

/// Causal self-attention, whose triangle of ones hides scores by the node `hide`.
fn causal(hide: Vec<proto::Node>) -> proto::Model {
    let mut nodes = vec![
        node("Transpose", &["x"], "keys"),
        node("MatMul", &["x", "keys"], "scores"),
        node("Shape", &["scores"], "shape"),
        node("Expand", &["one", "shape"], "ones"),
        node("Trilu", &["ones"], "triangle").int("upper", 0),
        node("Cast", &["triangle"], "seen").int("to", 9),
    ];
    nodes.extend(hide);
    nodes.extend([node("Softmax", &["masked"], "weights"), node("MatMul", &["weights", "x"], "y")]);
    let weights = vec![
        longs("one", &[], &[1]),
        floats("zero", &[], &[0.0]),
        floats("hidden", &[], &[f32::NEG_INFINITY]),
    ];
    model((FLOAT, &[-1, 2]), nodes, weights)
}

#[test]
fn long_attention_keeps_its_bits_in_linear_memory() {
    const TOKENS: usize = 3000;
    let cpu = CpuBackend;
    let x = cpu.random_normal(&[TOKENS, 2], 0.0, 1.0, 1).unwrap();
    let seen = cpu.tril(&samebits::MaskTensor::ones([TOKENS, TOKENS]).unwrap(), 0).unwrap();
    let scores = cpu.matmul_2d(&x, &cpu.transpose_2d(&x).unwrap()).unwrap();
    let masked = cpu.select(&seen, &scores, &Tensor::scalar(f32::NEG_INFINITY)).unwrap();
    let as_written = cpu.matmul_2d(&cpu.softmax(&masked, 1).unwrap(), &x).unwrap();
    let heads = x.reshape([1, 1, TOKENS, 2]).unwrap();
    let options = samebits::AttentionOptions::new().scale(1.0).mask(&seen);
    let fused =
        cpu.attention(&heads, &heads, &heads, &options).unwrap().reshape([TOKENS, 2]).unwrap();

    let selected = vec![node("Where", &["seen", "scores", "hidden"], "masked")];
    let added = vec![
        node("Where", &["seen", "zero", "hidden"], "bias"),
        node("Add", &["scores", "bias"], "masked"),
    ];
    for (hide, expected) in [(selected, as_written), (added, fused)] {
        let mut session = causal(hide).load().unwrap().compile(&cpu).unwrap();
        let pipeline = session.prepare(&[("x", &[TOKENS, 2])]).unwrap();
        // All the scores would take 36 MB.
        assert!(pipeline.arena_bytes() + pipeline.constant_bytes() < 18 << 20, "{pipeline}");
        assert!(
            session.run(&[("x", x.clone().into())]).unwrap()[0]
                .as_float()
                .unwrap()
                .same_bits(&expected)
        );
    }
}

#[test]
fn bytes_and_strided_views_are_read_where_they_lie() {
    use samebits::{Recorder, TensorView};
    use samebits_onnx::Value;

    const UINT8: i32 = 2;
    let memory = [1_u8, 0, 200, 0, 0];
    let view = TensorView::strided(&memory, [3], [-2], 4).unwrap();
    let doubled = model((UINT8, &[3]), vec![node("Add", &["x", "x"], "y")], vec![]).load().unwrap();
    let session = doubled.compile(&CpuBackend).unwrap();
    let found = view.lend(|x| session.run(&[("x", Value::Byte(x.clone()))])).unwrap();
    assert_eq!(found[0].to_long().unwrap().data(), [0, 144, 2]);
    let steps = view.lend(|x| session.profile(&[("x", Value::Byte(x.clone()))])).unwrap().steps;
    assert!(
        steps.len() == 1 && steps[0].step.operations().contains(&"cast"),
        "it is widened in passing"
    );

    // A node at a cut needs the values on the host.
    let places = model((UINT8, &[3]), vec![node("NonZero", &["x"], "y")], vec![]).load().unwrap();
    let session = places.compile(&CpuBackend).unwrap();
    let found = view.lend(|x| session.run(&[("x", Value::Byte(x.clone()))])).unwrap();
    assert_eq!(found[0].to_long().unwrap().data(), [1, 2]);

    let recorder = Recorder::new();
    let inputs = [("x", Value::Byte(recorder.input("x", [3]).unwrap()))];
    assert!(places.forward(&recorder, &inputs).unwrap_err().to_string().contains("NonZero"));
    recorder
        .output("y", doubled.forward(&recorder, &inputs).unwrap()[0].as_int().unwrap())
        .unwrap();
    let mut y = [0_i32; 3];
    let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
    workspace.run(&[(&view).into()], &mut [(&mut y[..]).into()]).unwrap();
    assert_eq!(y, [0, 144, 2]);
}
