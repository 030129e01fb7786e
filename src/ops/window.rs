//! Options for sliding windows, and the geometry that they give.

use std::fmt;

use smallvec::SmallVec;

use super::Operation;
use crate::error::Result;
use crate::plan::WindowAxis;
use crate::tensor::Shape;

/// The longest padded axis, and the largest stride or dilation: coordinates fit a GPU's integers.
pub(super) const LIMIT: usize = (1 << 30) - 1;

/// A number for each spatial axis, outermost first, or one number for all of them.
///
/// Options take `impl Into<PerAxis>`, so write `2` or `[2, 1]`.
#[derive(Clone, PartialEq, Eq)]
pub struct PerAxis(Numbers);

#[derive(Clone, PartialEq, Eq)]
enum Numbers {
    All(usize),
    Each(SmallVec<[usize; 3]>),
}

impl From<usize> for PerAxis {
    fn from(number: usize) -> Self {
        Self(Numbers::All(number))
    }
}

impl From<&[usize]> for PerAxis {
    fn from(numbers: &[usize]) -> Self {
        Self(Numbers::Each(numbers.into()))
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(numbers: [usize; N]) -> Self {
        numbers[..].into()
    }
}

impl fmt::Debug for PerAxis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Numbers::All(number) => number.fmt(f),
            Numbers::Each(numbers) => numbers.fmt(f),
        }
    }
}

impl PerAxis {
    /// The numbers for `rank` axes, none under `least`.
    pub(super) fn resolve(
        &self,
        op: Operation,
        option: &'static str,
        rank: usize,
        least: usize,
    ) -> Result<Shape> {
        let numbers = match &self.0 {
            Numbers::All(number) => Shape::from_elem(*number, rank),
            Numbers::Each(numbers) => Shape::from(&numbers[..]),
        };
        let found = format_args!("{self:?}");
        op.require(
            numbers.len() == rank,
            option,
            format_args!("a number for each of {rank} spatial axes"),
            found,
        )?;
        let in_range = numbers.iter().all(|number| (least..=LIMIT).contains(number));
        op.require(in_range, option, format_args!("at least {least} and at most {LIMIT}"), found)?;
        Ok(numbers)
    }
}

/// What lies around the input of a convolution or a pool.
///
/// Options take `impl Into<Padding>`, so `1` or `[1, 2]` pads both sides of each axis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("pads", "auto_pad"))]
pub enum Padding {
    /// So many places on each side.
    Explicit {
        /// At the start of each axis.
        before: PerAxis,
        /// At the end of each axis.
        after: PerAxis,
    },
    /// Enough for `ceil(input / stride)` outputs, with an odd place at the end.
    SameUpper,
    /// Enough for `ceil(input / stride)` outputs, with an odd place at the start.
    SameLower,
}

impl Padding {
    /// `(before, after)` for each spatial axis.
    pub fn sides(sides: &[(usize, usize)]) -> Self {
        let (before, after) = sides.iter().copied().unzip();
        Self::Explicit {
            before: PerAxis(Numbers::Each(before)),
            after: PerAxis(Numbers::Each(after)),
        }
    }
}

impl Default for Padding {
    fn default() -> Self {
        0.into()
    }
}

impl<T: Into<PerAxis>> From<T> for Padding {
    fn from(both: T) -> Self {
        let before = both.into();
        Self::Explicit { after: before.clone(), before }
    }
}

/// A window's options, not yet checked.
#[derive(Clone, Copy)]
pub(super) struct Sliding<'a> {
    pub kernel: &'a [usize],
    pub stride: &'a PerAxis,
    pub dilation: &'a PerAxis,
    pub padding: &'a Padding,
    pub ceil_mode: bool,
}

/// A window over one to three axes. Those that it lacks come first, and have length 1.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub axes: [WindowAxis; 3],
    /// The padding at the end of each axis.
    pub after: [usize; 3],
    pub rank: usize,
}

/// `[images, spatial…, channels]`
pub(super) fn image_shape(images: usize, spatial: &[usize], channels: usize) -> Shape {
    [images].into_iter().chain(spatial.iter().copied()).chain([channels]).collect()
}

impl Window {
    /// `[images, output…, channels]`
    pub fn output_shape(&self, images: usize, channels: usize) -> Shape {
        image_shape(images, &self.axes.map(|axis| axis.output)[3 - self.rank..], channels)
    }
}

/// The images, spatial axes and channels of a channels-last shape.
pub(super) fn split_images<'a>(
    op: Operation,
    argument: &'static str,
    shape: &'a [usize],
) -> Result<(usize, &'a [usize], usize)> {
    crate::tensor::element_count(op.name, shape)?;
    match *shape {
        [images, ref spatial @ .., channels] if (1..=3).contains(&spatial.len()) => {
            if spatial.iter().all(|len| (1..=LIMIT).contains(len)) {
                return Ok((images, spatial, channels));
            }
            Err(op.wrong_shape(
                argument,
                format_args!("spatial axes of at least 1 and at most {LIMIT}"),
                shape,
            ))
        }
        _ => Err(op.wrong_shape(argument, "rank 3 to 5, [N, spatial…, C]", shape)),
    }
}

