//! `Resize` and `GridSample`.

use samebits::{
    CoordinateMode, GridSampleOptions, InterpolateMode, InterpolateOptions, MaskTensor,
    NearestRounding, SampleMode, SamplePadding, Tensor, TensorOps,
};

use super::cast::through_floats;
use super::{Call, axes};
use crate::array::{Array, channels_last, lengths};
use crate::error::{Result, require};
use crate::limits;

pub const RESIZE_ATTRIBUTES: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a \
    exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

/// The resize of one axis.
#[derive(Clone, Copy)]
struct AxisResize {
    input: usize,
    output: usize,
    scale: f64,
    region: [f64; 2],
}

impl AxisResize {
    fn is_identity(&self) -> bool {
        (self.output, self.scale, self.region) == (self.input, 1.0, [0.0, 1.0])
    }
}

/// How each axis of `shape` is resized.
fn resizes(call: &Call, shape: &[usize], is_cropped: bool) -> Result<Vec<AxisResize>> {
    let mut resizes: Vec<_> = shape
        .iter()
        .map(|&input| AxisResize { input, output: input, scale: 1.0, region: [0.0, 1.0] })
        .collect();
    let listed = call
        .attributes
        .ints("axes")?
        .map_or_else(|| Ok((0..shape.len()).collect()), |numbers| axes(numbers, shape.len()))?;
    let given = |index| call.optional(index).filter(|input| input.len() > 0);
    if let Some(region) = given(1).filter(|_| is_cropped) {
        let ends = region.read_floats()?;
        require!(
            ends.len() == 2 * listed.len(),
            "{} axes cannot have the region {ends:?}",
            listed.len()
        );
        for (index, &axis) in listed.iter().enumerate() {
            resizes[axis].region = [ends[index].into(), ends[listed.len() + index].into()];
        }
    }
    require!(given(2).is_some() != given(3).is_some(), "it needs either scales or sizes");
    let count = given(2).or(given(3)).map_or(0, Array::len);
    require!(count == listed.len(), "{} axes cannot have {count} scales or sizes", listed.len());
    if let Some(scales) = given(2) {
        for (&axis, scale) in listed.iter().zip(scales.read_floats()?) {
            require!(scale > 0.0 && scale.is_finite(), "a scale cannot be {scale}");
            let AxisResize { input, region: [first, last], .. } = resizes[axis];
            // In `f32`, as the exporters and other runtimes have it: 10 × 0.7 is 7.
            let output = (input as f32 * (last - first) as f32 * scale) as usize;
            let scale = if is_cropped { output as f64 / input as f64 } else { scale.into() };
            resizes[axis].output = output;
            resizes[axis].scale = scale;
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
fn sampling(call: &Call) -> Result<InterpolateOptions> {
    use {CoordinateMode::*, InterpolateMode::*, NearestRounding::*};
    let attributes = call.attributes;
    let mode =
        attributes.choice("mode", &[("nearest", Nearest), ("linear", Linear), ("cubic", Cubic)])?;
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
        ("tf_crop_and_resize", None),
    ];
    let mut options = InterpolateOptions::default()
        .mode(mode)
        .rounding(attributes.choice("nearest_mode", &roundings)?)
        .cubic_coefficient(attributes.float_or("cubic_coeff_a", -0.75)?.into())
        .antialias(attributes.flag("antialias", false)? && mode != Nearest)
        .exclude_outside(attributes.flag("exclude_outside", false)?);
    options.coordinates = attributes.choice("coordinate_transformation_mode", &coordinates)?;
    Ok(options)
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
    match sampling.coordinates {
        None => options.region = resizes.iter().map(|resize| resize.region).collect(),
        // ONNX's tests align the corner of the output before it is cut to a whole length; PyTorch does not.
        Some(CoordinateMode::AlignCorners)
            if !options.scale.is_empty() && !call.is_from_pytorch =>
        {
            let end = |resize: &AxisResize| match resize.output {
                1 => 0.0,
                output => (output - 1) as f64 / (resize.input as f64 * resize.scale - 1.0),
            };
            options.region = resizes.iter().map(|resize| [0.0, end(resize)]).collect();
        }
        _ => {}
    }
    Ok(call.backend.interpolate(images, &options)?)
}

/// Writes `extrapolation_value` wherever the region of interest reaches outside the input.
fn extrapolated(call: &Call, mut resized: Array, resizes: &[AxisResize]) -> Result<Array> {
    let value = Tensor::scalar(call.attributes.float_or("extrapolation_value", 0.0)?);
    for (axis, &AxisResize { input, output, region: [first, last], .. }) in
        resizes.iter().enumerate()
    {
        let span = input as f64 - 1.0;
        let is_inside = |index: usize| {
            let (index, steps) =
                if output == 1 { (1.0, 2.0) } else { (index as f64, output as f64 - 1.0) };
            (0.0..=span).contains(&(index * (last - first) * span / steps + first * span))
        };
        let inside: Vec<_> = (0..output).map(is_inside).collect();
        if inside.contains(&false) {
            let mut shape = vec![1; resized.rank()];
            shape[resized.storage_axis(axis)] = output;
            let inside = MaskTensor::from_vec(shape, inside)?;
            resized =
                resized.with_data(call.backend.select(&inside, &resized.floats()?, &value)?);
        }
    }
    Ok(resized)
}

pub fn resize(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let sampling = sampling(call)?;
    let resizes = resizes(call, &x.shape(), sampling.coordinates.is_none())?;
    let shape: Vec<_> = resizes.iter().map(|resize| resize.output).collect();
    if limits::ELEMENTS.check_shape(&shape)? == 0 {
        return Array { data: x.data.zero(), order: Vec::new(), ..*x }
            .broadcast_to(backend, &shape);
    }
    let data_type = x.data_type;
    through_floats(call, x, |x| {
        let mut resized = x.clone();
        if (3..=5).contains(&x.rank()) && resizes[..2].iter().all(AxisResize::is_identity) {
            resized = x.with_order(backend, &channels_last(x.rank()))?;
            resized = resized.with_data(interpolated(
                call,
                &resized.floats()?,
                &resizes[2..],
                &sampling,
            )?);
        } else {
            for (axis, resize) in
                resizes.iter().enumerate().filter(|(_, resize)| !resize.is_identity())
            {
                let mut stored = resized.data.shape().to_vec();
                let storage_axis = resized.storage_axis(axis);
                let [outer, inner] = [&stored[..storage_axis], &stored[storage_axis + 1..]]
                    .map(|axes| axes.iter().product());
                let lines = resized.floats()?.reshape([outer, resize.input, inner])?;
                stored[storage_axis] = resize.output;
                resized = resized
                    .with_data(interpolated(call, &lines, &[*resize], &sampling)?.reshape(stored)?);
            }
        }
        let resized = if sampling.coordinates.is_none() {
            extrapolated(call, resized, &resizes)?
        } else {
            resized
        };
        if !data_type.is_integer() {
            return Ok(resized);
        }
        let least = Tensor::scalar(*data_type.range().start() as f32);
        let most = Tensor::scalar(*data_type.range().end() as f32);
        Ok(resized.with_data(backend.clamp(&backend.round(&resized.floats()?), &least, &most)?))
    })
}

pub fn grid_sample(call: &Call) -> Result<Array> {
    use {SampleMode::*, SamplePadding::*};
    let attributes = call.attributes;
    let modes = [
        ("linear", Linear),
        ("bilinear", Linear),
        ("nearest", Nearest),
        ("cubic", Cubic),
        ("bicubic", Cubic),
    ];
    let options = GridSampleOptions::new()
        .mode(attributes.choice("mode", &modes)?)
        .padding(attributes.choice(
            "padding_mode",
            &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)],
        )?)
        .align_corners(attributes.flag("align_corners", false)?);
    through_floats(call, &call.images(0)?, |x| {
        Ok(x.with_data(call.backend.grid_sample(&x.floats()?, &call.floats(1)?, &options)?))
    })
}
