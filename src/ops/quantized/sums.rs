//! Sums of products of codes, for matmul and convolution alike.
//!
//! The summed axis is cut into runs wherever either operand's scale changes. A run is one exact
//! integer contraction.

use std::ops::Range;

use super::bytes::{Bytes, Codes};
use super::{Grid, packed};
use crate::error::Result;
use crate::ops::{Expr, Operation, View};
use crate::plan::{ByteContraction, Gemm, Plan};
use crate::tensor::{ByteTensor, IndexTensor, QuantizedTensor, Shape, Tensor, WHOLE_AXIS};

/// The matmul or convolution that sums the products of the two operands.
pub(super) trait Products {
    /// The result's shape. Each operand's parameters, with one entry along the summed axis, broadcast
    /// to it.
    fn shape(&self) -> &[usize];

    /// The axes of the right operand that are summed. The last of them is the one cut into runs.
    fn summed_axes(&self) -> Range<usize>;

    /// The left operand's axes along which a result from codes that are all alike does not change.
    fn sample_axes(&self) -> Range<usize>;

    /// The GEMMs for dense operands of these shapes.
    fn layer(&self, op: Operation, lhs: &[usize], rhs: &[usize]) -> Result<Layer>;
}

pub(super) struct Layer {
    /// As [`Products::shape`], for its operands.
    pub shape: Shape,
    pub channels: usize,
    pub gemms: Vec<Gemm>,
    pub rhs_is_weights: bool,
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

    /// `Σ (lhs - zero_point) × rhs`
    fn contract(&self, lhs: &ByteTensor, zero_point: u8, rhs: &ByteTensor) -> Result<Expr> {
        let Layer { shape, channels, gemms, rhs_is_weights } =
            self.products.layer(self.op, lhs.shape(), rhs.shape())?;
        let inputs = [Some(lhs.storage()), Some(rhs.storage())];
        let sums: IndexTensor = self.op.run(&shape, &inputs, |len| {
            let epilogue = None;
            let plan =
                ByteContraction { gemms, zero_point, len, channels, rhs_is_weights, epilogue };
            Ok(Plan::ByteContraction(plan))
        })?;
        Ok((&sums).into())
    }

    /// The bytes hold `a + x` and `b + y`, where `x` and `y` are their offsets. The kernels take off an `x`
    /// that is one known number. Any other offset is taken off by a product with ones. The terms may wrap,
    /// since the result fits.
    fn of_run(&self, run: &Range<usize>) -> Result<Expr> {
        let lhs = self.lhs.codes(run).unsigned(self.op)?;
        let rhs = self.rhs.codes(run).signed(self.op)?;
        let ones = |like: &Bytes, single: Range<usize>| {
            let mut shape = Shape::from(like.bytes.shape());
            shape[single].fill(1);
            ByteTensor::ones(shape)
        };
        let times = |rhs: &ByteTensor| match lhs.known_offset {
            Some(offset) => self.contract(&lhs.bytes, offset as u8, rhs),
            None => {
                let columns = self.contract(&ones(&lhs, self.products.sample_axes())?, 0, rhs)?;
                Ok(self.contract(&lhs.bytes, 0, rhs)?.int_sub(lhs.offset.int_mul(columns)))
            }
        };
        let sum = times(&rhs.bytes)?;
        if rhs.known_offset == Some(0) {
            return Ok(sum);
        }
        let rank = rhs.bytes.rank();
        Ok(sum.int_sub(rhs.offset.int_mul(times(&ones(&rhs, rank - 1..rank)?)?)))
    }
}