/// The length that a window spans.
fn extent(kernel: usize, dilation: usize) -> usize {
    (kernel - 1).saturating_mul(dilation).saturating_add(1)
}

impl Sliding<'_> {
    /// The window over an input with these spatial axes.
    pub fn over(self, op: Operation, input: &[usize]) -> Result<Window> {
        let rank = input.len();
        let [kernel, stride, dilation] = self.resolve(op, rank)?;
        let mut window = Window { axes: [WindowAxis::UNIT; 3], after: [0; 3], rank };
        for (axis, &len) in input.iter().enumerate() {
            let kernel = kernel[axis];
            let stride = stride[axis];
            let dilation = dilation[axis];
            let extent = extent(kernel, dilation);
            let same = ((len - 1) / stride * stride).saturating_add(extent).saturating_sub(len);
            let (before, after) = self.sides(op, rank, axis, same)?;
            let padded = len.saturating_add(before).saturating_add(after);
            let expected = format_args!("a padded axis of at most {LIMIT}");
            op.require(padded <= LIMIT, "padding", expected, padded)?;
            // In ceil mode a window may overhang by less than a stride.
            let reach = padded + if self.ceil_mode { stride - 1 } else { 0 };
            let expected =
                format_args!("a window within the padded length {padded} of spatial axis {axis}");
            op.require(
                extent <= reach,
                "kernel",
                expected,
                format_args!("one that spans {extent}"),
            )?;
            let mut output = (reach - extent) / stride + 1;
            if self.ceil_mode && (output - 1) * stride >= len + before {
                output -= 1;
            }
            let dilation = dilation as isize;
            let start = -(before as isize);
            window.axes[3 - rank + axis] =
                WindowAxis { input: len, output, kernel, stride, dilation, start };
            window.after[3 - rank + axis] = after;
        }
        Ok(window)
    }

    /// The window of a transposed convolution, whose input has these spatial axes and is the
    /// window's output.
    pub fn onto(self, op: Operation, output: &[usize], extra: &PerAxis) -> Result<Window> {
        let rank = output.len();
        let [kernel, stride, dilation] = self.resolve(op, rank)?;
        let extra = extra.resolve(op, "output_padding", rank, 0)?;
        let mut window = Window { axes: [WindowAxis::UNIT; 3], after: [0; 3], rank };
        for (axis, &len) in output.iter().enumerate() {
            let kernel = kernel[axis];
            let stride = stride[axis];
            let dilation = dilation[axis];
            let extra = extra[axis];
            let most = stride.max(dilation);
            let expected = format_args!("less than the larger of stride and dilation, {most}");
            op.require(extra < most, "output_padding", expected, extra)?;
            let full = (len - 1)
                .saturating_mul(stride)
                .saturating_add(extent(kernel, dilation))
                .saturating_add(extra);
            let expected = format_args!("a result axis of at most {LIMIT} before it is cropped");
            op.require(full <= LIMIT, "stride", expected, full)?;
            let same = len.saturating_mul(stride);
            let (before, after) = self.sides(op, rank, axis, full.saturating_sub(same))?;
            let input = match self.padding {
                Padding::Explicit { .. } => full.saturating_sub(before + after),
                _ => same,
            };
            let expected =
                format_args!("less in all than the length {full} of spatial axis {axis}");
            op.require(input > 0, "padding", expected, before + after)?;
            let dilation = dilation as isize;
            let start = -(before as isize);
            window.axes[3 - rank + axis] =
                WindowAxis { input, output: len, kernel, stride, dilation, start };
        }
        Ok(window)
    }

    /// Kernel, stride and dilation.
    fn resolve(self, op: Operation, rank: usize) -> Result<[Shape; 3]> {
        Ok([
            PerAxis::from(self.kernel).resolve(op, "kernel", rank, 1)?,
            self.stride.resolve(op, "stride", rank, 1)?,
            self.dilation.resolve(op, "dilation", rank, 1)?,
        ])
    }

    /// The padding before and after an axis. Same padding takes `same` places in all.
    fn sides(self, op: Operation, rank: usize, axis: usize, same: usize) -> Result<(usize, usize)> {
        Ok(match self.padding {
            Padding::Explicit { before, after } => (
                before.resolve(op, "padding", rank, 0)?[axis],
                after.resolve(op, "padding", rank, 0)?[axis],
            ),
            Padding::SameUpper => (same / 2, same.div_ceil(2)),
            Padding::SameLower => (same.div_ceil(2), same / 2),
        })
    }
}
