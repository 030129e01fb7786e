//! Deformable convolution: bilinear samples at displaced taps, then a contraction.

use super::sampler::{AxisTaps, Linear, combine, correlate};
use crate::error::Result;
use crate::ops::conv::{self, ConvOptions, Geometry};
use crate::ops::epilogue::GemmOptions;
use crate::ops::{Expr, Operation, View};
use crate::tensor::{IndexTensor, Tensor, element_count};

/// The gradients of a deformable convolution, each in its argument's shape.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeformableGradients {
    /// For the input.
    pub input: Tensor,
    /// For the kernel.
    pub kernel: Tensor,
    /// For the offsets.
    pub offsets: Tensor,
    /// For a bias, whether or not there was one.
    pub bias: Tensor,
    /// For the mask, if there was one.
    pub mask: Option<Tensor>,
}

/// The tensors of a deformable convolution.
#[derive(Clone, Copy)]
pub struct Deformable<'a> {
    pub input: &'a Tensor,
    pub kernel: &'a Tensor,
    pub offsets: &'a Tensor,
    pub mask: Option<&'a Tensor>,
}

/// Swaps `[N, OH, OW, groups, KH, KW]`, as offsets and masks lie, to the samples' order.
const GROUPS_LAST: [usize; 6] = [0, 1, 2, 4, 5, 3];

/// Where the samples are taken, and how they are then contracted.
struct Sampling {
    geometry: Geometry,
    /// `[N, OH, OW, KH, KW, offset groups]`
    samples: [usize; 6],
    /// Images, then a row for each pixel and offset group, and that group's channels.
    source: [usize; 3],
    corners: [Linear; 2],
    /// The offset groups as a last axis, weighted by the mask.
    groups: AxisTaps,
    /// The samples as lines along which a 1-D convolution steps from patch to patch.
    lines: [usize; 3],
    line_kernel: Tensor,
    line_options: ConvOptions,
}

impl Sampling {
    fn new(op: Operation, layer: Deformable, options: &ConvOptions) -> Result<Self> {
        options.expect_direct(op)?;
        let Deformable { input, kernel, offsets, mask } = layer;
        let [images, height, width, channels] = op.dims("input", input, "[N, H, W, C]")?;
        let [.., inputs, outputs] =
            op.dims::<4>("kernel", kernel, "[KH, KW, C_in / groups, C_out]")?;
        let geometry = Geometry::new(op, input.shape(), kernel.shape(), options)?;
        let [_, down, across] = geometry.window.axes;
        let taps = down.kernel * across.kernel;
        let groups = (op.last_dim("offsets", offsets)? / taps / 2).max(1);
        op.expect_shape(
            "offsets",
            offsets,
            &[images, down.output, across.output, groups * taps * 2],
        )?;
        if !channels.is_multiple_of(groups) {
            let expected = format_args!(
                "{} values for each of some groups that divide {channels} channels",
                taps * 2
            );
            return Err(op.wrong_shape("offsets", expected, offsets.shape()));
        }
        if let Some(mask) = mask {
            op.expect_shape("mask", mask, &[images, down.output, across.output, groups * taps])?;
        }
        let rows = (height * width).saturating_mul(groups);
        op.expect_indexable("input", rows, "pixels in an image, times the offset groups")?;

        let stored = [images, down.output, across.output, groups, down.kernel, across.kernel];
        let samples = GROUPS_LAST.map(|axis| stored[axis]);
        let domain = [&[2], &samples[..]].concat();
        let [y, x] = [(0, down), (1, across)].map(|(index, axis)| -> Result<Linear> {
            let offset = View::shaped(offsets, &[&stored[..], &[2]].concat()).at(6, index);
            let strides = [(1 + index, axis.stride as isize), (3 + index, axis.dilation)];
            let tap = Expr::position(&samples, &strides).int_add(axis.start as i32).to_float();
            let at: Tensor = op.map(&samples, &(tap + offset.permuted(&GROUPS_LAST)))?;
            Ok(Linear::around(&(&at).into(), &domain, 0))
        });
        let numbers: IndexTensor = op.map(&[groups], &Expr::index(&[groups]))?;
        let mask = mask
            .map(|mask| View::shaped(mask, &stored).permuted(&GROUPS_LAST).split(0, [1, images]));
        let lines = [images * down.output, across.output * taps, channels];
        element_count(op.name, &lines)?;
        Ok(Self {
            geometry,
            samples,
            source: [images, rows, channels / groups],
            corners: [y?, x?],
            groups: AxisTaps {
                weights: mask,
                ..AxisTaps::picking(groups, &numbers, &[1, 1, 1, 1, 1, groups])
            },
            lines,
            line_kernel: kernel.reshape([taps, inputs, outputs])?,
            line_options: ConvOptions::new().stride(taps).groups(options.groups),
        })
    }

