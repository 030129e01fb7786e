//! What only a GPU's replay can get wrong.

use samebits::internals::{gpu_counts, gpu_shaders, unchecked_native_gpu};
use samebits::{
    Backend, BackwardOps, ConvOptions, ConvTransposeOptions, CpuBackend, GpuOptions, KernelError,
    PoolOptions, Recorder, Tensor, TensorOps,
};

use super::{Recorded, random_graphs};
use crate::compare::{check_each, on_cpu, ones, same_bits};
use crate::golden;
use crate::gpu::{backends, private};
use crate::table::{Random, Value};

#[test]
fn a_frame_is_one_submission_and_no_new_buffer() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let inputs = [Random::new(0).tensor(&[64, 64]).into()];
    // More dispatches than eager calls gather into a submission.
    let recorded = Recorded::new(&inputs, |backend, inputs| {
        Ok(vec![
            (0..101)
                .try_fold(inputs[0].float().clone(), |x, _| backend.transpose_2d(&backend.neg(&x)))?
                .into(),
        ])
    });
    let (recorded, expected) =
        (recorded.unwrap(), [inputs[0].float().neg().transpose_2d().unwrap().into()]);
    let mut workspace = recorded.compile(&gpu).workspace().unwrap();
    let [submissions, buffers] = gpu_counts(&gpu);
    (0..5).for_each(|_| same_bits(recorded.run(&mut workspace), &expected).unwrap());
    assert_eq!(gpu_counts(&gpu), [submissions + 5, buffers]);
    assert!(workspace.bytes() < 8 * 16_384 + 202 * 512, "{} bytes", workspace.bytes());
    assert_eq!(gpu.cpu_fallbacks(), 0);

    samebits::internals::lose_device(&gpu);
    assert!(matches!(recorded.run(&mut workspace), Err(KernelError::DeviceLost { .. })));
}

/// These take tables and scratch buffers of their own.
#[test]
fn every_kind_of_launch_replays() {
    let ops = [
        "avg_pool",
        "max_pool_backward",
        "embedding_backward",
        "top_k",
        "cumsum",
        "resize_pixels",
        "conv_weight_backward",
        "integer_matmul",
        "pad",
        "cross_entropy",
        "preprocess_frame",
        "batched_nms",
    ];
    for gpu in backends() {
        check_each(ops.map(|op| golden::cases().find(|case| case.op == op).unwrap()), |case| {
            Recorded::case(case).unwrap().replays_as(gpu, &on_cpu(case))
        });
    }
}

#[test]
fn eager_work_and_replay_leave_each_other_s_buffers_alone() {
    let (inputs, network) = (random_graphs::inputs(0), random_graphs::network(1, 12));
    let mut recorded = Recorded::new(&inputs, &network).unwrap();
    for gpu in backends() {
        let mut workspace = recorded.compile(gpu).workspace().unwrap();
        let negated = |backend: &dyn Backend| {
            inputs.iter().map(|input| backend.neg(input.float()).into()).collect::<Vec<_>>()
        };
        // The inputs are results that have not even been submitted.
        recorded.inputs = negated(gpu);
        same_bits(
            recorded.run(&mut workspace),
            &network(&CpuBackend, &negated(&CpuBackend)).unwrap(),
        )
        .unwrap();
        same_bits(Ok(recorded.inputs.clone()), &negated(&CpuBackend)).unwrap();
    }
}

#[test]
fn a_tensor_too_large_to_bind_replays_through_the_cpu() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    if gpu.largest_tensor_bytes() >= 1 << 28 {
        return crate::skip::left_out("it would take a tensor of over 256 MiB on this adapter");
    }
    let (recorder, len) = (Recorder::new(), gpu.largest_tensor_bytes() / 4 + 1);
    let x = recorder.input::<f32>("x", [len]).unwrap();
    recorder.output("y", &recorder.neg(&recorder.reduce_max(&x, &[0]).unwrap())).unwrap();
    let (mut workspace, mut y) =
        (recorder.finish().compile(&gpu).unwrap().workspace().unwrap(), Tensor::scalar(0.0));
    workspace.run(&[(&ones(&[len])).into()], &mut [(&mut y).into()]).unwrap();
    assert_eq!((y.data(), gpu.cpu_fallbacks()), (&[-1.0][..], 1));
}

