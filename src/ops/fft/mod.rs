//! Discrete Fourier transforms of any length, in O(n log n). The length alone picks the algorithm:
//!
//! | Length | Algorithm |
//! |---|---|
//! | Up to 4,096, with no prime factor above 7 | One [`Fft`] plan |
//! | Longer, with no such factor | The four-step algorithm: two rounds of shorter transforms |
//! | Any other | Bluestein's: a convolution, by transforms of a power of two |

mod roots;

use num_complex::Complex;

use super::complex::{self, Parts};
use super::table::{indices_from, take};
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::{Fft, Layout, Literal, Plan, Signal};
use crate::tensor::{Element, Float, Shape, TypedTensor};
use roots::roots;

type Spectrum<T> = TypedTensor<Complex<T>>;

/// Bluestein's transforms are under four times as long, and their places still fit an `i32`.
const LONGEST: usize = 1 << 29;
/// Fewer transforms than this along the inner axis would leave most of a vector empty.
const FEWEST_COLUMNS: usize = 8;

/// Which of a Fourier transform and its inverse divides by the length, as in NumPy and PyTorch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FftNorm {
    /// The inverse does.
    #[default]
    Backward,
    /// The forward transform does.
    Forward,
    /// Each divides by the square root.
    Ortho,
}

impl FftNorm {
    /// The norm under which the opposite transform has this one's factor.
    fn adjoint(self) -> Self {
        match self {
            Self::Backward => Self::Forward,
            Self::Forward => Self::Backward,
            Self::Ortho => Self::Ortho,
        }
    }
}

/// A transform along the middle axis of `[outer, entries, inner]`.
#[derive(Clone, Copy)]
struct Transform<'a> {
    op: Operation<'a>,
    len: usize,
    input: Signal,
    output: Signal,
    inverse: bool,
    scale: f64,
}

pub fn fft<T: Float>(
    op: Operation,
    input: &Spectrum<T>,
    axis: usize,
    norm: FftNorm,
    inverse: bool,
) -> Result<Spectrum<T>> {
    op.expect_axis("axis", axis, input.rank())?;
    let transform = Transform::new(op, "input", input.shape()[axis], norm, inverse)?;
    let output = transform.along::<T, _, _>(input, axis)?;
    Ok(op.with_gradient(output, input, |_| {
        move |op, dy| fft(op, dy, axis, norm.adjoint(), !inverse)
    }))
}

pub fn rfft<T: Float>(
    op: Operation,
    input: &TypedTensor<T>,
    axis: usize,
    norm: FftNorm,
) -> Result<Spectrum<T>> {
    op.expect_axis("axis", axis, input.rank())?;
    let complex = Transform::new(op, "input", input.shape()[axis], norm, false)?;
    let len = complex.len;
    let transform = Transform { input: Signal::Real, output: Signal::Hermitian, ..complex };
    Ok(op.with_gradient(transform.along::<T, _, _>(input, axis)?, input, |_| {
        move |op, dy| {
            irfft(op, &with_pairs_scaled(op, dy, len, axis, 0.5)?, len, axis, norm.adjoint())
        }
    }))
}

pub fn irfft<T: Float>(
    op: Operation,
    input: &Spectrum<T>,
    len: usize,
    axis: usize,
    norm: FftNorm,
) -> Result<TypedTensor<T>> {
    op.expect_axis("axis", axis, input.rank())?;
    let complex = Transform::new(op, "len", len, norm, true)?;
    let entries = Signal::Hermitian.entries(len);
    if input.shape()[axis] != entries {
        let expected = format_args!("{entries} values along axis {axis}, for a `len` of {len}");
        return Err(op.wrong_shape("input", expected, input.shape()));
    }
    let transform = Transform { input: Signal::Hermitian, output: Signal::Real, ..complex };
    Ok(op.with_gradient(transform.along::<T, _, _>(input, axis)?, input, |_| {
        move |op, dy| with_pairs_scaled(op, &rfft(op, dy, axis, norm.adjoint())?, len, axis, 2.0)
    }))
}

/// The half spectrum of `len` real values, with `factor` on the entries that also stand for their conjugates.
fn with_pairs_scaled<T: Float>(
    op: Operation,
    spectrum: &Spectrum<T>,
    len: usize,
    axis: usize,
    factor: f32,
) -> Result<Spectrum<T>> {
    let entry = Expr::position(spectrum.shape(), &[(axis, 1)]);
    let is_pair = Expr::from(0).int_less(&entry) & entry.int_less(len.div_ceil(2) as i32);
    complex::each_part(op, spectrum.shape(), [spectrum], |[part]| {
        part * is_pair.select(factor, 1.0)
    })
}

fn dims<T: Element>(tensor: &TypedTensor<T>) -> [usize; 3] {
    [0, 1, 2].map(|axis| tensor.shape()[axis])
}

