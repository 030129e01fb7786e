//! A pool's checked windows, and the passes over them in both directions.

use super::PoolOptions;
use crate::error::{Result, try_with_capacity};
use crate::ops::Operation;
use crate::ops::window::{PerAxis, image_shape, split_images};
use crate::plan::{Plan, Pool, PoolAxis, PoolKind, Span, WindowAxis};
use crate::tensor::{Element, IndexTensor, Shape, Tensor, TypedTensor};

/// How the windows lie along one axis.
#[derive(Clone, Copy)]
enum Cut {
    Sliding {
        axis: WindowAxis,
        after: usize,
        count_include_pad: bool,
    },
    /// Nearly equal windows that cover the input, and overlap where they cannot be equal.
    Adaptive {
        input: usize,
        output: usize,
    },
}

impl Cut {
    /// The lengths of the input and the output.
    fn lens(self) -> [usize; 2] {
        match self {
            Self::Sliding { axis, .. } => [axis.input, axis.output],
            Self::Adaptive { input, output } => [input, output],
        }
    }

    /// The taps of window number `index` that lie within the input.
    fn span(self, index: usize) -> Span {
        let (first, count, divisor) = match self {
            Self::Sliding { axis, after, count_include_pad } => {
                let origin = axis.origin(index);
                let step = axis.dilation as usize;
                let taps_below = |end: usize| {
                    ((end as isize - origin).max(0) as usize).div_ceil(step).min(axis.kernel)
                };
                let count = taps_below(axis.input) - taps_below(0);
                let first = if count == 0 { 0 } else { origin + (taps_below(0) * step) as isize };
                let divisor =
                    if count_include_pad { taps_below(axis.input + after) } else { count };
                (first as u32, count as u32, divisor as u32)
            }
            Self::Adaptive { input, output } => {
                let [index, input, output] = [index, input, output].map(|len| len as u64);
                let first = (index * input / output) as u32;
                let count = ((index + 1) * input).div_ceil(output) as u32 - first;
                (first, count, count)
            }
        };
        Span { first, count, divisor }
    }

    fn forward(self) -> Result<PoolAxis> {
        let [input, output] = self.lens();
        let mut spans = try_with_capacity(output)?;
        spans.extend((0..output).map(|index| self.span(index)));
        let step = if let Self::Sliding { axis, .. } = self { axis.dilation as usize } else { 1 };
        Ok(PoolAxis { input, step, spans })
    }

    fn backward(self) -> Result<PoolAxis> {
        self.forward()?.transposed(match self {
            Self::Sliding { axis, .. } => axis.dilation as usize / axis.common_step(),
            Self::Adaptive { .. } => 1,
        })
    }
}

/// The windows over a batch of images.
#[derive(Clone, Copy)]
pub struct Windows {
    images: usize,
    /// Those that the images lack come first, and have length 1.
    cuts: [Cut; 3],
    rank: usize,
    channels: usize,
}

impl Windows {
    /// `argument` is the caller's name for `shape`.
    pub fn sliding(
        op: Operation,
        argument: &'static str,
        shape: &[usize],
        options: &PoolOptions,
    ) -> Result<Self> {
        let (images, spatial, channels) = split_images(op, argument, shape)?;
        let window = options.window(op, spatial)?;
        let count_include_pad = options.count_include_pad;
        let cuts = [0, 1, 2].map(|index| Cut::Sliding {
            axis: window.axes[index],
            after: window.after[index],
            count_include_pad,
        });
        Ok(Self { images, cuts, rank: spatial.len(), channels })
    }

    pub fn adaptive(
        op: Operation,
        argument: &'static str,
        shape: &[usize],
        size: PerAxis,
    ) -> Result<Self> {
        let (images, spatial, channels) = split_images(op, argument, shape)?;
        let rank = spatial.len();
        let size = size.resolve(op, "size", rank, 1)?;
        let mut cuts = [Cut::Adaptive { input: 1, output: 1 }; 3];
        for (cut, (&input, output)) in cuts[3 - rank..].iter_mut().zip(spatial.iter().zip(size)) {
            *cut = Cut::Adaptive { input, output };
        }
        Ok(Self { images, cuts, rank, channels })
    }

