//! Seeded shuffles, crops and flips of training data.

use super::random::{Seed, draw};
use super::reduce::Extreme;
use super::sequence::top_k;
use super::table::Table;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::Op;
use crate::tensor::{Element, IndexTensor, Tensor, TypedTensor};

/// `columns` uniform numbers for each of `rows`, so that a row's do not depend on how many rows follow.
fn draws(
    op: Operation,
    argument: &'static str,
    [rows, columns]: [usize; 2],
    seed: &Seed,
) -> Result<Tensor> {
    let shape = [rows, columns];
    op.map(&shape, &draw(op, Op::Uniform, (argument, &shape), seed)?)
}

pub fn shuffle(op: Operation, len: usize, seed: u64) -> Result<IndexTensor> {
    op.expect_indexable("len", len, "items")?;
    let draws = draws(op, "len", [len, 2], &Seed::Fixed(seed))?;
    // One draw has 24 bits, and would leave ties among a few thousand items.
    let [high, low] = [0, 1].map(|column| {
        op.map::<i32>(
            &[len],
            &(Expr::from(View::from(&draws).at(1, column)) * 16_777_216.0).to_int(),
        )
    });
    let keys: TypedTensor<i64> =
        op.map(&[len], &Expr::from(&high?).int_mul(1 << 24).int_add(&low?))?;
    Ok(top_k(op, &keys, len, 0, Extreme::Smallest)?.1)
}

/// Images of `size`, whose pixels come from the rows and columns that `source` gives. It is given each
/// image's three draws, and the result's row and column.
fn resampled<T: Element>(
    op: Operation,
    images: &TypedTensor<T>,
    size: [usize; 2],
    seed: &Seed,
    source: impl FnOnce([Expr; 3], [Expr; 2]) -> [Expr; 2],
) -> Result<TypedTensor<T>> {
    let [count, height, width, channels] = op.dims_of("images", images.shape(), "[N, H, W, C]")?;
    op.expect_indexable("images", height * width, "pixels in an image")?;
    let draws = draws(op, "images", [count, 3], seed)?;
    let draws =
        [0, 1, 2].map(|column| View::shaped(&draws, &[count, 1, 1, 3]).at(3, column).into());
    let domain = [count, size[0], size[1]];
    let [row, column] = source(draws, [1, 2].map(|axis| Expr::position(&domain, &[(axis, 1)])));
    let pixels = op.map(&domain, &row.int_mul(width as i32).int_add(column))?;
    let table = Table { rows: size[0] * size[1], per_outer: true, ..Table::copying(pixels) };
    table.gather(
        op,
        images,
        [count, height * width, channels],
        &[count, size[0], size[1], channels],
    )
}

pub fn crop<T: Element>(
    op: Operation,
    images: &TypedTensor<T>,
    size: [usize; 2],
    seed: &Seed,
) -> Result<TypedTensor<T>> {
    let [_, height, width, _] = op.dims_of("images", images.shape(), "[N, H, W, C]")?;
    let expected = format_args!("at most the images' {:?}", [height, width]);
    op.require(size[0] <= height && size[1] <= width, "size", expected, format_args!("{size:?}"))?;
    resampled(op, images, size, seed, |draws, places| {
        [0, 1].map(|axis| {
            let room = [height, width][axis] - size[axis];
            // Past 2²⁴ the product can round up to the count of places.
            let start = (&draws[axis] * (room + 1) as f32).to_int().int_minimum(room as i32);
            start.int_add(&places[axis])
        })
    })
}

pub fn flip<T: Element>(
    op: Operation,
    images: &TypedTensor<T>,
    seed: &Seed,
) -> Result<TypedTensor<T>> {
    let [_, height, width, _] = op.dims_of("images", images.shape(), "[N, H, W, C]")?;
    resampled(op, images, [height, width], seed, |[.., coin], [row, column]| {
        let mirrored = Expr::from((width as i32).wrapping_sub(1)).int_sub(&column);
        [row, coin.less(0.5).select(mirrored, column)]
    })
}
