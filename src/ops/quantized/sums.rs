//! Sums of products of codes, for matmul and convolution alike.
//!
//! The summed axis is cut into runs wherever either operand's scale changes. A run is one exact
//! integer contraction.

use std::ops::Range;

use super::words::{Codes, Words};
use super::{Grid, packed};
use crate::error::Result;
use crate::ops::{Expr, Operation, View};
use crate::plan::{DotKind, ReduceOp};
use crate::tensor::{
    ByteTensor, IndexTensor, QuantType, QuantizedTensor, Shape, Tensor, WHOLE_AXIS,
};

/// So many products of codes add up exactly in `f32`: 256 × 255² is under 2²⁴.
const EXACT_IN_FLOATS: usize = 256;

/// The matmul or convolution that sums the products of the two operands.
pub(super) trait Products {
    /// The result's shape. Each operand's parameters, with one entry along the summed axis, broadcast
    /// to it.
    fn shape(&self) -> &[usize];

    /// The axes of the right operand that are summed. The last of them is the one cut into runs.
    fn summed_axes(&self) -> Range<usize>;

    /// Whether the left operand's lanes may carry an offset (see [`Words::offset`]). A convolution
    /// must then write its padding out, filled with that offset, which may cost too much memory.
    fn allows_byte_offset(&self) -> bool {
        true
    }

    /// The sums, as the bits of floats or of integers. The result's last axis is that of `rhs`.
    fn contract(&self, op: Operation, lhs: &Words, rhs: &Tensor, dot: DotKind) -> Result<Tensor>;
}

/// An operand with a scale for each index, or one for all, of each axis but the summed one.
pub(super) struct Operand<'a> {
    tensor: &'a QuantizedTensor,
    axis: usize,
    grid: Grid,
}

impl<'a> Operand<'a> {
    pub fn new(op: Operation, tensor: &'a QuantizedTensor, axis: usize) -> Result<Self> {
        let mut others = (0..tensor.rank()).filter(|&other| other != axis);
        let grid =
            others.try_fold(Grid::of(op, tensor)?, |grid, other| grid.refined(op, other, 1))?;
        Ok(Self { tensor, axis, grid })
    }

    /// The slice of the scales or zero points `values` for the run that begins at `start`.
    fn along_run(&self, values: View, start: usize) -> View {
        values.narrowed(self.axis, start / self.grid.block[self.axis], 1)
    }

    fn scale(&self, run: &Range<usize>) -> Expr {
        self.along_run((&self.grid.scales).into(), run.start).into()
    }

    fn codes(&self, run: &Range<usize>) -> Codes {
        Codes {
            packed: packed(self.tensor, self.tensor.shape()).narrowed(
                self.axis,
                run.start,
                run.len(),
            ),
            code_type: self.tensor.params.code_type,
            axis: self.axis,
            zero_point: self
                .grid
                .zero_points
                .as_ref()
                .map(|points| self.along_run(points.into(), run.start)),
        }
    }

    /// The greatest magnitude of `code - zero_point`.
    fn max_magnitude(&self) -> usize {
        let code_type = self.tensor.params.code_type;
        match self.grid.zero_points {
            None if code_type.least() < 0 => code_type.least().unsigned_abs() as usize,
            _ => code_type.steps() as usize,
        }
    }
}

pub(super) struct Sums<'a, P> {
    pub op: Operation<'a>,
    pub lhs: Operand<'a>,
    pub rhs: Operand<'a>,
    pub products: P,
    /// The right operand's name, for errors.
    pub argument: &'static str,
}

