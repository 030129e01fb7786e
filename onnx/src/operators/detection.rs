//! Pooling regions of interest, and `NonMaxSuppression`.

use samebits::{Backend, FrameOps, IndexTensor, NmsOptions, RoiAlignOptions, Tensor, TensorOps};

use super::Call;
use super::call::images;
use crate::attributes::Attributes;
use crate::data_type::DataType::{Int32, Int64};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

pub const ROI_ATTRIBUTES: &str =
    "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale";

/// Whether the host has to see the boxes.
pub fn reads_boxes(attributes: &Attributes) -> bool {
    matches!(attributes.int_or("sampling_ratio", 0), Ok(0))
        || matches!(attributes.text("mode"), Ok(Some(b"max")))
}

pub fn roi_align<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let backend = call.backend;
    let x = images(call.term(0))?;
    let attributes = &call.attributes;
    let bins =
        [attributes.count("output_height", Some(1))?, attributes.count("output_width", Some(1))?];
    let shifts = [("half_pixel", call.opset >= 16), ("output_half_pixel", false)];
    let options = RoiAlignOptions::new(bins)
        .spatial_scale(attributes.float_or("spatial_scale", 1.0)?)
        .sampling_ratio(attributes.count("sampling_ratio", Some(0))?)
        .aligned(attributes.choice("coordinate_transformation_mode", &shifts)?);
    let pixels = x.floats()?;
    let boxes = call.floats(1)?;
    let images = call.term(2).to_indices()?;
    // The averages are computed even in `max` mode, because that call validates every argument.
    let means = backend.roi_align(&pixels, &boxes, &images, &options)?;
    if attributes.choice("mode", &[("avg", true), ("max", false)])? || means.is_empty() {
        return Ok(call.terms.of(&x.with_data(means)));
    }
    let regions = boxes.try_data()?.as_chunks().0.iter().zip(images.try_data()?);
    let maxima = regions
        .map(|(corners, &image)| max_pooled_box(backend, &pixels, image, corners, bins, &options));
    let maxima: Vec<_> = maxima.collect::<Result<_>>()?;
    Ok(call.terms.of(&x.with_data(backend.concatenate(&maxima.iter().collect::<Vec<_>>(), 0)?)))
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

/// Fast R-CNN's pool: the largest pixel in each bin of a box whose corners are rounded, or 0 in an empty bin.
pub fn max_roi_pool<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let [images, channels, height, width] = call.term(0).dims("[N, C, H, W]")?;
    let [count, _] = call.term(1).dims("regions of [n, 5]")?;
    let bins = call
        .lengths("pooled_shape", 2)?
        .ok_or_else(|| invalid!("the attribute `pooled_shape` is missing"))?;
    let scale = call.attributes.float_or("spatial_scale", 1.0)?;
    let shape = [count, channels, bins[0], bins[1]];
    let data_type = call.term(0).data_type();
    if limits::ELEMENTS.check_shape(&shape)? == 0 || height * width == 0 {
        return Ok(call.terms.filled(&shape, 0.0, data_type));
    }
    // The pixels of each bin along one axis, the last repeated up to the longest bin, and whether it has any.
    let along = |ends: [f64; 2], bins: usize, side: usize| {
        let [start, end] = ends.map(|end| (end as f32 * scale).round());
        let size = (end - start + 1.0).max(1.0) / bins as f32;
        let edge = |at: f32| ((at + start) as usize).min(side);
        let ranges: Vec<_> = (0..bins)
            .map(|bin| edge((bin as f32 * size).floor())..edge(((bin + 1) as f32 * size).ceil()))
            .collect();
        let longest = ranges.iter().map(ExactSizeIterator::len).fold(1, usize::max);
        let pixel = |index: usize| {
            (ranges[index / longest].start + index % longest)
                .min(ranges[index / longest].end.max(1) - 1) as i32
        };
        (
            call.terms.table(&[bins, longest], Int32, pixel),
            call.terms.table(&[bins], Int32, |bin| ranges[bin].len() as i32).greater(0),
        )
    };
    let regions = call.term(1).reshape(&[count, 5]).array()?.read_doubles()?;
    let pooled = regions.as_chunks().0.iter().map(|&[image, left, top, right, bottom]| {
        require!(
            (0.0..images as f64).contains(&image),
            "there is no image {image} in a batch of {images}"
        );
        let (rows, has_rows) = along([top, bottom], bins[0], height);
        let (columns, has_columns) = along([left, right], bins[1], width);
        let lines = call.term(0).at(0, image as usize).take(1, rows).max_over(&[2]).squeeze(&[2]);
        Ok((has_rows.with_trailing(1) & has_columns)
            .select(lines.take(2, columns).max_over(&[3]).squeeze(&[3]), 0.0))
    });
    Ok(call.terms.stack(&pooled.collect::<Result<Vec<_>>>()?, 0))
}

/// Boxes `[N, n, 4]` as their low corner and then their high one.
fn corners(backend: &dyn Backend, boxes: &Tensor, are_centred: bool) -> Result<Tensor> {
    let [images, count] = [0, 1].map(|axis| boxes.shape()[axis]);
    // Transposed, the halves are long runs, which copy several times as fast as pairs.
    let planes = backend.permute(boxes, &[0, 2, 1])?;
    let first = backend.slice(&planes, &[0; 3], &[images, 2, count], &[1; 3])?;
    let second = backend.slice(&planes, &[0, 2, 0], &[images, 4, count], &[1; 3])?;
    let (low, high) = match are_centred {
        true => (
            backend.sub(&first, &backend.mul_scalar(&second, 0.5))?,
            backend.add(&first, &backend.mul_scalar(&second, 0.5))?,
        ),
        false => (backend.minimum(&first, &second)?, backend.maximum(&first, &second)?),
    };
    Ok(backend.permute(&backend.concatenate(&[&low, &high], 1)?, &[0, 2, 1])?)
}

pub fn suppress<'a>(call: &Call<'a>) -> Result<Term<'a>> {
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
    let are_centred = call.attributes.flag("center_point_box", false)?;
    let most = call.long(2)?.unwrap_or(0).max(0).try_into().unwrap_or(usize::MAX);
    let mut options = NmsOptions::new(call.double(3)?.unwrap_or(0.0) as f32).max_boxes(most);
    options.score_threshold = call.double(4)?.map(|threshold| threshold as f32);
    let kept = backend.batched_nms(
        &corners(backend, &boxes, are_centred)?,
        &call.floats(1)?,
        None,
        &options,
    )?;
    let mut selected = Vec::new();
    for (list, indices) in kept.indices.try_data()?.chunks(most.min(count).max(1)).enumerate() {
        let [image, class] = [list / classes, list % classes].map(|number| number as i64);
        let places = indices.iter().take_while(|&&index| index >= 0);
        selected.extend(places.flat_map(|&index| [image, class, index.into()]));
    }
    Ok(call.terms.table(&[selected.len() / 3, 3], Int64, |index| selected[index]))
}
