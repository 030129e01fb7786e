//! A convolution's checked shapes, and its lowering to GEMMs with implicit im2col.
//!
//! For each group, and with one spatial axis shown of up to three:
//!
//! ```text
//! out[n, x, co] = Σ_tap Σ_ci input[n, start + x·stride + tap·dilation, ci] × kernel[tap, ci, co]
//! ```
//!
//! That is the matrix product `out[m, co] = Σ_k lhs[m, k] × rhs[k, co]`, with `m = (n, x)` and
//! `k = (tap, ci)`. The kernel and the output are those matrices already, because channels come
//! last. `lhs` is the im2col matrix, whose row `m` is the patch under output `m`. It is never
//! built: [`Patches`] holds the window's geometry, and an executor works out each element's address
//! as it loads, taking zero for the padding. The groups are the GEMM's batch.
//!
//! | Pass | M | K | N |
//! |---|---|---|---|
//! | [`Geometry::forward`] | Output pixels | Taps × input channels | Output channels |
//! | [`Geometry::kernel_gradient`] | Taps × input channels | Output pixels | Output channels |
//! | [`Geometry::input_gradient`] | Input pixels of a [`Phase`] | Its taps × output channels | Input channels |

use smallvec::{SmallVec, smallvec};

use super::{ConvAlgorithm, ConvOptions, ConvTransposeOptions};
use crate::error::{Result, try_with_capacity};
use crate::ops::Operation;
use crate::ops::window::{Sliding, Window, image_shape, split_images};
use crate::plan::{Axis, BatchAxis, Gemm, Layout, Patches, WindowAxis};
use crate::tensor::{Shape, element_count};

/// The channels of a convolution.
#[derive(Clone, Copy)]
pub struct Channels {
    pub groups: usize,
    /// In each group.
    pub inputs: usize,
    /// In each group.
    pub outputs: usize,
}

impl Channels {
    /// Checks a kernel's shape against the input's, and returns its spatial axes too.
    pub fn of<'a>(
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

    /// The GEMM's batch axis, over the groups. `strides` are those of `lhs`, `rhs` and the output.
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
pub struct Geometry {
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
        let ConvOptions { stride, dilation, padding, groups, algorithm } = options;
        element_count(op.name, kernel)?;
        let (images, spatial, _) = split_images(op, "input", input)?;
        let (channels, kernel) = Channels::of(op, input, kernel, *groups)?;
        let window =
            Sliding { kernel, stride, dilation, padding, ceil_mode: false }.over(op, spatial)?;
        let steps_by_one = window.axes.iter().all(|axis| (axis.stride, axis.dilation) == (1, 1));
        op.require(
            *algorithm == ConvAlgorithm::Direct
                || (kernel == [3, 3] && steps_by_one && *groups == 1),
            "algorithm",
            "`Direct`, unless the kernel is 3×3 with stride 1, dilation 1 and one group",
            format_args!("`{algorithm:?}` for a kernel of {kernel:?} with {options:?}"),
        )?;
        Ok(Self { images, window, channels })
    }

    /// The convolution whose input gradient is this transposed convolution.
    pub fn reversing(
        op: Operation,
        input: &[usize],
        kernel: &[usize],
        options: &ConvTransposeOptions,
    ) -> Result<Self> {
        let ConvTransposeOptions { stride, dilation, padding, groups, output_padding } = options;
        element_count(op.name, kernel)?;
        let (images, spatial, _) = split_images(op, "input", input)?;
        let (Channels { groups, inputs, outputs }, kernel) =
            Channels::of(op, input, kernel, *groups)?;
        let sliding = Sliding { kernel, stride, dilation, padding, ceil_mode: false };
        let window = sliding.onto(op, spatial, output_padding)?;
        Ok(Self { images, window, channels: Channels { groups, inputs: outputs, outputs: inputs } })
    }

    pub fn input_shape(&self) -> Shape {
        let spatial = self.window.axes.map(|axis| axis.input);
        let channels = self.channels.groups * self.channels.inputs;
        image_shape(self.images, &spatial[3 - self.window.rank..], channels)
    }

    /// The layout of this convolution's kernel, viewed as `[D, H, W, groups, outputs, inputs]`.
    pub fn kernel(&self) -> Layout {
        let Channels { groups, inputs, outputs } = self.channels;
        let [z, y, x] = self.window.axes.map(|axis| axis.kernel);
        Layout::contiguous(&[z, y, x, inputs, groups, outputs]).permuted(&[0, 1, 2, 4, 5, 3])
    }

    /// As [`kernel`](Self::kernel), for the weights of `conv_transpose`, whose input and output channels
    /// are swapped. The taps are not flipped.
    pub fn reversed_kernel(&self) -> Layout {
        let Channels { groups, inputs, outputs } = self.channels;
        let [z, y, x] = self.window.axes.map(|axis| axis.kernel);
        Layout::contiguous(&[z, y, x, outputs, groups, inputs]).permuted(&[0, 1, 2, 4, 3, 5])
    }

    pub fn output_shape(&self) -> Shape {
        self.window.output_shape(self.images, self.channels.groups * self.channels.outputs)
    }

