//! Resizing, an axis at a time.

use smallvec::SmallVec;

use super::{CoordinateMode, InterpolateMode, InterpolateOptions, NearestRounding};
use crate::error::Result;
use crate::ops::filter::{LONGEST_SIDE, ResizeFilter, cubic};
use crate::ops::table::{Table, Taps};
use crate::ops::window::{image_shape, split_images};
use crate::ops::{Expr, Operation};
use crate::tensor::{IndexTensor, Shape, Tensor, element_count};

/// From this many channels, a nearest resize is cheaper on the pixels' indices than on the pixels.
const WIDE_PIXEL: usize = 16;

/// The resize of one axis.
#[derive(Clone, Copy)]
struct Pass<'a> {
    options: &'a InterpolateOptions,
    axis: usize,
    input: usize,
    output: usize,
    /// The input's pixels for each of the output's. As a fraction it leaves whole coordinates exact.
    step: (f64, f64),
}

impl InterpolateOptions {
    fn filter(&self) -> Option<ResizeFilter> {
        match self.mode {
            InterpolateMode::Nearest | InterpolateMode::NearestExact => None,
            InterpolateMode::Linear => Some(ResizeFilter::Bilinear),
            InterpolateMode::Cubic => Some(ResizeFilter::Bicubic),
            InterpolateMode::Lanczos3 => Some(ResizeFilter::Lanczos3),
        }
    }

    /// The passes in their order, and the result's shape. `argument` names `shape`.
    fn passes(
        &self,
        op: Operation,
        argument: &'static str,
        shape: &[usize],
    ) -> Result<(SmallVec<[Pass<'_>; 3]>, Shape)> {
        let (_, spatial, _) = split_images(op, argument, shape)?;
        let rank = spatial.len();
        let size = self.size.as_ref().map(|size| size.resolve(op, "size", rank, 1)).transpose()?;
        let expected = format_args!("one number, or one for each of {rank} spatial axes");
        let usable =
            [1, rank].contains(&self.scale.len()) || (self.scale.is_empty() && size.is_some());
        op.require(usable, "scale", expected, format_args!("{:?}", self.scale))?;
        self.scale.iter().try_for_each(|&scale| op.expect_positive("scale", scale))?;
        self.cubic_coefficient.map_or(Ok(()), |a| op.expect_within("cubic_coefficient", a, ..))?;
        let expected = format_args!("false in mode {:?}", self.mode);
        op.require(!self.antialias || self.filter().is_some(), "antialias", expected, true)?;
        let expected = format_args!("two ends for each of {rank} spatial axes");
        op.require([0, rank].contains(&self.region.len()), "region", expected, self.region.len())?;
        self.region.iter().flatten().try_for_each(|&end| op.expect_within("region", end, ..))?;

        let mut passes = SmallVec::<[Pass; 3]>::new();
        let mut result = Shape::from(shape);
        for (axis, &input) in spatial.iter().enumerate() {
            let scale = self.scale.get(axis).or(self.scale.first()).copied();
            let scaled = || (input as f64 * scale.unwrap_or(1.0)) as usize;
            let output = size.as_ref().map_or_else(scaled, |size| size[axis]);
            let step = scale.map_or((input as f64, output as f64), |scale| (1.0, scale));
            let expected = format_args!("a side of 1 to {LONGEST_SIDE}");
            op.require(input <= LONGEST_SIDE, argument, expected, input)?;
            let fits = (1..=LONGEST_SIDE).contains(&output);
            match scale.filter(|_| size.is_none()) {
                Some(scale) => {
                    op.require(fits, "scale", expected, format_args!("{input} × {scale}"))?
                }
                None => op.require(fits, "size", expected, output)?,
            }
            let is_cropped = self.region.get(axis).is_some_and(|ends| *ends != [0.0, 1.0]);
            if (input, step.0) != (output, step.1) || is_cropped {
                // A scale that comes with a size only says where between two pixels the image ends.
                let expected = format_args!("one that takes {input} to about the size, {output}");
                let agrees = (input as f64 * step.1 / step.0 - output as f64).abs() <= 1.0;
                op.require(
                    agrees && step.0 / step.1 <= 2.0 * input as f64,
                    "scale",
                    expected,
                    step.1,
                )?;
                passes.push(Pass { options: self, axis: axis + 1, input, output, step });
            }
            result[axis + 1] = output;
        }
        element_count(op.name, &result)?;
        // Shrinking passes go first, so that no intermediate is larger than both the input and the
        // output. The innermost axis, whose pass is slowest, is resized where the tensor is
        // smallest.
        passes.sort_by_key(|pass| if pass.output < pass.input { pass.axis } else { 8 - pass.axis });
        Ok((passes, result))
    }
}

impl Pass<'_> {
    fn coordinate(&self, index: usize) -> f64 {
        let index = index as f64;
        let input = self.input as f64;
        let output = self.output as f64;
        if let Some(&[first, last]) = self.options.region.get(self.axis - 1) {
            let (index, steps) = if self.output == 1 { (1.0, 2.0) } else { (index, output - 1.0) };
            let distance = index * (last - first) * (input - 1.0) / steps;
            return (distance + first * (input - 1.0)).clamp(0.0, input - 1.0);
        }
        let scaled = |length: f64| length * self.step.0 / self.step.1;
        let default = match self.options.mode {
            InterpolateMode::Nearest => CoordinateMode::Asymmetric,
            _ => CoordinateMode::HalfPixel,
        };
        match self.options.coordinates.unwrap_or(default) {
            CoordinateMode::PytorchHalfPixel | CoordinateMode::AlignCorners if self.output == 1 => {
                0.0
            }
            CoordinateMode::HalfPixel | CoordinateMode::PytorchHalfPixel => {
                scaled(index + 0.5) - 0.5
            }
            CoordinateMode::HalfPixelSymmetric => {
                scaled(index + 0.5 - output / 2.0) + (input - 1.0) / 2.0
            }
            CoordinateMode::AlignCorners => index * (input - 1.0) / (output - 1.0),
            CoordinateMode::Asymmetric => scaled(index),
        }
    }

