//! The epilogue: elementwise steps that a contraction applies to each sum before storing it.
//!
//! A step is an [`Op`] whose first argument is the running value. So its arithmetic has the one
//! definition that formulas use, and fusing a layer into an epilogue cannot change a bit.
//!
//! | Layer | Steps |
//! |---|---|
//! | Bias | `Add(x, bias[channel])` |
//! | Batch norm | `Sub(x, mean[channel])`, `Fma(x, scale[channel], beta[channel])` |
//! | Residual | `Add(x, residual[address])` |
//! | ReLU6 | `Clamp(x, 0, 6)` |

use smallvec::SmallVec;

use super::Op;

/// A step's second or third argument. Inputs are numbered within the epilogue, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EpilogueOperand {
    /// These bits.
    Constant(u32),
    /// An input with a value for each channel of the result.
    PerChannel(usize),
    /// An input of the result's shape.
    PerElement(usize),
}

impl EpilogueOperand {
    /// Fills the places past an [`Op`]'s arity.
    pub const UNUSED: Self = Self::Constant(0);

    pub fn input(self) -> Option<usize> {
        match self {
            Self::Constant(_) => None,
            Self::PerChannel(input) | Self::PerElement(input) => Some(input),
        }
    }
}

/// `x = op(x, operands[0], operands[1])`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EpilogueStep {
    pub op: Op,
    pub operands: [EpilogueOperand; 2],
}

impl EpilogueStep {
    pub fn binary(op: Op, operand: EpilogueOperand) -> Self {
        Self { op, operands: [operand, EpilogueOperand::UNUSED] }
    }

    pub fn with_constants(op: Op, constants: [f32; 2]) -> Self {
        Self { op, operands: constants.map(|value| EpilogueOperand::Constant(value.to_bits())) }
    }
}

/// The steps, in order. Each input is read by exactly one operand, and they are numbered in the
/// order in which they appear.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct EpilogueSteps(pub SmallVec<[EpilogueStep; 5]>);

impl EpilogueSteps {
    /// Enough for a bias, a batch norm, a residual and an activation, with one to spare.
    pub const MAX_STEPS: usize = 6;
    /// With a contraction's two operands and its result, these make the eight storage buffers that
    /// WebGPU guarantees to a shader.
    pub const MAX_INPUTS: usize = 5;

    pub fn operands(&self) -> impl Iterator<Item = EpilogueOperand> {
        self.0.iter().flat_map(|step| step.operands)
    }

    pub fn input_count(&self) -> usize {
        self.operands().filter_map(EpilogueOperand::input).count()
    }

    /// The input that is read [per element](EpilogueOperand::PerElement), if any is.
    pub fn residual(&self) -> Option<usize> {
        self.per_element_inputs().next()
    }

    /// Whether every executor can run it. There may be only one residual, because a GPU tile keeps
    /// all of its values in registers.
    pub fn is_within_limits(&self) -> bool {
        self.0.len() <= Self::MAX_STEPS
            && self.input_count() <= Self::MAX_INPUTS
            && self.per_element_inputs().count() <= 1
    }

    fn per_element_inputs(&self) -> impl Iterator<Item = usize> {
        self.operands().filter_map(|operand| match operand {
            EpilogueOperand::PerElement(input) => Some(input),
            _ => None,
        })
    }
}
