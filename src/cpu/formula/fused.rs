//! Fused kernels: one compiled loop for each tree of steps that is hot in real networks.
//!
//! A tree is a type made of the steps' own definitions, and is used only where a formula has that very
//! tree. So it cannot change a bit. An operation that drifts from its tree would only get slower, which
//! `tests/suite/fused_kernels.rs` catches.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::reduce::ChunkReducer;
use crate::cpu::simd::{Simd, enter};
use crate::plan::{Definition, Node, Word, step};

const STREAMS: usize = 6;
const SCALARS: usize = 5;

/// What a fused kernel's leaves stand for.
#[derive(Clone, Copy, Default)]
pub struct Leaves<T> {
    /// They have a value for each position.
    pub streams: [T; STREAMS],
    /// They have one for each row, or one in all.
    pub scalars: [T; SCALARS],
}

/// A vector of a row, from `index` on, where the row has `count` values or more.
struct Position<'a, I: Simd> {
    isa: I,
    streams: &'a [*const I::Lane; STREAMS],
    scalars: &'a [Word<I::Vector>; SCALARS],
    index: usize,
    count: usize,
}

impl<I: Simd> Position<'_, I> {
    #[inline(always)]
    fn at(&self, index: usize, count: usize) -> Self {
        Self { index, count, ..*self }
    }
}

trait Tree {
    /// Whether `node` is this tree, given the nodes that `leaves` stand for so far.
    fn matches(nodes: &[Node], node: usize, leaves: &mut Leaves<Option<usize>>) -> bool;

    fn value<I: Simd>(at: &Position<I>) -> Word<I::Vector>;
}

/// Stream number `N`: a leaf with a value for each element.
struct E<const N: usize>;
/// Scalar number `N`: a leaf with one value for the row.
struct S<const N: usize>;
struct Apply<D, A, B, C>(PhantomData<(D, A, B, C)>);

impl<const N: usize> Tree for E<N> {
    fn matches(nodes: &[Node], node: usize, leaves: &mut Leaves<Option<usize>>) -> bool {
        !matches!(nodes[node], Node::Constant(_) | Node::Broadcast(_))
            && *leaves.streams[N].get_or_insert(node) == node
    }

    #[inline(always)]
    fn value<I: Simd>(at: &Position<I>) -> Word<I::Vector> {
        // SAFETY: only `run` makes positions, and `count` values from `index` lie within its row.
        Word(unsafe { at.isa.read_some(at.streams[N].add(at.index), at.count) })
    }
}

impl<const N: usize> Tree for S<N> {
    fn matches(nodes: &[Node], node: usize, leaves: &mut Leaves<Option<usize>>) -> bool {
        let scalar = match nodes[node] {
            Node::Constant(_) => node,
            Node::Broadcast(per_row) => per_row,
            _ => return false,
        };
        *leaves.scalars[N].get_or_insert(scalar) == scalar
    }

    #[inline(always)]
    fn value<I: Simd>(at: &Position<I>) -> Word<I::Vector> {
        at.scalars[N]
    }
}

impl<D: Definition, X: Tree, Y: Tree, Z: Tree> Tree for Apply<D, X, Y, Z> {
    fn matches(nodes: &[Node], node: usize, leaves: &mut Leaves<Option<usize>>) -> bool {
        matches!(nodes[node], Node::Apply(op, [x, y, z]) if op == D::OP
            && X::matches(nodes, x, leaves) && Y::matches(nodes, y, leaves) && Z::matches(nodes, z, leaves))
    }

    #[inline(always)]
    fn value<I: Simd>(at: &Position<I>) -> Word<I::Vector> {
        D::apply([X::value(at), Y::value(at), Z::value(at)])
    }
}

