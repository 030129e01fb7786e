//! RoI align: the mean of bilinear samples in each bin of each box.

use std::ops::Range;

use super::sampler::{AxisTaps, Linear, combine};
use crate::error::Result;
use crate::ops::table::{Table, checked_indices};
use crate::ops::window::{PerAxis, split_images};
use crate::ops::{Expr, Operation, View};
use crate::tensor::{IndexTensor, Tensor, element_count};

/// The most samples of one box.
const MOST_SAMPLES: usize = 1 << 24;
/// The samples that a run of boxes may have, however small the input.
const RUN_SAMPLES: usize = 1 << 18;

/// The options of [`roi_align`](crate::Backend::roi_align). The defaults are torchvision's.
///
/// ```
/// let head = samebits::RoiAlignOptions::new(7).spatial_scale(0.25).sampling_ratio(2).aligned(true);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "RoIAlign")]
pub struct RoiAlignOptions {
    /// The bins down and across each box.
    pub size: PerAxis,
    /// The input's pixels for each unit of the boxes. 1 by default.
    pub spatial_scale: f32,
    /// The samples along each side of a bin. With 0, the default, about one for each pixel.
    pub sampling_ratio: usize,
    /// Whether boxes are moved back by half a pixel, so that they match the pixels' centres.
    pub aligned: bool,
}

impl RoiAlignOptions {
    /// With so many bins down and across.
    pub fn new(size: impl Into<PerAxis>) -> Self {
        Self { size: size.into(), spatial_scale: 1.0, sampling_ratio: 0, aligned: false }
    }

    /// With the boxes scaled by this.
    #[must_use]
    pub fn spatial_scale(self, spatial_scale: f32) -> Self {
        Self { spatial_scale, ..self }
    }

    /// With so many samples along each side of a bin.
    #[must_use]
    pub fn sampling_ratio(self, sampling_ratio: usize) -> Self {
        Self { sampling_ratio, ..self }
    }

    /// With boxes moved back by half a pixel, or not.
    #[must_use]
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }
}

/// Seven by seven.
impl Default for RoiAlignOptions {
    fn default() -> Self {
        Self::new(7)
    }
}

/// Consecutive boxes that share a table, and the most samples down and across any of their bins.
struct Run {
    boxes: Range<usize>,
    most: [usize; 2],
}

/// Boxes that fit their images.
struct Regions<'a> {
    options: &'a RoiAlignOptions,
    input: [usize; 4],
    boxes: &'a Tensor,
    images: IndexTensor,
    bins: [usize; 2],
}

