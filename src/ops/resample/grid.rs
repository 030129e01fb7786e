//! Sampling images at the points of a grid.

use super::sampler::{AxisTaps, Linear, combine, correlate};
use crate::error::Result;
use crate::ops::window::{image_shape, split_images};
use crate::ops::{Expr, Operation, View};
use crate::tensor::{Shape, Tensor};

/// How [`grid_sample`](crate::Backend::grid_sample) weighs pixels along each axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SampleMode {
    /// PyTorch's `bilinear`.
    #[default]
    Linear,
    /// The nearest pixel, with ties to the even one.
    Nearest,
    /// Keys' cubic with a = -0.75.
    Cubic,
}

/// What lies outside a sampled image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "padding_mode")]
pub enum SamplePadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest pixel of its edge.
    Border,
    /// Its mirror images.
    Reflection,
}

/// The options of [`grid_sample`](crate::Backend::grid_sample). The defaults are PyTorch's.
///
/// ```
/// use samebits::{GridSampleOptions, SamplePadding};
///
/// let warp = GridSampleOptions::new().padding(SamplePadding::Border).align_corners(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GridSampleOptions {
    /// Linear by default.
    pub mode: SampleMode,
    /// Zeros by default.
    pub padding: SamplePadding,
    /// Whether -1 and 1 are the centres of the outermost pixels, rather than their outer edges.
    pub align_corners: bool,
}

impl GridSampleOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this filter.
    #[must_use]
    pub fn mode(self, mode: SampleMode) -> Self {
        Self { mode, ..self }
    }

    /// With this outside the image.
    #[must_use]
    pub fn padding(self, padding: SamplePadding) -> Self {
        Self { padding, ..self }
    }

    /// With -1 and 1 at the outermost pixels' centres, or not.
    #[must_use]
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }

    /// Where the padding takes coordinate `at` of an axis of `len`, and the derivative of that.
    fn padded(&self, at: Expr, len: usize) -> (Expr, Expr) {
        let last = (len - 1) as f32;
        let (at, slope) = match self.padding {
            SamplePadding::Zeros => return (at, 1.0.into()),
            SamplePadding::Border => (at, Expr::from(1.0)),
            SamplePadding::Reflection => {
                let (edge, span) =
                    if self.align_corners { (0.0, last.max(1.0)) } else { (-0.5, len as f32) };
                let distance = (&at - edge).abs();
                let flips = (&distance / span).floor();
                let rest = flips.fma(-span, distance);
                let odd = ((&flips * 0.5).floor() * 2.0).less(flips);
                let direction = odd.int_equal(at.less(edge)).select(1.0, -1.0);
                (odd.select(Expr::from(span) - &rest, rest) + edge, direction)
            }
        };
        (at.clamp(0.0, last), (at.greater(0.0) & at.less(last)).select(slope, 0.0))
    }
}

/// Keys' cubic for a = -0.75 at `offset`, which is within ±2, and its derivative.
fn cubic(offset: &Expr) -> (Expr, Expr) {
    let d = offset.abs();
    let near = d.less_equal(1.0);
    let beyond = &d - 2.0;
    let weight =
        near.select(d.fma(1.25, -2.25).fma(&d * &d, 1.0), (&d - 1.0) * -0.75 * (&beyond * &beyond));
    let slope = near.select(d.fma(3.75, -4.5) * &d, d.fma(-2.25, 3.0) * beyond);
    (weight, offset.less(0.0).select(-&slope, slope))
}

/// A grid that fits its images.
struct Sampling<'a> {
    options: &'a GridSampleOptions,
    spatial: &'a [usize],
    /// `[N, points, axes]`
    grid: View,
    samples: [usize; 2],
    /// Images, pixels and channels.
    source: [usize; 3],
    shape: Shape,
}

impl<'a> Sampling<'a> {
    /// `argument` is the caller's name for `input`.
    fn new(
        op: Operation,
        argument: &'static str,
        input: &'a [usize],
        grid: &Tensor,
        options: &'a GridSampleOptions,
    ) -> Result<Self> {
        let (images, spatial, channels) = split_images(op, argument, input)?;
        let rank = spatial.len();
        let pixels = spatial.iter().product();
        op.expect_indexable(argument, pixels, "pixels in an image")?;
        if grid.rank() != input.len() || (grid.shape()[0], grid.shape()[rank + 1]) != (images, rank)
        {
            let expected = format_args!("rank {}, [{images}, points…, {rank}]", input.len());
            return Err(op.wrong_shape("grid", expected, grid.shape()));
        }
        let points = &grid.shape()[1..=rank];
        let samples = [images, points.iter().product()];
        Ok(Self {
            options,
            spatial,
            grid: View::shaped(grid, &[images, samples[1], rank]),
            samples,
            source: [images, pixels, channels],
            shape: image_shape(images, points, channels),
        })
    }

