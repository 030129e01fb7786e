//! Recording plans, fusing them, laying out their memory, and replaying them.

mod arena;
mod compile;
mod epilogues;
mod evaluate;
mod fixed_steps;
mod formulas;
mod layouts;
mod narrowing;
mod outputs;
mod pipeline;
mod placement;
mod port;
mod recording;
mod reports;
mod requantizing;
mod rewriter;
mod state;
mod strided_inputs;
mod views;
mod workspace;

use std::sync::Arc;

pub use compile::CompileOptions;
pub use outputs::Outputs;
pub use pipeline::Pipeline;
pub use port::Port;
pub use recording::Recording;
pub use reports::{Profile, Step, StepTime, Trace};
use state::State;
pub use workspace::Workspace;

use crate::plan::Plan;
use crate::tensor::Storage;

/// What a [`Recorder`](crate::Recorder) saw, with every shape known. It can be compiled for any
/// number of backends.
#[derive(Clone, Default)]
pub struct Graph {
    /// Each comes after those that it reads.
    nodes: Vec<Node>,
    inputs: Vec<Port>,
    /// Each with the index of its node.
    outputs: Vec<(Port, usize)>,
    /// Each is also one of the last inputs, and one of the last outputs.
    state: Vec<State>,
}

#[derive(Clone, Default)]
enum Node {
    Input(usize),
    Constant(Arc<Storage>),
    Work(Arc<Work>),
    /// Nothing reads it any more.
    #[default]
    Gone,
}

struct Work {
    plan: Plan,
    /// The indices of the nodes that it reads.
    inputs: Vec<usize>,
    step: Step,
}

impl Graph {
    /// In the order in which they were declared.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &Port> {
        self.inputs[..self.inputs.len() - self.state.len()].iter()
    }

    /// In the order in which they were declared.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &Port> {
        self.outputs[..self.outputs.len() - self.state.len()].iter().map(|(port, _)| port)
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let outputs: Vec<_> = self.outputs().collect();
        f.debug_struct("Graph")
            .field("inputs", &self.inputs().collect::<Vec<_>>())
            .field("outputs", &outputs)
            .finish_non_exhaustive()
    }
}
