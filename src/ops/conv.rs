//! Convolutions, and their transposes.

use smallvec::{SmallVec, smallvec};

use super::epilogue::Layer;
use super::window::{Padding, PerAxis, Sliding, Window, split_images};
use super::{Operation, View};
use crate::error::Result;
use crate::plan::{Axis, BatchAxis, Layout, Patches, Product, WindowAxis};
use crate::tensor::{Shape, Tensor, element_count};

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

/// The channels of a convolution.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub groups: usize,
    /// In each group.
    pub inputs: usize,
    /// In each group.
    pub outputs: usize,
}

impl Channels {
    /// Checks a kernel's shape against the input's, and returns its spatial axes too.
    fn of<'a>(
        op: Operation,
        input: &[usize],
        kernel: &'a [usize],
        groups: usize,
    ) -> Result<(Self, &'a [usize])> {
        let ([.., channels], [taps @ .., inputs, outputs], true) =
            (input, kernel, kernel.len() == input.len())
        else {
            let expected = format_args!("rank {}, [spatial…, C_in / groups, C_out]", input.len());
            return Err(op.wrong_shape("kernel", expected, kernel));
        };
        let divides =
            groups > 0 && channels.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        let expected =
            format_args!("a divisor of the {channels} input and {outputs} output channels");
        op.require(divides, "groups", expected, groups)?;
        if *inputs != channels / groups {
            let expected = format_args!(
                "{} input channels, for an input of shape {input:?} in {groups} group(s)",
                channels / groups
            );
            return Err(op.wrong_shape("kernel", expected, kernel));
        }
        Ok((Self { groups, inputs: *inputs, outputs: outputs / groups }, taps))
    }

    /// The batch axis of groups that are these distances apart in the three buffers.
    fn batch(&self, strides: [usize; 3]) -> SmallVec<[BatchAxis; 2]> {
        if self.groups > 1 {
            smallvec![BatchAxis { len: self.groups, strides }]
        } else {
            SmallVec::new()
        }
    }
}

/// A convolution whose shapes agree.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub images: usize,
    pub window: Window,
    pub channels: Channels,
}

impl Geometry {
    pub fn new(
        op: Operation,
        input: &[usize],
        kernel: &[usize],
        options: &ConvOptions,
    ) -> Result<Self> {
        let ConvOptions { stride, dilation, padding, groups } = options;
        element_count(op.name, input)?;
        let (images, spatial, _) = split_images(op, "input", input)?;
        let (channels, kernel) = Channels::of(op, input, kernel, *groups)?;
        let window =
            Sliding { kernel, stride, dilation, padding, ceil_mode: false }.over(op, spatial)?;
        Ok(Self { images, window, channels })
    }

    pub fn output_shape(&self) -> Shape {
        self.window.output_shape(self.images, self.channels.groups * self.channels.outputs)
    }

    fn patches(&self) -> Patches {
        let Channels { groups, inputs, .. } = self.channels;
        Patches {
            offset: 0,
            images: self.images,
            axes: self.window.axes,
            channels: inputs,
            pitch: groups * inputs,
        }
    }

    fn forward(&self) -> Product {
        let (Channels { groups, inputs, outputs }, lhs) = (self.channels, self.patches());
        let rows = |len| Layout::new(0, [Axis { len, stride: (groups * outputs) as isize }]);
        Product {
            batch: self.channels.batch([inputs, outputs, outputs]),
            lhs,
            transposed: false,
            rhs: rows(lhs.patch_len()),
            columns: Axis { len: outputs, stride: 1 },
            out: rows(lhs.positions()),
        }
    }