    /// The im2col matrix of one group of the input.
    fn patches(&self) -> Patches {
        let Channels { groups, inputs, .. } = self.channels;
        Patches {
            offset: 0,
            images: self.images,
            axes: self.window.axes,
            channels: inputs,
            pitch: groups * inputs,
        }
        .flattened()
    }

    /// The layout of `len` rows that each hold all output channels: pixels of the output, or `(tap,
    /// ci)` rows of the kernel.
    fn rows(&self, len: usize) -> Layout {
        let stride = (self.channels.groups * self.channels.outputs) as isize;
        Layout::new(0, [Axis { len, stride }])
    }

    /// `output = im2col(input) × kernel`. `kernel` is `[D, H, W, groups, outputs, inputs]`,
    /// whatever its order in memory.
    pub fn forward(&self, kernel: &Layout) -> Gemm {
        let Channels { inputs, outputs, .. } = self.channels;
        let lhs = self.patches();
        Gemm {
            batch: self.channels.batch([inputs, kernel.axes[3].stride as usize, outputs]),
            lhs,
            transposed: false,
            rhs: kernel.permuted(&[0, 1, 2, 5]).coalesced(),
            columns: kernel.axes[4],
            out: self.rows(lhs.positions()),
        }
    }

    /// `kernel gradient = im2col(input)ᵀ × output gradient`.
    pub fn kernel_gradient(&self) -> Gemm {
        let Channels { inputs, outputs, .. } = self.channels;
        let lhs = self.patches();
        Gemm {
            batch: self.channels.batch([inputs, outputs, outputs]),
            lhs,
            transposed: true,
            rhs: self.rows(lhs.positions()),
            columns: Axis { len: outputs, stride: 1 },
            out: self.rows(lhs.patch_len()),
        }
    }

    /// The input gradient, which is also a transposed convolution: one GEMM for each stride phase,
    /// so that no zeros are inserted between the output's pixels.
    pub fn input_gradient(&self, kernel: &Layout) -> Result<Vec<Gemm>> {
        let Channels { groups, inputs, outputs } = self.channels;
        let [depth, height, width] = self.window.axes.map(|axis| axis.input);
        let pixels = Layout::contiguous(&[self.images, depth, height, width, groups * inputs]);
        let gemm = |phases: [Phase; 3], step: [usize; 3]| {
            let mut rhs = kernel.clone();
            let mut out = pixels.clone();
            for (axis, Phase { first_tap, tap_step, first_pixel, window }) in
                phases.into_iter().enumerate()
            {
                rhs = rhs.sliced(axis, first_tap, window.kernel, tap_step as isize);
                out = out.sliced(axis + 1, first_pixel, window.output, step[axis] as isize);
            }
            let axes = phases.map(|phase| phase.window);
            let images = self.images;
            let pitch = groups * outputs;
            let lhs = Patches { offset: 0, images, axes, channels: outputs, pitch };
            Gemm {
                batch: self.channels.batch([outputs, rhs.axes[3].stride as usize, inputs]),
                // Executors assume that a line of positions is evenly spaced in the result, so
                // lines are merged only at stride 1.
                lhs: if step == [1; 3] { lhs.flattened() } else { lhs },
                transposed: false,
                rhs: rhs.permuted(&[0, 1, 2, 4]).coalesced(),
                columns: rhs.axes[5],
                out: out.permuted(&[0, 1, 2, 3]).coalesced(),
            }
        };

        let phases = self.window.axes.map(Phase::all);
        let mut gemms = try_with_capacity(1 + phases.iter().map(Vec::len).product::<usize>())?;
        let covered =
            |(phases, axis): (&Vec<Phase>, WindowAxis)| phases.len() == axis.stride.min(axis.input);
        if !phases.iter().zip(self.window.axes).all(covered) {
            // Pixels that no tap reaches are empty sums. A first GEMM with K = 0 writes every
            // pixel, and the phases then overwrite theirs.
            let tapless = self.window.axes.map(|axis| Phase {
                first_tap: 0,
                tap_step: 1,
                first_pixel: 0,
                window: WindowAxis { output: axis.input, kernel: 0, ..WindowAxis::UNIT },
            });
            gemms.push(gemm(tapless, [1; 3]));
        }
        for &z in &phases[0] {
            for &y in &phases[1] {
                let step = self.window.axes.map(|axis| axis.stride);
                gemms.extend(phases[2].iter().map(|&x| gemm([z, y, x], step)));
            }
        }
        Ok(gemms)
    }
}

/// A stride phase along one axis: the input pixels, a stride apart, that the same taps reach. For
/// them, the transposed convolution is an ordinary one of stride 1 that runs backwards over the
/// output.
#[derive(Clone, Copy)]
struct Phase {
    first_tap: usize,
    tap_step: usize,
    first_pixel: usize,
    window: WindowAxis,
}

impl Phase {
    /// The phases that have at least one pixel and one tap.
    fn all(axis: WindowAxis) -> Vec<Self> {
        let common = axis.common_step();
        let stride = axis.stride as isize;
        let tap_step = axis.stride / common;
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
