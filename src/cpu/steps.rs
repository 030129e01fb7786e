//! The loop of one step over a run of values.
#![allow(unsafe_code)]

use super::simd::{Lane, Simd, Vectors, WIDEST, dispatch, enter};
use crate::plan::{Definition, Interleaved, Op, Visitor, Word};
use crate::tensor::Width;

/// One argument of a step.
#[derive(Clone, Copy)]
pub enum Values<'a, T> {
    Each(&'a [T]),
    /// The same value everywhere.
    All(T),
}

/// Value `i` is at `pointer[i & mask]`. A mask of 0 repeats a vector, so one loop serves all.
pub type Stream<T> = (*const T, usize);

/// `values[i] = op(values[i], second[i], third[i])`
pub fn update<T: Lane>(vectors: Vectors, op: Op, values: &mut [T], others: [Values<T>; 2]) {
    let len = values.len();
    let out = values.as_mut_ptr();
    dispatch!(vectors, T, |isa| {
        let mut repeated = [[T::default(); WIDEST]; 2];
        let mut sources = [(out.cast_const(), !0); 3];
        for ((source, other), repeated) in sources[1..].iter_mut().zip(others).zip(&mut repeated) {
            *source = match other {
                Values::Each(values) => (values[..len].as_ptr(), !0),
                Values::All(value) => {
                    isa.store(repeated, isa.splat(value));
                    (repeated.as_ptr(), 0)
                }
            };
        }
        // SAFETY: each source was just taken from `len` values, or from a whole vector.
        unsafe { apply_at(isa, op, sources, out, len) }
    });
}

/// # Safety
/// `out` and every source that advances hold `len` values, and the others a whole vector. A source
/// that overlaps `out` is `out`.
#[inline(never)]
pub unsafe fn apply_at<I: Simd>(
    isa: I,
    op: Op,
    sources: [Stream<I::Lane>; 3],
    out: *mut I::Lane,
    len: usize,
) {
    op.visit(Apply { isa, sources: &sources, out, len });
}

/// Whether a step is slow and common enough to be worth a second loop, over [`Interleaved`] vectors.
const fn is_long_chain(op: Op, lane: Width) -> bool {
    if lane.is_wide() {
        return matches!(op, Op::Exp | Op::Expm1 | Op::Log | Op::Log1p | Op::Tanh | Op::Pow);
    }
    matches!(
        op,
        Op::Exp
            | Op::Tanh
            | Op::Sigmoid
            | Op::Silu
            | Op::Gelu
            | Op::GeluErf
            | Op::GeluTanh
            | Op::SigmoidSlope
            | Op::Uniform
    )
}

/// Made only by [`apply_at`].
struct Apply<'a, I: Simd> {
    isa: I,
    sources: &'a [Stream<I::Lane>; 3],
    out: *mut I::Lane,
    len: usize,
}

impl<I: Simd> Visitor for Apply<'_, I> {
    type Output = ();

    #[inline(always)]
    fn visit<D: Definition>(self) {
        if const { !D::OP.exists_at(I::Lane::WIDTH) } {
            unreachable!("a valid formula has no {:?} on these lanes", D::OP);
        } else {
            self.run::<D>();
        }
    }
}

impl<I: Simd> Apply<'_, I> {
    #[inline(always)]
    fn run<D: Definition>(self) {
        let Self { isa, sources, out, len } = self;
        // SAFETY: only `apply_at` makes an `Apply`, so `out` and each advancing source hold `len` values.
        // No access goes past `len`, and a repeated source is read at offset 0.
        enter!(isa, unsafe {
            let sources = *sources;
            let mut words = [Word(isa.zero()); 3];
            let whole = len - len % I::LANES;
            let mut at = 0;
            if const { I::LANES * I::Lane::WIDTH.bits() >= 256 && is_long_chain(D::OP, I::Lane::WIDTH) }
            {
                while at + 4 * I::LANES <= whole {
                    let mut operands = [Word(Interleaved([isa.zero(); 4])); 3];
                    for (operand, (source, mask)) in operands.iter_mut().zip(sources).take(D::ARITY)
                    {
                        for (index, vector) in operand.0.0.iter_mut().enumerate() {
                            *vector = isa.read(source.add((at + index * I::LANES) & mask));
                        }
                    }
                    for vector in D::apply(operands).0.0 {
                        isa.write(out.add(at), vector);
                        at += I::LANES;
                    }
                }
            }
            while at < whole {
                for (word, (source, mask)) in words.iter_mut().zip(sources).take(D::ARITY) {
                    *word = Word(isa.read(source.add(at & mask)));
                }
                isa.write(out.add(at), D::apply(words).0);
                at += I::LANES;
            }
            if whole < len {
                for (word, (source, mask)) in words.iter_mut().zip(sources).take(D::ARITY) {
                    *word = Word(isa.read_some(source.add(whole & mask), len - whole));
                }
                isa.write_some(out.add(whole), len - whole, D::apply(words).0);
            }
        });
    }
}

/// Sets the first `len` values of `out`, and up to a vector more where `out` has them.
#[inline(always)]
pub fn fill_run<I: Simd>(isa: I, value: I::Lane, out: &mut [I::Lane], len: usize) {
    for start in (0..len).step_by(I::LANES) {
        isa.store(&mut out[start..], isa.splat(value));
    }
}

/// Copies `len` values, and up to a vector more where `out` has room.
#[inline(always)]
pub fn copy_run<I: Simd>(isa: I, source: &[I::Lane], out: &mut [I::Lane], len: usize) {
    for start in (0..len).step_by(I::LANES) {
        isa.store(&mut out[start..], isa.load(&source[start..]));
    }
}