#[test]
fn a_workspace_holds_little_more_than_is_live_at_once() {
    let row = [ones(&[1, 1024]).into()];
    // Each round has a result larger than any before, and a small one that lives to the end.
    let recorded = Recorded::new(&row, |backend, row| {
        let (mut rows, mut firsts) = (row[0].float().clone(), Vec::new());
        for _ in 0..127 {
            rows = backend.concatenate(&[&rows, row[0].float()], 0)?;
            firsts.push(backend.slice(&rows, &[0, 0], &[1, 1], &[1, 1])?);
        }
        Ok(vec![backend.concatenate(&firsts.iter().collect::<Vec<_>>(), 0)?.into()])
    });
    for gpu in backends() {
        let bytes = recorded.as_ref().unwrap().compile(gpu).workspace().unwrap().bytes();
        assert!(bytes < 5 * 128 * 4096, "{bytes}");
    }
}

/// A replay has its sizes written into its shaders. Whole numbers test those on any adapter.
#[test]
fn native_shaders_replay_with_fixed_sizes_and_are_timed() {
    if backends().is_empty() {
        return;
    }
    let inputs = [Random::new(0).whole_numbers(&[2, 14, 14, 24], 3).into()];
    let network = |backend: &dyn BackwardOps, x: &[Value]| {
        let (random, padded) = (&mut Random::new(1), &ConvOptions::new().padding(1));
        let y = backend.depthwise_conv(
            x[0].float(),
            &random.whole_numbers(&[3, 3, 24, 1], 2),
            None,
            padded,
        )?;
        let y = backend.conv(&y, &random.whole_numbers(&[3, 3, 24, 48], 2), None, padded)?;
        let y = backend
            .max_pool(&backend.mul(&y, &random.whole_numbers(&[48], 3))?, &PoolOptions::new(2))?;
        // Fifteen operands, the most that a formula takes.
        let y = (0..14).try_fold(y, |y, _| backend.add(&y, &random.whole_numbers(&[48], 9)))?;
        Ok(vec![backend.reduce_sum(&y, &[3])?.into()])
    };
    let (gpu, recorded) =
        (unchecked_native_gpu().unwrap(), Recorded::new(&inputs, network).unwrap());
    recorded.replays_as(&gpu, &network(&CpuBackend, &inputs).unwrap()).unwrap();
    let pipeline = recorded.compile(&gpu);
    let profile = pipeline.profile(&[inputs[0].as_input()]).unwrap();
    assert!(profile.steps.iter().map(|row| &row.step).eq(pipeline.steps()));
    assert!(profile.steps.iter().any(|row| !row.time.is_zero()));
}

/// The phases differ in their taps, their sizes and their blocks of K, and the last layer has pixels that no tap reaches.
#[test]
fn the_phases_of_a_transposed_convolution_share_their_dispatches() {
    if backends().is_empty() {
        return;
    }
    let gpu = unchecked_native_gpu().unwrap();
    for (taps, stride, channels) in [(5, 2, [128, 8]), (3, 2, [8, 3]), (2, 3, [4, 12])] {
        let inputs = [Random::new(0).whole_numbers(&[1, 3, 4, channels[0]], 3).into()];
        let layer = |backend: &dyn BackwardOps, x: &[Value]| {
            let random = &mut Random::new(1);
            let kernel = random.whole_numbers(&[taps, taps, channels[0], channels[1]], 2);
            let (bias, options) = (
                random.whole_numbers(&channels[1..], 9),
                ConvTransposeOptions::new().stride(stride),
            );
            Ok(vec![backend.conv_transpose(x[0].float(), &kernel, Some(&bias), &options)?.into()])
        };
        let before = gpu_shaders(&gpu);
        let expected = layer(&CpuBackend, &inputs).unwrap();
        Recorded::new(&inputs, layer).unwrap().replays_as(&gpu, &expected).unwrap();
        assert!(gpu_shaders(&gpu) - before <= 2);
    }
}
