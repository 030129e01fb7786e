//! The primitives that every operation lowers to, and the trait that runs them.
//!
//! A plan describes one pass that reads some inputs and fills one new buffer. Its result is fixed
//! to the bit by the plan and the inputs, whichever executor runs it.

mod access;
mod arithmetic;
mod attention;
mod borrowed;
mod buffers;
mod byte_contraction;
mod check;
mod codes;
mod contraction;
mod epilogue;
mod fft;
mod float_mode;
mod formula;
mod indexing;
mod interleaved;
mod layout;
mod literal;
mod loan;
mod math;
mod op;
mod pool;
mod program;
mod random;
mod resample;
mod sequence;
mod suppress;
mod through;
mod validate;
mod window;
mod winograd;

use std::sync::Arc;

pub use access::ElementType;
pub use arithmetic::{Arithmetic, Word};
pub use attention::Attention;
pub use borrowed::TensorView;
pub use buffers::{InputBuffer, OutputBuffer};
pub use byte_contraction::{ByteContraction, IntegerUnit, Requantization};
pub use check::{Check, Rule};
pub use codes::{CodeSum, CodeTable, Dequantizer, Quantizer, Recode, Recoding, added, requantized};
pub use contraction::{BatchAxis, Contraction, DotKind, Gemm, KC, Operands, Patches};
pub use epilogue::{EpilogueOperand, EpilogueStep, EpilogueSteps};
pub use fft::{Fft, FftPass, Pair, Signal, butterfly, complex_product, twiddled};
pub use float_mode::check_float_mode;
pub use formula::{CHUNK, Formula, FormulaBody, LANES, LONGEST_ROW, Node, Operand, Reduce, Rows};
pub use indexing::{Blend, FIXED_POINT_BITS, Gather, Scatter, Update};
pub use interleaved::Interleaved;
pub use layout::{Axis, Layout, Region, StridedCopy};
pub use literal::{Literal, SIGN};
pub use loan::{Reading, Strided};
pub use math::activations::GELU_TANH;
pub use math::two_to;
pub use op::{Definition, Op, ReduceOp, Visitor, step};
pub use pool::{Pool, PoolAxis, PoolKind, Span};
pub use program::{Argument, Instruction, Location, Program, Replay, Runner};
pub use resample::{Channel, Conversion, Resample, Sampling};
pub use sequence::{Keep, Scan, TopK};
pub use suppress::Suppress;
pub use window::{WindowAxis, gcd};
pub use winograd::{Transform, Winograd};
#[cfg(feature = "internals")]
pub use {
    access::{Extent, Read},
    validate::InputFacts,
};

use crate::error::Result;
use crate::tensor::{Buffer, DType, Storage, Width};

/// One pass over some inputs.
#[derive(Clone, Debug)]
pub enum Plan {
    /// A formula without reductions, at every position. A narrow result keeps each value's low bits.
    Map(Formula, Width),
    Rows(Rows),
    Reduce(Reduce),
    StridedCopy(StridedCopy),
    Contraction(Contraction),
    ByteContraction(ByteContraction),
    Recode(Recode),
    Attention(Box<Attention>),
    Pool(Pool),
    Gather(Gather),
    Scatter(Scatter),
    Scan(Scan),
    TopK(TopK),
    Check(Check),
    Fft(Fft),
    Resample(Box<Resample>),
    Suppress(Suppress),
}

impl Plan {
    /// The result's elements.
    pub fn output(&self) -> (usize, Width) {
        match self {
            Self::Map(formula, width) => (formula.len, *width),
            Self::Rows(rows) => (rows.output_len(), rows.formula.body.lane),
            Self::Reduce(reduce) => (reduce.output_len(), reduce.formula.body.lane),
            Self::StridedCopy(copy) => (copy.len, copy.width),
            Self::Contraction(contraction) => (contraction.len, contraction.dot.width()),
            Self::ByteContraction(plan) => (plan.len, plan.width()),
            Self::Attention(plan) => (plan.out.count(), Width::Bits32),
            Self::Recode(plan) => (plan.len, Width::Bits8),
            Self::Pool(pool) => (pool.output_len(), pool.kind.width()),
            Self::Gather(gather) => (gather.output_len(), gather.width()),
            Self::Scatter(scatter) => (scatter.output_len(), scatter.lane),
            Self::Scan(scan) => (scan.output_len(), scan.lane),
            Self::TopK(top_k) => (top_k.rows * top_k.count, Width::Bits32),
            Self::Check(check) => (check.len, Width::Bits32),
            Self::Fft(fft) => (fft.output_len(), fft.lane),
            Self::Resample(plan) => (plan.output_len(), plan.width()),
            Self::Suppress(plan) => (plan.lists() * plan.cap, Width::Bits32),
        }
    }

