//! Losses and their gradients.

pub mod cross_entropy;
pub mod ctc;
pub mod pairwise;

use super::{Expr, Operation};
use crate::error::Result;
use crate::tensor::Tensor;

/// What becomes of the losses of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Each is kept.
    None,
    /// Their mean, of shape `[]`.
    #[default]
    Mean,
    /// Their sum, of shape `[]`.
    Sum,
}

impl Reduction {
    /// The loss, from one for each position of `shape`. A mean divides by `count`.
    fn apply(self, op: Operation, shape: &[usize], each: &Expr, count: Expr) -> Result<Tensor> {
        match self {
            Self::None => op.map(shape, each),
            Self::Sum => op.sum_leading(shape, 0, each),
            Self::Mean => op.map(&[], &(Expr::from(&op.sum_leading(shape, 0, each)?) / count)),
        }
    }

    /// The gradient for each of those losses. It broadcasts to `shape`.
    fn backward(
        self,
        op: Operation,
        shape: &[usize],
        upstream: &Tensor,
        count: Expr,
    ) -> Result<Tensor> {
        op.expect_shape("upstream", upstream, if self == Self::None { shape } else { &[] })?;
        match self {
            Self::Mean => op.map(&[], &(Expr::from(upstream) / count)),
            _ => Ok(upstream.clone()),
        }
    }
}