    /// The products that carry a tensor shaped like the output back to one shaped like the input.
    /// `kernel` is `[D, H, W, groups, outputs, inputs]`, whatever its order in memory.
    fn transposed(&self, kernel: &Layout) -> Vec<Product> {
        let Channels { groups, inputs, outputs } = self.channels;
        let [depth, height, width] = self.window.axes.map(|axis| axis.input);
        let pixels = Layout::contiguous(&[self.images, depth, height, width, groups * inputs]);
        let product = |phases: [Phase; 3], step: [usize; 3]| {
            let (mut rhs, mut out) = (kernel.clone(), pixels.clone());
            for (axis, Phase { first_tap, tap_step, first_pixel, window }) in
                phases.into_iter().enumerate()
            {
                rhs = rhs.sliced(axis, first_tap, window.kernel, tap_step as isize);
                out = out.sliced(axis + 1, first_pixel, window.output, step[axis] as isize);
            }
            let axes = phases.map(|phase| phase.window);
            Product {
                batch: self.channels.batch([outputs, rhs.axes[3].stride as usize, inputs]),
                lhs: Patches {
                    offset: 0,
                    images: self.images,
                    axes,
                    channels: outputs,
                    pitch: groups * outputs,
                },
                transposed: false,
                rhs: rhs.permuted(&[0, 1, 2, 4]).coalesced(),
                columns: rhs.axes[5],
                out: out.permuted(&[0, 1, 2, 3]).coalesced(),
            }
        };

        let phases = self.window.axes.map(Phase::all);
        let mut products = Vec::new();
        let covered =
            |(phases, axis): (&Vec<Phase>, WindowAxis)| phases.len() == axis.stride.min(axis.input);
        if !phases.iter().zip(self.window.axes).all(covered) {
            // Pixels that no tap reaches are empty sums. One product fills them all, and the rest.
            let tapless = self.window.axes.map(|axis| Phase {
                first_tap: 0,
                tap_step: 1,
                first_pixel: 0,
                window: WindowAxis { output: axis.input, kernel: 0, ..WindowAxis::UNIT },
            });
            products.push(product(tapless, [1; 3]));
        }
        for &z in &phases[0] {
            for &y in &phases[1] {
                let step = self.window.axes.map(|axis| axis.stride);
                products.extend(phases[2].iter().map(|&x| product([z, y, x], step)));
            }
        }
        products
    }
}

/// The input pixels, a stride apart along one axis, that the same taps reach. Seen from them, the
/// transposed convolution is a plain one of stride 1 that runs backwards over the output.
#[derive(Clone, Copy)]
struct Phase {
    first_tap: usize,
    tap_step: usize,
    first_pixel: usize,
    window: WindowAxis,
}

impl Phase {
    /// Those that have both a pixel and a tap.
    fn all(axis: WindowAxis) -> Vec<Self> {
        let (mut common, mut rest) = (axis.stride, axis.dilation as usize);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        let (stride, tap_step) = (axis.stride as isize, axis.stride / common);
        let phase = |first_tap: usize| {
            let reach = axis.start + first_tap as isize * axis.dilation;
            let first_pixel = reach.rem_euclid(stride) as usize;
            let window = WindowAxis {
                input: axis.output,
                output: axis.input.saturating_sub(first_pixel).div_ceil(axis.stride),
                kernel: (axis.kernel - first_tap).div_ceil(tap_step),
                stride: 1,
                dilation: -(axis.dilation / common as isize),
                start: -reach.div_euclid(stride),
            };
            (window.output > 0).then_some(Self { first_tap, tap_step, first_pixel, window })
        };
        (0..tap_step.min(axis.kernel)).filter_map(phase).collect()
    }
}

/// Below this many outputs for each channel, a depthwise convolution repeats its input's channels,
/// so that vectors can run across all outputs.
const FEW_OUTPUTS: usize = 8;

pub fn conv(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    options: &ConvOptions,
    layer: Layer,
) -> Result<Tensor> {
    let mut geometry = Geometry::new(op, input.shape(), kernel.shape(), options)?;
    let mut input = input.clone();
    if let Channels { groups: groups @ 2.., inputs: 1, outputs: outputs @ 2..FEW_OUTPUTS } =
        geometry.channels
    {
        input =
            op.copy(View::shaped(&input, &[input.len(), 1]).broadcast(&[input.len(), outputs]))?;
        geometry.channels = Channels { groups: groups * outputs, inputs: 1, outputs: 1 };
    }
    layer.run(op, &geometry.output_shape(), [&(&input).into(), &kernel.into()], || {
        vec![geometry.forward()]
    })
}

