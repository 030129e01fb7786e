//! The grid of blocks that share a scale, and how it follows its tensor.

use crate::error::Result;
use crate::ops::table::{indices_from, take};
use crate::ops::{Operation, View};
use crate::plan::{Layout, gcd};
use crate::tensor::{
    Element, Granularity, IndexTensor, QuantParams, QuantType, QuantizedTensor, Shape, Tensor,
    TypedTensor, WHOLE_AXIS, grid_shape,
};

/// Parameters laid over a tensor. The scales and zero points have its rank.
#[derive(Clone)]
pub(super) struct Grid {
    pub shape: Shape,
    /// [`WHOLE_AXIS`] wherever there is just one block.
    pub block: Shape,
    pub scales: Tensor,
    pub zero_points: Option<IndexTensor>,
}

/// A tensor's shape with each axis cut in two, blocks and places in a block, and the parameters
/// over that.
pub(super) struct Cells {
    pub domain: Shape,
    pub scale: View,
    pub zero_point: Option<View>,
}

pub(super) fn normalised(shape: &[usize], mut block: Shape) -> Shape {
    for (side, &len) in block.iter_mut().zip(shape) {
        if (1..=*side).contains(&len) {
            *side = WHOLE_AXIS;
        }
    }
    block
}

/// `[blocks, side]` for each axis of `shape`, in which the last block may be short.
pub(super) fn cut(shape: &[usize], block: &[usize]) -> Shape {
    let axes = grid_shape(shape, block).into_iter().zip(shape.iter().zip(block));
    axes.flat_map(|(count, (&len, &side))| [count, side.min(len)]).collect()
}

impl Grid {
    pub fn new(op: Operation, params: &QuantParams, shape: &[usize]) -> Result<Self> {
        let block = normalised(shape, params.block(op.name, shape)?);
        let grid = grid_shape(shape, &block);
        Ok(Self {
            scales: params.scales.reshape(&grid)?,
            zero_points: params
                .zero_points
                .as_ref()
                .map(|points| points.reshape(&grid))
                .transpose()?,
            shape: shape.into(),
            block,
        })
    }

    pub fn of(op: Operation, tensor: &QuantizedTensor) -> Result<Self> {
        Self::new(op, &tensor.params, tensor.shape())
    }

    /// The parameters, with the coarsest granularity that describes this grid.
    pub fn into_params(self, code_type: QuantType) -> Result<QuantParams> {
        let mut cut = self.block.iter().enumerate().filter(|(_, side)| **side != WHOLE_AXIS);
        let granularity = match (cut.next(), cut.next()) {
            (None, _) => Granularity::Tensor,
            (Some((axis, 1)), None) => Granularity::Channel(axis),
            _ => Granularity::Blocks(self.block.to_vec()),
        };
        let shape = granularity.scales_shape(self.scales.shape());
        let zero_points = self.zero_points.map(|points| points.reshape(shape)).transpose()?;
        Ok(QuantParams { code_type, scales: self.scales.reshape(shape)?, zero_points, granularity })
    }

    /// With the blocks along `axis` that `indices` name, each now of `side` in an axis of `len`.
    pub fn taken(
        mut self,
        op: Operation,
        axis: usize,
        indices: &IndexTensor,
        [len, side]: [usize; 2],
    ) -> Result<Self> {
        self.scales = take(op, &self.scales, axis, indices)?;
        self.zero_points =
            self.zero_points.map(|points| take(op, &points, axis, indices)).transpose()?;
        self.shape[axis] = len;
        self.block[axis] = side;
        self.block = normalised(&self.shape, self.block);
        Ok(self)
    }

    /// With the blocks along `axis` cut to `side`, which divides theirs. A whole axis stays whole.
    pub fn refined(self, op: Operation, axis: usize, side: usize) -> Result<Self> {
        let len = self.shape[axis];
        let old = self.block[axis];
        if old == WHOLE_AXIS || old == side {
            return Ok(self);
        }
        op.expect_indexable("input", len / old, "blocks along an axis")?;
        self.taken(
            op,
            axis,
            &indices_from(len.div_ceil(side), |block| block * side / old)?,
            [len, side],
        )
    }

    pub fn cells(mut self, op: Operation) -> Result<Cells> {
        for axis in 0..self.shape.len() {
            let side = gcd(self.block[axis], self.shape[axis]);
            self = self.refined(op, axis, side)?;
        }
        let blocks: Shape = self.scales.shape().iter().flat_map(|&count| [count, 1]).collect();
        Ok(Cells {
            domain: cut(&self.shape, &self.block),
            scale: View::shaped(&self.scales, &blocks),
            zero_point: self.zero_points.map(|points| View::shaped(&points, &blocks)),
        })
    }

    /// The grid of the tensor whose elements `layout` names, where none of the new blocks straddles
    /// two old ones.
    pub fn moved(&self, op: Operation, layout: &Layout, block: Shape) -> Result<Self> {
        let shape = layout.shape();
        if shape.contains(&0) {
            return Self::new(op, &QuantParams::per_tensor(QuantType::I8, 1.0, 0)?, &shape);
        }
        op.expect_indexable("input", self.scales.len(), "scales")?;
        let block = normalised(&shape, block);
        let grid = grid_shape(&shape, &block);
        let corners = (0..shape.len()).fold(layout.clone(), |corners, axis| {
            corners.sliced(axis, 0, grid[axis], block[axis] as isize)
        });
        let sources =
            indices_from(corners.count(), |corner| self.block_at(corners.address(corner)))?
                .reshape(&grid)?;
        Ok(Self {
            scales: picked(op, &self.scales, &sources)?,
            zero_points: self
                .zero_points
                .as_ref()
                .map(|points| picked(op, points, &sources))
                .transpose()?,
            shape,
            block,
        })
    }

    /// The row-major number of the block that holds the element at `position`.
    fn block_at(&self, mut position: usize) -> usize {
        let mut number = 0;
        let mut stride = 1;
        for axis in (0..self.shape.len()).rev() {
            number += position % self.shape[axis] / self.block[axis] * stride;
            position /= self.shape[axis];
            stride *= self.scales.shape()[axis];
        }
        number
    }
}

fn picked<T: Element>(
    op: Operation,
    values: &TypedTensor<T>,
    positions: &IndexTensor,
) -> Result<TypedTensor<T>> {
    // Most moves keep the blocks in order. Values that the host knows then stay known to it.
    if positions.try_data()?.iter().map(|&position| position as usize).eq(0..values.len()) {
        return values.reshape(positions.shape());
    }
    take(op, &values.reshape([values.len()])?, 0, positions)
}
