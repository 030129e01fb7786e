//! Recording, compiling and replaying.

mod allocations;
mod compiler;
mod errors;
#[cfg(feature = "gpu")]
mod on_gpu;
mod random_graphs;
mod shortcuts;

use samebits::{Backend, CpuBackend, Graph, KernelError, Pipeline, Recorder, Workspace};
use samebits_testing::random_network;
pub use samebits_testing::recorded::Recorded;

use crate::backends::{self, ALWAYS_PARALLEL, Named, threaded};
use crate::compare::{check_each, on_cpu, same_bits};
use crate::table::Case;
use crate::{golden, sweeps};

/// The golden cases and the sweeps, but for those that must read a value to go on.
fn recordable_cases() -> Vec<(Case, Recorded)> {
    let record = |case: Case| match Recorded::case(&case) {
        Ok(recorded) => Some((case, recorded)),
        Err(error) => {
            // The table reads the packed bytes of the last three.
            let readers =
                ["non_max_suppression", "roi_align", "quantize", "requantize", "pack_codes"];
            assert!(
                matches!(error, KernelError::OnlyRecorded { .. })
                    && readers.contains(&case.op.trim_end_matches("_backward")),
                "{case:?}: {error}"
            );
            None
        }
    };
    golden::cases().chain(sweeps::ordinary()).filter_map(record).collect()
}

#[test]
fn every_operation_and_gradient_replays_with_its_eager_bits() {
    let hardware = backends::bulk().filter(|named| named.name.contains("GPU"));
    let mut all: Vec<&dyn Backend> = hardware.map(|named| named.backend.as_ref() as _).collect();
    let three = threaded(3, ALWAYS_PARALLEL);
    all.extend([&CpuBackend as &dyn Backend, &three]);
    check_each(
        recordable_cases().into_iter().filter(|(case, _)| !case.name.contains("subnormal")),
        |(case, recorded)| {
            all.iter().try_for_each(|&backend| recorded.replays_as(backend, &on_cpu(case)))
        },
    );
}

#[test]
fn threads_share_a_pipeline_and_keep_their_frames_apart() {
    let (inputs, network) = (random_graphs::inputs(0), random_graphs::network(1, 12));
    let recorded = Recorded::new(&inputs, &network).unwrap();
    for Named { name, backend, .. } in backends::all() {
        let pipeline = recorded.compile(backend.as_ref());
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let (pipeline, network, recorded) = (&pipeline, &network, &recorded);
                scope.spawn(move || {
                    let mut workspace = pipeline.workspace().unwrap();
                    for inputs in (0..4).map(|frame| random_graphs::inputs(10 * thread + frame)) {
                        let expected = network(&CpuBackend, &inputs).unwrap();
                        let frame = Recorded {
                            graph: Graph::default(),
                            inputs,
                            outputs: recorded.outputs.clone(),
                        };
                        same_bits(frame.run(&mut workspace), &expected)
                            .unwrap_or_else(|why| panic!("{name}: {why}"));
                    }
                });
            }
        });
    }
}

/// These are checked by compiling.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    const fn sendable<T: Send>() {}
    shareable::<(Recorder, Graph, Pipeline)>();
    sendable::<Workspace>();
};

#[test]
fn a_cancelled_run_leaves_its_workspace_usable() {
    let recorder = Recorder::new();
    let x = recorder.input("x", [2, 2]).unwrap();
    let square = recorder.matmul_2d(&x, &x).unwrap();
    recorder.output("y", &recorder.matmul_2d(&square, &x).unwrap()).unwrap();
    let graph = recorder.finish();
    for Named { name, backend, .. } in backends::all() {
        let mut workspace = graph.compile(backend.as_ref()).unwrap().workspace().unwrap();
        let (x, mut y) = ([1.0_f32, 1.0, 0.0, 1.0], [0.0_f32; 4]);
        let mut run = |is_cancelled: &dyn Fn() -> bool| {
            workspace.run_until(&[x[..].into()], &mut [(&mut y[..]).into()], is_cancelled)
        };
        assert!(matches!(run(&|| true), Err(KernelError::Cancelled)), "{name}");
        if !name.contains("GPU") && !name.contains("gpu") {
            let has_begun = std::cell::Cell::new(false);
            assert!(
                matches!(run(&|| has_begun.replace(true)), Err(KernelError::Cancelled)),
                "{name}"
            );
        }
        run(&|| false).unwrap();
        assert_eq!(y, [1.0, 3.0, 0.0, 1.0], "{name}");
    }
}