    fn within(&self, pixel: i64) -> usize {
        pixel.clamp(0, self.input as i64 - 1) as usize
    }

    fn nearest(&self, index: usize) -> usize {
        let default = match self.options.mode {
            InterpolateMode::Nearest => NearestRounding::Floor,
            _ => NearestRounding::RoundPreferCeil,
        };
        let at = self.coordinate(index);
        self.within(match self.options.rounding.unwrap_or(default) {
            NearestRounding::Floor => at.floor(),
            NearestRounding::Ceil => at.ceil(),
            NearestRounding::RoundPreferFloor => (at - 0.5).ceil(),
            NearestRounding::RoundPreferCeil => (at + 0.5).floor(),
        } as i64)
    }

    fn taps(&self) -> Result<Taps> {
        let InterpolateOptions { antialias, cubic_coefficient, exclude_outside, .. } =
            *self.options;
        let Some(filter) = self.options.filter() else {
            return Taps::new(self.output, 1, |index, taps| taps.push((self.nearest(index), 1.0)));
        };
        let a = cubic_coefficient.unwrap_or(if antialias { -0.5 } else { -0.75 });
        let weigh =
            |x| if filter == ResizeFilter::Bicubic { cubic(x, a) } else { filter.weight(x) };
        let exclude_outside =
            exclude_outside.unwrap_or(antialias || filter == ResizeFilter::Lanczos3);
        let stretch = if antialias { (self.step.0 / self.step.1).max(1.0) } else { 1.0 };
        let radius = filter.radius() * stretch;
        Taps::new(self.output, ((2.0 * radius) as usize + 2).min(self.input), |index, taps| {
            let centre = self.coordinate(index);
            for pixel in (centre - radius).floor() as i64 + 1..(centre + radius).ceil() as i64 {
                let source = self.within(pixel);
                let weight = weigh((pixel as f64 - centre) / stretch);
                match taps.last_mut() {
                    _ if exclude_outside && source as i64 != pixel => {}
                    Some(last) if last.0 == source => last.1 += weight,
                    _ => taps.push((source, weight)),
                }
            }
            let total: f64 = taps.iter().map(|tap| tap.1).sum();
            // Drops tiny weights that rounding leaves where the filter is zero: they would carry an
            // infinity into outputs that should not read it.
            taps.retain_mut(|tap| {
                tap.1 /= total;
                total != 0.0 && tap.1.abs() > 1e-14
            });
        })
    }

    /// Takes the pass's axis of `tensor` through `table`.
    fn apply(&self, op: Operation, tensor: &Tensor, table: &Table) -> Result<Tensor> {
        let mut shape = Shape::from(tensor.shape());
        let len = std::mem::replace(&mut shape[self.axis], table.rows);
        let [outer, inner] =
            [&shape[..self.axis], &shape[self.axis + 1..]].map(|axes| axes.iter().product());
        table.gather(op, tensor, [outer, len, inner], &shape)
    }
}

pub fn interpolate(op: Operation, input: &Tensor, options: &InterpolateOptions) -> Result<Tensor> {
    Ok(op.with_gradient(forward(op.untracked(), input, options)?, input, |_| {
        let shape = input.shape().to_vec();
        let options = options.clone();
        move |op, upstream| backward(op, upstream, &shape, &options)
    }))
}

fn forward(op: Operation, input: &Tensor, options: &InterpolateOptions) -> Result<Tensor> {
    let (passes, shape) = options.passes(op, "input", input.shape())?;
    op.expect_room::<f32>(&shape)?;
    let (images, spatial, channels) = split_images(op, "input", input.shape())?;
    let pixels: usize = spatial.iter().product();
    if options.filter().is_none()
        && channels >= WIDE_PIXEL
        && images > 0
        && pixels <= i32::MAX as usize
    {
        // The passes resize the pixels' numbers, and the pixels themselves are copied only once.
        let shape_of_one = image_shape(1, spatial, 1);
        let numbers = resize(op, &op.map(&shape_of_one, &Expr::index(&shape_of_one))?, &passes)?;
        let table =
            Table::copying(IndexTensor::from_storage(numbers.shape(), numbers.storage().clone()));
        return table.gather(op, input, [images, pixels, channels], &shape);
    }
    resize(op, input, &passes)
}

fn resize(op: Operation, input: &Tensor, passes: &[Pass]) -> Result<Tensor> {
    passes.iter().try_fold(input.reshape(input.shape())?, |tensor, pass| {
        pass.apply(op, &tensor, &pass.taps()?.into_table(pass.options.filter().is_none())?)
    })
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    input_shape: &[usize],
    options: &InterpolateOptions,
) -> Result<Tensor> {
    let (passes, shape) = options.passes(op, "input_shape", input_shape)?;
    op.expect_shape("upstream", upstream, &shape)?;
    op.expect_room::<f32>(input_shape)?;
    passes.iter().rev().try_fold(upstream.reshape(shape)?, |tensor, pass| {
        pass.apply(op, &tensor, &pass.taps()?.transposed(pass.input)?.into_table(false)?)
    })
}