impl<P: Products> Sums<'_, P> {
    /// The sums of the codes less their zero points.
    pub fn exact(&self) -> Result<IndexTensor> {
        self.expect_no_overflow(self.depth())?;
        let total = self.total(0.into(), |_, sum, total| {
            total.into_iter().fold(sum, |sum, total| sum.int_add(total))
        })?;
        self.op.stored(self.products.shape(), &total)
    }

    /// Each run's sum, converted and scaled, added in ascending order. Then the bias.
    pub fn scaled(&self, bias: Option<View>) -> Result<Tensor> {
        self.expect_no_overflow(self.runs().map(|run| run.len()).max().unwrap_or(0))?;
        let total = self.total(0.0.into(), |run, sum, total| {
            let scaled = sum.to_float() * (self.lhs.scale(run) * self.rhs.scale(run));
            total.into_iter().fold(scaled, |scaled, total| total + scaled)
        })?;
        self.op
            .map(self.products.shape(), &bias.into_iter().fold(total, |total, bias| total + bias))
    }

    /// Accumulates over the runs: `add(run, sums of the run, total so far)`. With no products the
    /// result is `nothing`.
    fn total(
        &self,
        nothing: Expr,
        add: impl Fn(&Range<usize>, Expr, Option<Expr>) -> Expr,
    ) -> Result<Expr> {
        let mut total = None::<Expr>;
        let shape = self.products.shape();
        for run in self.runs().filter(|_| !shape.contains(&0)) {
            let so_far = total.map(|total| self.op.stored::<f32>(shape, &total)).transpose()?;
            total = Some(add(&run, self.of_run(&run)?, so_far.as_ref().map(Expr::from)));
        }
        Ok(total.unwrap_or(nothing))
    }

    fn depth(&self) -> usize {
        self.lhs.tensor.shape()[self.lhs.axis]
    }

    /// The products in a sum for each index of the axis that is cut.
    fn taps(&self) -> usize {
        self.rhs.tensor.shape()[self.products.summed_axes().start..self.rhs.axis].iter().product()
    }

    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        let depth = if self.rhs.tensor.is_empty() { 0 } else { self.depth() };
        let sides = [&self.lhs, &self.rhs].map(|operand| operand.grid.block[operand.axis]);
        std::iter::from_fn(move || {
            let ends = sides
                .map(|side| if side == WHOLE_AXIS { depth } else { (start / side + 1) * side });
            let run = start..depth.min(ends[0]).min(ends[1]);
            start = run.end;
            (!run.is_empty()).then_some(run)
        })
    }

    fn expect_no_overflow(&self, depth: usize) -> Result<()> {
        let most = i32::MAX as usize / self.lhs.max_magnitude() / self.rhs.max_magnitude();
        let count = depth * self.taps();
        let expected =
            format_args!("at most {most} products in a sum of these codes, so that it fits an i32");
        self.op.require(count <= most, self.argument, expected, count)
    }

    fn of_run(&self, run: &Range<usize>) -> Result<Expr> {
        let Self { op, ref products, .. } = *self;
        let dot = match run.len() {
            // A depthwise convolution would fill a quarter of each word, and floats have a kernel for it.
            1 if self.taps() <= EXACT_IN_FLOATS => DotKind::F32,
            _ if op.prefers_quads() && products.allows_byte_offset() => DotKind::U8I8x4,
            _ => DotKind::I16x2,
        };
        let codes = self.rhs.codes(run);
        let lhs = self.lhs.codes(run).words(op, dot, true)?;
        let rhs = codes.words(op, dot, false)?;
        let mut sum = Expr::from(&products.contract(op, &lhs, &rhs.words, dot)?);
        if dot == DotKind::F32 {
            return Ok(sum.to_int());
        }
        // The lanes hold a + x and b + y, where x and y are the offsets, and
        //  Σ a·b = Σ (a + x)(b + y) - x·Σ b - y·Σ (a + x).
        // The terms may wrap, since the result fits.
        if let Some(offset) = &lhs.offset {
            let axes: Shape = products.summed_axes().collect();
            let column = codes.centred(codes.packed.clone()).reduce(ReduceOp::IntSum);
            sum = sum.int_sub(offset.int_mul(&op.along::<i32>(
                &codes.packed.shape(),
                &axes,
                &column,
            )?));
        }
        if let Some(offset) = &rhs.offset {
            let ones = column_of_ones(&codes).words(op, dot, false)?;
            sum = sum.int_sub(offset.int_mul(&products.contract(op, &lhs, &ones.words, dot)?));
        }
        Ok(sum)
    }
}

/// Ones in the shape of `codes`, but for a last axis of length 1.
fn column_of_ones(codes: &Codes) -> Codes {
    let mut shape = codes.packed.shape();
    let last = codes.packed.rank() - 1;
    shape[last] = 1;
    let packed = View::from(&ByteTensor::scalar(1)).broadcast(&shape);
    Codes { packed, code_type: QuantType::I8, axis: codes.axis, zero_point: None }
}
