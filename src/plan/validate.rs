//! Proving that a plan stays within its buffers.
//!
//! Shaders run without bounds checks, and CPU tasks write one result side by side. Both are sound
//! only for plans that pass [`Plan::validate`]. `ops` and the compiler make no others, which debug
//! builds and the fuzzers confirm for every plan that they meet.

use smallvec::SmallVec;

use super::access::Extent;
use super::{
    Argument, Attention, Axis, Blend, ByteContraction, Contraction, DotKind, Fft, Formula,
    FormulaBody, Gemm, Input, Instruction, LONGEST_ROW, Layout, Location, Node, Plan, Pool,
    Program, Resample, StridedCopy, Update, Winograd,
};
use crate::tensor::Width;

/// What is wrong with a plan.
type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($fault:tt)+) => {
        if !$holds {
            return Err(format!($($fault)+));
        }
    };
}

/// What is known of an input before its plan runs.
#[derive(Clone, Copy)]
pub struct InputFacts<'a> {
    pub bytes: usize,
    /// Absent if they are on a device, or are yet to be computed.
    pub values: Option<&'a [u8]>,
}

impl<'a> From<Input<'a>> for InputFacts<'a> {
    fn from(input: Input<'a>) -> Self {
        let values = match input {
            Input::Stored(storage) => storage.already_on_host().map(|buffer| buffer.bytes()),
            Input::Borrowed(bytes) => Some(bytes),
        };
        Self { bytes: input.size(), values }
    }
}

impl Plan {
    /// Checks that every address that the plan reads lies within its input, that every address that it
    /// writes lies within the result, and that one pass writes none twice.
    ///
    /// A gather's or a scatter's addresses also depend on its indices. Those are checked if they are at
    /// hand. Otherwise the bound is kept by the [`Check`](super::Check) or the formula that makes them.
    pub fn validate(&self, inputs: &[InputFacts]) -> Verdict {
        for read in self.reads() {
            let input = read.input;
            require!(input < inputs.len(), "input {input} is missing");
            let held = inputs[input].bytes.saturating_mul(8) / read.element.width().bits();
            let Extent { start, end } = read.extent;
            require!(
                read.extent.is_within(held),
                "it reads {start}..{end} of input {input}, which holds {held} elements"
            );
        }
        match self {
            Self::Map(formula, width) => {
                require!(
                    width.bits() <= formula.body.lane.bits(),
                    "its result is wider than its lanes"
                );
                formula.validate(false)?;
            }
            Self::Rows(rows) => {
                let row_len = rows.row_len;
                require!(
                    (1..=LONGEST_ROW).contains(&row_len) && rows.formula.len % row_len == 0,
                    "its domain is not in rows of {row_len}"
                );
                rows.formula.validate(true)?;
            }
            Self::Reduce(reduce) => {
                let shape = [reduce.outer, reduce.len, reduce.inner];
                let covered = Extent::dense(&shape).end;
                require!(covered == reduce.formula.len as i128, "its domain is not {shape:?}");
                reduce.formula.validate(false)?;
            }
            Self::StridedCopy(copy) => copy.validate()?,
            Self::Contraction(contraction) => contraction.validate()?,
            Self::ByteContraction(plan) => plan.validate()?,
            Self::Attention(plan) => plan.validate()?,
            Self::Pool(pool) => pool.validate()?,
            Self::Gather(gather) => {
                let copies = matches!(gather.blend, Blend::Copy(_));
                require!(!copies || gather.taps == 1, "a copy has {} taps", gather.taps);
                let entries = gather.taps * gather.tap_stride();
                validate_indices(inputs[1], entries, gather.source_rows)?;
            }
            Self::Scatter(scatter) => {
                let is_paired = scatter.update != Update::ComplexProduct || scatter.inner % 2 == 0;
                require!(is_paired, "its rows are not of complex numbers");
                let entries = scatter.taps * scatter.tables() * scatter.rows;
                validate_indices(inputs[1], entries, scatter.destinations)?;
            }
            Self::TopK(top_k) => require!(top_k.count <= top_k.len, "k exceeds the row"),
            Self::Fft(fft) => require!(
                fft.len <= Fft::LONGEST && Fft::passes_for(fft.len).is_some(),
                "it has no passes for a length of {}",
                fft.len
            ),
            Self::Resample(plan) => plan.validate()?,
            Self::Suppress(plan) => require!(plan.cap <= plan.len, "its cap exceeds its boxes"),
            Self::Scan(_) | Self::Check(_) | Self::Recode(_) => {}
        }
        require!(self.output().0 > 0, "its result is empty");
        Ok(())
    }
}

