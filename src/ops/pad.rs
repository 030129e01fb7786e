//! Lengthening and cropping axes.

use super::table::{indices_from, take};
use super::{Operation, View};
use crate::error::Result;
use crate::plan::Layout;
use crate::tensor::{Element, Shape, TypedTensor, element_count};

/// What [`pad`](crate::TensorOps::pad) puts in the new places. The examples pad `a b c` by two.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode<T> {
    /// This value.
    Constant(T),
    /// `c b a b c b a`
    Reflect,
    /// `a a a b c c c`
    Edge,
    /// `b c a b c a b`
    Wrap,
}

/// The padding of one axis. A negative `low` or `high` crops.
///
/// ```
/// let both_ends = samebits::Pad::new(1, 2);
/// let dilated = samebits::Pad::default().interior(1);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pad {
    /// Places before the first element.
    pub low: isize,
    /// Places after the last element.
    pub high: isize,
    /// Places between neighbours, with [`PadMode::Constant`] only.
    pub interior: usize,
}

impl Pad {
    /// At the ends alone.
    pub fn new(low: isize, high: isize) -> Self {
        Self { low, high, interior: 0 }
    }

    /// With this many places between neighbours.
    #[must_use]
    pub fn interior(self, interior: usize) -> Self {
        Self { interior, ..self }
    }
}

/// One axis of the result, and the elements of the input that are left in it.
struct Padded {
    len: usize,
    /// The first that is left, and how many are.
    first: usize,
    count: usize,
    /// Where that first one goes, and the distance to the next.
    place: usize,
    step: usize,
}

impl Padded {
    fn new(op: Operation, axis: usize, len: usize, pad: Pad) -> Result<Self> {
        let len = len as i128;
        let low = pad.low as i128;
        let step = pad.interior as i128 + 1;
        let padded = low + ((len - 1) * step + 1).max(0) + pad.high as i128;
        let expected = format_args!("a length from 0 to {} for axis {axis}", isize::MAX);
        op.require((0..=isize::MAX as i128).contains(&padded), "padding", expected, padded)?;
        let before = |place: i128| (place - low + step - 1).div_euclid(step).clamp(0, len);
        let first = before(0);
        let count = before(padded) - before(0);
        let place = (low + first * step).clamp(0, padded);
        let [len, first, count, place, step] =
            [padded, first, count, place, step].map(|number| number as usize);
        Ok(Self { len, first, count, place, step })
    }
}

/// The axes of the result, and its shape.
fn padded_axes(op: Operation, input: &[usize], padding: &[Pad]) -> Result<(Vec<Padded>, Shape)> {
    op.expect_per_axis("padding", padding, input)?;
    let axes = input.iter().zip(padding).enumerate();
    let axes: Vec<Padded> =
        axes.map(|(axis, (&len, &pad))| Padded::new(op, axis, len, pad)).collect::<Result<_>>()?;
    let shape: Shape = axes.iter().map(|axis| axis.len).collect();
    element_count(op.name, &shape)?;
    Ok((axes, shape))
}

pub fn pad<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    padding: &[Pad],
    mode: PadMode<T>,
) -> Result<TypedTensor<T>> {
    if let PadMode::Constant(value) = mode {
        return pad_with(op, input, padding, &TypedTensor::scalar(value));
    }
    let (axes, shape) = padded_axes(op, input.shape(), padding)?;
    let is_empty = shape.contains(&0);
    for (axis, (padded, pad)) in axes.iter().zip(padding).enumerate() {
        op.require(pad.interior == 0, "padding", "no interior padding in this mode", pad.interior)?;
        let expected = format_args!("an element left along axis {axis} to repeat");
        op.require(padded.count > 0 || is_empty, "padding", expected, "none")?;
        op.expect_indexable("input", input.shape()[axis], "values along an axis")?;
    }
    if is_empty {
        return op.strided_copy(&shape, &[(input.into(), Layout::default())]);
    }
    op.expect_room::<T>(&shape)?;
    let mut changed =
        axes.iter().enumerate().filter(|&(axis, _)| padding[axis] != Pad::default()).rev();
    changed.try_fold(input.reshape(input.shape())?, |result, (axis, padded)| {
        if let Some(pieces) = as_pieces(&result, axis, padded, mode) {
            return op.join(pieces, axis);
        }
        let count = padded.count as isize;
        let period = (2 * padded.count as isize - 2).max(1);
        let source = |at: usize| {
            let at = at as isize - padded.place as isize;
            let kept = match mode {
                PadMode::Reflect => at.rem_euclid(period).min((-at).rem_euclid(period)),
                PadMode::Wrap => at.rem_euclid(count),
                _ => at.clamp(0, count - 1),
            };
            padded.first + kept as usize
        };
        take(op, &result, axis, &indices_from(padded.len, source)?)
    })
}

/// A long axis is copied in three runs, unless a margin repeats it more than once. A table of its places
/// would cost several times the copy.
fn as_pieces<T: Element>(
    input: &TypedTensor<T>,
    axis: usize,
    padded: &Padded,
    mode: PadMode<T>,
) -> Option<Vec<View>> {
    const LEAST_LEN: usize = 4096;
    let &Padded { len, first, count, place: before, .. } = padded;
    let after = len - before - count;
    let run = |start, len| View::from(input).narrowed(axis, first + start, len);
    let repeated = |start, times| {
        let mut shape = input.shape().to_vec();
        shape[axis] = times;
        run(start, 1).broadcast(&shape)
    };
    (count >= LEAST_LEN && before.max(after) < count).then(|| match mode {
        PadMode::Reflect => vec![
            run(1, before).reversed(axis),
            run(0, count),
            run(count - 1 - after, after).reversed(axis),
        ],
        PadMode::Wrap => vec![run(count - before, before), run(0, count), run(0, after)],
        _ => vec![repeated(0, before), run(0, count), repeated(count - 1, after)],
    })
}

/// `fill` is broadcast to the new places. It must not change along an axis that is padded.
pub(super) fn pad_with<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    padding: &[Pad],
    fill: &TypedTensor<T>,
) -> Result<TypedTensor<T>> {
    let (axes, shape) = padded_axes(op, input.shape(), padding)?;
    let fill = View::from(fill);
    let mut pieces = Vec::new();
    let mut kept = View::from(input);
    let mut to = Layout::contiguous(&shape);
    for (axis, &Padded { len, first, count, place, step }) in axes.iter().enumerate() {
        // The margins around what the axes before have left, or all of it if there are gaps.
        let margins = match count > 1 && step > 1 {
            true => [0..len, 0..0],
            false => [0..place, place + count..len],
        };
        for margin in margins.into_iter().filter(|margin| !margin.is_empty()) {
            let to = to.clone().sliced(axis, margin.start, margin.len(), 1);
            pieces.push((fill.clone().broadcast(&to.shape()), to));
        }
        kept = kept.narrowed(axis, first, count);
        to = to.sliced(axis, place, count, step as isize);
    }
    pieces.push((kept, to));
    op.strided_copy(&shape, &pieces)
}