// As in a node, places past the arity repeat the first argument.
type Unary<D, X> = Apply<D, X, X, X>;
type Binary<D, X, Y> = Apply<D, X, Y, X>;
type Exp<X> = Unary<step::Exp, X>;
type Sub<X, Y> = Binary<step::Sub, X, Y>;
type Mul<X, Y> = Binary<step::Mul, X, Y>;
type MulFlush<X, Y> = Binary<step::MulFlush, X, Y>;
type Fma<X, Y, Z> = Apply<step::Fma, X, Y, Z>;
type Div<X, Y> = Binary<step::Div, X, Y>;
type Sqrt<X> = Unary<step::Sqrt, X>;
type Flush<X, Least = S<0>> = Binary<step::Flush, X, Least>;
type Less<X, Y> = Binary<step::Less, X, Y>;
type Fraction = Sub<E<0>, Unary<step::Floor, E<0>>>;
type Square<X> = Mul<X, X>;
/// A value less its row's mean or maximum.
type Shifted = Sub<E<0>, S<0>>;
/// A value less its row's mean, over its row's deviation.
type Normal = Mul<Shifted, S<1>>;
/// An optimiser's state, of which a share is kept.
type Decayed<New> = Flush<Fma<Flush<E<0>>, S<1>, New>>;
type AdamDirection = Flush<Div<E<0>, Fma<Sqrt<E<1>>, S<1>, S<2>>>>;
/// A value less its channel's mean.
type Centred = Sub<E<0>, E<1>>;

/// What becomes of a tree's values.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Store,
    /// Each row of them is summed.
    SumRows,
    /// They are added to what is there.
    Accumulate,
}

macro_rules! fused_kernels {
    ($($name:ident: $use:ident $tree:ty;)*) => {
        /// A tree of steps that has a loop of its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum FusedKernel {
            $($name,)*
        }

        impl FusedKernel {
            /// Every one, for tests.
            #[cfg(feature = "internals")]
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The first fused kernel for this use that `node` is, and the nodes of its leaves.
            pub(super) fn find(nodes: &[Node], node: usize, wanted: Use) -> Option<(Self, Leaves<Option<usize>>)> {
                $(if let (Use::$use, mut leaves) = (wanted, Leaves::default())
                    && <$tree>::matches(nodes, node, &mut leaves)
                    && (leaves.streams[0] != Some(node) || matches!(nodes[node], Node::Operand(_)))
                {
                    return Some((Self::$name, leaves));
                })*
                None
            }

            /// # Safety
            /// As [`Strip`] says.
            #[inline(always)]
            pub(super) unsafe fn run<I: Simd>(self, isa: I, strip: &Strip<I::Lane>) {
                // SAFETY: `run` has this function's contract, and is given the tree that was matched.
                unsafe {
                    match self {
                        $(Self::$name => run::<I, $tree, { Use::$use as u8 }>(isa, strip),)*
                    }
                }
            }
        }
    };
}

// The first match wins, and a leaf matches any subtree. So a tree comes before any that would match
// its top.
fused_kernels! {
    RowVariance: SumRows Square<Shifted>;
    LayerNormMoment: SumRows Mul<Mul<E<1>, E<2>>, Normal>;
    RowDot: SumRows Mul<E<0>, E<1>>;
    SumOfExp: SumRows Exp<Shifted>;
    CrossEntropy: SumRows Apply<step::Select, Binary<step::IntEqual, E<1>, E<2>>, Sub<Shifted, S<1>>, S<2>>;
    LogSoftmax: Store Sub<Shifted, S<1>>;
    RmsNorm: Store Mul<Mul<E<0>, S<0>>, E<1>>;
    LayerNorm: Store Fma<Normal, E<1>, E<2>>;
    LayerNormGradient: Store Mul<Fma<Normal, S<2>, Sub<Mul<E<1>, E<2>>, S<3>>>, S<1>>;
    LayerNormGamma: Store Mul<E<1>, Normal>;
    ShiftedExp: Store Exp<Shifted>;
    ScaledToRow: Store MulFlush<E<0>, S<0>>;
    SoftmaxGradient: Store MulFlush<E<0>, Sub<E<1>, S<0>>>;
    ChannelVariance: Accumulate Square<Centred>;
    ChannelMoment: Accumulate Mul<E<2>, Centred>;
    ChannelSum: Accumulate E<0>;
    BatchNorm: Store Fma<Centred, E<2>, E<3>>;
    BatchNormGradient: Store Mul<Fma<Centred, E<2>, Sub<E<3>, E<4>>>, E<5>>;
    GroupNormGradient: Store Fma<E<2>, E<3>, Fma<Centred, E<4>, E<5>>>;
    Clamp: Store Apply<step::Clamp, E<0>, S<0>, S<1>>;
    SigmoidGradient: Store Mul<E<0>, Mul<E<1>, Sub<S<0>, E<1>>>>;
    TanhGradient: Store Mul<E<0>, Fma<Unary<step::Neg, E<1>>, E<1>, S<0>>>;
    SquaredError: Store Square<Sub<E<0>, E<1>>>;
    SquaredErrorGradient: Store Mul<Mul<Sub<E<0>, E<1>>, S<0>>, S<1>>;
    LinearPixel: Store Binary<step::Add, Unary<step::Floor, E<0>>, Unary<step::ToFloat, E<1>>>;
    LinearShare: Store Apply<step::Select, E<1>, Fraction, Sub<S<0>, Fraction>>;
    TapWithin: Store Apply<step::Select, Binary<step::And, Less<S<0>, E<0>>, Less<E<0>, S<1>>>, Unary<step::ToInt, E<0>>, S<2>>;
    TapRow: Store Apply<step::Select, Binary<step::IntLess, Binary<step::Or, E<0>, E<1>>, S<0>>, S<1>, Binary<step::IntAdd, Binary<step::IntMul, E<0>, S<2>>, E<1>>>;
    Pixels: Store Div<Sub<Div<Unary<step::ToFloat, E<0>>, S<0>>, E<1>>, E<2>>;
    VelocityWithDecay: Store Decayed<Flush<Fma<Flush<E<1>>, S<2>, Flush<E<2>>>>>;
    Velocity: Store Decayed<Flush<E<1>>>;
    Descent: Store Flush<Fma<E<0>, S<1>, Flush<E<1>>>>;
    AdamW: Store Flush<Fma<AdamDirection, S<3>, Mul<Flush<E<2>>, S<4>>>>;
    FirstMoment: Store Decayed<Mul<Flush<E<1>, S<2>>, S<3>>>;
    SecondMoment: Store Decayed<Mul<Square<Flush<E<1>, S<2>>>, S<3>>>;
}

