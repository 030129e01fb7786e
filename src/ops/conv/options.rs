//! What a caller says about a convolution.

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
pub struct ConvOptions {
    /// The step from one window to the next. 1 by default.
    pub stride: PerAxis,
    /// The step from one tap to the next. 1 by default.
    pub dilation: PerAxis,
    /// Zeros around the input. None by default.
    pub padding: Padding,
    /// How many independent convolutions the channels are split into. 1 by default.
    pub groups: usize,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self { stride: 1.into(), dilation: 1.into(), padding: Padding::default(), groups: 1 }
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