pub fn input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    options: &ConvOptions,
) -> Result<Tensor> {
    let geometry = Geometry::new(op, input_shape, kernel.shape(), options)?;
    op.expect_shape("upstream", upstream, &geometry.output_shape())?;
    let Channels { groups, inputs, outputs } = geometry.channels;
    let [depth, height, width] = geometry.window.axes.map(|axis| axis.kernel);
    Layer::biased(None).run(op, input_shape, [&upstream.into(), &kernel.into()], || {
        let stored = Layout::contiguous(&[depth, height, width, inputs, groups, outputs]);
        geometry.transposed(&stored.permuted(&[0, 1, 2, 4, 5, 3]))
    })
}

pub fn conv2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    conv(op, input, kernel, &ConvOptions::new().stride(stride), Layer::biased(bias))
}

pub fn conv2d_input_backward(
    op: Operation,
    upstream: &Tensor,
    kernel: &Tensor,
    input_shape: &[usize],
    stride: [usize; 2],
) -> Result<Tensor> {
    if input_shape.len() != 4 {
        return Err(op.wrong_shape("input_shape", "rank 4, [N, H, W, C]", input_shape));
    }
    input_backward(op, upstream, kernel, input_shape, &ConvOptions::new().stride(stride))
}

pub fn depthwise2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    let [.., channels] = op.dims::<4>("input", input, "[N, H, W, C]")?;
    let [height, width, kernel_channels, multiplier] =
        op.dims("kernel", kernel, "[KH, KW, C, M]")?;
    if kernel_channels != channels {
        let expected = format_args!("[KH, KW, {channels}, M], for an input of {channels} channels");
        return Err(op.wrong_shape("kernel", expected, kernel.shape()));
    }
    let grouped = kernel.reshape([height, width, channels.min(1), channels * multiplier])?;
    conv(
        op,
        input,
        &grouped,
        &ConvOptions::new().stride(stride).groups(channels.max(1)),
        Layer::biased(bias),
    )
}

pub fn separable2d(
    op: Operation,
    input: &Tensor,
    params: SeparableConv2dParams,
    stride: [usize; 2],
) -> Result<Tensor> {
    let SeparableConv2dParams {
        depthwise_kernel,
        depthwise_bias,
        pointwise_kernel,
        pointwise_bias,
    } = params;
    let spread =
        depthwise2d(op, input, depthwise_kernel, depthwise_bias, stride).map_err(|error| {
            error.renaming("kernel", "depthwise_kernel").renaming("bias", "depthwise_bias")
        })?;
    let [.., outputs] =
        op.dims::<4>("pointwise_kernel", pointwise_kernel, "[1, 1, C * M, C_out]")?;
    op.expect_shape("pointwise_kernel", pointwise_kernel, &[1, 1, spread.shape()[3], outputs])?;
    conv2d(op, &spread, pointwise_kernel, pointwise_bias, [1, 1])
        .map_err(|error| error.renaming("bias", "pointwise_bias"))
}

pub fn transpose_conv2d(
    op: Operation,
    input: &Tensor,
    kernel: &Tensor,
    bias: Option<&Tensor>,
    stride: [usize; 2],
) -> Result<Tensor> {
    op.dims::<4>("input", input, "[N, H, W, C]")?;
    let (images, spatial, _) = split_images(op, "input", input.shape())?;
    let (Channels { groups, inputs, outputs }, taps) =
        Channels::of(op, input.shape(), kernel.shape(), 1)?;
    let options = ConvOptions::new().stride(stride);
    options.stride.resolve(op, "stride", 2, 1)?;
    PerAxis::from(taps).resolve(op, "kernel", 2, 1)?;
    let [height, width] = [0, 1]
        .map(|axis| (spatial[axis] - 1).saturating_mul(stride[axis]).saturating_add(taps[axis]));
    // It is the input gradient of the convolution that goes the other way.
    let shape = [images, height, width, outputs];
    let geometry = Geometry::new(op, &shape, &[taps[0], taps[1], outputs, inputs], &options)?;
    Layer::biased(bias).run(op, &shape, [&input.into(), &kernel.into()], || {
        let stored = Layout::contiguous(&[1, taps[0], taps[1], inputs, groups, outputs]);
        geometry.transposed(&stored.permuted(&[0, 1, 2, 4, 3, 5]))
    })
}