    /// An axis's taps, and the derivative of their weights for the grid.
    fn axis(&self, op: Operation, axis: usize) -> Result<(AxisTaps, Expr)> {
        let options = self.options;
        let len = self.spatial[axis];
        let scale = (len - usize::from(options.align_corners)) as f32 / 2.0;
        let given = Expr::from(self.grid.clone().at(2, self.spatial.len() - 1 - axis));
        // With aligned corners all of an axis of length 1 is its pixel, even at infinity.
        let given = if scale == 0.0 && options.padding == SamplePadding::Border {
            given.clamp(-1.0, 1.0)
        } else {
            given
        };
        let at = given.fma(scale, (len - 1) as f32 / 2.0);
        let domain = |taps: usize| [taps, self.samples[0], self.samples[1]];
        let stored = |at: &Expr| op.map::<f32>(&self.samples, at).map(|at| Expr::from(&at));
        match options.mode {
            SampleMode::Nearest => {
                let pixel = options.padded(at, len).0.round();
                Ok((AxisTaps::new(op, &domain(1), len, &pixel, None)?, 0.0.into()))
            }
            SampleMode::Linear => {
                let (at, direction) = options.padded(at, len);
                let Linear { pixel, share, slope } = Linear::around(&stored(&at)?, &domain(2), 0);
                let taps = AxisTaps::new(op, &domain(2), len, &pixel, None)?;
                Ok((taps.weighted(op, &share)?, slope * direction * scale))
            }
            // Here the padding moves each tap, not the point.
            SampleMode::Cubic => {
                let far_out = options.padding == SamplePadding::Border;
                let at = stored(&if far_out { at.clamp(-2.0, len as f32 + 1.0) } else { at })?;
                let tap = Expr::position(&domain(4), &[(0, 1)]).to_float() - 1.0;
                let (weight, slope) = cubic(&(&at - at.floor() - &tap));
                let pixel = options.padded(at.floor() + tap, len).0;
                let taps = AxisTaps::new(op, &domain(4), len, &pixel, None)?;
                Ok((taps.weighted(op, &weight)?, slope * scale))
            }
        }
    }

    fn axes(&self, op: Operation) -> Result<(Vec<AxisTaps>, Vec<Expr>)> {
        (0..self.spatial.len()).map(|axis| self.axis(op, axis)).collect()
    }
}

pub fn sample(
    op: Operation,
    input: &Tensor,
    grid: &Tensor,
    options: &GridSampleOptions,
) -> Result<Tensor> {
    let sampling = Sampling::new(op, "input", input.shape(), grid, options)?;
    let table = combine(op, &sampling.axes(op)?.0, &sampling.samples, true)?;
    let output = table.gather(op.untracked(), input, sampling.source, &sampling.shape)?;
    Ok(op.with_rule(output, &[Some(input.storage()), Some(grid.storage())], |_| {
        let [input, grid] = [input, grid].map(Tensor::clone);
        let options = *options;
        move |op, dy, gradients| {
            gradients.give(0, || input_backward(op, dy, &grid, input.shape(), &options))?;
            gradients.give(1, || grid_backward(op, dy, &input, &grid, &options))
        }
    }))
}

pub fn input_backward(
    op: Operation,
    upstream: &Tensor,
    grid: &Tensor,
    input_shape: &[usize],
    options: &GridSampleOptions,
) -> Result<Tensor> {
    let sampling = Sampling::new(op, "input_shape", input_shape, grid, options)?;
    op.expect_shape("upstream", upstream, &sampling.shape)?;
    let table = combine(op, &sampling.axes(op)?.0, &sampling.samples, true)?;
    table.scatter(op, upstream, sampling.source, input_shape, None)
}

pub fn grid_backward(
    op: Operation,
    upstream: &Tensor,
    input: &Tensor,
    grid: &Tensor,
    options: &GridSampleOptions,
) -> Result<Tensor> {
    let sampling = Sampling::new(op, "input", input.shape(), grid, options)?;
    op.expect_shape("upstream", upstream, &sampling.shape)?;
    if options.mode == SampleMode::Nearest {
        [upstream, input, grid].iter().try_for_each(|tensor| tensor.storage().check())?;
        return op.filled(grid.shape(), 0.0);
    }
    let (axes, slopes) = sampling.axes(op)?;
    let gradients = slopes.iter().enumerate().rev().map(|(index, slope)| {
        let mut axes = axes.clone();
        axes[index] = axes[index].weighted(op, slope)?;
        let table = combine(op, &axes, &sampling.samples, true)?;
        Ok(View::from(&correlate(op, &table, input, sampling.source, upstream)?))
    });
    op.join::<f32>(gradients.collect::<Result<_>>()?, 1)?.reshape(grid.shape())
}
