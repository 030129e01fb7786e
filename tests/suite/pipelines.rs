//! Recording, compiling and replaying.

mod allocations;
mod compiler;
mod errors;
#[cfg(feature = "gpu")]
mod on_gpu;
mod random_graphs;
mod shortcuts;

use samebits::{
    Backend, BackwardOps, CpuBackend, Graph, KernelError, Pipeline, Recorder, Workspace,
};

use crate::backends::{self, ALWAYS_PARALLEL, Named, threaded};
use crate::compare::{Verdict, check_each, on_cpu, same_bits};
use crate::table::{self, Case, Outcome, Value};
use crate::{golden, sweeps};

/// A graph, with inputs for it and tensors for its outputs.
pub struct Recorded {
    graph: Graph,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
}

impl Recorded {
    pub fn new(
        inputs: &[Value],
        body: impl FnOnce(&dyn BackwardOps, &[Value]) -> Outcome,
    ) -> Result<Self, KernelError> {
        let recorder = Recorder::new();
        let stand_ins = inputs
            .iter()
            .enumerate()
            .map(|(index, input)| input.recorded(&recorder, &format!("x{index}")));
        let outputs = body(&recorder, &stand_ins.collect::<Result<Vec<_>, _>>()?)?;
        let outputs = outputs
            .iter()
            .enumerate()
            .map(|(index, output)| output.record_as_output(&recorder, &format!("y{index}")));
        Ok(Self {
            outputs: outputs.collect::<Result<_, _>>()?,
            inputs: inputs.to_vec(),
            graph: recorder.finish(),
        })
    }

    /// With the case's tensors as inputs, but for those that operations read on the host.
    fn case(case: &Case) -> Result<Self, KernelError> {
        let is_quantized = case.options.keys().any(|option| option.ends_with("_type"));
        let varies = |&(name, value): &(&String, &Value)| match is_quantized {
            true => matches!(value, Value::Float(_)) && !name.ends_with("scales"),
            false => name != "scores" && !(case.op.starts_with("ctc") && name == "targets"),
        };
        let (names, inputs): (Vec<_>, Vec<_>) =
            case.inputs.iter().filter(varies).map(|(name, value)| (name, value.clone())).unzip();
        Self::new(&inputs, |recorder, stand_ins| {
            let case = names
                .iter()
                .zip(stand_ins)
                .fold(case.clone(), |case, (name, stand_in)| case.with(name, stand_in.clone()));
            table::run(recorder, &case)
        })
    }

    pub fn compile(&self, backend: &dyn Backend) -> Pipeline {
        self.graph.compile(backend).unwrap()
    }

    pub fn run(&self, workspace: &mut Workspace) -> Outcome {
        let (inputs, mut outputs): (Vec<_>, _) =
            (self.inputs.iter().map(Value::as_input).collect(), self.outputs.clone());
        workspace
            .run(&inputs, &mut outputs.iter_mut().map(Value::as_output).collect::<Vec<_>>())?;
        Ok(outputs)
    }

    /// Twice, since the second run meets what the first left behind.
    pub fn replays_as(&self, backend: &dyn Backend, expected: &[Value]) -> Verdict {
        let mut workspace = self
            .graph
            .compile(backend)
            .and_then(|pipeline| pipeline.workspace())
            .map_err(|error| error.to_string())?;
        (0..2).try_for_each(|_| same_bits(self.run(&mut workspace), expected))
    }
}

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

impl std::fmt::Debug for Recorded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.graph.fmt(f)
    }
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
