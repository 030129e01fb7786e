//! `RoiAlign` and `NonMaxSuppression`.

use samebits::{Backend, IndexTensor, NmsOptions, RoiAlignOptions, Tensor, TensorOps};

use super::Call;
use crate::array::Array;
use crate::attributes::Attributes;
use crate::error::{Result, invalid, require};
use crate::limits;

pub const ROI_ATTRIBUTES: &str =
    "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale";

/// Whether the host has to see the boxes.
pub fn reads_boxes(attributes: &Attributes) -> bool {
    matches!(attributes.int_or("sampling_ratio", 0), Ok(0))
        || matches!(attributes.text("mode"), Ok(Some(b"max")))
}

pub fn roi_align(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.images(0)?;
    let attributes = call.attributes;
    let bins =
        [attributes.count("output_height", Some(1))?, attributes.count("output_width", Some(1))?];
    let shifts = [("half_pixel", call.opset >= 16), ("output_half_pixel", false)];
    let options = RoiAlignOptions::new(bins)
        .spatial_scale(attributes.float_or("spatial_scale", 1.0)?)
        .sampling_ratio(attributes.count("sampling_ratio", Some(0))?)
        .aligned(attributes.choice("coordinate_transformation_mode", &shifts)?);
    let pixels = x.floats()?;
    let boxes = call.floats(1)?;
    let images = call.input(2)?.ints()?;
    // The averages are computed even in `max` mode, because that call validates every argument.
    let means = backend.roi_align(&pixels, &boxes, &images, &options)?;
    if attributes.choice("mode", &[("avg", true), ("max", false)])? || means.is_empty() {
        return Ok(x.with_data(means));
    }
    let regions = boxes.try_data()?.as_chunks().0.iter().zip(images.try_data()?);
    let maxima = regions
        .map(|(corners, &image)| max_pooled_box(backend, &pixels, image, corners, bins, &options));
    let maxima: Vec<_> = maxima.collect::<Result<_>>()?;
    Ok(x.with_data(backend.concatenate(&maxima.iter().collect::<Vec<_>>(), 0)?))
}

/// The two pixels on either side of each sample along one axis of a box, and their weights.
fn taps(ends: [f32; 2], bins: usize, side: usize, options: &RoiAlignOptions) -> Vec<(i32, f32)> {
    let [start, end] =
        ends.map(|end| end * options.spatial_scale - if options.aligned { 0.5 } else { 0.0 });
    let bin = if options.aligned { end - start } else { (end - start).max(1.0) } / bins as f32;
    let samples =
        if options.sampling_ratio > 0 { options.sampling_ratio } else { bin.ceil() as usize };
    let sample = |index: usize| {
        let at = start
            + (index / samples) as f32 * bin
            + ((index % samples) as f32 + 0.5) * bin / samples as f32;
        if !(-1.0..=side as f32).contains(&at) {
            return [(0, 0.0); 2];
        }
        let at = at.clamp(0.0, (side - 1) as f32);
        let low = at as i32;
        let fraction = at - at.floor();
        [(low, 1.0 - fraction), ((low + 1).min(side as i32 - 1), fraction)]
    };
    if samples == 0 { vec![(0, 0.0); bins] } else { (0..bins * samples).flat_map(sample).collect() }
}

/// ONNX's `max` mode: the largest weighted corner of any sample in each bin of one box.
fn max_pooled_box(
    backend: &dyn Backend,
    pixels: &Tensor,
    image: i32,
    corners: &[f32; 4],
    bins: [usize; 2],
    options: &RoiAlignOptions,
) -> Result<Tensor> {
    let [images, height, width, channels] = [0, 1, 2, 3].map(|axis| pixels.shape()[axis]);
    let down = taps([corners[1], corners[3]], bins[0], height, options);
    let across = taps([corners[0], corners[2]], bins[1], width, options);
    limits::ELEMENTS.check_shape(&[down.len(), across.len(), channels])?;
    let corner = |(row, a): (i32, f32), (column, b): (i32, f32)| {
        ((image * height as i32 + row) * width as i32 + column, a * b)
    };
    let (indices, weights): (Vec<_>, Vec<_>) =
        down.iter().flat_map(|&row| across.iter().map(move |&column| corner(row, column))).unzip();
    let shape = [1, bins[0], down.len() / bins[0], bins[1], across.len() / bins[1]];
    let rows = pixels.reshape([images * height * width, channels])?;
    let values = backend.index_select(&rows, 0, &IndexTensor::from_vec(shape, indices)?)?;
    let weights = Tensor::from_vec([&shape[..], &[1]].concat(), weights)?;
    Ok(backend.reduce_max(&backend.mul(&values, &weights)?, &[2, 4])?)
}

/// Boxes `[n, 4]` as their low corner and then their high one.
fn corners(call: &Call, boxes: &Tensor) -> Result<Tensor> {
    let backend = call.backend;
    let count = boxes.shape()[0];
    let first = backend.slice(boxes, &[0, 0], &[count, 2], &[1, 1])?;
    let second = backend.slice(boxes, &[0, 2], &[count, 4], &[1, 1])?;
    let (low, high) = match call.attributes.flag("center_point_box", false)? {
        true => (
            backend.sub(&first, &backend.mul_scalar(&second, 0.5))?,
            backend.add(&first, &backend.mul_scalar(&second, 0.5))?,
        ),
        false => (backend.minimum(&first, &second)?, backend.maximum(&first, &second)?),
    };
    Ok(backend.concatenate(&[&low, &high], 1)?)
}

pub fn suppress(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let boxes = call.floats(0)?;
    let scores = call.input(1)?;
    let refusal = || {
        invalid!(
            "boxes of shape {:?} do not suit scores of shape {:?}",
            boxes.shape(),
            scores.shape()
        )
    };
    let [images, classes, count] = scores.shape().try_into().map_err(|_| refusal())?;
    require!(boxes.shape() == [images, count, 4], "{}", refusal());
    let most = call.long(2)?.unwrap_or(0).max(0).try_into().unwrap_or(usize::MAX);
    let mut options = NmsOptions::new(call.float(3)?.unwrap_or(0.0)).max_boxes(most);
    options.score_threshold = call.float(4)?;
    let scores = scores.read_floats()?;
    let mut selected = Vec::new();
    for (image, scores) in scores.chunks((classes * count).max(1)).enumerate() {
        let own = backend.slice(&boxes, &[image, 0, 0], &[image + 1, count, 4], &[1; 3])?;
        let corners = corners(call, &own.reshape([count, 4])?)?;
        for (class, scores) in scores.chunks(count).enumerate() {
            let kept = backend.non_max_suppression(
                &corners,
                &Tensor::from_vec([count], scores.into())?,
                &options,
            )?;
            selected.extend(
                kept.try_data()?
                    .iter()
                    .flat_map(|&index| [image as i64, class as i64, index.into()]),
            );
        }
    }
    Array::from_longs(&[selected.len() / 3, 3], selected)
}
