//! Every matmul and convolution, as batched GEMMs with an epilogue.
//!
//! ```text
//! out[b, m, n] = epilogue(Σₖ lhs[b, m, k] × rhs[b, k, n])
//! ```
//!
//! A convolution is the GEMM whose left operand is its im2col matrix: `m` runs over the output
//! pixels, `k` over the taps and input channels, and `n` over the output channels. That matrix is
//! never built. [`Patches`] describes it, and kernels read the image through it (implicit im2col).
//! `ops/conv/geometry.rs` makes a [`Gemm`] of a convolution or of one of its gradients.

use smallvec::SmallVec;

use super::{Axis, EpilogueSteps, Layout, WindowAxis};
use crate::tensor::Width;

/// The length of a K block. Each block is one chain of `fma` steps from +0, and the blocks' sums are
/// added in ascending order.
///
/// Unlike a BLAS library's KC it cannot be tuned, because it fixes the rounding. It is the value
/// that the `matrixmultiply` crate uses.
pub const KC: usize = 256;

/// GEMMs that fill the result between them, and the epilogue that they share.
///
/// Its inputs are the left operand, the right one, and then the epilogue's.
#[derive(Clone, Debug)]
pub struct Contraction {
    /// One GEMM, or one for each stride phase of a transposed convolution. The first may have K = 0, and the
    /// others then overwrite some of its results. No two of those share an address.
    pub gemms: Vec<Gemm>,
    pub dot: DotKind,
    pub epilogue: EpilogueSteps,
    /// The number of elements in the result.
    pub len: usize,
    /// The length of the result's last axis, which per-channel epilogue operands follow.
    pub channels: usize,
    /// Whether the right operand is likely to be used again, and so is worth keeping packed.
    pub rhs_is_weights: bool,
    /// Whether its one GEMM is a convolution to compute by [`Winograd`](super::Winograd)'s algorithm.
    pub winograd: bool,
}

/// What the operands' elements hold, and so how two of them are multiplied and summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DotKind {
    #[default]
    F32,
    F64,
    /// The products and the sums wrap.
    I64,
}

impl DotKind {
    /// Of the operands' elements and the result's.
    pub fn width(self) -> Width {
        if matches!(self, Self::F64 | Self::I64) { Width::Bits64 } else { Width::Bits32 }
    }
}

/// A contraction's inputs by name.
#[derive(Clone, Copy)]
pub struct Operands<T> {
    pub lhs: T,
    pub rhs: T,
    /// The epilogue's inputs by number. The places that it does not use repeat `rhs`.
    pub epilogue: [T; EpilogueSteps::MAX_INPUTS],
}

impl<T: Copy> Operands<T> {
    /// Those of a contraction with no epilogue.
    pub fn bare(lhs: T, rhs: T) -> Self {
        Self { lhs, rhs, epilogue: [rhs; EpilogueSteps::MAX_INPUTS] }
    }
}

impl Contraction {
    /// A copy with no GEMMs and no epilogue, for a caller that builds its own GEMMs.
    pub fn bare(&self) -> Self {
        Self { gemms: Vec::new(), epilogue: EpilogueSteps::default(), winograd: false, ..*self }
    }

    /// Whether `gemm` is for the kernels of depthwise convolutions.
    pub fn is_depthwise(&self, gemm: &Gemm) -> bool {
        self.dot == DotKind::F32 && gemm.is_depthwise()
    }

    /// See [`Gemm::columns_are_channels`].
    pub fn columns_are_channels(&self) -> bool {
        self.gemms.iter().all(|gemm| gemm.columns_are_channels(self.channels))
    }

    /// Names the inputs. `input` is given the index of each among the plan's.
    pub fn operands<T: Copy>(&self, mut input: impl FnMut(usize) -> T) -> Operands<T> {
        let mut operands = Operands::bare(input(0), input(1));
        for index in 0..self.epilogue.input_count() {
            operands.epilogue[index] = input(2 + index);
        }
        operands
    }
}

/// The implicit im2col matrix of images `[images, D, H, W, channels]`. It has a row for each window
/// position, and a column for each tap and channel. Taps in the padding are zeros.
///
/// An ordinary matrix is the special case of one line of pixels under a 1×1 window.
#[derive(Clone, Copy, Debug)]
pub struct Patches {
    pub offset: usize,
    pub images: usize,
    pub axes: [WindowAxis; 3],
    pub channels: usize,
    /// The distance from one pixel to the next. It exceeds `channels` in a grouped convolution.
    pub pitch: usize,
}

impl Patches {
    /// A plain matrix, whose `columns` are adjacent.
    pub fn matrix(offset: usize, rows: Axis, columns: usize) -> Self {
        let line =
            WindowAxis { input: rows.len.max(1), output: rows.len.max(1), ..WindowAxis::UNIT };
        Self {
            offset,
            images: rows.len.min(1),
            axes: [WindowAxis::UNIT, WindowAxis::UNIT, line],
            channels: columns,
            pitch: rows.stride as usize,
        }
    }

