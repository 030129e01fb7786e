//! Matrix products with a quantized operand.

use std::borrow::Cow;
use std::ops::Range;

use super::dequantize;
use super::sums::{Layer, Operand, Products, Sums};
use crate::error::Result;
use crate::ops::Operation;
use crate::ops::matmul::{MatmulOptions, batched, gemm_of};
use crate::plan::Layout;
use crate::tensor::{IndexTensor, QuantizedTensor, Shape, Tensor, element_count};

/// An operand of [`quantized_matmul`](crate::QuantizedOps::quantized_matmul). A reference to either
/// kind of tensor converts to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum MatmulOperand<'a> {
    /// Floats.
    Float(&'a Tensor),
    /// Codes.
    Quantized(&'a QuantizedTensor),
}

impl<'a> From<&'a Tensor> for MatmulOperand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Float(tensor)
    }
}

impl<'a> From<&'a QuantizedTensor> for MatmulOperand<'a> {
    fn from(tensor: &'a QuantizedTensor) -> Self {
        Self::Quantized(tensor)
    }
}

impl<'a> MatmulOperand<'a> {
    fn shape(self) -> &'a [usize] {
        match self {
            Self::Float(tensor) => tensor.shape(),
            Self::Quantized(tensor) => tensor.shape(),
        }
    }

    fn floats(self, op: Operation) -> Result<Cow<'a, Tensor>> {
        match self {
            Self::Float(tensor) => Ok(Cow::Borrowed(tensor)),
            Self::Quantized(tensor) => dequantize(op, tensor).map(Cow::Owned),
        }
    }
}

struct Matrices {
    shape: Shape,
    lhs_rank: usize,
    rhs_rank: usize,
}

impl Matrices {
    fn new(op: Operation, lhs: &[usize], rhs: &[usize]) -> Result<Self> {
        let [lhs_batch @ .., rows, depth] = lhs else {
            return Err(op.wrong_shape("lhs", "rank 2 or more, [batch…, M, K]", lhs));
        };
        let [rhs_batch @ .., rhs_depth, columns] = rhs else {
            return Err(op.wrong_shape("rhs", "rank 2 or more, [batch…, K, N]", rhs));
        };
        if depth != rhs_depth {
            return Err(op.wrong_shape(
                "rhs",
                format_args!("{depth} rows, for `lhs` of shape {lhs:?}"),
                rhs,
            ));
        }
        let mut shape = op.broadcast("rhs", lhs_batch, rhs_batch)?;
        shape.extend([*rows, *columns]);
        element_count(op.name, &shape)?;
        Ok(Self { shape, lhs_rank: lhs.len(), rhs_rank: rhs.len() })
    }
}

impl Products for Matrices {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn summed_axes(&self) -> Range<usize> {
        self.rhs_rank - 2..self.rhs_rank - 1
    }

    fn sample_axes(&self) -> Range<usize> {
        0..self.lhs_rank - 1
    }

    fn layer(&self, op: Operation, lhs: &[usize], rhs: &[usize]) -> Result<Layer> {
        let Self { shape, .. } = Self::new(op, lhs, rhs)?;
        let (batch, &[rows, columns]) = shape.split_last_chunk().expect("it is of matrices");
        let depth = lhs[lhs.len() - 1];
        let rhs_is_weights = rhs[..rhs.len() - 2].iter().all(|&len| len == 1);
        let [lhs, rhs] = match rhs_is_weights {
            true => [[batch.iter().product::<usize>() * rows, depth], [depth, columns]]
                .map(|matrix| Layout::contiguous(&matrix)),
            false => [lhs, rhs].map(|own| {
                Layout::contiguous(own).broadcast(&[batch, &own[own.len() - 2..]].concat())
            }),
        };
        Ok(Layer { gemms: vec![gemm_of(&lhs, &rhs)], shape, channels: columns, rhs_is_weights })
    }
}

fn sums<'a>(
    op: Operation<'a>,
    lhs: &'a QuantizedTensor,
    rhs: &'a QuantizedTensor,
) -> Result<Sums<'a, Matrices>> {
    let products = Matrices::new(op, lhs.shape(), rhs.shape())?;
    let lhs = Operand::new(op, lhs, lhs.rank() - 1)?;
    let rhs = Operand::new(op, rhs, rhs.rank() - 2)?;
    Ok(Sums { op, lhs, rhs, products, argument: "rhs" })
}

pub fn exact(op: Operation, lhs: &QuantizedTensor, rhs: &QuantizedTensor) -> Result<IndexTensor> {
    sums(op, lhs, rhs)?.exact()
}

pub fn scaled(op: Operation, lhs: MatmulOperand, rhs: MatmulOperand) -> Result<Tensor> {
    if let (MatmulOperand::Quantized(lhs), MatmulOperand::Quantized(rhs)) = (lhs, rhs) {
        return sums(op, lhs, rhs)?.scaled(None);
    }
    Matrices::new(op, lhs.shape(), rhs.shape())?;
    batched(op, &*lhs.floats(op)?, &*rhs.floats(op)?, &MatmulOptions::new())
}
