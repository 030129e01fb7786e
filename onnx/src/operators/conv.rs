//! Convolutions.

use samebits::{
    Activation, ConvOptions, ConvTransposeOptions, Pad, PadMode, Padding, QuantizedOps, Tensor,
};

use super::Call;
use super::call::images;
use super::window::{AutoPad, Window, taps};
use crate::array::{Array, Data};
use crate::data_type::DataType::Float32;
use crate::error::{Result, invalid, require};
use crate::term::Term;

/// The kernels' order for `[C_out, C_in / groups, spatial…]`.
pub fn kernel_order(rank: usize) -> Vec<usize> {
    (2..rank).chain([1, 0]).collect()
}

fn check_kernel(call: &Call, kernel: &Array, images: &Array) -> Result<()> {
    let shape = kernel.shape();
    require!(
        kernel.rank() == images.rank(),
        "weights of shape {shape:?} do not suit an input of shape {:?}",
        images.shape()
    );
    if let Some(stated) = call.lengths("kernel_shape", shape.len() - 2)? {
        require!(
            stated == shape[2..],
            "`kernel_shape` is {stated:?}, but the weights have shape {shape:?}"
        );
    }
    Ok(())
}

/// The images and the weights in the kernels' layouts, and the options.
pub fn operands(call: &Call, x: Term, weights: Term) -> Result<(Array, Array, ConvOptions)> {
    let images = images(x)?;
    let window = Window::over(call, &images)?;
    let groups = call.attributes.count("group", Some(1))?;
    let kernel = weights.array()?;
    check_kernel(call, &kernel, &images)?;
    let own = images.shape();
    let shape = kernel.shape();
    let agrees = shape[1].checked_mul(groups) == Some(own[1]);
    require!(
        agrees,
        "weights of shape {shape:?} in {groups} group(s) do not suit an input of shape {own:?}"
    );
    let options = ConvOptions::new().stride(&*window.strides).dilation(&*window.dilations);
    let options = options.padding(window.padding()).groups(groups);
    Ok((images, kernel.with_order(call.backend, &kernel_order(shape.len()))?, options))
}

/// Whether the kernels take it: they have `f32` and up to three spatial axes.
pub fn has_kernel(x: &Array) -> bool {
    matches!(x.data, Data::Float(_)) && x.rank() <= 5
}

/// Any other convolution is a matmul for each tap, and their sum in row-major order.
fn by_taps<'a>(
    x: Term<'a>,
    kernel: Term<'a>,
    bias: Option<Term<'a>>,
    window: &Window,
    groups: usize,
) -> Result<Term<'a>> {
    let own = x.shape()?;
    let shape = kernel.shape()?;
    require!(
        groups > 0 && shape[0].is_multiple_of(groups),
        "{} filters cannot be in {groups} groups",
        shape[0]
    );
    let reach = window.reach(&own[2..], &shape[2..], false)?;
    let outputs: Vec<_> = reach.iter().map(|axis| axis.outputs).collect();
    let kernel =
        kernel.reshape(&[groups, shape[0] / groups, shape[1], shape[2..].iter().product()]);
    let product = |(index, tap): (usize, Term<'a>)| {
        kernel.at(3, index).matmul(tap.reshape(&[
            own[0],
            groups,
            shape[1],
            outputs.iter().product(),
        ]))
    };
    let sums = taps(x, &reach, 0.0)?
        .into_iter()
        .enumerate()
        .map(product)
        .reduce(|sum, product| sum + product);
    let sums =
        sums.expect("a window has a tap").reshape(&[&[own[0], shape[0]], &*outputs].concat());
    Ok(bias.map_or(sums, |bias| sums + bias.reshape(&[shape[0]]).with_trailing(outputs.len())))
}

/// With the node's attributes.
pub fn convolved<'a>(
    call: &Call<'a>,
    x: Term<'a>,
    weights: Term<'a>,
    bias: Option<Term<'a>>,
) -> Result<Term<'a>> {
    let (images, kernel, options) = operands(call, x, weights)?;
    if !has_kernel(&images) {
        return by_taps(x, weights, bias, &Window::over(call, &images)?, options.groups);
    }
    let bias = bias.map(|bias| bias.array()?.floats()).transpose()?;
    Ok(call.terms.of(&images.with_data(call.backend.conv(
        &images.floats()?,
        &kernel.floats()?,
        bias.as_ref(),
        &options,
    )?)))
}