    /// The matrix's rows.
    pub fn positions(&self) -> usize {
        self.axes.iter().fold(self.images, |count, axis| count * axis.output)
    }

    /// The matrix's columns.
    pub fn patch_len(&self) -> usize {
        self.axes.iter().fold(self.channels, |count, axis| count * axis.kernel)
    }

    /// Whether each patch is just one pixel, so that the images are the matrix.
    pub fn is_plain(&self) -> bool {
        self.axes.iter().all(|axis| {
            axis.kernel == 1 && axis.stride == 1 && axis.start == 0 && axis.output == axis.input
        })
    }

    /// As one line of pixels if it is plain, so that kernels meet no ends of lines.
    pub fn flattened(self) -> Self {
        let len = self.positions();
        if len == 0 || !self.is_plain() {
            return self;
        }
        let line = WindowAxis { input: len, output: len, ..WindowAxis::UNIT };
        Self { images: 1, axes: [WindowAxis::UNIT, WindowAxis::UNIT, line], ..self }
    }
}

/// An axis along which a GEMM repeats.
#[derive(Clone, Copy, Debug)]
pub struct BatchAxis {
    pub len: usize,
    /// In the left operand, the right one and the result.
    pub strides: [usize; 3],
}

/// A batch of matrix products of M [`rows`](Self::rows) by N `columns`, each element a sum of K
/// ([`depth`](Self::depth)) products.
#[derive(Clone, Debug)]
pub struct Gemm {
    /// Matmul's batch axes, or a convolution's groups.
    pub batch: SmallVec<[BatchAxis; 2]>,
    pub lhs: Patches,
    /// Whether the left operand is the transpose of `lhs`, as in a weight gradient: `k` then runs
    /// over the window positions, and the rows over the taps and channels.
    pub transposed: bool,
    /// The address in the right operand of each `k`. Coalesced.
    pub rhs: Layout,
    /// N, and the columns' stride in the right operand. In the result their stride is 1.
    pub columns: Axis,
    /// The address in the result of each row. Coalesced.
    pub out: Layout,
}

impl Gemm {
    pub fn batches(&self) -> usize {
        self.batch.iter().map(|axis| axis.len).product()
    }

    /// M
    pub fn rows(&self) -> usize {
        if self.transposed { self.lhs.patch_len() } else { self.lhs.positions() }
    }

    /// K
    pub fn depth(&self) -> usize {
        if self.transposed { self.lhs.positions() } else { self.lhs.patch_len() }
    }

    /// How many products it has.
    pub fn products(&self) -> u64 {
        [self.batches(), self.rows(), self.columns.len, self.depth()]
            .into_iter()
            .fold(1, |count, len| count.saturating_mul(len as u64))
    }

    /// Whether it is a depthwise convolution, or a gradient of one: each batch entry is one channel of all
    /// three buffers.
    pub fn is_depthwise(&self) -> bool {
        matches!(*self.batch, [BatchAxis { len: 2.., strides: [1, 1, 1] }])
            && self.lhs.channels == 1
            && self.columns.len == 1
    }

    /// Whether kernels can find a sum's channel from its batch entry and column alone, as per-channel
    /// epilogue operands require: all rows of an entry start at one channel, and none wraps around.
    pub fn columns_are_channels(&self, channels: usize) -> bool {
        let starts_a_pixel =
            |axis: &Axis| axis.len <= 1 || axis.stride.unsigned_abs().is_multiple_of(channels);
        let shift = |axis: &BatchAxis| (axis.len - 1) * (axis.strides[2] % channels);
        let last_start: usize = self.batch.iter().map(shift).sum();
        self.out.axes.iter().all(starts_a_pixel)
            && self.out.offset.is_multiple_of(channels)
            && last_start + self.columns.len <= channels
            // Depthwise kernels take the number of the batch entry for the channel.
            && (!self.is_depthwise() || self.batches() == channels)
    }

    /// The batch axes within the left operand (0), the right one (1) or the result (2).
    pub fn batch_axes(&self, buffer: usize) -> impl Iterator<Item = Axis> {
        self.batch
            .iter()
            .map(move |axis| Axis { len: axis.len, stride: axis.strides[buffer] as isize })
    }

    /// How far batch entry `index` lies into the left operand, the right one and the result.
    pub fn batch_offsets(&self, mut index: usize) -> [usize; 3] {
        let mut offsets = [0; 3];
        for axis in self.batch.iter().rev() {
            for (offset, stride) in offsets.iter_mut().zip(axis.strides) {
                *offset += index % axis.len * stride;
            }
            index /= axis.len;
        }
        offsets
    }
}
