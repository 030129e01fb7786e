//! What a caller says about a pool.

use crate::error::Result;
use crate::ops::Operation;
use crate::ops::window::{Padding, PerAxis, Sliding, Window};

/// The window of a pool over one, two or three axes. The defaults are PyTorch's.
///
/// ```
/// let resnet_stem = samebits::PoolOptions::new(3).stride(2).padding(1);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("MaxPool2d", "AvgPool2d"))]
pub struct PoolOptions {
    /// The taps along each axis.
    pub kernel: PerAxis,
    /// The step from one window to the next. The kernel by default.
    pub stride: PerAxis,
    /// The step from one tap to the next. 1 by default.
    pub dilation: PerAxis,
    /// Places around the input that hold no value, fewer on each side than the window spans.
    pub padding: Padding,
    /// Whether a last window may overhang the padding, if it starts before the input's end.
    pub ceil_mode: bool,
    /// Whether an average counts taps in the padding as zeros. It does by default.
    pub count_include_pad: bool,
}

impl PoolOptions {
    /// Windows of this size, side by side.
    pub fn new(kernel: impl Into<PerAxis>) -> Self {
        let kernel = kernel.into();
        let stride = kernel.clone();
        let dilation = 1.into();
        let padding = Padding::default();
        Self { kernel, stride, dilation, padding, ceil_mode: false, count_include_pad: true }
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

    /// With the number of windows rounded up, or not.
    #[must_use]
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// With padding counted in an average's divisor, or not.
    #[must_use]
    pub fn count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    pub(super) fn window(&self, op: Operation, spatial: &[usize]) -> Result<Window> {
        let Self { stride, dilation, padding, ceil_mode, .. } = self;
        let kernel = &self.kernel.resolve(op, "kernel", spatial.len(), 1)?;
        let window = Sliding { kernel, stride, dilation, padding, ceil_mode: *ceil_mode }
            .over(op, spatial)?;
        for (axis, after) in window.axes.iter().zip(window.after) {
            let extent = (axis.kernel - 1) * axis.dilation as usize + 1;
            let widest = after.max(-axis.start as usize);
            op.require(
                widest < extent,
                "padding",
                format_args!("less than the window's span of {extent}"),
                widest,
            )?;
        }
        Ok(window)
    }
}

/// Two by two.
impl Default for PoolOptions {
    fn default() -> Self {
        Self::new(2)
    }
}
