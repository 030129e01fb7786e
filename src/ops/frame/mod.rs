//! From a camera's frame to a network's input, and from the network's boxes back to the frame.

mod format;
mod options;
mod planes;
mod resize;
mod warp;

pub use format::{ColorSpace, PixelFormat};
pub use options::{FrameOptions, Interpolation, Mapping};
pub use planes::{Frame, FrameBytes};

use super::pixels::normalized;
use super::{Expr, Operation};
use crate::error::Result;
use crate::plan::{Plan, Resample};
use crate::tensor::{ByteTensor, Element, Tensor, TypedTensor};
use resize::Placement;

fn expect_sides(op: Operation, argument: &'static str, sides: [usize; 2]) -> Result<()> {
    let fit = sides.iter().all(|side| (1..=Resample::LONGEST_SIDE).contains(side));
    let expected = format_args!("a height and a width of 1 to {}", Resample::LONGEST_SIDE);
    op.require(fit, argument, expected, format_args!("{sides:?}"))
}

/// `floats` has each level's value, if the result is not the levels.
fn resampled<T: Element>(
    op: Operation,
    frame: &Frame,
    options: &FrameOptions,
    floats: Option<&Tensor>,
) -> Result<TypedTensor<T>> {
    let &FrameOptions { size, format, fill, .. } = options;
    expect_sides(op, "size", size)?;
    let channels = format.output_channels(op)?;
    op.expect_room::<T>(&[size[0], size[1], channels])?;
    let (sampling, table) = match options.mapping {
        Mapping::Warp(matrices) => warp::points(op, frame.size(), options, matrices, false)?,
        Mapping::InverseWarp(matrices) => warp::points(op, frame.size(), options, matrices, true)?,
        _ => Placement::new(op, frame.size(), options)?.taps(op)?,
    };
    let images = table.shape()[0];
    let (sources, conversion) = frame.format().converted_to(format, frame.yuv());
    frame.with_channels(&sources, |planes, sources| {
        let inputs = planes.iter().map(ByteTensor::storage).chain([table.storage()]);
        let inputs: Vec<_> = inputs.chain(floats.map(Tensor::storage)).map(Some).collect();
        op.run(&[images, size[0], size[1], channels], &inputs, |_| {
            Ok(Plan::Resample(Box::new(Resample {
                frame: frame.size(),
                channels: sources,
                conversion,
                sampling,
                images,
                size,
                fill,
                normalises: floats.is_some(),
            })))
        })
    })
}

pub fn convert(op: Operation, frame: &Frame, format: PixelFormat) -> Result<ByteTensor> {
    let [height, width] = frame.size();
    let options =
        FrameOptions::new(height, width).format(format).interpolation(Interpolation::Nearest);
    let pixels: ByteTensor = resampled(op, frame, &options, None)?;
    pixels.reshape(&pixels.shape()[1..])
}

pub fn resample(op: Operation, frame: &Frame, options: &FrameOptions) -> Result<ByteTensor> {
    resampled(op, frame, options, None)
}

pub fn preprocess(
    op: Operation,
    frame: &Frame,
    options: &FrameOptions,
    mean: &[f32],
    std: &[f32],
) -> Result<Tensor> {
    let shape = [options.format.output_channels(op)?, 256];
    let floats = normalized(op, Expr::position(&shape, &[(1, 1)]), &[shape[0], 1], mean, std)?;
    resampled(op, frame, options, Some(&op.map(&shape, &floats)?))
}

pub fn boxes_in_frame(
    op: Operation,
    boxes: &Tensor,
    frame_size: [usize; 2],
    options: &FrameOptions,
) -> Result<Tensor> {
    let is_warp = matches!(options.mapping, Mapping::Warp(_) | Mapping::InverseWarp(_));
    op.require(!is_warp, "mapping", "one that keeps boxes upright", "a warp")?;
    expect_sides(op, "frame_size", frame_size)?;
    expect_sides(op, "size", options.size)?;
    Placement::new(op, frame_size, options)?.boxes_in_frame(op, boxes)
}
