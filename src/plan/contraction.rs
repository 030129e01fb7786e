//! Sums of products: every matmul and convolution.

use smallvec::SmallVec;

use super::{Axis, Layout, Op, WindowAxis};

/// Products are summed in chains of this many `fma` steps from +0. The chains' results are then
/// added in ascending order.
pub const BLOCK: usize = 256;

/// Matrix products that fill the result between them, and the stages that follow.
///
/// Its inputs are listed by [`Contraction::operands`].
#[derive(Clone, Debug)]
pub struct Contraction {
    /// One product, or one for each stride phase of a transposed convolution.
    pub products: Vec<Product>,
    pub multiply: Multiply,
    /// Integer sums have none.
    pub stages: Stages,
    /// The size of the result.
    pub len: usize,
    /// The length of the result's last axis, which the per-channel stages follow.
    pub channels: usize,
    /// Whether the right operand is likely to come again, and so is worth keeping packed.
    pub rhs_is_weights: bool,
    /// Whether its one product is summed as [`Winograd`](super::Winograd) defines, and not in order.
    pub winograd: bool,
}

/// What the 32-bit words of the operands hold. Integers fill a word from its low end, each meets the
/// one in its place in the other word, and the sums are `i32` that wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Multiply {
    #[default]
    Float,
    /// Two `i16`.
    Pairs,
    /// Four `u8` on the left, and four `i8` on the right.
    Quads,
}

/// What happens to each sum, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stages {
    /// `x + bias[channel]`
    pub bias: bool,
    /// `fma(x - mean[channel], scale[channel], beta[channel])`
    pub norm: bool,
    /// `x * scale[channel]`, never together with `norm`
    pub scale: bool,
    /// `x + residual[address]`
    pub residual: bool,
    pub finish: Option<Finish>,
}

/// An activation: `op(x, parameters[0], parameters[1])`.
#[derive(Clone, Copy, Debug)]
pub struct Finish {
    pub op: Op,
    pub parameters: [f32; 2],
}

/// A contraction's inputs by name.
#[derive(Clone, Copy)]
pub struct Operands<T> {
    pub lhs: T,
    pub rhs: T,
    pub bias: Option<T>,
    /// Mean, scale and beta.
    pub norm: Option<[T; 3]>,
    pub scale: Option<T>,
    pub residual: Option<T>,
}

impl<T> Operands<T> {
    /// Those of a contraction without stages.
    pub fn bare(lhs: T, rhs: T) -> Self {
        Self { lhs, rhs, bias: None, norm: None, scale: None, residual: None }
    }
}

impl Contraction {
    /// Its kind of multiplication with no products and no stages, to go with products made on the way.
    pub fn bare(&self) -> Self {
        Self { products: Vec::new(), stages: Stages::default(), winograd: false, ..*self }
    }

    /// Whether `product` is of floats, and each batch entry is one channel of all three buffers, as
    /// in a depthwise convolution.
    pub fn is_channelwise(&self, product: &Product) -> bool {
        self.multiply == Multiply::Float
            && matches!(*product.batch, [BatchAxis { len: 2.., strides: [1, 1, 1] }])
            && product.lhs.channels == 1
            && product.columns.len == 1
    }

    /// Names the inputs, which come in the order of the fields. `input` is given each one's index.
    pub fn operands<T>(&self, mut input: impl FnMut(usize) -> T) -> Operands<T> {
        let mut taken = 0;
        let mut next = || {
            taken += 1;
            input(taken - 1)
        };
        Operands {
            lhs: next(),
            rhs: next(),
            bias: self.stages.bias.then(&mut next),
            norm: self.stages.norm.then(|| [next(), next(), next()]),
            scale: self.stages.scale.then(&mut next),
            residual: self.stages.residual.then(&mut next),
        }
    }
}

/// Images `[images, D, H, W, channels]` seen as a matrix with a row for each window position and a
/// column for each tap and channel. A plain matrix is one line of pixels.
#[derive(Clone, Copy, Debug)]
pub struct Patches {
    pub offset: usize,
    pub images: usize,
    pub axes: [WindowAxis; 3],
    pub channels: usize,
    /// The distance from one pixel to the next.
    pub pitch: usize,
}

impl Patches {
    pub fn positions(&self) -> usize {
        self.axes.iter().fold(self.images, |count, axis| count * axis.output)
    }

    /// Whether each pixel is a patch, so that it is a plain matrix.
    pub fn is_plain(&self) -> bool {
        self.axes.iter().all(|axis| {
            (axis.kernel, axis.stride, axis.start, axis.output) == (1, 1, 0, axis.input)
        })
    }

    /// As one line if it is plain, so that kernels meet no ends of rows.
    pub fn flattened(self) -> Self {
        let len = self.positions();
        if len == 0 || !self.is_plain() {
            return self;
        }
        let line = WindowAxis { input: len, output: len, ..WindowAxis::UNIT };
        Self { images: 1, axes: [WindowAxis::UNIT, WindowAxis::UNIT, line], ..self }
    }

    pub fn patch_len(&self) -> usize {
        self.axes.iter().fold(self.channels, |count, axis| count * axis.kernel)
    }
}

/// An axis along which a product repeats, with the step that it takes in each buffer.
#[derive(Clone, Copy, Debug)]
pub struct BatchAxis {
    pub len: usize,
    pub strides: [usize; 3],
}

/// `out[batch, row, column] = Σ lhs[batch, row, k] × rhs[batch, k, column]`, `k` ascending.
#[derive(Clone, Debug)]
pub struct Product {
    /// Matmul's batch axes, or a convolution's groups.
    pub batch: SmallVec<[BatchAxis; 2]>,
    pub lhs: Patches,
    /// Whether `k` runs over the positions of `lhs`, and the rows over its taps and channels.
    pub transposed: bool,
    /// The address in the right operand of each `k`. Coalesced.
    pub rhs: Layout,
    /// The number of columns, and their stride in the right operand. In the result it is 1.
    pub columns: Axis,
    /// The address in the result of each row. Coalesced.
    pub out: Layout,
}

impl Product {
    pub fn batches(&self) -> usize {
        self.batch.iter().map(|axis| axis.len).product()
    }

    pub fn rows(&self) -> usize {
        if self.transposed { self.lhs.patch_len() } else { self.lhs.positions() }
    }

    /// The number of products in each sum.
    pub fn depth(&self) -> usize {
        if self.transposed { self.lhs.positions() } else { self.lhs.patch_len() }
    }

    /// The batch axes within the left operand, the right one or the result.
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