pub fn conv<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let Some([data, weights]) = call.codes else {
        return convolved(call, call.term(0), call.term(1), call.optional_term(2));
    };
    let (images, kernel, options) = operands(call, call.factor(0), call.factor(1))?;
    let result = call.backend.quantized_conv(
        &data.quantized(call.backend, &images)?,
        &weights.quantized(call.backend, &kernel)?,
        call.optional_floats(2)?.as_ref(),
        &options,
    )?;
    Ok(call.terms.of(&images.with_data(result).with_type(Float32)))
}

pub fn causal<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let [batch, channels, len] = call.term(0).dims("[B, C, L]")?;
    let [_, _, count] = call.term(1).dims("weights of [C, 1, K]")?;
    let dilation = call.attributes.count("dilation", Some(1))?;
    require!(count > 0 && dilation > 0, "it cannot have {count} taps, {dilation} apart");
    let history = (count - 1).saturating_mul(dilation);
    let past = call.optional_term(3).unwrap_or_else(|| {
        call.terms.filled(&[batch, channels, history], 0.0, call.term(0).data_type())
    });
    require!(
        past.shape()? == [batch, channels, history],
        "its state needs shape {:?}",
        [batch, channels, history]
    );
    let all = call.terms.concat(&[past, call.term(0)], 2);
    let weights = call.term(1).reshape(&[channels, count]);
    let product = |tap: usize| {
        all.narrow(2, tap * dilation..tap * dilation + len) * weights.narrow(1, tap..tap + 1)
    };
    let sums = (1..crate::limits::UNROLLED.check(count as u128)?)
        .fold(product(0), |sum, tap| sum + product(tap));
    let sums = call.optional_term(2).map_or(sums, |bias| sums + bias.with_trailing(1));
    let is_gated = call
        .attributes
        .choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok(vec![
        if is_gated { sums.activate(Activation::Silu) } else { sums },
        all.narrow(2, len..len + history),
    ])
}

pub fn deformable<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (x, kernel, options) = operands(call, call.term(0), call.term(1))?;
    let offsets = images(call.term(2))?;
    let taps = kernel.shape()[2..].iter().product::<usize>();
    let groups = call.attributes.count("offset_group", Some(1))?;
    let agrees = groups.checked_mul(taps * (x.rank() - 2)) == Some(offsets.shape()[1]);
    require!(
        agrees,
        "offsets of shape {:?} do not suit {taps} taps in {groups} group(s)",
        offsets.shape()
    );
    let mask = call.optional(4).map(|_| images(call.term(4))?.floats()).transpose()?;
    let bias = call.optional_floats(3)?;
    let offsets = offsets.floats()?;
    let result = call.backend.deformable_conv(
        &x.floats()?,
        &kernel.floats()?,
        &offsets,
        mask.as_ref(),
        bias.as_ref(),
        &options,
    )?;
    Ok(call.terms.of(&x.with_data(result)))
}

/// What a transposed convolution crops before and after each axis. A negative amount pads.
fn crops(
    call: &Call,
    window: &Window,
    input: &[usize],
    kernel: &[usize],
) -> Result<Vec<(usize, isize)>> {
    let rank = input.len();
    let added = call.lengths("output_padding", rank)?.unwrap_or(vec![0; rank]);
    let listed = call.attributes.ints("output_shape")?.map_or(rank, <[_]>::len);
    // Some exporters put the batch and the channels in it.
    let wanted = call.lengths("output_shape", if listed == rank + 2 { listed } else { rank })?;
    let crop = |axis: usize| {
        let [len, taps, stride, dilation, added] =
            [input[axis], kernel[axis], window.strides[axis], window.dilations[axis], added[axis]]
                .map(|number| number as i128);
        let full = stride * (len - 1) + (taps - 1) * dilation + 1 + added;
        let total = match (&wanted, window.auto_pad) {
            (Some(wanted), _) => Some(full - wanted[wanted.len() - rank + axis] as i128),
            (None, AutoPad::SameUpper | AutoPad::SameLower) => Some(full - len * stride),
            _ => None,
        };
        let (before, after) = match total {
            Some(total) => {
                let before = (total.max(0) + i128::from(window.auto_pad != AutoPad::SameUpper)) / 2;
                (before, total - before)
            }
            None => (window.pads[axis].0 as i128, window.pads[axis].1 as i128),
        };
        let sides = usize::try_from(before).ok().zip(i32::try_from(after - added).ok());
        sides
            .map(|(before, after)| (before, after as isize))
            .ok_or_else(|| invalid!("its padding is too large"))
    };
    (0..rank).map(crop).collect()
}

