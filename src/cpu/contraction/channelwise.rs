//! Products that keep the channels apart, as depthwise convolutions and their gradients do. Vectors
//! run across the channels, and the weights are used where they lie.
#![allow(unsafe_code)]

use std::ops::Range;

use super::patches::{Addresses, Point, Points};
use super::store::{ROWS, Target, read};
use super::tile::with_tile_size;
use super::{Job, ZEROS};
use crate::cpu::share;
use crate::cpu::simd::{Isa, dispatch, enter};
use crate::plan::{BLOCK, Word};

/// Rows in a tile. Each product needs a load of its own, so more would gain nothing.
const HEIGHT: usize = 4;

pub fn run(job: &Job) {
    let (lanes, vectors) = job.cpu.vectors.tile_geometry();
    let (rows, channels, width) = (job.product.rows(), job.product.batches(), lanes * vectors);
    let (wanted, tiles, panels) =
        (job.task_count(4), rows.div_ceil(HEIGHT), channels.div_ceil(width));
    // Rows are cut first, unless they are a weight gradient's taps, which all read the same pixels.
    let across = if job.product.transposed { wanted } else { wanted / tiles }.clamp(1, panels);
    let down = wanted.div_ceil(across).min(tiles);
    job.cpu.run_tasks(down * across, |index| {
        let (tiles, panels) =
            (share(tiles, down, index / across), share(panels, across, index % across));
        let rows = tiles.start * HEIGHT..rows.min(tiles.end * HEIGHT);
        let channels = panels.start * width..channels.min(panels.end * width);
        dispatch!(job.cpu.vectors, |isa| task(isa, job, rows, channels));
    });
}

/// One value of `k`: its point of the left operand, and its address in the right.
type Term = (Point, usize);

#[inline(always)]
fn task<I: Isa>(isa: I, job: &Job, rows: Range<usize>, channels: Range<usize>) {
    let (product, width) = (job.product, I::LANES * I::TILE_VECTORS);
    let points = |taps: bool, first: usize| match taps {
        true => Points::taps(&product.lhs, first),
        false => Points::positions(&product.lhs, 0, first),
    };
    let depth = product.depth();
    let mut terms = [Term::default(); BLOCK];
    for block in job.blocks() {
        let terms = &mut terms[..block.len()];
        let mut lhs = points(!product.transposed, block.start);
        let mut rhs = Addresses::new(&product.rhs, block.start);
        terms.fill_with(|| (lhs.advance(), rhs.advance()));

        let mut row_points = points(product.transposed, rows.start);
        let mut out = Addresses::new(&product.out, rows.start);
        for top in rows.clone().step_by(HEIGHT) {
            let height = HEIGHT.min(rows.end - top);
            let (mut tile, mut addresses) = ([Point::default(); HEIGHT], [0; ROWS]);
            for (point, address) in tile.iter_mut().zip(&mut addresses).take(height) {
                (*point, *address) = (row_points.advance(), out.advance() + channels.start);
            }
            // SAFETY: tasks have disjoint rectangles, and a product names no address twice.
            let target = unsafe {
                Target::new(job, addresses, channels.len(), channels.start, &block, depth)
            };
            for channel in channels.clone().step_by(width) {
                let part = &target.part(channel - channels.start, width);
                let vectors = part.columns().div_ceil(I::LANES);
                with_tile_size!(I, height, [1 2 3 4], vectors, sum(isa, job, &tile, terms, channel, part));
            }
            target.finish(height);
        }
    }
}

#[inline(never)]
fn sum<I: Isa, const R: usize, const V: usize>(
    isa: I,
    job: &Job,
    rows: &[Point; HEIGHT],
    terms: &[Term],
    channel: usize,
    target: &Target,
) {
    enter!(isa, {
        let (patches, columns) = (&job.product.lhs, target.columns());
        assert_eq!(columns.div_ceil(I::LANES), V);
        let tail = columns - (V - 1) * I::LANES;
        let lhs = job.operands.lhs.get(channel..).unwrap_or_default();
        // Rows of `columns` values start below this address.
        let limit = (lhs.len() + 1).saturating_sub(columns);
        let all_inside = rows[..R].iter().all(|row| row.inside);
        let mut sums = [[Word(isa.splat(0.0)); V]; R];
        for (point, rhs_address) in terms {
            let rhs = job.operands.rhs[rhs_address + channel..][..columns].as_ptr();
            let mut sources = [ZEROS.as_ptr(); R];
            let unchecked = all_inside | point.inside;
            for (source, row) in sources.iter_mut().zip(rows) {
                if unchecked
                    || row.meets(point, patches, 2)
                        & row.meets(point, patches, 1)
                        & row.meets(point, patches, 0)
                {
                    let address = row.address.wrapping_add(point.address).cast_unsigned();
                    assert!(address < limit);
                    *source = lhs.as_ptr().wrapping_add(address);
                }
            }
            for vector in 0..V {
                // SAFETY: each pointer is to at least `columns` values, as checked above.
                unsafe {
                    let weight = read::<I, V>(isa, rhs, vector, tail);
                    for (sums, source) in sums.iter_mut().zip(sources) {
                        sums[vector] =
                            read::<I, V>(isa, source, vector, tail).fma(weight, sums[vector]);
                    }
                }
            }
        }
        target.store(isa, sums);
    });
}
