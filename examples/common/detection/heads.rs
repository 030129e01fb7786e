//! The forms in which detectors give their results, and each as boxes with a score and a class.

use anyhow::{Context, Result, bail};
use samebits::{Backend, IndexTensor, Tensor, TensorOps};
use samebits_onnx::{Model, Value};

/// The overlap above which Ultralytics drops a box.
const YOLO_OVERLAP: f32 = 0.7;

#[derive(Clone, Copy, PartialEq)]
pub enum Head {
    /// `[1, 4 + classes, n]`, `[1, n, 5 + classes]` or `[1, n, 6]`, in the input's pixels.
    Yolo,
    /// Logits `[1, n, classes + 1]`, whose last stands for no object, and boxes `[1, n, 4]` from 0 to 1.
    Detr,
}

pub struct Candidates {
    /// `[1, n, 4]`, as corners in the input's pixels.
    pub boxes: Tensor,
    /// `[1, n]`
    pub scores: Tensor,
    pub classes: IndexTensor,
    /// What suppression the model was made for.
    pub overlap: f32,
}

/// `range` of the last axis of `[1, n, fields]`.
fn fields(backend: &dyn Backend, rows: &Tensor, range: std::ops::Range<usize>) -> Result<Tensor> {
    Ok(backend.slice(rows, &[0, 0, range.start], &[1, rows.shape()[1], range.end], &[1; 3])?)
}

/// From centres and sizes.
fn corners(backend: &dyn Backend, rows: &Tensor) -> Result<Tensor> {
    let centres = fields(backend, rows, 0..2)?;
    let halves = backend.mul_scalar(&fields(backend, rows, 2..4)?, 0.5);
    Ok(backend
        .concatenate(&[&backend.sub(&centres, &halves)?, &backend.add(&centres, &halves)?], 2)?)
}

/// With each box's best class, whose scores lie along `axis`.
fn best_of(
    backend: &dyn Backend,
    boxes: Tensor,
    scores: &Tensor,
    axis: usize,
    overlap: f32,
) -> Result<Candidates> {
    let shape = [1, boxes.shape()[1]];
    let classes = backend.argmax(scores, axis)?.reshape(shape)?;
    Ok(Candidates {
        boxes,
        scores: backend.reduce_max(scores, &[axis])?.reshape(shape)?,
        classes,
        overlap,
    })
}

impl Head {
    pub fn of(model: &Model) -> Result<Self> {
        match model.outputs().len() {
            1 => Ok(Self::Yolo),
            2 => Ok(Self::Detr),
            count => {
                bail!("it has {count} outputs; expected YOLO's one, or DETR's logits and boxes")
            }
        }
    }

    /// `size` is the input's height and width.
    pub fn candidates(
        self,
        backend: &dyn Backend,
        outputs: &[Value],
        size: [usize; 2],
    ) -> Result<Candidates> {
        let floats: Option<Vec<_>> = outputs.iter().map(Value::as_float).collect();
        let floats = floats.context("an output is not of floats")?;
        let first = floats[0];
        match (self, first.shape(), floats[floats.len() - 1].shape()) {
            // From YOLOv8 on, with a column for each box.
            (Self::Yolo, &[1, rows @ (5..), count], _) if count > rows => {
                let boxes = backend.permute(
                    &backend.slice(first, &[0; 3], &[1, 4, count], &[1; 3])?,
                    &[0, 2, 1],
                )?;
                let scores = backend.slice(first, &[0, 4, 0], &[1, rows, count], &[1; 3])?;
                best_of(backend, corners(backend, &boxes)?, &scores, 1, YOLO_OVERLAP)
            }
            // YOLOv10 and YOLO26 choose their few boxes themselves: corners, a score and a class.
            (Self::Yolo, &[1, count @ ..=1000, 6], _) => Ok(Candidates {
                boxes: fields(backend, first, 0..4)?,
                scores: fields(backend, first, 4..5)?.reshape([1, count])?,
                classes: backend.cast(&fields(backend, first, 5..6)?.reshape([1, count])?),
                overlap: 1.0,
            }),
            // YOLOv5 and YOLOv7, with the chance of any object before those of the classes.
            (Self::Yolo, &[1, _, columns @ (6..)], _) => {
                let scores = backend
                    .mul(&fields(backend, first, 5..columns)?, &fields(backend, first, 4..5)?)?;
                best_of(backend, corners(backend, first)?, &scores, 2, YOLO_OVERLAP)
            }
            (Self::Detr, &[1, count, columns @ (2..)], &[1, boxes, 4]) if boxes == count => {
                let scores = fields(backend, &backend.softmax(first, 2)?, 0..columns - 1)?;
                let sides = Tensor::from_vec([4], [size[1] as f32, size[0] as f32].repeat(2))?;
                best_of(
                    backend,
                    backend.mul(&corners(backend, floats[1])?, &sides)?,
                    &scores,
                    2,
                    1.0,
                )
            }
            _ => {
                let shapes: Vec<_> = floats.iter().map(|output| output.shape()).collect();
                bail!("its outputs have the shapes {shapes:?}, which are neither YOLO's nor DETR's")
            }
        }
    }
}