    /// The adaptive windows whose result has `upstream`'s size.
    pub fn giving(
        op: Operation,
        argument: &'static str,
        shape: &[usize],
        upstream: &Tensor,
    ) -> Result<Self> {
        let (_, size, _) = split_images(op, "upstream", upstream.shape())?;
        if split_images(op, argument, shape)?.1.len() != size.len() {
            let expected = format_args!("the rank of the input, {shape:?}");
            return Err(op.wrong_shape("upstream", expected, upstream.shape()));
        }
        Self::adaptive(op, argument, shape, size.into())
    }

    fn shape(&self, side: usize) -> Shape {
        let lens = self.cuts.map(|cut| cut.lens()[side]);
        image_shape(self.images, &lens[3 - self.rank..], self.channels)
    }

    pub(super) fn input_shape(&self) -> Shape {
        self.shape(0)
    }

    pub(super) fn output_shape(&self) -> Shape {
        self.shape(1)
    }

    /// Whether there is one window, of just the whole image.
    pub(super) fn is_whole(&self) -> bool {
        self.cuts.iter().all(|cut| match *cut {
            Cut::Sliding { axis, .. } => {
                (axis.output, axis.kernel, axis.start) == (1, axis.input, 0)
                    && (axis.dilation == 1 || axis.kernel == 1)
            }
            Cut::Adaptive { output, .. } => output == 1,
        })
    }

    fn plan(&self, kind: PoolKind, axis: fn(Cut) -> Result<PoolAxis>) -> Result<Plan> {
        let [z, y, x] = self.cuts.map(axis);
        let Self { images, channels, .. } = *self;
        Ok(Plan::Pool(Pool { kind, images, axes: [z?, y?, x?], channels }))
    }

    pub(super) fn forward<T: Element>(
        &self,
        op: Operation,
        kind: PoolKind,
        input: &Tensor,
    ) -> Result<TypedTensor<T>> {
        let shape = self.output_shape();
        op.expect_room::<T>(&shape)?;
        op.run(&shape, &[Some(input.storage())], |_| self.plan(kind, Cut::forward))
    }

    /// For each input, the sum of `values` over the windows that hold it, or that chose it.
    pub(super) fn backward(
        &self,
        op: Operation,
        values: &Tensor,
        chosen: Option<&IndexTensor>,
    ) -> Result<Tensor> {
        let (kind, inputs) = match chosen {
            Some(chosen) => {
                (PoolKind::Route, &[Some(values.storage()), Some(chosen.storage())][..])
            }
            None => (PoolKind::Average, &[Some(values.storage())][..]),
        };
        let shape = self.input_shape();
        op.expect_room::<f32>(&shape)?;
        op.run(&shape, inputs, |_| self.plan(kind, Cut::backward))
    }

    /// What each window's sum is divided by, as `[output…, 1]`, or one number if they all agree.
    pub(super) fn divisors(&self) -> Result<Tensor> {
        let [z, y, x] = self.cuts.map(Cut::forward);
        let axes = [z?, y?, x?].map(|axis| axis.spans);
        let same =
            axes.iter().all(|spans| spans.iter().all(|span| span.divisor == spans[0].divisor));
        let [z, y, x] = axes.each_ref().map(|spans| if same { &spans[..1] } else { spans });
        let mut divisors = try_with_capacity(z.len() * y.len() * x.len())?;
        for outer in z.iter().flat_map(|z| y.iter().map(|y| z.divisor as f32 * y.divisor as f32)) {
            divisors.extend(x.iter().map(|x| outer * x.divisor as f32));
        }
        Tensor::from_vec(&[z.len(), y.len(), x.len(), 1][3 - self.rank..], divisors)
    }
}
