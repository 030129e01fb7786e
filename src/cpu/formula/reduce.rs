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
    reduce_spaced_rows(vectors, reduction, values, [row_len; 2], out);
}

/// [`reduce_each_row`] of rows that start `pitch` apart.
pub fn reduce_spaced_rows<T: Lane>(
    vectors: Vectors,
    reduction: ReduceOp,
    values: &[T],
    [row_len, pitch]: [usize; 2],
    out: &mut [T],
) {
    let identity = T::of(reduction.identity());
    reduction.visit(ReduceRows { vectors, identity, values, row_len, pitch, out });
}

struct ReduceRows<'a, T> {
    vectors: Vectors,
    identity: T,
    values: &'a [T],
    row_len: usize,
    pitch: usize,
    out: &'a mut [T],
}

impl<T: Lane> Visitor for ReduceRows<'_, T> {
    type Output = ();

    fn visit<D: Definition>(self) {
        let Self { vectors, identity, values, row_len, pitch, out } = self;
        dispatch!(vectors, T, |isa| {
            if row_len > CHUNK {
                for (row, out) in values.chunks(pitch).zip(out) {
                    let mut chunks = [identity; LANES];
                    for (chunk, result) in row[..row_len].chunks(CHUNK).zip(&mut chunks) {
                        *result =
                            ChunkReducer::new(isa, identity, chunk.len()).reduce_slice::<D>(chunk);
                    }
                    *out = ChunkReducer::new(isa, identity, LANES).reduce_slice::<D>(&chunks);
                }
                return;
            }
            let reducer = ChunkReducer::new(isa, identity, row_len);
            reducer.reduce_rows::<D>(
                out,
                #[inline(always)]
                |row| reducer.fold_slice::<D>(&values[row * pitch..]),
            );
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
    macro_rules! accumulate {
        ($at:expr, $count:expr) => {{
            let lanes = &mut lanes[$at..][..$count];
            let mut result = Word(isa.load(lanes));
            for stream in streams {
                result = combine::<D, _>(result, Word(isa.load(&stream[$at..][..$count])));
            }
            isa.store(lanes, result.0);
        }};
    }
    let (whole, rest) = (lanes.len() / I::LANES, lanes.len() % I::LANES);
    for vector in 0..whole {
        accumulate!(vector * I::LANES, I::LANES);
    }
    accumulate!(whole * I::LANES, rest);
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

    #[inline(always)]
    fn reduce_slice<D: Definition>(&self, values: &[I::Lane]) -> I::Lane {
        self.across_lanes::<D>(self.fold_slice::<D>(values))
    }

    /// [`fold`](Self::fold) of the chunk at the start of `values`. The slice may go on, so that whole vectors can be
    /// loaded.
    #[inline(always)]
    fn fold_slice<D: Definition>(&self, values: &[I::Lane]) -> Word<I::Vector> {
        let isa = self.isa;
        let chunk = &values[..self.len];
        self.fold::<D>(
            #[inline(always)]
            |at, count| match count >= I::LANES {
                // SAFETY: `fold` asks only for values within the chunk.
                true => unsafe {
                    // The processor's own prefetcher stops at the end of each page.
                    prefetch(chunk.as_ptr().wrapping_add(at + 2 * CHUNK));
                    Word(isa.read(chunk.as_ptr().add(at)))
                },
                false => Word(isa.load(&values[at..])),
            },
        )
    }

    /// Reduces a chunk as far as one vector. `values(at, count)` gives a vector from position `at`, where the chunk
    /// has `count` or more.
    #[inline(always)]
    pub fn fold<D: Definition>(
        &self,
        values: impl Fn(usize, usize) -> Word<I::Vector>,
    ) -> Word<I::Vector> {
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
        lanes[0]
    }

    #[inline(always)]
    fn across_lanes<D: Definition>(&self, folded: Word<I::Vector>) -> I::Lane {
        reduce_lanes(
            self.isa,
            folded,
            #[inline(always)]
            |a, b| combine::<D, _>(a, b),
        )
    }

    /// Fills `out` with the result for each row, given its [`fold`](Self::fold).
    ///
    /// A vector's worth of rows share the last levels of the tree. Interleaving two vectors puts the low half of both in
    /// one and the high half in another, so one step serves two rows, and then four, and so on.
    #[inline(always)]
    pub fn reduce_rows<D: Definition>(
        &self,
        out: &mut [I::Lane],
        fold: impl Fn(usize) -> Word<I::Vector>,
    ) {
        let mut folded = [self.identity; WIDEST];
        for (group, out) in out.chunks_mut(I::LANES).enumerate() {
            for (row, folded) in folded[..out.len()].iter_mut().enumerate() {
                *folded = fold(group * I::LANES + row);
            }
            if 4 * out.len() <= I::LANES {
                for (out, &folded) in out.iter_mut().zip(&folded) {
                    *out = self.across_lanes::<D>(folded);
                }
                continue;
            }
            for half in [8, 4, 2, 1] {
                for row in 0..if half < I::LANES { half } else { 0 } {
                    let [low, high] = self.isa.interleave(folded[row].0, folded[row + half].0);
                    folded[row] = combine::<D, _>(Word(low), Word(high));
                }
            }
            self.isa.store(out, folded[0].0);
        }
    }
}

/// Combines the lanes of one vector by a halving tree.
#[inline(always)]
pub fn reduce_lanes<I: Simd>(
    isa: I,
    mut vector: Word<I::Vector>,
    combine: impl Fn(Word<I::Vector>, Word<I::Vector>) -> Word<I::Vector>,
) -> I::Lane {
    for by in [8, 4, 2, 1] {
        if by < I::LANES {
            vector = combine(vector, Word(isa.slide_down(vector.0, by)));
        }
    }
    isa.lanes(vector.0)[0]
}
