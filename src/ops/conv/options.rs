//! What a caller says about a convolution.

use crate::error::Result;
use crate::ops::Operation;
use crate::ops::window::{Padding, PerAxis};
use crate::tensor::Tensor;

/// Stride, dilation, padding and groups of a convolution over one, two or three axes.
///
/// ```
/// use samebits::{ConvOptions, Padding};
///
/// let halving = ConvOptions::new().stride(2).padding(1);
/// let wide = ConvOptions::new().dilation([1, 4]).padding(Padding::SameUpper).groups(8);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("Conv1d", "Conv2d", "Conv3d"))]
pub struct ConvOptions {
    /// The step from one window to the next. 1 by default.
    pub stride: PerAxis,
    /// The step from one tap to the next. 1 by default.
    pub dilation: PerAxis,
    /// Zeros around the input. None by default.
    pub padding: Padding,
    /// How many independent convolutions the channels are split into. 1 by default.
    pub groups: usize,
    /// How the products are summed. Gradients are always direct.
    pub algorithm: ConvAlgorithm,
}

/// How a convolution sums its products. Each way has bits of its own, the same on every backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvAlgorithm {
    /// One by one, with the bits of the matmul of the unfolded input.
    #[default]
    Direct,
    /// With as few as a quarter of the multiplications, for float 3×3 kernels of stride 1, dilation 1
    /// and one group. It rounds more, and a NaN or an infinity spoils a whole square of outputs.
    Winograd,
}

impl Default for ConvOptions {
    fn default() -> Self {
        let padding = Padding::default();
        let algorithm = ConvAlgorithm::default();
        Self { stride: 1.into(), dilation: 1.into(), padding, groups: 1, algorithm }
    }
}

impl ConvOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this stride.
    #[must_use]
    pub fn stride(self, stride: impl Into<PerAxis>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// With this dilation.
    #[must_use]
    pub fn dilation(self, dilation: impl Into<PerAxis>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// With this padding.
    #[must_use]
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// With this many groups. As many as there are input channels makes it depthwise.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// With this algorithm.
    #[must_use]
    pub fn algorithm(self, algorithm: ConvAlgorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// For the kinds of convolution that have no other.
    pub(in crate::ops) fn expect_direct(&self, op: Operation) -> Result<()> {
        let found = format_args!("`{:?}`", self.algorithm);
        op.require(self.algorithm == ConvAlgorithm::Direct, "algorithm", "`Direct`", found)
    }
}

/// The options of a transposed convolution, which spreads each input pixel over a window.
///
/// ```
/// let doubling = samebits::ConvTransposeOptions::new().stride(2).padding(1).output_padding(1);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"))]
pub struct ConvTransposeOptions {
    /// The step from one window to the next. 1 by default.
    pub stride: PerAxis,
    /// The step from one tap to the next. 1 by default.
    pub dilation: PerAxis,
    /// What is cropped from the result. Same padding leaves `input × stride`. None by default.
    pub padding: Padding,
    /// How many independent convolutions the channels are split into. 1 by default.
    pub groups: usize,
    /// Places added at the end of each axis: fewer than its stride or its dilation. None by default.
    pub output_padding: PerAxis,
}

impl Default for ConvTransposeOptions {
    fn default() -> Self {
        let ConvOptions { stride, dilation, padding, groups, .. } = ConvOptions::new();
        Self { stride, dilation, padding, groups, output_padding: 0.into() }
    }
}

impl ConvTransposeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this stride.
    #[must_use]
    pub fn stride(self, stride: impl Into<PerAxis>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// With this dilation.
    #[must_use]
    pub fn dilation(self, dilation: impl Into<PerAxis>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// With this much cropped.
    #[must_use]
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// With this many groups.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// With this much added at the end of each axis.
    #[must_use]
    pub fn output_padding(self, output_padding: impl Into<PerAxis>) -> Self {
        Self { output_padding: output_padding.into(), ..self }
    }
}

/// A depthwise convolution and the 1×1 convolution after it.
#[derive(Clone, Copy, Debug)]
pub struct SeparableConv2dParams<'a> {
    /// `[KH, KW, C, M]`
    pub depthwise_kernel: &'a Tensor,
    /// `[C * M]`
    pub depthwise_bias: Option<&'a Tensor>,
    /// `[1, 1, C * M, C_out]`
    pub pointwise_kernel: &'a Tensor,
    /// `[C_out]`
    pub pointwise_bias: Option<&'a Tensor>,
}