/// The same values under the element type that they are known to have.
fn retyped<T: Element, U: Element>(tensor: &TypedTensor<T>) -> TypedTensor<U> {
    assert_eq!(T::DTYPE, U::DTYPE);
    TypedTensor::from_storage(tensor.shape(), tensor.storage().clone())
}

impl<'a> Transform<'a> {
    fn new(
        op: Operation<'a>,
        argument: &'static str,
        len: usize,
        norm: FftNorm,
        inverse: bool,
    ) -> Result<Self> {
        let expected = format_args!("a transform of 1 to {LONGEST} values");
        op.require((1..=LONGEST).contains(&len), argument, expected, len)?;
        let scale = match (norm, inverse) {
            (FftNorm::Ortho, _) => 1.0 / (len as f64).sqrt(),
            (FftNorm::Backward, true) | (FftNorm::Forward, false) => 1.0 / len as f64,
            _ => 1.0,
        };
        Ok(Self { scale, inverse, ..Self::plain(op, len) })
    }

    /// Forward, complex and unscaled.
    fn plain(op: Operation<'a>, len: usize) -> Self {
        Self {
            op,
            len,
            input: Signal::Complex,
            output: Signal::Complex,
            inverse: false,
            scale: 1.0,
        }
    }

    /// `In` and `Out` are `T` or `Complex<T>`, as the signals say.
    fn along<T: Float, In: Element, Out: Element>(
        self,
        input: &TypedTensor<In>,
        axis: usize,
    ) -> Result<TypedTensor<Out>> {
        let mut shape = Shape::from(input.shape());
        let outer = shape[..axis].iter().product();
        let inner = shape[axis + 1..].iter().product();
        let lines = input.reshape([outer, shape[axis], inner])?;
        shape[axis] = self.output.entries(self.len);
        if lines.is_empty() {
            return TypedTensor::zeros(shape);
        }
        self.op.expect_room::<Out>(&shape)?;
        self.run::<T, In, Out>(&lines)?.reshape(shape)
    }

    fn run<T: Float, In: Element, Out: Element>(
        self,
        input: &TypedTensor<In>,
    ) -> Result<TypedTensor<Out>> {
        let is_smooth = Fft::passes_for(self.len).is_some();
        if is_smooth && self.len <= Fft::LONGEST {
            return self.as_one_plan::<T, In, Out>(input);
        }
        let values = self.all_values::<T, In>(input)?;
        let sums = match is_smooth {
            _ if self.len == 1 => values,
            true => self.four_step(&values)?,
            false => self.bluestein(&values)?,
        };
        if self.output == Signal::Complex && !self.inverse && self.scale == 1.0 && self.len > 1 {
            return Ok(retyped(&sums));
        }
        let kept = View::from(&sums).narrowed(1, 0, self.output.entries(self.len));
        let shape = kept.shape();
        let Parts { re, im } = self.oriented(kept.into());
        let scale = Literal::float(self.scale);
        match self.output {
            Signal::Real => self.op.map(&shape, &(re * scale)),
            _ => Parts { re: re * scale, im: im * scale }.store(self.op, &shape),
        }
    }

    /// An inverse transform is the forward one between two conjugations.
    fn oriented(self, values: Parts) -> Parts {
        if self.inverse { values.conj() } else { values }
    }

    fn as_one_plan<T: Float, In: Element, Out: Element>(
        self,
        values: &TypedTensor<In>,
    ) -> Result<TypedTensor<Out>> {
        let Self { op, len, input, output, inverse, scale } = self;
        let [outer, entries, inner] = dims(values);
        let shape = [outer, output.entries(len), inner];
        if (2..FEWEST_COLUMNS).contains(&inner) {
            let rows: TypedTensor<In> = op.copy(View::from(values).transposed())?;
            let rows =
                self.as_one_plan::<T, In, Out>(&rows.reshape([outer * inner, entries, 1])?)?;
            return op.copy(View::shaped(&rows, &[outer, inner, shape[1]]).transposed());
        }
        let roots = roots::<T>(len, len, 0..len)?;
        let scale = Literal::float(scale);
        let plan = Fft { outer, len, inner, lane: T::WIDTH, input, output, inverse, scale };
        op.run(&shape, &[Some(values.storage()), Some(roots.storage())], |_| Ok(Plan::Fft(plan)))
    }

