//! Runs of cheap steps, taken a block at a time with the latest result in registers.
//!
//! A loop for each such step would spend most of its time on storing and loading again.
#![allow(unsafe_code)]

use super::prefetcher::Prefetcher;
use crate::cpu::simd::{Simd, enter};
use crate::cpu::steps::Stream;
use crate::plan::{Definition, Op, Word, step};

type Block<I> = [Word<<I as Simd>::Vector>; 16];

/// Sets each vector of a block, given its offset. Written out, because the compiler keeps an array in
/// registers only if it never sees a variable index.
macro_rules! each {
    ($block:ident, |$value:ident, $offset:ident| $body:expr) => {
        each!($block, $value, $offset, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($block:ident, $value:ident, $offset:ident, $body:expr, $($index:literal)*) => {{
        $(let ($value, $offset) = ($block[$index], I::LANES.wrapping_mul($index));
        if $offset < block_len::<I>() {
            $block[$index] = $body;
        })*
    }};
}

/// The positions in a block: half of the registers.
pub const fn block_len<I: Simd>() -> usize {
    4 * I::NR_VECTORS * I::LANES
}

/// Whether link number `index` of each block prefetches: about once for every 256 values stepped.
pub const fn prefetches_before<I: Simd>(index: usize) -> bool {
    (index * block_len::<I>()).is_multiple_of(256)
}

/// One step of a chain.
#[derive(Clone, Copy)]
pub struct Link<T> {
    pub op: Op,
    pub sources: [Stream<T>; 3],
    /// Whether the first argument is the result of the link before, and is not to be read.
    pub continues: bool,
    /// Where the result goes, if more than the next link wants it.
    pub out: Option<*mut T>,
}

macro_rules! chained {
    ($($name:ident)*) => {
        pub fn can_chain(op: Op) -> bool {
            matches!(op, $(Op::$name)|*)
        }

        /// # Safety
        /// As for [`run`], with a block at `at`.
        #[inline(always)]
        unsafe fn apply<I: Simd>(isa: I, link: &Link<I::Lane>, at: usize, block: &mut Block<I>) {
            // SAFETY: the link's sources hold a block at `at`, as this function requires.
            unsafe {
                match link.op {
                    $(Op::$name => apply_step::<I, step::$name>(isa, link, at, block),)*
                    _ => unreachable!("no other step is chained"),
                }
            }
        }
    };
}

chained!(Add Sub Mul Fma Neg Abs Clamp Bound Maximum Minimum LeakyRelu);

/// Whether a step gives the same bits with its first two arguments swapped.
pub fn commutes(op: Op) -> bool {
    matches!(op, Op::Add | Op::Mul | Op::Fma | Op::Maximum | Op::Minimum)
}

/// # Safety
/// As for [`apply`].
#[inline(always)]
unsafe fn apply_step<I: Simd, D: Definition>(
    isa: I,
    link: &Link<I::Lane>,
    at: usize,
    block: &mut Block<I>,
) {
    let [_, (second, second_mask), (third, third_mask)] = link.sources;
    // SAFETY: a source that advances holds a block at `at`, and one that repeats is read at
    // offset 0.
    unsafe {
        let second = second.add(at & second_mask);
        let third = third.add(at & third_mask);
        macro_rules! with_steps {
            ($second:expr, $third:expr) => {
                each!(block, |value, offset| {
                    let second = if D::ARITY > 1 {
                        Word(isa.read(second.add(offset & $second)))
                    } else {
                        value
                    };
                    let third = if D::ARITY > 2 {
                        Word(isa.read(third.add(offset & $third)))
                    } else {
                        value
                    };
                    D::apply([value, second, third])
                })
            };
        }
        // Known masks keep constants in registers, and spare a stream its address arithmetic.
        const REPEATS: usize = 0;
        match (second_mask, if D::ARITY > 2 { third_mask } else { second_mask }) {
            (REPEATS, REPEATS) => with_steps!(REPEATS, REPEATS),
            _ if D::ARITY <= 2 => with_steps!(usize::MAX, REPEATS),
            _ => with_steps!(second_mask, third_mask),
        }
    }
}

/// Works out the first `len` positions, which are whole blocks.
///
/// # Safety
/// Each `out`, and each source that advances, holds `len` values, and the others a whole vector. Those
/// that overlap start together. The first link does not continue.
#[inline(never)]
pub unsafe fn run<I: Simd>(
    isa: I,
    links: &[Link<I::Lane>],
    len: usize,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: `at` is the start of a whole block within `len`, which every `out` and every advancing
    // source holds.
    enter!(isa, unsafe {
        let block = &mut [Word(isa.zero()); 16];
        for at in (0..len).step_by(block_len::<I>()) {
            for (index, link) in links.iter().enumerate() {
                if prefetches_before::<I>(index) {
                    prefetcher.step();
                }
                match (link.continues, link.sources[0]) {
                    (true, _) => {}
                    (_, (first, 0)) => each!(block, |_old, _offset| Word(isa.read(first))),
                    (_, (first, _)) => {
                        each!(block, |_old, offset| Word(isa.read(first.add(at).add(offset))))
                    }
                }
                apply(isa, link, at, block);
                if let Some(out) = link.out {
                    each!(block, |value, offset| {
                        isa.write(out.add(at).add(offset), value.0);
                        value
                    });
                }
            }
        }
    });
}
