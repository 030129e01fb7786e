//! Non-maximum suppression.

use super::table::{Table, checked};
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Plan, ReduceOp, Rule, Suppress};
use crate::tensor::{Element, IndexTensor, Tensor, TypedTensor};

/// The options of [`non_max_suppression`](crate::Backend::non_max_suppression) and
/// [`batched_nms`](crate::FrameOps::batched_nms).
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

/// The boxes that stay, in tensors whose shapes do not depend on how many they are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptBoxes {
    /// For each list of scores: their places, best first, and then -1. A list is as long as `max_boxes`,
    /// or as the scores' if that is shorter.
    pub indices: IndexTensor,
    /// For each list, how many stay.
    pub counts: IndexTensor,
}

/// The `indices` of [`KeptBoxes`], for boxes `[images, len, 4]` and scores whose first axis is `images`.
fn kept(
    op: Operation,
    [images, len]: [usize; 2],
    [boxes, scores]: [&Tensor; 2],
    classes: Option<&IndexTensor>,
    &NmsOptions { iou_threshold, score_threshold, max_boxes }: &NmsOptions,
) -> Result<IndexTensor> {
    op.expect_indexable("boxes", len, "boxes")?;
    op.expect_within("iou_threshold", iou_threshold, 0.0..=1.0)?;
    op.require(!score_threshold.is_some_and(f32::is_nan), "score_threshold", "a number", f32::NAN)?;
    let cap = max_boxes.map_or(len, |most| most.min(len));
    let shape = [&scores.shape()[..scores.rank() - 1], &[cap]].concat();
    let inputs =
        [boxes.storage(), scores.storage()].into_iter().chain(classes.map(IndexTensor::storage));
    op.untracked().run(&shape, &Vec::from_iter(inputs.map(Some)), |_| {
        Ok(Plan::Suppress(Suppress {
            images,
            lists_per_image: scores.len() / (images * len),
            len,
            cap,
            iou_threshold,
            score_threshold,
            by_class: classes.is_some(),
        }))
    })
}

pub fn suppress(
    op: Operation,
    boxes: &Tensor,
    scores: &Tensor,
    options: &NmsOptions,
) -> Result<IndexTensor> {
    let [len, _] = op.dims("boxes", boxes, "[n, 4]")?;
    op.expect_shape("boxes", boxes, &[len, 4])?;
    op.expect_shape("scores", scores, &[len])?;
    let mut indices = kept(op, [1, len], [boxes, scores], None, options)?.try_into_vec()?;
    indices.truncate(indices.partition_point(|&index| index >= 0));
    IndexTensor::from_vec([indices.len()], indices)
}

pub fn batched(
    op: Operation,
    boxes: &Tensor,
    scores: &Tensor,
    classes: Option<&IndexTensor>,
    options: &NmsOptions,
) -> Result<KeptBoxes> {
    let [images, len, _] = op.dims("boxes", boxes, "[N, n, 4]")?;
    op.expect_shape("boxes", boxes, &[images, len, 4])?;
    if !matches!(*scores.shape(), [first, last] | [first, _, last] if [first, last] == [images, len])
    {
        let expected = format_args!("shape [{images}, {len}] or [{images}, classes, {len}]");
        return Err(op.wrong_shape("scores", expected, scores.shape()));
    }
    classes.map_or(Ok(()), |classes| op.expect_shape("classes", classes, &[images, len]))?;
    let indices = kept(op, [images, len], [boxes, scores], classes, options)?;
    let last = indices.rank() - 1;
    let count = Expr::from(-1).int_less(&indices).reduce(ReduceOp::IntSum);
    let counts =
        op.along::<i32>(indices.shape(), &[last], &count)?.reshape(&indices.shape()[..last])?;
    Ok(KeptBoxes { indices, counts })
}

pub fn take_kept<T: Element>(
    op: Operation,
    values: &TypedTensor<T>,
    indices: &IndexTensor,
) -> Result<TypedTensor<T>> {
    let &[images, len, ref rest @ ..] = values.shape() else {
        return Err(op.wrong_shape("values", "rank 2 or more, [N, n, …]", values.shape()));
    };
    if indices.shape().first() != Some(&images) {
        return Err(op.wrong_shape(
            "indices",
            format_args!("shape [{images}, …]"),
            indices.shape(),
        ));
    }
    op.expect_indexable("values", len, "boxes")?;
    let passed =
        checked(op, "indices", indices, Rule::Whole { first: -1, count: len + 1, float: false })?;
    let table = Table {
        rows: indices.shape()[1..].iter().product(),
        per_outer: true,
        ..Table::copying(passed)
    };
    table.gather(
        op,
        values,
        [images, len, rest.iter().product()],
        &[indices.shape(), rest].concat(),
    )
}