impl<'a> Regions<'a> {
    /// `argument` is the caller's name for `shape`.
    fn new(
        op: Operation,
        (argument, shape): (&'static str, &[usize]),
        boxes: &'a Tensor,
        images: &IndexTensor,
        options: &'a RoiAlignOptions,
    ) -> Result<Self> {
        let input @ [batch, height, width, channels] =
            op.dims_of(argument, shape, "[N, H, W, C]")?;
        split_images(op, argument, shape)?;
        op.expect_indexable(argument, batch * height * width, "pixels")?;
        let [count, _] = op.dims("boxes", boxes, "[R, 4]")?;
        op.expect_shape("boxes", boxes, &[count, 4])?;
        op.expect_shape("images", images, &[count])?;
        op.expect_positive("spatial_scale", options.spatial_scale)?;
        let bins = options.size.resolve(op, "size", 2, 1)?;
        element_count(op.name, &[count, bins[0], bins[1], channels])?;
        let images = checked_indices(op, "images", images, batch, false)?;
        Ok(Self { options, input, boxes, images, bins: [bins[0], bins[1]] })
    }

    fn source(&self) -> [usize; 3] {
        [1, self.input[..3].iter().product(), self.input[3]]
    }

    fn shape(&self, boxes: usize) -> [usize; 4] {
        [boxes, self.bins[0], self.bins[1], self.input[3]]
    }

    /// Along `axis`, as `[boxes, 1, 1]`: where each box starts, a bin's length, and its samples.
    fn extents(&self, axis: usize, boxes: &Range<usize>) -> [Expr; 3] {
        let RoiAlignOptions { spatial_scale, sampling_ratio, aligned, .. } = *self.options;
        let [start, end] = [1 - axis, 3 - axis].map(|column| {
            let all = View::shaped(self.boxes, &[self.images.len(), 1, 1, 4]).at(3, column);
            Expr::from(all.narrowed(0, boxes.start, boxes.len()))
                .fma(spatial_scale, if aligned { -0.5 } else { 0.0 })
        });
        let len = (end - &start).at_least(if aligned { f32::NEG_INFINITY } else { 1.0 });
        let bin = len / self.bins[axis] as f32;
        let samples =
            if sampling_ratio > 0 { (sampling_ratio as f32).into() } else { -(-&bin).floor() };
        [start, bin, samples]
    }

    /// Cuts the boxes so that a large one does not widen the table for all the others.
    fn runs(&self, op: Operation) -> Result<Vec<Run>> {
        let all = 0..self.images.len();
        let ratio = self.options.sampling_ratio;
        let counts = [0, 1].map(|axis| match ratio {
            0 => op.map::<i32>(&[all.len(), 1, 1], &self.extents(axis, &all)[2].to_int()),
            _ => IndexTensor::filled([all.len()], ratio.min(MOST_SAMPLES) as i32),
        });
        let [down, across] = counts;
        let samples = |[down, across]: [usize; 2]| {
            down.saturating_mul(across).saturating_mul(self.bins[0] * self.bins[1])
        };
        // In the gradient, each run of boxes copies the sums so far. Runs are made large enough to
        // outweigh that copy.
        let room = RUN_SAMPLES.max(self.source()[1]);
        let mut runs: Vec<Run> = Vec::new();
        for (index, counts) in down?.try_data()?.iter().zip(across?.try_data()?).enumerate() {
            let own = <[_; 2]>::from(counts).map(|&count| count.max(1) as usize);
            let argument = if ratio == 0 { "boxes" } else { "sampling_ratio" };
            let found = format_args!("{} by {} in each bin of box {index}", own[0], own[1]);
            let expected = format_args!("at most {MOST_SAMPLES} samples in a box");
            op.require(samples(own) <= MOST_SAMPLES, argument, expected, found)?;
            let widened = |run: &Run| [0, 1].map(|axis| run.most[axis].max(own[axis]));
            match runs.last_mut() {
                Some(run) if samples(widened(run)) <= room / (run.boxes.len() + 1) => {
                    run.most = widened(run);
                    run.boxes.end = index + 1;
                }
                _ => runs.push(Run { boxes: index..index + 1, most: own }),
            }
        }
        Ok(runs)
    }

    fn axis(&self, op: Operation, run: &Run, axis: usize) -> Result<AxisTaps> {
        let len = self.input[1 + axis];
        let mut domain = [run.most[axis], 2, run.boxes.len(), 1, 1];
        domain[3 + axis] = self.bins[axis];
        let [sample, bin_number] =
            [0, 3 + axis].map(|axis| Expr::position(&domain, &[(axis, 1)]).to_float());
        let [start, bin, samples] = self.extents(axis, &run.boxes);
        let at = ((&sample + 0.5) / &samples + bin_number).fma(bin, start);
        let wanted =
            sample.less(&samples) & Expr::from(-1.0).less_equal(&at) & at.less_equal(len as f32);
        let Linear { pixel, share, .. } =
            Linear::around(&at.clamp(0.0, (len - 1) as f32), &domain, 1);
        let mut taps = AxisTaps::new(op, &domain, len, &pixel, Some(wanted))?
            .weighted(op, &(share / samples))?;
        for view in [&mut taps.coordinates].into_iter().chain(&mut taps.weights) {
            // Samples and corners are one axis of taps.
            view.layout.axes.remove(0);
            view.layout.axes[0].len *= run.most[axis];
        }
        Ok(taps)
    }

    fn table(&self, op: Operation, run: &Run) -> Result<Table> {
        let mut images = AxisTaps::picking(self.input[0], &self.images, &[self.images.len(), 1, 1]);
        images.coordinates = images.coordinates.narrowed(1, run.boxes.start, run.boxes.len());
        let axes = [images, self.axis(op, run, 0)?, self.axis(op, run, 1)?];
        combine(op, &axes, &self.shape(run.boxes.len())[..3], false)
    }
}

pub fn roi_align(
    op: Operation,
    input: &Tensor,
    boxes: &Tensor,
    images: &IndexTensor,
    options: &RoiAlignOptions,
) -> Result<Tensor> {
    let output = forward(op.untracked(), input, boxes, images, options)?;
    Ok(op.with_rule(output, &[Some(input.storage()), Some(boxes.storage())], |_| {
        let shape = input.shape().to_vec();
        let boxes = boxes.clone();
        let images = images.clone();
        let options = options.clone();
        move |op, upstream, gradients| {
            gradients.refuse(op, 1, "boxes")?;
            gradients.give(0, || backward(op, upstream, &boxes, &images, &shape, &options))
        }
    }))
}

fn forward(
    op: Operation,
    input: &Tensor,
    boxes: &Tensor,
    images: &IndexTensor,
    options: &RoiAlignOptions,
) -> Result<Tensor> {
    let regions = Regions::new(op, ("input", input.shape()), boxes, images, options)?;
    let pooled = |run: &Run| {
        regions.table(op, run)?.gather(op, input, regions.source(), &regions.shape(run.boxes.len()))
    };
    match &*regions.runs(op)? {
        [] => input.storage().check().and(Tensor::zeros(regions.shape(0))),
        [run] => pooled(run),
        runs => {
            op.join(runs.iter().map(|run| Ok((&pooled(run)?).into())).collect::<Result<_>>()?, 0)
        }
    }
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    boxes: &Tensor,
    images: &IndexTensor,
    input_shape: &[usize],
    options: &RoiAlignOptions,
) -> Result<Tensor> {
    let regions = Regions::new(op, ("input_shape", input_shape), boxes, images, options)?;
    op.expect_shape("upstream", upstream, &regions.shape(images.len()))?;
    let mut sums = None;
    for run in regions.runs(op)? {
        let part = match run.boxes.len() == images.len() {
            true => upstream.clone(),
            false => op.copy(View::from(upstream).narrowed(0, run.boxes.start, run.boxes.len()))?,
        };
        let table = regions.table(op, &run)?;
        sums = Some(table.scatter(op, &part, regions.source(), input_shape, sums.as_ref())?);
    }
    sums.map_or_else(|| op.filled(input_shape, 0.0), Ok)
}
