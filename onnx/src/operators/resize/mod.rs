//! `Resize`, and `Upsample` before it.

mod taps;

use samebits::{CoordinateMode, InterpolateMode, InterpolateOptions, NearestRounding, Tensor};
use taps::{AxisResize, Sampling};

use super::call::images;
use super::{Call, axes};
use crate::array::{Array, lengths};
use crate::data_type::DataType::{Bool, Int32};
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

pub const RESIZE_ATTRIBUTES: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a \
    exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

/// The scales, wherever this opset has them.
fn scales(call: &Call) -> Result<Option<Vec<f32>>> {
    let attributes = &call.attributes;
    if let (Some(&height), Some(&width)) =
        (attributes.float("height_scale")?, attributes.float("width_scale")?)
    {
        return Ok(Some(vec![1.0, 1.0, height, width]));
    }
    match call.optional(if is_old(call) { 1 } else { 2 }).filter(|scales| scales.len() > 0) {
        Some(scales) => {
            Ok(Some(scales.read_doubles()?.into_iter().map(|scale| scale as f32).collect()))
        }
        None => Ok(attributes.floats("scales")?.map(<[_]>::to_vec)),
    }
}

/// Whether it is `Upsample`, or the first `Resize`: they have no region and no sizes.
fn is_old(call: &Call) -> bool {
    call.opset < 11 || call.inputs.len() < 3
}

/// How each axis of `shape` is resized.
fn resizes(call: &Call, shape: &[usize], is_cropped: bool) -> Result<Vec<AxisResize>> {
    let mut resizes: Vec<_> = shape
        .iter()
        .map(|&input| AxisResize {
            input,
            output: input,
            scale: 1.0,
            region: [0.0, 1.0],
            is_by_scale: false,
        })
        .collect();
    let listed = call
        .attributes
        .ints("axes")?
        .map_or_else(|| Ok((0..shape.len()).collect()), |numbers| axes(numbers, shape.len()))?;
    let given = |index| call.optional(index).filter(|input| input.len() > 0);
    if let Some(region) = given(1).filter(|_| is_cropped) {
        let ends = region.read_doubles()?;
        require!(
            ends.len() == 2 * listed.len(),
            "{} axes cannot have the region {ends:?}",
            listed.len()
        );
        for (index, &axis) in listed.iter().enumerate() {
            resizes[axis].region = [ends[index], ends[listed.len() + index]];
        }
    }
    let scales = scales(call)?;
    require!(scales.is_some() != given(3).is_some(), "it needs either scales or sizes");
    let count = scales.as_ref().map(Vec::len).or(given(3).map(Array::len)).unwrap_or(0);
    require!(count == listed.len(), "{} axes cannot have {count} scales or sizes", listed.len());
    if let Some(scales) = scales {
        call.attributes.have_no_effect(&["keep_aspect_ratio_policy"]);
        for (&axis, scale) in listed.iter().zip(scales) {
            require!(scale > 0.0 && scale.is_finite(), "a scale cannot be {scale}");
            let AxisResize { input, region: [first, last], .. } = resizes[axis];
            // In `f32`, as the exporters and other runtimes have it: 10 × 0.7 is 7.
            let output = (input as f32 * (last - first) as f32 * scale) as usize;
            let scale = if is_cropped { output as f64 / input as f64 } else { scale.into() };
            resizes[axis].output = output;
            resizes[axis].scale = scale;
            resizes[axis].is_by_scale = !is_cropped;
        }
        return Ok(resizes);
    }
    let sizes = lengths(&call.input(3)?.read_longs()?, "the sizes")?;
    let ratios =
        || listed.iter().zip(&sizes).map(|(&axis, &size)| size as f64 / shape[axis] as f64);
    let policies = [
        ("stretch", None),
        ("not_larger", ratios().reduce(f64::min)),
        ("not_smaller", ratios().reduce(f64::max)),
    ];
    let common = call.attributes.choice("keep_aspect_ratio_policy", &policies)?;
    for (&axis, &size) in listed.iter().zip(&sizes) {
        let resize = &mut resizes[axis];
        (resize.output, resize.scale) = match common {
            Some(scale) => ((scale * resize.input as f64 + 0.5) as usize, scale),
            None if size == resize.input => (size, 1.0),
            None => (size, size as f64 / resize.input as f64),
        };
    }
    Ok(resizes)
}

/// The options that every axis shares. Without coordinates, it is `tf_crop_and_resize`.
fn sampling(call: &Call) -> Result<Sampling> {
    use {CoordinateMode::*, InterpolateMode::*, NearestRounding::*};
    let attributes = &call.attributes;
    let mode = attributes.choice(
        "mode",
        &[("nearest", Nearest), ("linear", Linear), ("bilinear", Linear), ("cubic", Cubic)],
    )?;
    if is_old(call) {
        let options =
            InterpolateOptions::default().mode(mode).rounding(Floor).coordinates(Asymmetric);
        return Ok(Sampling { options, is_shifted: false, shrinks_upwards: true });
    }
    let roundings = [
        ("round_prefer_floor", RoundPreferFloor),
        ("round_prefer_ceil", RoundPreferCeil),
        ("floor", Floor),
        ("ceil", Ceil),
    ];
    let coordinates = [
        ("half_pixel", Some(HalfPixel)),
        ("half_pixel_symmetric", Some(HalfPixelSymmetric)),
        ("pytorch_half_pixel", Some(PytorchHalfPixel)),
        ("align_corners", Some(AlignCorners)),
        ("asymmetric", Some(Asymmetric)),
        ("tf_half_pixel_for_nn", Some(HalfPixel)),
        ("tf_crop_and_resize", None),
    ];
    let mut options = InterpolateOptions::default()
        .mode(mode)
        .rounding(attributes.choice("nearest_mode", &roundings)?)
        .cubic_coefficient(attributes.float_or("cubic_coeff_a", -0.75)?.into())
        .antialias(attributes.flag("antialias", false)? && mode != Nearest)
        .exclude_outside(attributes.flag("exclude_outside", false)?);
    options.coordinates = attributes.choice("coordinate_transformation_mode", &coordinates)?;
    let is_shifted =
        attributes.text("coordinate_transformation_mode")? == Some(b"tf_half_pixel_for_nn");
    Ok(Sampling { options, is_shifted, shrinks_upwards: false })
}

