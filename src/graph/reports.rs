//! What a pipeline says about its steps.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use half::{bf16, f16};
use num_complex::Complex;

use crate::error::Result;
use crate::plan::{Gemm, Origin, Plan};
use crate::tensor::{DType, Digest, Shape, Storage, TypedTensor};

/// One pass of a [`Pipeline`](super::Pipeline). It prints as `conv + relu -> f32 [1, 56, 56, 64]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    operations: Vec<&'static str>,
    shape: Shape,
    dtype: DType,
    label: Option<Arc<str>>,
}

impl Step {
    pub(super) fn new(Origin { operation, shape, dtype }: Origin, label: Option<Arc<str>>) -> Self {
        Self { operations: vec![operation], shape: shape.into(), dtype, label }
    }

    /// With `earlier` fused into it.
    pub(super) fn after(&self, earlier: &Self) -> Self {
        Self { operations: [&earlier.operations[..], &self.operations].concat(), ..self.clone() }
    }

    /// As a step that gives `len` bytes.
    pub(super) fn of_bytes(&self, len: usize) -> Self {
        Self { shape: [len].as_slice().into(), dtype: DType::U8, ..self.clone() }
    }

    /// With a name for what the compiler has made of its operations.
    pub(super) fn named(&self, operation: &'static str) -> Self {
        Self { operations: vec![operation], ..self.clone() }
    }

    /// The methods whose work was fused into this pass. One method may take several passes.
    pub fn operations(&self) -> &[&'static str] {
        &self.operations
    }

    /// The shape of its result.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The [label](crate::Recorder::label) of the last of its operations.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref()
    }

    pub(super) fn digest(&self, result: Arc<Storage>) -> Result<Digest> {
        match self.dtype {
            DType::F32 => TypedTensor::<f32>::from_storage(&self.shape, result).try_digest(),
            DType::I32 => TypedTensor::<i32>::from_storage(&self.shape, result).try_digest(),
            DType::F16 => TypedTensor::<f16>::from_storage(&self.shape, result).try_digest(),
            DType::Bf16 => TypedTensor::<bf16>::from_storage(&self.shape, result).try_digest(),
            DType::F64 => TypedTensor::<f64>::from_storage(&self.shape, result).try_digest(),
            DType::I64 => TypedTensor::<i64>::from_storage(&self.shape, result).try_digest(),
            DType::ComplexF32 => {
                TypedTensor::<Complex<f32>>::from_storage(&self.shape, result).try_digest()
            }
            DType::ComplexF64 => {
                TypedTensor::<Complex<f64>>::from_storage(&self.shape, result).try_digest()
            }
            DType::U8 | DType::Bool => {
                TypedTensor::<u8>::from_storage(&self.shape, result).try_digest()
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {} {:?}", self.operations.join(" + "), self.dtype.name(), self.shape)?;
        self.label().map_or(Ok(()), |label| write!(f, " in {label}"))
    }
}

/// What [`Pipeline::profile`](super::Pipeline::profile) measured. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// In the pipeline's order.
    pub steps: Vec<StepTime>,
}

/// A row of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepTime {
    /// What was timed.
    pub step: Step,
    /// The least of five runs.
    pub time: Duration,
    /// Two for each product of a matmul, a convolution or an attention. Otherwise 0.
    pub flops: u64,
    /// The size of its inputs and its result.
    pub bytes: u64,
}

impl StepTime {
    pub(super) fn new(step: Step, plan: &Plan, read: usize, time: Duration) -> Self {
        let gemms = match plan {
            Plan::Contraction(plan) => &*plan.gemms,
            Plan::ByteContraction(plan) => &plan.gemms,
            _ => &[],
        };
        let flops = 2 * match plan {
            Plan::Attention(plan) => plan.products(),
            _ => gemms.iter().map(Gemm::products).sum(),
        };
        Self { step, time, flops, bytes: (read + plan.output_bytes()) as u64 }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: f64 = self.steps.iter().map(|row| row.time.as_secs_f64()).sum();
        writeln!(f, " step         ms  share     GFLOP/s     GB/s")?;
        for (number, StepTime { step, time, flops, bytes }) in self.steps.iter().enumerate() {
            let seconds = time.as_secs_f64().max(1e-9);
            let [flops, bytes] = [flops, bytes].map(|&amount| amount as f64 / seconds / 1e9);
            let flops = if flops > 0.0 { format!("{flops:.1}") } else { String::new() };
            let ms = seconds * 1e3;
            let share = 100.0 * seconds / total.max(seconds);
            writeln!(f, "{number:>5} {ms:>10.3} {share:>5.1}% {flops:>11} {bytes:>8.1}  {step}")?;
        }
        write!(f, "total {:>10.3}", total * 1e3)
    }
}

/// What [`Pipeline::trace`](super::Pipeline::trace) found. It prints a line for each step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// In the pipeline's order, each with the digest of its result.
    pub steps: Vec<(Step, Digest)>,
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(number, (step, digest)): (usize, &(Step, Digest))| {
            format!("{number:>5}  {digest}  {step}")
        };
        f.write_str(&self.steps.iter().enumerate().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// How many recorded steps the compiler removed, by cause.
pub(super) struct Savings {
    pub dead: usize,
    pub folded: usize,
    pub fused: usize,
}

impl fmt::Display for Savings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dead, folded, fused } = self;
        write!(
            f,
            "besides {fused} fused into them, {folded} folded to constants and {dead} dropped as unused"
        )
    }
}

/// Bytes, printed in a unit that suits them.
pub(super) struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1_000 => write!(f, "{} B", self.0),
            1_000..1_000_000 => write!(f, "{:.1} kB", self.0 as f64 / 1e3),
            _ => write!(f, "{:.1} MB", self.0 as f64 / 1e6),
        }
    }
}
