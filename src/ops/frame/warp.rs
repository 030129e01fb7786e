//! The point of a frame that each pixel of a warp reads.

use super::options::{FrameOptions, Interpolation};
use crate::error::Result;
use crate::ops::cast::try_cast;
use crate::ops::table::checked;
use crate::ops::{Expr, Operation, View};
use crate::plan::{Rule, Sampling};
use crate::tensor::{IndexTensor, Tensor, TypedTensor};

type Matrices = TypedTensor<f64>;

/// As `[images, 3, 3]`.
fn square(op: Operation, matrices: &Matrices) -> Result<Matrices> {
    let (&[rows @ (2 | 3), 3] | &[_, rows @ (2 | 3), 3]) = matrices.shape() else {
        return Err(op.wrong_shape(
            "matrices",
            "shape [2, 3] or [3, 3], or n of those",
            matrices.shape(),
        ));
    };
    let images = matrices.len() / (3 * rows);
    let last = View::from(&Matrices::from_vec([3], vec![0.0, 0.0, 1.0])?).broadcast(&[
        images,
        3 - rows,
        3,
    ]);
    op.join(vec![View::shaped(matrices, &[images, rows, 3]), last], 1)
}

/// The transposed cofactors, over the determinant.
fn inverse(op: Operation, matrices: &Matrices) -> Result<Matrices> {
    let images = matrices.shape()[0];
    // Twice over along both axes, so that the rows and columns after any other are plain slices.
    let tiled = View::shaped(matrices, &[images, 1, 3, 1, 3]).broadcast(&[images, 2, 3, 2, 3]);
    let tiled = View::shaped(&op.copy::<f64>(tiled)?, &[images, 6, 6]);
    let part = |row, column, len| {
        Expr::from(tiled.clone().narrowed(1, row, len).narrowed(2, column, len).transposed())
    };
    let cofactors = |row: usize, column: usize, len| {
        let at = |down, across| part(row + down, column + across, len);
        at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
    };
    // Along the last row, so that an affine matrix keeps it exactly.
    let [a, b, c] = [0, 1, 2].map(|column| part(2, column, 1) * cofactors(2, column, 1));
    op.map(matrices.shape(), &(cofactors(0, 0, 3) / (a + b + c)))
}

/// The table of a [`Resample`](crate::plan::Resample).
pub fn points(
    op: Operation,
    frame: [usize; 2],
    options: &FrameOptions,
    matrices: &Matrices,
    is_inverse: bool,
) -> Result<(Sampling, IndexTensor)> {
    let &FrameOptions { size: [height, width], interpolation, regions, replicate_border, .. } =
        options;
    op.require(regions.is_none(), "regions", "none for a warp", "some")?;
    let blends = interpolation == Interpolation::Linear;
    let is_known = blends || interpolation == Interpolation::Nearest;
    op.require(
        is_known,
        "interpolation",
        "`Nearest` or `Linear` for a warp",
        format_args!("`{interpolation:?}`"),
    )?;
    let op = op.untracked();
    let given = square(op, matrices)?;
    let images = given.shape()[0];
    let matrices: Tensor = try_cast(op, &if is_inverse { given } else { inverse(op, &given)? })?;
    let is_finite = Expr::from(&matrices).abs().less(f32::INFINITY);
    let faults: Tensor = op.along(&[images, 3, 3], &[1, 2], &is_finite.select(0.0, 1.0).sum())?;
    let flags: IndexTensor = op
        .map(&[images, 1, 1, 1], &Expr::from(View::shaped(&faults, &[images, 1, 1, 1])).to_int())?;
    let expected =
        if is_inverse { "finite matrices" } else { "finite matrices that have an inverse" };
    let flags: IndexTensor = checked(op, "matrices", &flags, Rule::Unflagged(expected))?;

    let shape = [images, height, 2, width];
    let [y, x] = &[1, 3].map(|axis| Expr::position(&shape, &[(axis, 1)]).to_float());
    let by_rows = |first, count| {
        let rows =
            View::shaped(&matrices, &[images, 1, 3, 3]).narrowed(2, first, count).reversed(2);
        let [a, b, c] = [0, 1, 2].map(|column| Expr::from(rows.clone().narrowed(3, column, 1)));
        a.fma(x, b * y + c)
    };
    let point = by_rows(0, 2) / by_rows(2, 1);
    // Two pixels out, no corner is within the frame.
    let beyond = if replicate_border { 0.0 } else { 2.0 };
    let ends = Tensor::from_vec([2, 1], frame.map(|side| side as f32 - 1.0 + beyond).into())?;
    let point = point.greater(-beyond).select(point.at_most(&ends), -beyond);
    let point = if blends { point } else { point.round() };
    // The check's result is read, so that a pipeline keeps it.
    let fixed = (point * (1 << Sampling::BITS) as f32).round().to_int() | &flags;
    Ok((Sampling::Points { blends }, op.map(&shape, &fixed)?))
}