    /// Rows, columns and groups. Unless `all`, a corner with no share is left out, so that whole
    /// offsets read just their own pixel.
    fn axes(&self, op: Operation, all: bool) -> Result<[AxisTaps; 3]> {
        let domain = [&[2], &self.samples[..]].concat();
        let [y, x] = [0, 1].map(|index| {
            let Linear { pixel, share, .. } = &self.corners[index];
            let axis = self.geometry.window.axes[1 + index];
            AxisTaps::new(op, &domain, axis.input, pixel, (!all).then(|| share.greater(0.0)))?
                .weighted(op, share)
        });
        Ok([y?, x?, self.groups.clone()])
    }

    /// The gradient of what `axes` have the derivative for, in the order of the offsets.
    fn gradient(
        &self,
        op: Operation,
        axes: &[AxisTaps],
        input: &Tensor,
        upstream: &Tensor,
    ) -> Result<View> {
        let table = combine(op, axes, &self.samples, true)?;
        let sums = correlate(op, &table, input, self.source, upstream)?;
        Ok(View::shaped(&sums, &[&self.samples[..], &[1]].concat())
            .permuted(&[0, 1, 2, 5, 3, 4, 6]))
    }
}

pub fn conv(
    op: Operation,
    layer: Deformable,
    bias: Option<&Tensor>,
    options: &ConvOptions,
) -> Result<Tensor> {
    let Deformable { input, kernel, offsets, mask } = layer;
    let inputs = [Some(input), Some(kernel), Some(offsets), bias, mask]
        .map(|input| input.map(Tensor::storage));
    Ok(op.with_rule(forward(op.untracked(), layer, bias, options)?, &inputs, |_| {
        let saved = [input, kernel, offsets].map(Tensor::clone);
        let mask = mask.cloned();
        let options = options.clone();
        move |op, upstream, gradients| {
            let [input, kernel, offsets] = &saved;
            let layer = Deformable { input, kernel, offsets, mask: mask.as_ref() };
            let DeformableGradients { input, kernel, offsets, bias, mask } =
                backward(op, upstream, layer, &options)?;
            gradients.give_all([input, kernel, offsets, bias].into_iter().chain(mask))
        }
    }))
}

fn forward(
    op: Operation,
    layer: Deformable,
    bias: Option<&Tensor>,
    options: &ConvOptions,
) -> Result<Tensor> {
    let sampling = Sampling::new(op, layer, options)?;
    let table = combine(op, &sampling.axes(op, false)?, &sampling.samples, true)?;
    let lines = table.gather(op, layer.input, sampling.source, &sampling.lines)?;
    conv::conv(
        op,
        &lines,
        &sampling.line_kernel,
        &sampling.line_options,
        GemmOptions::biased(bias),
    )?
    .reshape(sampling.geometry.output_shape())
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    layer: Deformable,
    options: &ConvOptions,
) -> Result<DeformableGradients> {
    let input = layer.input;
    let sampling = Sampling::new(op, layer, options)?;
    let Sampling { samples, source, lines, ref line_kernel, ref line_options, .. } = sampling;
    op.expect_shape("upstream", upstream, &sampling.geometry.output_shape())?;
    let upstream = &upstream.reshape([lines[0], samples[2], upstream.shape()[3]])?;
    let table = combine(op, &sampling.axes(op, false)?, &samples, true)?;
    let sampled = table.gather(op, input, source, &lines)?;
    let kernel = conv::weight_backward(op, upstream, &sampled, line_kernel.shape(), line_options)?;
    drop(sampled);

    let by_sample = &conv::input_backward(op, upstream, line_kernel, &lines, line_options)?;
    let axes = sampling.axes(op, true)?;
    let slopes = (0..2).map(|index| {
        let mut axes = axes.clone();
        axes[index] = axes[index].weighted(op, &sampling.corners[index].slope)?;
        sampling.gradient(op, &axes, input, by_sample)
    });
    let offsets: Tensor = op.join(slopes.collect::<Result<_>>()?, 6)?;
    let mask = layer.mask.map(|mask| {
        let mut axes = axes.clone();
        axes[2].weights = None;
        op.copy::<f32>(sampling.gradient(op, &axes, input, by_sample)?)?.reshape(mask.shape())
    });
    Ok(DeformableGradients {
        input: table.scatter(op, by_sample, source, input.shape(), None)?,
        kernel: kernel.reshape(layer.kernel.shape())?,
        offsets: offsets.reshape(layer.offsets.shape())?,
        bias: conv::bias_backward(op, upstream)?,
        mask: mask.transpose()?,
    })
}
