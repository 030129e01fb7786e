//! Where regions of a frame lie in the result, and the taps that resize them.
//!
//! A region may be a pipeline's input, so all of this is formulas. They follow OpenCV's steps in `f64` and
//! `f32`, since its rounding decides which pixel is the nearest.

use super::options::{FrameOptions, Interpolation, Mapping};
use crate::error::Result;
use crate::ops::table::checked;
use crate::ops::{Expr, Operation, View};
use crate::plan::{Op, Rule, Sampling};
use crate::tensor::{IndexTensor, Tensor, TypedTensor};

pub struct Placement {
    frame: [usize; 2],
    size: [usize; 2],
    interpolation: Interpolation,
    is_letterbox: bool,
    /// `[images, 2, 2]`: the start and the length, along each axis.
    regions: IndexTensor,
    /// `[images, 2]`: the length that the region has in the result.
    content: IndexTensor,
}

/// An `f64` formula's value, rounded to `f32`.
fn single(value: Expr) -> Expr {
    Expr::apply(Op::FromHalf, [Expr::apply(Op::ToHalf, [value])])
}

/// Reading these makes a formula's lanes `f64`.
fn doubles(sides: [usize; 2]) -> Result<TypedTensor<f64>> {
    TypedTensor::from_vec([2], sides.map(|side| side as f64).into())
}

impl Placement {
    pub fn new(op: Operation, frame: [usize; 2], options: &FrameOptions) -> Result<Self> {
        let &FrameOptions { size, interpolation, mapping, regions, replicate_border, .. } = options;
        op.require(!replicate_border, "replicate_border", "false, but for a warp", true)?;
        let whole = IndexTensor::from_vec([4], vec![0, 0, frame[0] as i32, frame[1] as i32])?;
        let regions = regions.unwrap_or(&whole);
        let (&[4] | &[_, 4]) = regions.shape() else {
            return Err(op.wrong_shape("regions", "shape [4] or [n, 4]", regions.shape()));
        };
        let images = regions.len() / 4;
        let regions = regions.reshape([images, 2, 2])?;
        let field =
            |field, axis| Expr::from(View::from(&regions).at(1, field).narrowed(1, axis, 1));
        let strays = |axis: usize| {
            let (start, len) = (field(0, axis), field(1, axis));
            start.int_less(0)
                | len.int_less(1)
                | Expr::from(frame[axis] as i32).int_sub(start).int_less(len)
        };
        let flags: IndexTensor = op.map(&[images, 1], &(strays(0) | strays(1)))?;
        let rule = Rule::Unflagged("rectangles that lie within the frame, and are not empty");
        let flags: IndexTensor = checked(op, "regions", &flags, rule)?;

        let is_letterbox = matches!(mapping, Mapping::Letterbox);
        let sides = Expr::from(&doubles(size)?);
        let content = if is_letterbox {
            let [down, across] =
                [0, 1].map(|axis| Expr::from(size[axis] as f32) / field(1, axis).to_float());
            let len = Expr::from(View::from(&regions).at(1, 1)).to_float();
            (len * down.minimum(across)).round().clamp(1.0, sides)
        } else {
            sides
        };
        // The check's result is read, so that a pipeline keeps it.
        let content = op.map(&[images, 2], &(content.to_int() | &flags))?;
        Ok(Self { frame, size, interpolation, is_letterbox, regions, content })
    }