impl Resample {
    fn validate(&self) -> Verdict {
        let mut sides = self.frame.iter().chain(&self.size);
        require!(
            sides.all(|side| (1..=Self::LONGEST_SIDE).contains(side)),
            "a side is out of range"
        );
        let is_three = self.conversion.is_none() || self.channels.len() == 3;
        require!(is_three && self.output_channels() <= 4, "it has the wrong number of channels");
        for channel in &self.channels {
            let sides = [0, 1].map(|axis| self.frame[axis].div_ceil(1 << channel.shifts[axis]));
            require!(*channel.layout.shape() == sides, "a channel does not cover the frame");
            require!(
                Extent::of(&channel.layout).is_within(i32::MAX as usize),
                "a plane is too large"
            );
        }
        Ok(())
    }
}

fn validate_indices(table: InputFacts, entries: usize, rows: usize) -> Verdict {
    let Some(bytes) = table.values else { return Ok(()) };
    let (words, _) = bytes.as_chunks();
    for &word in &words[..entries] {
        let index = i32::from_ne_bytes(word);
        require!(i64::from(index) < rows as i64, "the index {index} is past its {rows} rows");
    }
    Ok(())
}

/// Checks that the addresses lie in a result of `len` elements, and are all different.
fn validate_writes(offset: usize, axes: impl Iterator<Item = Axis>, len: usize) -> Verdict {
    let mut axes: SmallVec<[Axis; 8]> = axes.collect();
    let extent @ Extent { start, end } = Extent::strided(offset, axes.iter().copied());
    require!(extent.is_within(len), "it writes {start}..{end} of a result of {len} elements");
    if extent == Extent::EMPTY {
        return Ok(());
    }
    // No two addresses meet if each axis steps over all that the finer axes reach.
    axes.sort_by_key(|axis| axis.stride.unsigned_abs());
    let mut reach = 0;
    for axis in axes.iter().filter(|axis| axis.len > 1) {
        require!(axis.stride.unsigned_abs() > reach, "it may write an address twice");
        reach += (axis.len - 1) * axis.stride.unsigned_abs();
    }
    Ok(())
}

fn has_positions(layout: &Layout, count: usize) -> bool {
    !layout.axes.is_empty() && Extent::dense(&layout.shape()).end == count as i128
}

impl Formula {
    fn validate(&self, has_rows: bool) -> Verdict {
        let nodes = &self.body.nodes;
        require!(!nodes.is_empty(), "its formula is empty");
        let mut rebuilt = FormulaBody::default();
        let mut operands = 0;
        for (index, &node) in nodes.iter().enumerate() {
            let arguments = match &node {
                Node::Apply(_, arguments) => arguments,
                _ => node.arguments(),
            };
            require!(
                arguments.iter().all(|&argument| argument < index),
                "node {index} comes before its argument"
            );
            let is_per_row = |&node: &usize| rebuilt.per_row[node];
            let is_constant = |&node: &usize| matches!(nodes[node], Node::Constant(_));
            let is_sound = match node {
                // Kernels pair the operands with their nodes by order.
                Node::Operand(operand) => operand == operands,
                Node::Constant(constant) => constant < self.constants.len(),
                Node::Apply(op, _) => {
                    let is_uniform = !arguments.iter().any(is_per_row)
                        || arguments.iter().all(|node| is_per_row(node) || is_constant(node));
                    is_uniform && op.exists_at(self.body.lane)
                }
                Node::Reduce(_, argument) => has_rows && !is_per_row(&argument),
                Node::Broadcast(argument) => is_per_row(&argument),
            };
            require!(is_sound, "node {index}, {node:?}, is out of place");
            operands += usize::from(matches!(node, Node::Operand(_)));
            rebuilt.push(node);
        }
        require!(rebuilt.per_row == self.body.per_row, "it mistakes which nodes are per row");
        let widths = self.operands.iter().filter_map(|operand| operand.input);
        let widest = widths.map(|(_, width)| width.bits()).max().unwrap_or(0);
        require!(widest <= self.body.lane.bits(), "an operand is wider than its lanes");
        require!(operands == self.operands.len(), "its operands and its nodes do not pair up");
        require!(
            self.operands.iter().all(|operand| has_positions(&operand.layout, self.len)),
            "an operand does not cover its domain"
        );
        Ok(())
    }
}

impl StridedCopy {
    fn validate(&self) -> Verdict {
        require!(
            matches!(self.width, Width::Bits8 | Width::Bits16 | Width::Bits32),
            "it copies elements of {} bits",
            self.width.bits()
        );
        let mut written = 0_usize;
        for region in &self.regions {
            require!(region.from.shape() == region.to.shape(), "a region changes shape");
            validate_writes(region.to.offset, region.to.axes.iter().copied(), self.len)?;
            written = written.saturating_add(region.to.count());
        }
        require!(written >= self.len, "its regions leave part of the result unwritten");
        Ok(())
    }
}

/// Checks that the GEMMs fill a result of `len` elements.
fn validate_gemms(gemms: &[Gemm], len: usize) -> Verdict {
    let mut written = 0_usize;
    for gemm in gemms {
        require!(has_positions(&gemm.rhs, gemm.depth()), "its operands disagree on K");
        require!(has_positions(&gemm.out, gemm.rows()), "its result does not have M rows");
        let columns = Axis { len: gemm.columns.len, stride: 1 };
        let axes = gemm.batch_axes(2).chain(gemm.out.axes.iter().copied()).chain([columns]);
        validate_writes(gemm.out.offset, axes, len)?;
        written = written.saturating_add(gemm.batches() * gemm.rows() * columns.len);
    }
    require!(written >= len, "its GEMMs write {written} of {len} elements");
    Ok(())
}

