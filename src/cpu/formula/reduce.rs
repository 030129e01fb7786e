//! Reductions of values that lie in memory, in the order of [`LANES`] and [`CHUNK`].
//!
//! The 32 lanes are two to sixteen vectors, so every instruction set builds the same tree.
#![allow(unsafe_code)]

use crate::cpu::simd::{Lane, Simd, Vectors, WIDEST, dispatch, prefetch};
use crate::plan::{Arithmetic, CHUNK, Definition, LANES, ReduceOp, Visitor, Word};

/// Reduces each row of `row_len` values, at most `CHUNK × LANES`, into a value of `out`.
pub fn reduce_each_row<T: Lane>(
    vectors: Vectors,
    reduction: ReduceOp,
    values: &[T],
    row_len: usize,
    out: &mut [T],
) {
    let identity = T::of(reduction.identity());
    reduction.visit(ReduceRows { vectors, identity, values, row_len, out });
}

struct ReduceRows<'a, T> {
    vectors: Vectors,
    identity: T,
    values: &'a [T],
    row_len: usize,
    out: &'a mut [T],
}

impl<T: Lane> Visitor for ReduceRows<'_, T> {
    type Output = ();

    fn visit<D: Definition>(self) {
        let Self { vectors, identity, values, row_len, out } = self;
        dispatch!(vectors, T, |isa| {
            if row_len > CHUNK {
                for (row, out) in values.chunks_exact(row_len).zip(out) {
                    let mut chunks = [identity; LANES];
                    for (chunk, result) in row.chunks(CHUNK).zip(&mut chunks) {
                        *result =
                            ChunkReducer::new(isa, identity, chunk.len()).reduce_slice::<D>(chunk);
                    }
                    *out = ChunkReducer::new(isa, identity, LANES).reduce_slice::<D>(&chunks);
                }
                return;
            }
            let reducer = ChunkReducer::new(isa, identity, row_len);
            for (row, out) in out.iter_mut().enumerate() {
                *out = reducer.reduce_slice::<D>(&values[row * row_len..]);
            }
        });
    }
}

/// The runs that [`accumulate_streams`] reads at once. One alone would not keep main memory busy.
pub const STREAMS: usize = 4;

/// Reduces a value of each stream, in their order, into each of `lanes`.
pub fn accumulate_streams<T: Lane>(
    vectors: Vectors,
    reduction: ReduceOp,
    streams: [&[T]; STREAMS],
    lanes: &mut [T],
) {
    reduction.visit(AccumulateStreams {
        vectors,
        streams: streams.map(|stream| &stream[..lanes.len()]),
        lanes,
    });
}

struct AccumulateStreams<'a, T> {
    vectors: Vectors,
    streams: [&'a [T]; STREAMS],
    lanes: &'a mut [T],
}

impl<T: Lane> Visitor for AccumulateStreams<'_, T> {
    type Output = ();

    fn visit<D: Definition>(self) {
        let Self { vectors, streams, lanes } = self;
        dispatch!(vectors, T, |isa| accumulate_into::<_, D>(isa, streams, lanes));
    }
}

#[inline(always)]
fn accumulate_into<I: Simd, D: Definition>(
    isa: I,
    streams: [&[I::Lane]; STREAMS],
    lanes: &mut [I::Lane],
) {
    for at in (0..lanes.len()).step_by(I::LANES) {
        let mut result = Word(isa.load(&lanes[at..]));
        for stream in streams {
            result = combine::<D, _>(result, Word(isa.load(&stream[at..lanes.len()])));
        }
        isa.store(&mut lanes[at..], result.0);
    }
}

/// The vectors that make up [`LANES`], where each has only two.
const MOST_VECTORS: usize = LANES / 2;

/// Reduces chunks of one length.
pub struct ChunkReducer<I: Simd> {
    isa: I,
    identity: Word<I::Vector>,
    len: usize,
    /// For each lane, how many values of the last, partial group there are from it on.
    remaining: [Word<I::Vector>; MOST_VECTORS],
}

#[inline(always)]
fn combine<D: Definition, A: Arithmetic>(a: Word<A>, b: Word<A>) -> Word<A> {
    D::apply([a, b, a])
}

impl<I: Simd> ChunkReducer<I> {
    const VECTORS: usize = LANES / I::LANES;

    #[inline(always)]
    pub fn new(isa: I, identity: I::Lane, len: usize) -> Self {
        let lane_numbers: [_; WIDEST] = std::array::from_fn(|lane| I::Lane::with_bits(lane as u64));
        let lane_numbers = Word(isa.load(&lane_numbers));
        let first = lane_numbers.constant((len % LANES) as u32).int_sub(lane_numbers);
        let mut remaining = [first; MOST_VECTORS];
        for index in 1..Self::VECTORS {
            remaining[index] = remaining[index - 1].int_sub(I::LANES as u32);
        }
        Self { isa, identity: Word(isa.splat(identity)), len, remaining }
    }

    /// Reduces the chunk at the start of `values`. The slice may go on, so that whole vectors can be
    /// loaded.
    #[inline(always)]
    fn reduce_slice<D: Definition>(&self, values: &[I::Lane]) -> I::Lane {
        let isa = self.isa;
        let chunk = &values[..self.len];
        self.reduce::<D>(
            #[inline(always)]
            |at, count| match count >= I::LANES {
                // SAFETY: `reduce` asks only for values within the chunk.
                true => unsafe {
                    // The processor's own prefetcher stops at the end of each page.
                    prefetch(chunk.as_ptr().wrapping_add(at + 2 * CHUNK));
                    Word(isa.read(chunk.as_ptr().add(at)))
                },
                false => Word(isa.load(&values[at..])),
            },
        )
    }

    /// `values(at, count)` gives a vector from position `at`, where the chunk has `count` or more.
    #[inline(always)]
    pub fn reduce<D: Definition>(
        &self,
        values: impl Fn(usize, usize) -> Word<I::Vector>,
    ) -> I::Lane {
        let isa = self.isa;
        let mut vectors = Self::VECTORS;
        let mut lanes = [self.identity; MOST_VECTORS];
        for group in 0..self.len / LANES {
            for (index, lane) in lanes[..vectors].iter_mut().enumerate() {
                *lane = combine::<D, _>(*lane, values(group * LANES + index * I::LANES, I::LANES));
            }
        }
        for (index, lane) in lanes[..vectors].iter_mut().enumerate() {
            let at = self.len - self.len % LANES + index * I::LANES;
            if at < self.len {
                let values = values(at, self.len - at);
                *lane = combine::<D, _>(
                    *lane,
                    self.remaining[index].int_less(1).then(self.identity, values),
                );
            }
        }
        // Lanes that no value reached hold the identity, and would change nothing.
        while vectors > 1 {
            vectors /= 2;
            if self.len > vectors * I::LANES {
                for index in 0..vectors {
                    lanes[index] = combine::<D, _>(lanes[index], lanes[index + vectors]);
                }
            }
        }
        let mut result = lanes[0];
        for by in [8, 4, 2, 1] {
            if by < I::LANES {
                result = combine::<D, _>(result, Word(isa.slide_down(result.0, by)));
            }
        }
        isa.lanes(result.0)[0]
    }
}