    /// The table of a [`Resample`](crate::plan::Resample).
    pub fn taps(&self, op: Operation) -> Result<(Sampling, IndexTensor)> {
        let images = self.content.shape()[0];
        let shape = [images, 2, Sampling::TAP_FIELDS, self.size[0].max(self.size[1])];
        let regions = View::shaped(&self.regions, &[images, 2, 2, 1, 1]);
        let contents = View::shaped(&self.content, &[images, 2, 1, 1]);
        let [start, len] = &[0, 1].map(|field| Expr::from(regions.clone().at(1, field)).to_float());
        let content = &Expr::from(contents.clone()).to_float();
        let margin =
            ((Expr::from(View::shaped(&doubles(self.size)?, &[2, 1, 1])) - content) * 0.5).floor();
        let place = &(Expr::position(&shape, &[(3, 1)]).to_float() - margin);
        let growth = &(content / len);
        let scale = &growth.reciprocal();
        let end = &(len - 1.0);
        let under_corner = &(place * scale).floor();
        let centre = (place + 0.5) * scale - 0.5;
        let is_at_edge = |first: &Expr| first.less(0.0) | end.less_equal(first);
        let zero = || Expr::from(0.0);
        let (sampling, fields) = match self.interpolation {
            Interpolation::Nearest => (
                Sampling::Nearest,
                [under_corner.clone(), under_corner.clone(), 1.0.into(), zero(), zero()],
            ),
            Interpolation::Linear => {
                let centre = single(centre);
                let first = centre.floor();
                // OpenCV weighs a top or bottom row twice, which rounds otherwise than once.
                let is_alone = is_at_edge(&first) & Expr::position(&shape, &[(1, 1)]);
                let share = is_alone.select(0.0, single(centre - &first));
                let [head, tail] = [single(share.complement()), share]
                    .map(|share| (share * (1 << Sampling::BITS) as f32).round());
                (Sampling::Linear, [first.clone(), first + 1.0, head, tail, zero()])
            }
            Interpolation::LinearExact => {
                let first = centre.floor();
                let tail = (is_at_edge(&first).select(0.0, centre - &first) * 256.0).round();
                (
                    Sampling::LinearExact,
                    [first.clone(), first + 1.0, Expr::from(256.0) - &tail, tail, zero()],
                )
            }
            Interpolation::Area => {
                // In units that make each edge a whole number.
                let from = place * len;
                let to = &from + len;
                let first = (&from / content).floor();
                let last = ((&to - 1.0) / content).floor();
                let head = ((&first + 1.0) * content).minimum(&to) - from;
                let tail = first.less(&last).select(to - &last * content, 0.0);
                let shrunk = [first, last, head, tail, content.clone()];
                // If either axis grows, OpenCV takes two taps along both.
                let beyond = single(place + 1.0 - (under_corner + 1.0) * growth);
                let is_alone = beyond.less_equal(0.0) | end.less_equal(under_corner);
                let tail = (is_alone.select(0.0, &beyond - beyond.floor()) * len).round();
                let grown = [under_corner.clone(), under_corner + 1.0, len - &tail, tail, zero()];
                let [down, across] = [0, 1].map(|axis| {
                    Expr::from(regions.clone().at(1, 1).narrowed(1, axis, 1))
                        .int_less(contents.clone().narrowed(1, axis, 1))
                });
                let grows = down | across;
                let fields =
                    std::array::from_fn(|field| grows.select(&grown[field], &shrunk[field]));
                (Sampling::Area { most_taps: self.most_area_taps() }, fields)
            }
        };
        let [first, last, head, tail, between] = fields;
        let [first, last] = [first, last].map(|tap| tap.clamp(0.0, end) + start);
        let first = (place.less(0.0) | content.less_equal(place)).select(-1.0, first);
        let field = Expr::position(&shape, &[(2, 1)]);
        let chosen = (0..)
            .zip([first, last, head, tail])
            .fold(between, |other, (number, value): (i32, _)| {
                field.int_equal(number).select(value, other)
            });
        Ok((sampling, op.map(&shape, &chosen.to_int())?))
    }

    /// Under any pixel, for any region.
    fn most_area_taps(&self) -> usize {
        let ratios = [0, 1].map(|axis| self.frame[axis].div_ceil(self.size[axis]));
        // A letterbox's shorter side is rounded, by up to a third of itself.
        let ratios = if self.is_letterbox {
            [(3 * ratios[0].max(ratios[1])).div_ceil(2); 2]
        } else {
            ratios
        };
        (0..2).map(|axis| (ratios[axis] + 2).min(self.frame[axis])).product()
    }

    pub fn boxes_in_frame(&self, op: Operation, boxes: &Tensor) -> Result<Tensor> {
        let images = self.content.shape()[0];
        let count = match *boxes.shape() {
            [count, 4] if images == 1 => count,
            [found, count, 4] if found == images => count,
            _ => {
                return Err(op.wrong_shape(
                    "boxes",
                    format_args!("shape [{images}, n, 4]"),
                    boxes.shape(),
                ));
            }
        };
        // A corner has x first, and a region has its rows first.
        let by_axis = |view: View| Expr::from(view.reversed(3)).to_float();
        let regions = View::shaped(&self.regions, &[images, 2, 1, 1, 2]);
        let [start, len] = &[0, 1].map(|field| by_axis(regions.clone().at(1, field)));
        let content = &by_axis(View::shaped(&self.content, &[images, 1, 1, 2]));
        let sides = Tensor::from_vec([2], vec![self.size[1] as f32, self.size[0] as f32])?;
        let margin = ((Expr::from(&sides) - content) * 0.5).floor();
        let shape = [images, count, 2, 2];
        let moved = (Expr::from(View::shaped(boxes, &shape)) - margin).fma(len / content, start);
        op.map::<f32>(&shape, &moved.clamp(start, start + len))?.reshape(boxes.shape())
    }
}
