//! The loops of a formula: one step, or one fold, over a run of values.
#![allow(unsafe_code)]

use super::simd::{Isa, Vectors, WIDEST, dispatch};
use crate::plan::{CHUNK, Definition, Finish, Fold, LANES, Op, Visitor, Word};

/// One argument of a step.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Each(&'a [f32]),
    /// The same value everywhere.
    All(f32),
}

/// `out[i] = op(arguments[..][i])`
pub fn apply(vectors: Vectors, op: Op, arguments: [Values; 3], out: &mut [f32]) {
    let (len, out) = (out.len(), out.as_mut_ptr());
    op.visit(Apply { vectors, arguments: arguments.map(Some), out, len });
}

/// `values[i] = op(values[i], second[i], third[i])`
pub fn update(vectors: Vectors, op: Op, values: &mut [f32], [second, third]: [Values; 2]) {
    let (len, out) = (values.len(), values.as_mut_ptr());
    op.visit(Apply { vectors, arguments: [None, Some(second), Some(third)], out, len });
}

pub fn finish_in_place(vectors: Vectors, finish: Finish, values: &mut [f32]) {
    update(vectors, finish.op, values, finish.parameters.map(Values::All));
}

struct Apply<'a> {
    vectors: Vectors,
    /// `None` reads `out`.
    arguments: [Option<Values<'a>>; 3],
    /// From a mutable slice of `len` values.
    out: *mut f32,
    len: usize,
}

impl Visitor for Apply<'_> {
    type Output = ();

    fn visit<D: Definition>(self) {
        dispatch!(self.vectors, |isa| self.run::<_, D>(isa));
    }
}

impl Apply<'_> {
    #[inline(always)]
    fn run<I: Isa, D: Definition>(self, isa: I) {
        // A repeated value is read from a vector that never advances, so one loop serves all.
        let mut repeated = [[0.0; WIDEST]; 3];
        let mut sources = [(self.out.cast_const(), I::LANES); 3];
        for ((source, argument), repeated) in
            sources.iter_mut().zip(self.arguments).zip(&mut repeated).take(D::ARITY)
        {
            match argument {
                Some(Values::Each(values)) => source.0 = values[..self.len].as_ptr(),
                Some(Values::All(value)) => {
                    isa.store(repeated, isa.splat(value));
                    *source = (repeated.as_ptr(), 0);
                }
                None => {}
            }
        }

        let mut words = [Word(isa.splat(0.0)); 3];
        let mut out = self.out;
        // SAFETY: every source that advances holds `len` values, as `out` does, and the others hold
        // a whole vector.
        unsafe {
            for _ in 0..self.len / I::LANES {
                for (word, (source, step)) in words.iter_mut().zip(&mut sources).take(D::ARITY) {
                    *word = Word(isa.read(*source));
                    *source = source.add(*step);
                }
                isa.write(out, D::apply(words).0);
                out = out.add(I::LANES);
            }
            let rest = self.len % I::LANES;
            if rest > 0 {
                for (word, (source, _)) in words.iter_mut().zip(sources).take(D::ARITY) {
                    *word = Word(isa.read_some(source, rest));
                }
                isa.write_some(out, rest, D::apply(words).0);
            }
        }
    }
}

/// Folds each row of `row_len` values, at most `CHUNK × LANES`, into a value of `out`.
pub fn fold_rows(vectors: Vectors, fold: Fold, values: &[f32], row_len: usize, out: &mut [f32]) {
    let identity = f32::from_bits(fold.identity());
    fold.visit(FoldRows { vectors, identity, values, row_len, out });
}

struct FoldRows<'a> {
    vectors: Vectors,
    identity: f32,
    values: &'a [f32],
    row_len: usize,
    out: &'a mut [f32],
}

impl Visitor for FoldRows<'_> {
    type Output = ();

    fn visit<D: Definition>(self) {
        let Self { vectors, identity, values, row_len, out } = self;
        dispatch!(vectors, |isa| {
            let mut chunks = [identity; LANES];
            for (row, out) in values.chunks_exact(row_len).zip(out) {
                let mut rest = row;
                if row_len > CHUNK {
                    for (chunk, result) in row.chunks(CHUNK).zip(&mut chunks) {
                        *result = fold_chunk::<_, D>(isa, identity, chunk);
                    }
                    rest = &chunks;
                }
                *out = fold_chunk::<_, D>(isa, identity, rest);
            }
        });
    }
}

#[inline(always)]
fn fold_chunk<I: Isa, D: Definition>(isa: I, identity: f32, chunk: &[f32]) -> f32 {
    #[inline(always)]
    fn combine<I: Isa, D: Definition>(a: I::Vector, b: I::Vector) -> I::Vector {
        D::apply([Word(a), Word(b), Word(a)]).0
    }
    const LANE_NUMBERS: [f32; WIDEST] =
        [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

    let mut vectors = LANES / I::LANES;
    let mut lanes = [isa.splat(identity); LANES / 4];
    let (groups, rest) = chunk.as_chunks::<LANES>();
    for group in groups {
        for (index, lane) in lanes[..vectors].iter_mut().enumerate() {
            *lane = combine::<I, D>(*lane, isa.load(&group[index * I::LANES..]));
        }
    }
    for (index, lane) in lanes[..vectors].iter_mut().enumerate() {
        if let Some(values @ [_, ..]) = rest.get(index * I::LANES..) {
            let present = Word(isa.load(&LANE_NUMBERS)).less(values.len() as f32);
            *lane = combine::<I, D>(*lane, present.then(Word(isa.load(values)), identity).0);
        }
    }
    while vectors > 1 {
        vectors /= 2;
        for index in 0..vectors {
            lanes[index] = combine::<I, D>(lanes[index], lanes[index + vectors]);
        }
    }
    let mut result = lanes[0];
    for by in [8, 4, 2, 1] {
        if by < I::LANES {
            result = combine::<I, D>(result, isa.slide_down(result, by));
        }
    }
    isa.lanes(result)[0]
}

/// Fills each row of `out` with its value of `values`.
pub fn spread(vectors: Vectors, values: &[f32], row_len: usize, out: &mut [f32]) {
    dispatch!(vectors, |isa| {
        for (index, &value) in values.iter().enumerate() {
            fill_run(isa, value, &mut out[index * row_len..], row_len);
        }
    });
}

/// Sets the first `len` values of `out`, and up to a vector more where `out` has them.
#[inline(always)]
pub fn fill_run<I: Isa>(isa: I, value: f32, out: &mut [f32], len: usize) {
    for start in (0..len).step_by(I::LANES) {
        isa.store(&mut out[start..], isa.splat(value));
    }
}

/// Copies `len` values, and up to a vector more where `out` has room.
#[inline(always)]
pub fn copy_run<I: Isa>(isa: I, source: &[f32], out: &mut [f32], len: usize) {
    for start in (0..len).step_by(I::LANES) {
        isa.store(&mut out[start..], isa.load(&source[start..]));
    }
}
