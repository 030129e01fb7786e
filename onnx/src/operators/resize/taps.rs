//! Which pixels a resize reads, worked out on the host. This serves the types that `f32` does not hold,
//! and the coordinates that the kernel does not have.

use samebits::{CoordinateMode, InterpolateMode, InterpolateOptions, NearestRounding};

use crate::data_type::DataType::{Float64, Int32};
use crate::limits;
use crate::term::Term;

/// The resize of one axis.
#[derive(Clone, Copy)]
pub struct AxisResize {
    pub input: usize,
    pub output: usize,
    pub scale: f64,
    pub region: [f64; 2],
    /// Whether the model gives the scale, and not the size.
    pub is_by_scale: bool,
}

impl AxisResize {
    pub fn is_identity(&self) -> bool {
        (self.output, self.scale, self.region) == (self.input, 1.0, [0.0, 1.0])
    }
}

pub struct Sampling {
    pub options: InterpolateOptions,
    /// `tf_half_pixel_for_nn`: half a pixel further on.
    pub is_shifted: bool,
    /// Before opset 11, ONNX Runtime's nearest pixel is the one after when it shrinks an axis.
    pub shrinks_upwards: bool,
}

impl Sampling {
    /// Where output `index` lies in the input. `rounded` follows each operation.
    fn coordinate(&self, resize: &AxisResize, index: usize, rounded: fn(f64) -> f64) -> f64 {
        let [input, output, index] =
            [resize.input, resize.output, index].map(|number| number as f64);
        // A ratio of sizes divides last, so that ties are exact.
        let is_ratio = !resize.is_by_scale && resize.scale == output / input;
        let unscaled =
            |at: f64| rounded(if is_ratio { at * input / output } else { at / resize.scale });
        let [first, last] = resize.region;
        match self.options.coordinates {
            _ if self.is_shifted => unscaled(index + 0.5),
            None if output == 1.0 => (first + last) * (input - 1.0) / 2.0,
            None => first * (input - 1.0) + index * (last - first) * (input - 1.0) / (output - 1.0),
            Some(CoordinateMode::AlignCorners | CoordinateMode::PytorchHalfPixel)
                if output == 1.0 =>
            {
                0.0
            }
            Some(CoordinateMode::AlignCorners) => index * (input - 1.0) / (output - 1.0),
            Some(CoordinateMode::Asymmetric) => unscaled(index),
            Some(CoordinateMode::HalfPixelSymmetric) => {
                let offset =
                    input / 2.0 * rounded(1.0 - rounded(output / rounded(resize.scale * input)));
                rounded(rounded(offset + unscaled(index + 0.5)) - 0.5)
            }
            Some(_) => rounded(unscaled(index + 0.5) - 0.5),
        }
    }

    /// A given scale is an `f32`, and so is the arithmetic, as in ONNX Runtime and PyTorch: 3 over a
    /// scale of a third is then 9, and not just under it.
    pub fn nearest(&self, resize: &AxisResize, index: usize) -> i32 {
        let at = self.coordinate(
            resize,
            index,
            if resize.is_by_scale { |value| f64::from(value as f32) } else { |value| value },
        );
        let pixel = match self.options.rounding.unwrap_or(NearestRounding::Floor) {
            _ if self.shrinks_upwards && resize.scale < 1.0 => at.ceil(),
            NearestRounding::Floor => at.floor(),
            NearestRounding::Ceil => at.ceil(),
            NearestRounding::RoundPreferCeil => (at + 0.5).floor(),
            _ => (at - 0.5).ceil(),
        };
        (pixel as i32).clamp(0, resize.input as i32 - 1)
    }

    fn weight(&self, distance: f64) -> f64 {
        let a = self.options.cubic_coefficient.unwrap_or(-0.75);
        match distance {
            _ if self.options.mode == InterpolateMode::Linear => (1.0 - distance).max(0.0),
            ..=1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
            ..2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
            _ => 0.0,
        }
    }

    /// A linear or cubic resize of one axis: the sum over each output's taps, with weights that add up to 1.
    pub fn blend<'a>(&self, x: Term<'a>, axis: usize, resize: &AxisResize) -> Term<'a> {
        let squeeze = if self.options.antialias { resize.scale.min(1.0) } else { 1.0 };
        let radius = if self.options.mode == InterpolateMode::Linear { 1.0 } else { 2.0 } / squeeze;
        x.compose(|shape| {
            let taps = 2 * limits::HOST_LIST.check(radius.ceil() as u128)?;
            let tap = |entry: usize| {
                let at = self.coordinate(resize, entry / taps, |value| value);
                let pixel = at.floor() + 1.0 - (taps / 2) as f64 + (entry % taps) as f64;
                let is_excluded = self.options.exclude_outside == Some(true)
                    && !(0.0..resize.input as f64).contains(&pixel);
                (
                    (pixel as i32).clamp(0, resize.input as i32 - 1),
                    if is_excluded { 0.0 } else { self.weight((pixel - at).abs() * squeeze) },
                )
            };
            let table = [resize.output, taps];
            let weights = x.terms.table(&table, Float64, |entry| tap(entry).1);
            let weights = (weights / weights.sum(&[1]))
                .cast(x.data_type())
                .with_trailing(shape.len() - 1 - axis);
            let products =
                x.take(axis, x.terms.table(&table, Int32, |entry| tap(entry).0)) * weights;
            Ok(weights.equal(0.0).select(0.0, products).sum(&[axis + 1]).squeeze(&[axis + 1]))
        })
    }
}
