//! Winograd's minimal filtering, for 3×3 convolutions of stride 1.
//!
//! Each square of outputs is `outputs(Σ inputs(pixels) × kernel(taps))`. The product is element by
//! element, and the sum is a contraction over the input channels.

use smallvec::smallvec;

use super::{Axis, BatchAxis, Gemm, Layout, Patches, WindowAxis};

/// The matrix `T` of `T × square × Tᵀ`, which is applied down the columns and then along the rows.
/// Each value is one `fma` chain from +0 over the entries that are not zero.
#[derive(Debug)]
pub struct Transform {
    pub rows: usize,
    pub columns: usize,
    pub entries: [[f32; Winograd::LARGEST]; Winograd::LARGEST],
}

/// The three transforms for one size of square.
#[derive(Debug)]
pub struct Winograd {
    pub inputs: Transform,
    pub kernel: Transform,
    pub outputs: Transform,
}

impl Winograd {
    /// The longest side of a transformed square.
    pub const LARGEST: usize = 6;
    pub const TWO_BY_TWO: Self = Self::at(&[0.0, 1.0, -1.0]);
    /// These points round less than the usual ±1 and ±2, and their powers are still exact.
    pub const FOUR_BY_FOUR: Self = Self::at(&[0.0, 0.625, -0.625, 1.5, -1.5]);

    pub fn suits(gemm: &Gemm) -> bool {
        let [depth, sides @ ..] = gemm.lhs.axes;
        depth == WindowAxis::UNIT
            && sides.iter().all(|axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1))
            && gemm.lhs.channels > 0
            && !gemm.transposed
            && gemm.batch.is_empty()
            && (gemm.out.axes.len(), gemm.rhs.axes.len(), gemm.columns.stride) == (1, 1, 1)
    }

    /// By the size of one image alone, so that a batch changes no bit. On a small one, large squares
    /// would overhang more and have four times the weights to fetch.
    pub fn of(gemm: &Gemm) -> &'static Self {
        match gemm.lhs.axes[1..].iter().all(|axis| axis.output >= 16) {
            true => &Self::FOUR_BY_FOUR,
            false => &Self::TWO_BY_TWO,
        }
    }

    /// The elements of a transformed square. Each is a plane: a matrix product of its own.
    pub fn planes(&self) -> usize {
        self.inputs.rows * self.inputs.rows
    }

    /// How many squares cover an image's outputs, down and across.
    pub fn squares(&self, gemm: &Gemm) -> [usize; 2] {
        [1, 2].map(|axis| gemm.lhs.axes[axis].output.div_ceil(self.outputs.rows))
    }

    /// The planes' GEMMs for `squares` squares. Rows of the transformed inputs and of the sums are
    /// `pitches` apart, and their planes `strides`. The kernel is `[plane, input, output]`.
    pub fn plane_gemms(
        &self,
        gemm: &Gemm,
        squares: usize,
        pitches: [usize; 2],
        strides: [usize; 2],
    ) -> Gemm {
        let channels = gemm.lhs.channels;
        let columns = gemm.columns.len;
        let line = WindowAxis { input: squares, output: squares, ..WindowAxis::UNIT };
        let axes = [WindowAxis::UNIT, WindowAxis::UNIT, line];
        let strides = [strides[0], channels * columns, strides[1]];
        Gemm {
            batch: smallvec![BatchAxis { len: self.planes(), strides }],
            lhs: Patches { offset: 0, images: 1, axes, channels, pitch: pitches[0] },
            transposed: false,
            rhs: Layout::new(0, [Axis { len: channels, stride: columns as isize }]),
            columns: gemm.columns,
            out: Layout::new(0, [Axis { len: squares, stride: pitches[1] as isize }]),
        }
    }

    /// Toom-Cook's matrices for these points and infinity, each entry rounded once.
    const fn at(points: &[f64]) -> Self {
        let side = points.len() + 1;
        let last = points.len();
        let entries = [[0.0; Self::LARGEST]; Self::LARGEST];
        let mut inputs = Transform { rows: side, columns: side, entries };
        let mut kernel = Transform { rows: side, columns: 3, entries };
        let mut outputs = Transform { rows: side - 2, columns: side, entries };
        let mut point = 0;
        while point < side {
            let (polynomial, value) = vanishing_at_all_but(point, points);
            let mut index = 0;
            let mut power = 1.0;
            while index < side {
                inputs.entries[point][index] = polynomial[index] as f32;
                if point < last {
                    kernel.entries[point][index] = (power / value) as f32;
                    outputs.entries[index][point] = power as f32;
                    power *= points[point];
                }
                index += 1;
            }
            point += 1;
        }
        kernel.entries[last][2] = 1.0;
        outputs.entries[side - 3][last] = 1.0;
        Self { inputs, kernel, outputs }
    }
}

/// The monic polynomial whose roots are the other points, lowest power first, and its value at this one.
const fn vanishing_at_all_but(point: usize, points: &[f64]) -> ([f64; Winograd::LARGEST], f64) {
    let mut polynomial = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0];
    let mut value = 1.0;
    let mut root = 0;
    while root < points.len() {
        if root != point {
            let mut power = 0;
            let mut lower = 0.0;
            while power < polynomial.len() {
                (polynomial[power], lower) =
                    (lower - points[root] * polynomial[power], polynomial[power]);
                power += 1;
            }
            if point < points.len() {
                value *= points[point] - points[root];
            }
        }
        root += 1;
    }
    (polynomial, value)
}
