//! Recording any body of operations, and replaying it.

use samebits::{Backend, BackwardOps, Graph, KernelError, Pipeline, Recorder, Workspace};

use crate::compare::{Verdict, same_bits};
use crate::table::{self, Case, Outcome, Value};

/// A graph, with inputs for it and tensors for its outputs.
pub struct Recorded {
    pub graph: Graph,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

impl std::fmt::Debug for Recorded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.graph.fmt(f)
    }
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
    pub fn case(case: &Case) -> Result<Self, KernelError> {
        let is_quantized = case.options.keys().any(|option| option.ends_with("_type"));
        let varies = |&(name, value): &(&String, &Value)| match is_quantized {
            true => matches!(value, Value::Float(_)) && !name.ends_with("scales"),
            false => !(case.op.starts_with("ctc") && name == "targets"),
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
