//! Convolutions, and the attributes that they share with pools.

use samebits::{ConvOptions, ConvTransposeOptions, Pad, PadMode, Padding};

use super::Call;
use super::movement::padded;
use crate::array::Array;
use crate::error::{Result, invalid, require};

/// The kernels' order for `[C_out, C_in / groups, spatial…]`.
pub fn kernel_order(rank: usize) -> Vec<usize> {
    (2..rank).chain([1, 0]).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Explicit,
    Valid,
    SameUpper,
    SameLower,
}

/// How a window slides over the spatial axes.
pub struct Window {
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub auto_pad: AutoPad,
    /// Before and after each axis.
    pads: Vec<(usize, usize)>,
}

impl Window {
    pub fn over(call: &Call, images: &Array) -> Result<Self> {
        use AutoPad::*;
        require!(
            (3..=5).contains(&images.rank()),
            "expected 1 to 3 spatial axes, found shape {:?}",
            images.shape()
        );
        let rank = images.rank() - 2;
        let modes = [
            ("NOTSET", Explicit),
            ("", Explicit),
            ("VALID", Valid),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ];
        let auto_pad = call.attributes.choice("auto_pad", &modes)?;
        let pads = call
            .lengths("pads", 2 * rank)?
            .filter(|_| auto_pad == Explicit)
            .unwrap_or(vec![0; 2 * rank]);
        Ok(Self {
            strides: call.lengths("strides", rank)?.unwrap_or(vec![1; rank]),
            dilations: call.lengths("dilations", rank)?.unwrap_or(vec![1; rank]),
            auto_pad,
            pads: (0..rank).map(|axis| (pads[axis], pads[rank + axis])).collect(),
        })
    }

    pub fn padding(&self) -> Padding {
        match self.auto_pad {
            AutoPad::SameUpper => Padding::SameUpper,
            AutoPad::SameLower => Padding::SameLower,
            _ => Padding::sides(&self.pads),
        }
    }
}

fn checked_kernel<'a>(call: &'a Call, index: usize, images: &Array) -> Result<&'a Array> {
    let kernel = call.input(index)?;
    let shape = call.input(index)?.shape();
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
    Ok(kernel)
}

/// The images (input 0) and the weights (input `weights`) in the kernels' layouts, and the options.
pub fn operands(call: &Call, weights: usize) -> Result<(Array, Array, ConvOptions)> {
    let images = call.images(0)?;
    let window = Window::over(call, &images)?;
    let groups = call.attributes.count("group", Some(1))?;
    let kernel = checked_kernel(call, weights, &images)?;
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

pub fn conv(call: &Call) -> Result<Array> {
    let (x, kernel, options) = operands(call, 1)?;
    let bias = call.optional_floats(2)?;
    Ok(x.with_data(call.backend.conv(&x.floats()?, &kernel.floats()?, bias.as_ref(), &options)?))
}

pub fn deformable(call: &Call) -> Result<Array> {
    let (x, kernel, options) = operands(call, 1)?;
    let offsets = call.images(2)?;
    let taps = kernel.shape()[2..].iter().product::<usize>();
    let groups = call.attributes.count("offset_group", Some(1))?;
    let agrees = groups.checked_mul(taps * (x.rank() - 2)) == Some(offsets.shape()[1]);
    require!(
        agrees,
        "offsets of shape {:?} do not suit {taps} taps in {groups} group(s)",
        offsets.shape()
    );
    let mask = call.optional(4).map(|_| call.images(4)?.floats()).transpose()?;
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
    Ok(x.with_data(result))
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

pub fn transposed(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.images(0)?;
    let bias = call.optional_floats(2)?;
    let window = Window::over(call, &x)?;
    let groups = call.attributes.count("group", Some(1))?;
    let kernel = checked_kernel(call, 1, &x)?;
    let own = x.shape();
    let shape = kernel.shape();
    let agrees = own[1] == shape[0] && groups > 0 && shape[0].is_multiple_of(groups);
    require!(
        agrees,
        "weights of shape {shape:?} in {groups} group(s) do not suit an input of shape {own:?}"
    );
    let grouped =
        kernel.reshaped(backend, &[&[groups, shape[0] / groups], &shape[1..]].concat())?;
    let kernel = grouped
        .with_order(backend, &(3..=shape.len()).chain([1, 0, 2]).collect::<Vec<_>>())?
        .floats()?;
    let kernel = kernel.reshape([&shape[2..], &[shape[0] / groups, groups * shape[1]]].concat())?;

    let crops = crops(call, &window, &own[2..], &shape[2..])?;
    let cropped: Vec<_> =
        crops.iter().map(|&(before, after)| (before, after.max(0) as usize)).collect();
    let added: Vec<_> = crops.iter().map(|&(_, after)| after.min(0).unsigned_abs()).collect();
    let options = ConvTransposeOptions::new().stride(&*window.strides).dilation(&*window.dilations);
    let options = options.padding(Padding::sides(&cropped)).groups(groups);
    if (0..added.len()).all(|axis| added[axis] < window.strides[axis].max(window.dilations[axis])) {
        let options = options.output_padding(&*added);
        return Ok(x.with_data(backend.conv_transpose(
            &x.floats()?,
            &kernel,
            bias.as_ref(),
            &options,
        )?));
    }
    let sums = x.with_data(backend.conv_transpose(&x.floats()?, &kernel, None, &options)?);
    let sides: Vec<_> =
        [0, 0].iter().chain(&added).map(|&added| Pad::new(0, added as isize)).collect();
    let sums = padded(backend, &sums, &sides, PadMode::Constant(&Array::scalar(0.0)))?.floats()?;
    Ok(x.with_data(match bias {
        Some(bias) => backend.add(&sums, &bias)?,
        None => sums,
    }))
}