/// Resizes the spatial axes of channels-last `images`.
fn interpolated(
    call: &Call,
    images: &Tensor,
    resizes: &[AxisResize],
    sampling: &InterpolateOptions,
) -> Result<Tensor> {
    let mut options = sampling.clone();
    options.size = Some(resizes.iter().map(|resize| resize.output).collect::<Vec<_>>()[..].into());
    let is_whole = |resize: &AxisResize| resize.scale == resize.output as f64 / resize.input as f64;
    // A ratio of sizes is left to the kernel, which keeps it exact.
    if !resizes.iter().all(is_whole) {
        options.scale = resizes.iter().map(|resize| resize.scale).collect();
    }
    if sampling.coordinates.is_none() {
        options.region = resizes.iter().map(|resize| resize.region).collect();
    }
    Ok(call.backend.interpolate(images, &options)?)
}

/// Writes `extrapolation_value` wherever the region of interest reaches outside the input.
fn extrapolated<'a>(mut resized: Term<'a>, resizes: &[AxisResize], value: f64) -> Term<'a> {
    for (axis, &AxisResize { input, output, region: [first, last], .. }) in
        resizes.iter().enumerate()
    {
        let span = input as f64 - 1.0;
        let is_inside = |index: usize| {
            let (index, steps) =
                if output == 1 { (1.0, 2.0) } else { (index as f64, output as f64 - 1.0) };
            (0.0..=span).contains(&(index * (last - first) * span / steps + first * span))
        };
        if !(0..output).all(is_inside) {
            let inside = resized
                .terms
                .table(&[output], Bool, is_inside)
                .with_trailing(resizes.len() - 1 - axis);
            resized = inside.select(resized, value);
        }
    }
    resized
}

/// One axis by the kernel, as lines between the axes that are stored outside it and inside it.
fn along_axis(
    call: &Call,
    x: &Array,
    axis: usize,
    resize: AxisResize,
    sampling: &InterpolateOptions,
) -> Result<Array> {
    let mut stored = x.data.shape().to_vec();
    let storage_axis = x.storage_axis(axis);
    let [outer, inner] =
        [&stored[..storage_axis], &stored[storage_axis + 1..]].map(|axes| axes.iter().product());
    let lines = x.floats()?.reshape([outer, resize.input, inner])?;
    stored[storage_axis] = resize.output;
    Ok(x.with_data(interpolated(call, &lines, &[resize], sampling)?.reshape(stored)?))
}

pub fn resize<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let sampling = sampling(call)?;
    let source = call.input(0)?;
    let resizes = resizes(call, &source.shape(), sampling.options.coordinates.is_none())?;
    let value = call.attributes.number("extrapolation_value", 0.0)?;
    let shape: Vec<_> = resizes.iter().map(|resize| resize.output).collect();
    let data_type = source.data_type;
    if limits::ELEMENTS.check_shape(&shape)? == 0 {
        return Ok(call.terms.filled(&shape, 0.0, data_type));
    }
    require!(source.len() > 0, "it cannot make shape {shape:?} from shape {:?}", source.shape());
    let is_nearest = sampling.options.mode == InterpolateMode::Nearest;
    let changing =
        || resizes.iter().copied().enumerate().filter(|(_, resize)| !resize.is_identity());
    let kernel_picks = !sampling.is_shifted
        && changing().all(|(_, resize)| !resize.is_by_scale || resize.scale.fract() == 0.0);
    let x = call.term(0);
    let resized = if is_nearest && !(kernel_picks && data_type.fits_f32()) {
        changing().fold(x, |x, (axis, resize)| {
            x.take(
                axis,
                call.terms.table(&[resize.output], Int32, |index| sampling.nearest(&resize, index)),
            )
        })
    } else if !data_type.fits_f32() || sampling.is_shifted {
        changing().fold(x.to_float(), |x, (axis, resize)| sampling.blend(x, axis, &resize))
    } else if (3..=5).contains(&source.rank()) && resizes[..2].iter().all(AxisResize::is_identity) {
        let x = images(x.to_float())?;
        call.terms.of(&x.with_data(interpolated(
            call,
            &x.floats()?,
            &resizes[2..],
            &sampling.options,
        )?))
    } else {
        changing().fold(x.to_float(), |x, (axis, resize)| {
            x.map(|_, x| along_axis(call, &x, axis, resize, &sampling.options))
        })
    };
    let resized = if sampling.options.coordinates.is_none() {
        extrapolated(resized, &resizes, value)
    } else {
        resized
    };
    if !data_type.is_integer() || resized.data_type() == data_type {
        return Ok(resized.cast(data_type));
    }
    Ok(resized
        .round()
        .clamp(*data_type.range().start() as f64, *data_type.range().end() as f64)
        .cast(data_type))
}
