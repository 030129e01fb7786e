//! Matmul and convolution of 8-bit codes, with exact sums.
//!
//! ```text
//! sum[b, m, n] = Σₖ (lhs[b, m, k] - zero_point) × rhs[b, k, n]       lhs is u8, rhs is i8
//! ```
//!
//! A tap in the padding adds nothing. The sums are `i32` that wrap, so they are the same in any order,
//! and each executor is free to use whatever [`IntegerUnit`] it has.

use std::fmt;
use std::sync::Arc;

use super::{Gemm, Quantizer, Recoding};
use crate::tensor::Width;

/// GEMMs of bytes that fill the result between them, as those of a [`Contraction`](super::Contraction) do.
///
/// Its inputs are the left operand, the right one, and any codes that the epilogue adds.
#[derive(Clone, Debug)]
pub struct ByteContraction {
    /// None is transposed.
    pub gemms: Vec<Gemm>,
    pub zero_point: u8,
    /// The number of elements in the result.
    pub len: usize,
    /// The length of the result's last axis.
    pub channels: usize,
    /// Whether the right operand is likely to be used again, and so is worth keeping packed.
    pub rhs_is_weights: bool,
    /// With one, the result is codes. Otherwise it is the sums.
    pub epilogue: Option<Requantization>,
}

/// From sums to codes: `recoding(quantizer(float(sum + offset) × scale + bias))`.
#[derive(Clone, Debug)]
pub struct Requantization {
    /// The bits of each channel's offset, then of each one's scale, then of each one's bias.
    pub per_channel: Arc<[u32]>,
    pub quantizer: Quantizer,
    pub recoding: Recoding,
}

impl ByteContraction {
    pub fn width(&self) -> Width {
        if self.epilogue.is_some() { Width::Bits8 } else { Width::Bits32 }
    }

    /// Whether a third input holds codes of the result's shape.
    pub fn has_residual(&self) -> bool {
        self.epilogue.as_ref().is_some_and(|epilogue| epilogue.recoding.sum.is_some())
    }

    /// See [`Gemm::columns_are_channels`].
    pub fn columns_are_channels(&self) -> bool {
        self.gemms.iter().all(|gemm| gemm.columns_are_channels(self.channels))
    }
}

/// The instructions that multiply 8-bit codes. All give the same bits, and the later are quicker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum IntegerUnit {
    /// Codes are widened to 16 bits, so that nothing saturates. Every CPU has it.
    Widening,
    /// Four products to a lane: x86's VNNI, Arm's `sdot`, or a GPU's packed dot product.
    DotProduct,
    /// Whole tiles: x86's AMX, Arm's i8mm, or a GPU's cooperative matrices.
    Matrix,
}

impl fmt::Display for IntegerUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Widening => "widening",
            Self::DotProduct => "dot-product",
            Self::Matrix => "matrix",
        })
    }
}