/// Where a fused kernel works. Each leaf that it has is an address and the step from one row to the next:
/// `count` rows of `len` values can be read at a stream, and of one value at a scalar. `out` has as
/// many as its use writes, and overlaps no leaf. Rows that are summed are no longer than a chunk.
pub struct Strip<T> {
    pub leaves: Leaves<(*const T, usize)>,
    pub count: usize,
    pub len: usize,
    pub out: *mut T,
}

/// # Safety
/// As [`Strip`] says. The scalars that the fused kernel lacks can be read too.
#[inline(never)]
unsafe fn run<I: Simd, T: Tree, const USE: u8>(isa: I, strip: &Strip<I::Lane>) {
    // SAFETY: every access is to one of `count` rows, within its `len` values or at its one scalar.
    enter!(isa, unsafe {
        let Strip { leaves, count, len, out } = *strip;
        // Binds `$start` to the first position of a row.
        macro_rules! row {
            ($row:expr, $start:ident) => {
                let streams = leaves.streams.map(|(start, step)| start.wrapping_add($row * step));
                let mut scalars = [Word(isa.zero()); SCALARS];
                for (scalar, (start, step)) in scalars.iter_mut().zip(leaves.scalars) {
                    *scalar = Word(isa.splat(*start.add($row * step)));
                }
                let $start =
                    Position { isa, streams: &streams, scalars: &scalars, index: 0, count: 0 };
            };
        }
        if USE == Use::SumRows as u8 {
            let reducer = ChunkReducer::new(isa, I::Lane::default(), len);
            return reducer.reduce_rows::<step::Add>(
                std::slice::from_raw_parts_mut(out, count),
                #[inline(always)]
                |row| {
                    row!(row, start);
                    reducer.fold::<step::Add>(
                        #[inline(always)]
                        |index, count| T::value(&start.at(index, count)),
                    )
                },
            );
        }
        for row in 0..count {
            row!(row, start);
            let out = out.add(row * len);
            macro_rules! write {
                ($at:expr, $count:expr) => {{
                    let mut value = T::value(&start.at($at, $count));
                    if USE == Use::Accumulate as u8 {
                        value = Word(isa.read_some(out.add($at), $count)) + value;
                    }
                    isa.write_some(out.add($at), $count, value.0);
                }};
            }
            for vector in 0..len / I::LANES {
                write!(vector * I::LANES, I::LANES);
            }
            match len % I::LANES {
                0 => {}
                // Storing some values again is quicker than a partial store.
                _ if USE == Use::Store as u8 && len > I::LANES => write!(len - I::LANES, I::LANES),
                rest => write!(len - rest, rest),
            }
        }
    });
}
