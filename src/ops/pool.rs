//! Max and average pooling.

use super::window::{Padding, PerAxis, Sliding, Window, split_images};
use super::{Expr, Operation};
use crate::error::{Result, try_with_capacity};
use crate::plan::{Plan, Pool, PoolAxis, PoolKind, Span, WindowAxis};
use crate::tensor::{Shape, Tensor};

/// The window of a pool over one, two or three axes. The defaults are PyTorch's.
///
/// ```
/// let resnet_stem = samebits::PoolOptions::new(3).stride(2).padding(1);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
        let (stride, dilation, padding) = (kernel.clone(), 1.into(), Padding::default());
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

    fn window(&self, op: Operation, spatial: &[usize]) -> Result<Window> {
        let Self { stride, dilation, padding, ceil_mode, .. } = self;
        let kernel = &self.kernel.resolve(op, "kernel", spatial.len(), 1)?;
        let window = Sliding { kernel, stride, dilation, padding, ceil_mode: *ceil_mode }
            .over(op, spatial)?;
        for (axis, after) in window.axes.iter().zip(window.after) {
            let (extent, widest) =
                ((axis.kernel - 1) * axis.dilation as usize + 1, after.max(-axis.start as usize));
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

/// The taps of each window that lie within the input.
fn spans(axis: WindowAxis, after: usize, count_include_pad: bool) -> Result<PoolAxis> {
    let step = axis.dilation as usize;
    let mut spans = try_with_capacity(axis.output)?;
    spans.extend((0..axis.output).map(|output| {
        let origin = axis.origin(output);
        let taps_below =
            |end: usize| ((end as isize - origin).max(0) as usize).div_ceil(step).min(axis.kernel);
        let count = taps_below(axis.input) - taps_below(0);
        let first = if count == 0 { 0 } else { origin + (taps_below(0) * step) as isize };
        let divisor = if count_include_pad { taps_below(axis.input + after) } else { count };
        Span { first: first as u32, count: count as u32, divisor: divisor as u32 }
    }));
    Ok(PoolAxis { input: axis.input, step, spans })
}

pub fn pool(
    op: Operation,
    kind: PoolKind,
    input: &Tensor,
    options: &PoolOptions,
) -> Result<Tensor> {
    let (images, spatial, channels) = split_images(op, "input", input.shape())?;
    let window = options.window(op, spatial)?;
    let whole = |axis: &WindowAxis| {
        (axis.output, axis.kernel, axis.start) == (1, axis.input, 0)
            && (axis.dilation == 1 || axis.kernel == 1)
    };
    if window.axes.iter().all(whole) {
        return global(op, kind, input);
    }
    op.run(&window.output_shape(images, channels), &[Some(input.storage())], |_| {
        let [z, y, x] = [0, 1, 2]
            .map(|axis| spans(window.axes[axis], window.after[axis], options.count_include_pad));
        Ok(Plan::Pool(Pool { kind, images, axes: [z?, y?, x?], channels }))
    })
}

pub fn pool2d(
    op: Operation,
    kind: PoolKind,
    input: &Tensor,
    kernel: [usize; 2],
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    pool(op, kind, input, &PoolOptions::new(kernel).stride(stride))
}

/// One window over each whole image. It is a fold, whose error stays small however large that is.
pub fn global(op: Operation, kind: PoolKind, input: &Tensor) -> Result<Tensor> {
    let (_, spatial, _) = split_images(op, "input", input.shape())?;
    let x = Expr::from(input);
    let pooled = match kind {
        PoolKind::Max => x.max(),
        PoolKind::Average => x.sum() / spatial.iter().product::<usize>() as f32,
    };
    op.along(input.shape(), &(1..=spatial.len()).collect::<Shape>(), &pooled)
}