impl ByteContraction {
    fn validate(&self) -> Verdict {
        validate_gemms(&self.gemms, self.len)?;
        require!(self.gemms.iter().all(|gemm| !gemm.transposed), "a GEMM of bytes is transposed");
        if let Some(epilogue) = &self.epilogue {
            require!(
                self.columns_are_channels() && epilogue.per_channel.len() == 3 * self.channels,
                "its epilogue does not have its channels"
            );
        }
        Ok(())
    }
}

impl Contraction {
    fn validate(&self) -> Verdict {
        validate_gemms(&self.gemms, self.len)?;
        let epilogue = &self.epilogue;
        require!(epilogue.is_within_limits(), "its epilogue is too long");
        if self.dot.width().is_wide() {
            let is_matmul = self.gemms.iter().all(|gemm| gemm.lhs.is_plain());
            require!(
                is_matmul && epilogue.0.is_empty(),
                "a 64-bit GEMM has a window or an epilogue"
            );
        }
        let inputs = epilogue.operands().filter_map(|operand| operand.input());
        require!(inputs.eq(0..epilogue.input_count()), "its epilogue's inputs are out of order");
        let per_channel_count = epilogue.input_count() - epilogue.residual().iter().len();
        require!(
            per_channel_count == 0 || self.columns_are_channels(),
            "its epilogue is per channel, and its columns are not channels"
        );
        if self.winograd {
            let is_suited = matches!(&*self.gemms, [gemm] if Winograd::suits(gemm));
            require!(
                is_suited && self.dot == DotKind::F32,
                "Winograd's algorithm does not suit it"
            );
        }
        Ok(())
    }
}

impl Attention {
    fn validate(&self) -> Verdict {
        let layouts = || self.inputs().chain([&self.out]);
        require!(layouts().all(|layout| layout.axes.len() == 5), "a layout lacks an axis");
        require!(self.is_within_limits(), "it is too large to fuse");
        let [queries, keys, depth, width] =
            [self.queries(), self.keys(), self.depth(), self.width()];
        let bias = self.bias.as_ref().map(|_| [queries, keys]);
        let matrices = [[queries, depth], [keys, depth], [keys, width]].into_iter().chain(bias);
        for (layout, matrix) in layouts().zip(matrices.chain(std::iter::repeat([queries, width]))) {
            let shape = layout.shape();
            require!(
                shape[..3] == self.out.shape()[..3] && shape[3..] == matrix,
                "its shapes disagree"
            );
        }
        for layout in self.operands.iter().chain([&self.out]) {
            let [rows, columns] = [layout.axes[3], layout.axes[4]];
            require!(
                rows.stride >= 0 && (columns.stride == 1 || columns.len == 1),
                "its rows are not dense"
            );
        }
        validate_writes(self.out.offset, self.out.axes.iter().copied(), self.out.count())
    }
}

impl Pool {
    fn validate(&self) -> Verdict {
        for axis in &self.axes {
            for span in &axis.spans {
                let taps = Axis { len: span.count as usize, stride: axis.step.cast_signed() };
                let extent = Extent::strided(span.first as usize, [taps]);
                require!(
                    extent.is_within(axis.input),
                    "a window leaves its axis of {}",
                    axis.input
                );
            }
        }
        Ok(())
    }
}

impl Program {
    /// Validates each plan, and checks that results are read as the type that they were written as.
    pub fn validate(&self) -> Verdict {
        for (number, instruction) in self.instructions.iter().enumerate() {
            self.validate_instruction(number, instruction)
                .map_err(|fault| format!("instruction {number}: {fault}"))?;
        }
        Ok(())
    }

    fn validate_instruction(&self, number: usize, instruction: &Instruction) -> Verdict {
        let Instruction { plan, inputs, location, .. } = instruction;
        let facts = inputs.iter().map(|argument| match argument {
            Argument::Constant(storage) => Input::Stored(storage).into(),
            _ => InputFacts { bytes: self.size_of(argument), values: None },
        });
        plan.validate(&facts.collect::<Vec<_>>())?;
        for read in plan.reads() {
            if let Argument::Result(earlier) = inputs[read.input] {
                require!(earlier < number, "it reads a later result");
                let written = self.instructions[earlier].plan.output_type();
                let element = read.element;
                require!(written.may_be_read_as(element), "it reads {written:?} as {element:?}");
            }
        }
        let room = match *location {
            Location::Arena(offset) => self.arena_bytes.saturating_sub(offset),
            Location::Output(index) => self.output_bytes[index],
            Location::Next => usize::MAX,
        };
        require!(plan.output_bytes() <= room, "its result overruns its location");
        Ok(())
    }
}