    /// The `len` complex values that the forward transform is taken of.
    fn all_values<T: Float, In: Element>(self, input: &TypedTensor<In>) -> Result<Spectrum<T>> {
        let Self { op, len, .. } = self;
        let [outer, _, inner] = dims(input);
        let shape = [outer, len, inner];
        let values = match self.input {
            Signal::Real => return complex::joined(op, &retyped(input), &TypedTensor::zeros([])?),
            Signal::Complex if !self.inverse => return Ok(retyped(input)),
            Signal::Complex => Parts::of(input),
            Signal::Hermitian => {
                let mirrored = indices_from(len, |index| index.min(len - index))?;
                let Parts { re, im } = Parts::of(&take(op, input, 1, &mirrored)?);
                let doubled = Expr::position(&shape, &[(1, 2)]);
                let is_real = doubled.int_equal(0) | doubled.int_equal(len as i32);
                let is_mirrored = Expr::from(len as i32).int_less(doubled);
                Parts { re, im: is_real.select(0.0, is_mirrored.select(-&im, &im)) }
            }
        };
        self.oriented(values).store(op, &shape)
    }

    /// The values as a matrix: transform its columns, turn each by a root, and transform its rows.
    fn four_step<T: Float>(self, values: &Spectrum<T>) -> Result<Spectrum<T>> {
        let Self { op, len, .. } = self;
        let [outer, _, inner] = dims(values);
        let rows = (2..=len.isqrt()).rev().find(|rows| len.is_multiple_of(*rows));
        let rows = rows.expect("a long length with small factors is not prime");
        let columns = len / rows;
        let matrix = values.reshape([outer, rows, columns * inner])?;
        let first: Spectrum<T> = Self::plain(op, rows).run::<T, _, _>(&matrix)?;
        let exponents = (0..rows).flat_map(|row| (0..columns).map(move |column| column * row));
        let twiddles = roots::<T>(len, len, exponents)?;
        let shape = [outer, rows, columns, inner];
        let twiddles = Parts::from(View::shaped(&twiddles, &[rows, columns, 1]));
        let Parts { re, im } = Parts::from(View::shaped(&first, &shape)).times(&twiddles);
        // The product is transposed, which leaves the results in their order.
        let transposed = |part: &Expr| -> Result<TypedTensor<T>> {
            op.copy(View::from(&op.map::<T>(&shape, part)?).permuted(&[0, 2, 1, 3]))
        };
        let turned: Spectrum<T> = complex::joined(op, &transposed(&re)?, &transposed(&im)?)?;
        let turned = turned.reshape([outer, columns, rows * inner])?;
        Self::plain(op, columns).run::<T, _, Complex<T>>(&turned)?.reshape([outer, len, inner])
    }

    /// `jk = (j² + k² - (k - j)²) / 2`, so with the chirp `c[j] = exp(-πi j² / len)` the transform is `c`
    /// times the convolution of `c × values` with `conj(c)`.
    fn bluestein<T: Float>(self, values: &Spectrum<T>) -> Result<Spectrum<T>> {
        let Self { op, len, .. } = self;
        let [outer, _, inner] = dims(values);
        let padded_len = (2 * len - 1).next_power_of_two();
        let shape = [outer, padded_len, inner];
        op.expect_room::<Complex<T>>(&shape)?;
        let square = |index: usize| ((index as u64).pow(2) % (2 * len as u64)) as usize;
        let chirp = roots::<T>(len, 2 * len, (0..len).map(square))?.reshape([1, len, 1])?;
        let zeros = |shape: &[usize]| -> Result<_> {
            Ok((View::from(&Spectrum::<T>::zeros([])?).broadcast(shape), Layout::contiguous(shape)))
        };
        let placed = |view: View, shape: &[usize], start: usize| {
            let to = Layout::contiguous(shape).sliced(1, start, view.len(1), 1);
            (view, to)
        };

        let chirped: Spectrum<T> =
            Parts::of(values).times(&Parts::of(&chirp)).store(op, values.shape())?;
        let signal: Spectrum<T> =
            op.strided_copy(&shape, &[zeros(&shape)?, placed((&chirped).into(), &shape, 0)])?;
        // The filter is even, so its negative places wrap around to the end.
        let taps = View::from(&complex::conj(op, &chirp));
        let wrapped = taps.clone().narrowed(1, 1, len - 1).reversed(1);
        let line = [1, padded_len, 1];
        let pieces =
            [zeros(&line)?, placed(taps, &line, 0), placed(wrapped, &line, padded_len - (len - 1))];
        let filter: Spectrum<T> = op.strided_copy(&line, &pieces)?;

        let forward = Self::plain(op, padded_len);
        let signal: Spectrum<T> = forward.run::<T, _, _>(&signal)?;
        let filter: Spectrum<T> = forward.run::<T, _, _>(&filter)?;
        let product: Spectrum<T> =
            Parts::of(&signal).times(&Parts::of(&filter)).store(op, &shape)?;
        let back = Self { inverse: true, scale: 1.0 / padded_len as f64, ..forward };
        let convolved: Spectrum<T> = back.run::<T, _, _>(&product)?;
        let kept = Parts::from(View::from(&convolved).narrowed(1, 0, len));
        kept.times(&Parts::of(&chirp)).store(op, values.shape())
    }
}