pub fn transposed<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let backend = call.backend;
    let x = images(call.factor(0))?;
    let window = Window::over(call, &x)?;
    let groups = call.attributes.count("group", Some(1))?;
    let kernel = &call.factor(1).array()?;
    check_kernel(call, kernel, &x)?;
    let own = x.shape();
    let shape = kernel.shape();
    let agrees = own[1] == shape[0] && groups > 0 && shape[0].is_multiple_of(groups);
    require!(
        agrees,
        "weights of shape {shape:?} in {groups} group(s) do not suit an input of shape {own:?}"
    );
    let crops = crops(call, &window, &own[2..], &shape[2..])?;
    if call.codes.is_none() && !has_kernel(&x) {
        return transposed_by_taps(call, &window, &crops, groups);
    }
    let bias = call.optional_floats(2)?;
    let grouped =
        kernel.reshaped(backend, &[&[groups, shape[0] / groups], &shape[1..]].concat())?;
    let kernel = grouped
        .transposed(&(3..=shape.len()).chain([1, 0, 2]).collect::<Vec<_>>())
        .contiguous(backend)?
        .reshaped(backend, &[&shape[2..], &[shape[0] / groups, groups * shape[1]]].concat())?
        .contiguous(backend)?;
    let convolved = |bias: Option<&Tensor>, options: &ConvTransposeOptions| {
        call.terms.attempt(|| {
            Ok(match call.codes {
                None => x.with_data(backend.conv_transpose(
                    &x.floats()?,
                    &kernel.floats()?,
                    bias,
                    options,
                )?),
                Some([data, weights]) => {
                    let (input, kernel) =
                        (data.quantized(backend, &x)?, weights.quantized(backend, &kernel)?);
                    x.with_data(backend.quantized_conv_transpose(&input, &kernel, bias, options)?)
                        .with_type(Float32)
                }
            })
        })
    };

    let cropped: Vec<_> =
        crops.iter().map(|&(before, after)| (before, after.max(0) as usize)).collect();
    let added: Vec<_> = crops.iter().map(|&(_, after)| after.min(0).unsigned_abs()).collect();
    let options = ConvTransposeOptions::new().stride(&*window.strides).dilation(&*window.dilations);
    let options = options.padding(Padding::sides(&cropped)).groups(groups);
    if (0..added.len()).all(|axis| added[axis] < window.strides[axis].max(window.dilations[axis])) {
        return Ok(convolved(bias.as_ref(), &options.output_padding(&*added)));
    }
    let sums = convolved(None, &options);
    let sums = added
        .iter()
        .zip(2..)
        .fold(sums, |sums, (&added, axis)| sums.pad_axis(axis, 0, added as isize, 0.0));
    Ok(call.optional_term(2).map_or(sums, |bias| sums + bias.with_trailing(added.len())))
}

/// The plain convolution of the input with zeros between its pixels, by the reversed taps.
fn transposed_by_taps<'a>(
    call: &Call<'a>,
    window: &Window,
    crops: &[(usize, isize)],
    groups: usize,
) -> Result<Term<'a>> {
    let shape = call.input(1)?.shape();
    let spatial: Vec<_> = (2..shape.len()).collect();
    let mut sides = vec![Pad::default(); 2];
    for (axis, &(before, after)) in crops.iter().enumerate() {
        let span = (shape[axis + 2].saturating_sub(1) * window.dilations[axis]) as isize;
        sides.push(
            Pad::new(span - before as isize, span - after).interior(window.strides[axis] - 1),
        );
    }
    let x = call.term(0);
    let spread = x.pad(&sides, PadMode::Constant(call.terms.number(0.0, x.data_type())));
    let grouped = call
        .term(1)
        .reverse(&spatial)
        .reshape(&[&[groups, shape[0] / groups], &shape[1..]].concat());
    let kernel = grouped
        .move_axis(1, 2)
        .reshape(&[&[groups * shape[1], shape[0] / groups], &shape[2..]].concat());
    by_taps(spread, kernel, call.optional_term(2), &window.dilated_only(), groups)
}
