//! Non-maximum suppression. The executor measures overlaps, and the host makes the greedy choices.

use std::cmp::Ordering;

use super::table::Table;
use super::{Expr, Operation, View};
use crate::error::{Result, try_with_capacity};
use crate::tensor::{IndexTensor, MaskTensor, Tensor};

/// The fewest of the best remaining boxes that are compared with all the others at once.
const LEAST_LEADERS: usize = 16;

/// The options of [`non_max_suppression`](crate::Backend::non_max_suppression).
///
/// ```
/// let options = samebits::NmsOptions::new(0.45).score_threshold(0.25).max_boxes(300);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "NonMaxSuppression")]
pub struct NmsOptions {
    /// A box goes if its intersection over union with a better one that stays is above this.
    pub iou_threshold: f32,
    /// Only boxes that score above this are considered. All are by default.
    pub score_threshold: Option<f32>,
    /// The most boxes to keep. There is no limit by default.
    pub max_boxes: Option<usize>,
}

impl NmsOptions {
    /// With this bound, from 0 to 1, on the overlap of boxes that stay.
    pub fn new(iou_threshold: f32) -> Self {
        Self { iou_threshold, score_threshold: None, max_boxes: None }
    }

    /// With only the boxes that score above this.
    #[must_use]
    pub fn score_threshold(self, score_threshold: f32) -> Self {
        Self { score_threshold: Some(score_threshold), ..self }
    }

    /// With at most so many boxes kept.
    #[must_use]
    pub fn max_boxes(self, max_boxes: usize) -> Self {
        Self { max_boxes: Some(max_boxes), ..self }
    }
}

/// An overlap of one half.
impl Default for NmsOptions {
    fn default() -> Self {
        Self::new(0.5)
    }
}

/// The boxes that score enough, best first.
fn ranked(scores: &[f32], threshold: Option<f32>) -> Result<Vec<i32>> {
    let mut order = try_with_capacity(scores.len())?;
    let enough =
        |&index: &i32| threshold.is_none_or(|threshold| scores[index as usize] > threshold);
    order.extend((0..scores.len() as i32).filter(enough));
    let compare =
        |a: f32, b: f32| -> Ordering { a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())) };
    order.sort_by(|&a, &b| compare(scores[b as usize], scores[a as usize]));
    Ok(order)
}

/// Whether each of the first `leaders` candidates overlaps each candidate too much. `columns` has a
/// row for each coordinate.
fn overlaps(
    op: Operation,
    columns: &Tensor,
    candidates: &[i32],
    leaders: usize,
    threshold: f32,
) -> Result<MaskTensor> {
    let count = candidates.len();
    let table = Table::copying(IndexTensor::from_vec([count], candidates.to_vec())?);
    let boxes = table.gather(op, columns, [5, columns.shape()[1], 1], &[5, count])?;
    let row = |index: usize| View::from(&boxes).narrowed(0, index, 1);
    let own = |index: usize| Expr::from(row(index).narrowed(1, 0, leaders).transposed());
    let [width, height] = [0, 1].map(|axis| {
        let end = Expr::from(row(axis + 2)).at_most(own(axis + 2));
        (end - Expr::from(row(axis)).at_least(own(axis))).at_least(0.0)
    });
    let shared = width * height;
    op.map(&[leaders, count], &(&shared / (own(4) + row(4) - &shared)).greater(threshold))
}

pub fn suppress(
    op: Operation,
    boxes: &Tensor,
    scores: &Tensor,
    options: &NmsOptions,
) -> Result<IndexTensor> {
    let [count, _] = op.dims("boxes", boxes, "[n, 4]")?;
    op.expect_shape("boxes", boxes, &[count, 4])?;
    op.expect_shape("scores", scores, &[count])?;
    op.expect_indexable("boxes", count, "boxes")?;
    op.expect_within("iou_threshold", options.iou_threshold, 0.0..=1.0)?;
    let usable = options.score_threshold.is_none_or(|threshold| !threshold.is_nan());
    op.require(usable, "score_threshold", "a number", f32::NAN)?;

    let side = |axis| Expr::from(View::from(boxes).at(1, axis + 2)) - View::from(boxes).at(1, axis);
    let areas: Tensor = op.map(&[1, count], &(side(0) * side(1)))?;
    let columns = op.join(vec![View::from(boxes).transposed(), (&areas).into()], 0)?;
    let mut candidates = ranked(scores.try_data()?, options.score_threshold)?;
    let mut kept = Vec::new();
    let most = options.max_boxes.unwrap_or(usize::MAX);
    while !candidates.is_empty() && kept.len() < most {
        let leaders = (op.piece_len() / candidates.len()).max(LEAST_LEADERS).min(candidates.len());
        let overlaps = overlaps(op, &columns, &candidates, leaders, options.iou_threshold)?;
        let mut gone = vec![0_u8; candidates.len()];
        for (leader, row) in overlaps.storage().host()?.bytes().chunks(candidates.len()).enumerate()
        {
            if gone[leader] == 0 {
                kept.push(candidates[leader]);
                gone.iter_mut().zip(row).for_each(|(gone, overlaps)| *gone |= overlaps);
            }
        }
        let remaining = candidates.iter().zip(gone).skip(leaders).filter(|(_, gone)| *gone == 0);
        candidates = remaining.map(|(&index, _)| index).collect();
    }
    kept.truncate(most);
    IndexTensor::from_vec([kept.len()], kept)
}