    pub fn formula(&self) -> Option<&Formula> {
        match self {
            Self::Map(formula, _)
            | Self::Rows(Rows { formula, .. })
            | Self::Reduce(Reduce { formula, .. }) => Some(formula),
            _ => None,
        }
    }

    fn formula_mut(&mut self) -> Option<&mut Formula> {
        match self {
            Self::Map(formula, _)
            | Self::Rows(Rows { formula, .. })
            | Self::Reduce(Reduce { formula, .. }) => Some(formula),
            _ => None,
        }
    }

    pub fn output_bytes(&self) -> usize {
        let (len, width) = self.output();
        width.bytes(len)
    }
}

/// Something that a plan reads.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Stored(&'a Arc<Storage>),
    /// The caller's memory or an arena's, valid for this call only.
    Borrowed(&'a [u8]),
}

impl<'a> Input<'a> {
    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Stored(storage) => storage.size(),
            Self::Borrowed(bytes) => bytes.len(),
        }
    }

    /// Storage that outlives the call. Borrowed bytes are copied.
    pub fn to_storage(self) -> Result<Arc<Storage>> {
        match self {
            Self::Stored(storage) => Ok(storage.clone()),
            Self::Borrowed(bytes) => Buffer::copy_of(bytes).map(Storage::on_host),
        }
    }

    /// The values on the host.
    pub fn bytes(self) -> Result<&'a [u8]> {
        match self {
            Self::Stored(storage) => Ok(storage.host()?.bytes()),
            Self::Borrowed(bytes) => Ok(bytes),
        }
    }
}

/// The operation that a plan is part of, and the tensor that it makes.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub operation: &'static str,
    pub shape: &'a [usize],
    pub dtype: DType,
}

/// Runs plans. `cpu/mod.rs`, `gpu/mod.rs` and `graph/recording.rs` implement it.
pub trait Execute: Sync {
    /// Runs `plan`, which passes [`Plan::validate`] with these inputs. Its result is never empty, but
    /// its inputs may be.
    fn run(&self, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>>;

    /// [`run`](Self::run), with the operation's name and its result's shape, which the recorder keeps.
    fn run_for(&self, _: Origin, plan: &Plan, inputs: &[Input]) -> Result<Arc<Storage>> {
        self.run(plan, inputs)
    }

    /// Told of an optimiser step whose count is a number, which a replay cannot advance. `checksums`
    /// computes four words: two for the state that the step reads, and two for what it writes.
    fn note_fixed_step(
        &self,
        _step: u64,
        _checksums: &dyn Fn() -> Result<Arc<Storage>>,
    ) -> Result<()> {
        Ok(())
    }

    /// A handle that a compiled pipeline can keep, if this can replay one.
    fn replayer(&self) -> Option<Box<dyn Replay>> {
        None
    }

    /// How many values an intermediate result is best kept to, where an operation can cut its work
    /// into pieces without changing a bit.
    fn piece_len(&self) -> usize {
        1 << 16
    }

    /// Whether it wants [`Plan::Attention`], and not the separate passes, where either will do.
    fn fuses_attention(&self) -> bool {
        true
    }

    /// Whether it reads the caller's memory where that lies, so that a view's gaps cost nothing.
    fn reads_host_memory(&self) -> bool {
        false
    }

    /// Brings values to where plans read them.
    fn upload(&self, storage: &Arc<Storage>) -> Result<()> {
        storage.host().map(drop)
    }

    /// Waits for the plans that have been given so far.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
