//! The fast Fourier transform of short lengths with small factors. `ops/fft.rs` builds the rest on it.
//!
//! ```text
//! out[o, k, i] = scale × Σⱼ in[o, j, i] × exp(∓2πi jk / len)
//! ```
//!
//! It is Cooley and Tukey's decimation in time. The values are put in digit-reversed order. Then each
//! pass joins `radix` neighbouring transforms of length `span` into one, a [`butterfly`] at a time.

use smallvec::SmallVec;

use super::{Arithmetic, Literal, SIGN, Word};
use crate::tensor::Width;

/// A real part and an imaginary one.
pub type Pair<A> = [Word<A>; 2];

/// How a transform's values lie along its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Complex,
    /// The real parts alone.
    Real,
    /// The first `len / 2 + 1` values of a sequence whose others are their conjugates. As an input, the
    /// values that would be their own conjugates are read as real.
    Hermitian,
}

impl Signal {
    /// How many entries stand for `len` values.
    pub fn entries(self, len: usize) -> usize {
        if self == Self::Hermitian { len / 2 + 1 } else { len }
    }

    /// The floats in an entry.
    pub fn parts(self) -> usize {
        if self == Self::Real { 1 } else { 2 }
    }
}

/// Transforms along the middle axis of `[outer, len, inner]`.
///
/// Its inputs are the values, and the `len` complex roots `exp(-2πi k / len)`.
#[derive(Clone, Debug)]
pub struct Fft {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    /// Of one float.
    pub lane: Width,
    pub input: Signal,
    pub output: Signal,
    /// Whether the values are conjugated before the passes and after them.
    pub inverse: bool,
    pub scale: Literal,
}

/// One sweep over a transform's values.
#[derive(Clone, Copy, Debug)]
pub struct FftPass {
    pub radix: usize,
    /// The product of the earlier passes' radices.
    pub span: usize,
}

impl Fft {
    /// A vector of such transforms fits the L2 cache.
    pub const LONGEST: usize = 4096;

    /// The passes for a length of 2 or more, if it has no prime factor above 7.
    pub fn passes_for(len: usize) -> Option<SmallVec<[FftPass; 8]>> {
        let mut passes = SmallVec::new();
        let mut span = 1;
        for radix in [4, 2, 3, 5, 7] {
            while len > 0 && (len / span).is_multiple_of(radix) {
                passes.push(FftPass { radix, span });
                span *= radix;
            }
        }
        (span == len && len > 1).then_some(passes)
    }

    pub fn passes(&self) -> SmallVec<[FftPass; 8]> {
        Self::passes_for(self.len).expect("a valid plan has small factors")
    }

    /// The floats in the buffer that holds `signal`, as a shape.
    pub fn shape_of(&self, signal: Signal) -> [usize; 4] {
        [self.outer, signal.entries(self.len), self.inner, signal.parts()]
    }

    pub fn output_len(&self) -> usize {
        self.shape_of(self.output).iter().product()
    }
}

#[inline(always)]
pub fn complex_product<A: Arithmetic>([a, b]: Pair<A>, [c, d]: Pair<A>) -> Pair<A> {
    [a * c - b * d, a * d + b * c]
}

/// A value times a root of unity. With `fma` it rounds less than [`complex_product`], but does not commute.
#[inline(always)]
pub fn twiddled<A: Arithmetic>([a, b]: Pair<A>, [c, d]: Pair<A>) -> Pair<A> {
    [a.fma(c, (b * d) ^ SIGN), a.fma(d, b * c)]
}

#[inline(always)]
fn sum_and_difference<A: Arithmetic>([a, b]: Pair<A>, [c, d]: Pair<A>) -> [Pair<A>; 2] {
    [[a + c, b + d], [a - c, b - d]]
}

/// The discrete Fourier transform of `R` values, for `R` of 2, 4 or an odd number. `roots[k]` is
/// `exp(-2πi k / R)`.
#[inline(always)]
pub fn butterfly<A: Arithmetic, const R: usize>(
    x: [Pair<A>; R],
    roots: &[Pair<A>; R],
) -> [Pair<A>; R] {
    let mut out = x;
    if R == 2 {
        [out[0], out[1]] = sum_and_difference(x[0], x[1]);
    } else if R == 4 {
        let [even_sum, [a, b]] = sum_and_difference(x[0], x[2]);
        let [odd_sum, [c, d]] = sum_and_difference(x[1], x[3]);
        [out[0], out[2]] = sum_and_difference(even_sum, odd_sum);
        out[1] = [a + d, b - c];
        out[3] = [a - d, b + c];
    } else {
        // Values j and R - j meet conjugate roots: their sum takes the cosine, their difference the sine.
        let mut folded = [[x[0]; 2]; R];
        for j in 1..=R / 2 {
            folded[j] = sum_and_difference(x[j], x[R - j]);
            out[0] = [out[0][0] + folded[j][0][0], out[0][1] + folded[j][0][1]];
        }
        for k in 1..=R / 2 {
            let [mut a, mut b] = x[0];
            let [mut c, mut d] = [folded[1][1][0] * roots[k][1], folded[1][1][1] * roots[k][1]];
            for j in 1..=R / 2 {
                let [sum, difference] = folded[j];
                let [cosine, sine] = roots[j * k % R];
                a = sum[0].fma(cosine, a);
                b = sum[1].fma(cosine, b);
                if j > 1 {
                    c = difference[0].fma(sine, c);
                    d = difference[1].fma(sine, d);
                }
            }
            out[k] = [a - d, b + c];
            out[R - k] = [a + d, b - c];
        }
    }
    out
}
