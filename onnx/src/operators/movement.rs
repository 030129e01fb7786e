//! Operators that copy parts of tensors.

use samebits::{Pad, PadMode, ScatterMode, TensorOps};

use super::window::Window;
use super::{Call, axes, axis};
use crate::array::{Array, broadcast_shape, channels_last, lengths, map_tensor};
use crate::data_type::DataType::{Int32, Int64};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

pub fn concat<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    require!(
        call.opset < 4 || call.attributes.int("axis")?.is_some(),
        "the attribute `axis` is missing"
    );
    Ok(call.terms.concat(&call.all_terms(), call.axis(1, call.rank(0)?)?))
}

pub fn slice<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.input(0)?;
    let starts = call.required_list(1, "starts")?;
    let ends = call.required_list(2, "ends")?;
    let numbers = call.list(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.list(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    let agree = [ends.len(), numbers.len(), steps.len()] == [starts.len(); 3];
    require!(agree, "its starts, ends, axes and steps differ in number");
    let shape = x.shape();
    let mut slices = Vec::new();
    let mut reversed = Vec::new();
    for (index, axis) in axes(&numbers, x.rank())?.into_iter().enumerate() {
        let size = shape[axis] as i64;
        let step = steps[index];
        require!(step != 0, "a step cannot be 0");
        let [start, end] =
            [starts[index], ends[index]].map(|at| if at < 0 { at + size } else { at });
        let stride = step.unsigned_abs().min(size.max(1) as u64) as usize;
        let (low, high) = match step > 0 {
            true => (start.clamp(0, size), end.clamp(0, size)),
            false => (end.min(size - 1).max(-1) + 1, start.max(0).min(size - 1) + 1),
        };
        let len = ((high - low).max(0) as usize).div_ceil(stride);
        let first = if step > 0 || len == 0 {
            low as usize
        } else {
            high as usize - 1 - (len - 1) * stride
        };
        let reach = len.checked_sub(1).map_or(0, |steps| steps * stride + 1);
        slices.push((axis, first..first + reach, if len > 1 { stride } else { 1 }));
        reversed.extend((step < 0).then_some(axis));
    }
    Ok(call.term(0).slice(&slices).reverse(&reversed))
}

pub fn split<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let x = call.input(0)?;
    let count = call.needed_outputs.len();
    let axis = call.axis(0, x.rank())?;
    let size = x.shape()[axis];
    require!(
        call.attributes.count("num_outputs", Some(count))? == count,
        "`num_outputs` is not its {count} outputs"
    );
    let lens = match call.list(1, "split")? {
        Some(lens) => lengths(&lens, "`split`")?,
        None => {
            let each = size.div_ceil(count);
            (0..count).map(|part| each.min(size.saturating_sub(part * each))).collect()
        }
    };
    require!(lens.len() == count, "it has {count} outputs for the parts {lens:?}");
    parts(call.term(0), axis, &lens)
}

pub fn parts<'a>(x: Term<'a>, axis: usize, lens: &[usize]) -> Result<Vec<Term<'a>>> {
    let size = x.shape()?[axis];
    let total = lens.iter().fold(0, |total: usize, &len| total.saturating_add(len));
    require!(total == size, "an axis of {size} cannot be split into parts of {lens:?}");
    let mut end = 0;
    let part = |len| {
        end += len;
        x.narrow(axis, end - len..end)
    };
    Ok(lens.iter().map(part).collect())
}

pub fn expand<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let wanted = lengths(&call.input(1)?.read_longs()?, "a shape")?;
    Ok(call.term(0).broadcast(&broadcast_shape(&call.input(0)?.shape(), &wanted)?))
}

pub fn tile<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let backend = call.backend;
    let x = call.input(0)?;
    let repeats = match call.double(2)? {
        // The first opset repeats one axis.
        Some(number) => {
            let repeated = axis(number as i64, x.rank())?;
            let times = call.double(1)?.unwrap_or(1.0) as i64;
            (0..x.rank()).map(|axis| if axis == repeated { times } else { 1 }).collect()
        }
        None => call.input(1)?.read_longs()?,
    };
    let repeats = lengths(&repeats, "the repeats")?;
    require!(
        repeats.len() == x.rank(),
        "{repeats:?} has not one number for each axis of {:?}",
        x.shape()
    );
    let pairs: Vec<_> = x
        .in_storage_order(&repeats)
        .into_iter()
        .zip(x.data.shape())
        .map(|(times, &len)| [times, len])
        .collect();
    let shape: Vec<_> = pairs.iter().map(|&[times, len]| times.saturating_mul(len)).collect();
    limits::ELEMENTS.check_shape(&shape)?;
    let own: Vec<_> = (0..x.rank()).map(|axis| 2 * axis + 1).collect();
    let tiled = map_tensor!(&x.data, |tensor| backend.broadcast_in_dim(
        tensor,
        pairs.as_flattened(),
        &own
    )?);
    Ok(call.terms.of(&x.with_data(tiled.reshape(&shape)?)))
}

pub fn pad<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.input(0)?;
    let amounts = call.required_list(1, if call.opset < 2 { "paddings" } else { "pads" })?;
    let axes = call
        .list(3, "axes")?
        .map_or_else(|| Ok((0..x.rank()).collect()), |numbers| axes(&numbers, x.rank()))?;
    require!(
        amounts.len() == 2 * axes.len(),
        "{} axes need {} pads, not {}",
        axes.len(),
        2 * axes.len(),
        amounts.len()
    );
    let mut sides = vec![Pad::default(); x.rank()];
    for (index, &axis) in axes.iter().enumerate() {
        let [before, after] = [index, axes.len() + index].map(|at| {
            i32::try_from(amounts[at]).map_err(|_| invalid!("{} is too much padding", amounts[at]))
        });
        sides[axis] = Pad::new(before? as isize, after? as isize);
    }
    let value = match call.optional(2).filter(|value| value.len() > 0) {
        Some(value) => call.terms.of(value),
        None => call.terms.number(call.attributes.number("value", 0.0)?, x.data_type),
    };
    let modes = [
        ("constant", PadMode::Constant(value)),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Edge),
        ("wrap", PadMode::Wrap),
    ];
    let mode = call.attributes.choice("mode", &modes)?;
    for (side, len) in sides.iter().zip(x.shape()).filter(|_| matches!(mode, PadMode::Reflect)) {
        let left = len as isize + side.low.min(0) + side.high.min(0);
        let widest = side.low.max(side.high);
        require!(
            left == len as isize || widest < left.max(1),
            "it cannot reflect {widest} values of the {left} that its crop leaves"
        );
    }
    Ok(call.term(0).pad(&sides, mode))
}

pub fn center_crop_pad<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let shape = call.input(0)?.shape();
    let wanted = lengths(&call.input(1)?.read_longs()?, "a shape")?;
    let axes = call
        .attributes
        .ints("axes")?
        .map_or_else(|| Ok((0..shape.len()).collect()), |numbers| axes(numbers, shape.len()))?;
    require!(wanted.len() == axes.len(), "{} axes cannot have the lengths {wanted:?}", axes.len());
    limits::ELEMENTS.check_shape(&wanted)?;
    Ok(axes.into_iter().zip(wanted).fold(call.term(0), |x, (axis, len)| {
        let added = len as isize - shape[axis] as isize;
        x.pad_axis(axis, added / 2, added - added / 2, 0.0)
    }))
}

pub fn trilu<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let offset = call.long(1)?.unwrap_or(0).clamp(-i64::from(i32::MAX), i32::MAX.into()) as isize;
    let is_upper = call.attributes.flag("upper", true)?;
    Ok(call.term(0).contiguous().map(|backend, x| {
        Ok(x.with_data(map_tensor!(&x.data, |tensor| if is_upper {
            backend.triu(tensor, offset)?
        } else {
            backend.tril(tensor, offset)?
        })))
    }))
}

pub fn reverse_sequence<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let shape = call.input(0)?.shape();
    let time = axis(call.attributes.int_or("time_axis", 0)?, shape.len())?;
    let batch = axis(call.attributes.int_or("batch_axis", 1)?, shape.len())?;
    require!(time != batch, "its two axes are the same");
    let lens = call.term(1).reshape(&[shape[batch]]).with_trailing(shape.len() - 1 - batch);
    (lens.less(0) | lens.greater(shape[time] as i64))
        .forbid(format!("a length is outside 0 to {}", shape[time]));
    let steps = call.terms.iota(shape[time], shape.len() - 1 - time).cast(Int64);
    let sources = steps.less(lens).select(lens - 1 - steps, steps).clamp(0, shape[time] as i64 - 1);
    Ok(call.term(0).take_along(time, sources.broadcast(&shape)))
}

/// Adds each block's values to their places in an image that is padded, and then crops that.
pub fn col2im<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let [batch, rows, count] = call.term(0).dims("[N, C × block, blocks]")?;
    let image = lengths(&call.input(1)?.read_longs()?, "the image's shape")?;
    let block = lengths(&call.input(2)?.read_longs()?, "the block's shape")?;
    require!(image.len() == block.len(), "an image of {image:?} cannot have blocks of {block:?}");
    let taps = limits::ELEMENTS.check_shape(&block)?;
    require!(
        taps > 0 && rows.is_multiple_of(taps),
        "{rows} rows are not whole blocks of {block:?}"
    );
    let reach = Window::of(call, image.len())?.reach(&image, &block, false)?;
    let counts: Vec<_> = reach.iter().map(|axis| axis.outputs).collect();
    require!(
        limits::ELEMENTS.check_shape(&counts)? == count,
        "it has {count} blocks, and the image {counts:?}"
    );
    let padded: Vec<_> = reach.iter().map(|axis| axis.before + axis.len + axis.after).collect();
    let pixels = limits::ELEMENTS.check_shape(&padded)?;
    let mut places = call.terms.number(0.0, Int32);
    for (number, axis) in reach.iter().enumerate() {
        let trailing = image.len() - 1 - number;
        let own = call.terms.iota(axis.taps, image.len() + trailing) * axis.dilation as i64
            + call.terms.iota(axis.outputs, trailing) * axis.stride as i64;
        places = places * padded[number] as i64 + own;
    }
    let planes = batch * (rows / taps);
    let columns = call.term(0).reshape(&[planes, taps * count]).transpose(&[1, 0]);
    let zeros = call.terms.filled(&[pixels, planes], 0.0, columns.data_type());
    let sums = zeros
        .scatter_nd(places.reshape(&[taps * count, 1]), columns, ScatterMode::Add)
        .transpose(&[1, 0]);
    let inside: Vec<_> = reach
        .iter()
        .zip(2..)
        .map(|(axis, number)| (number, axis.before..axis.before + axis.len, 1))
        .collect();
    Ok(sums.reshape(&[&[batch, rows / taps], &*padded].concat()).slice(&inside))
}

/// The side of a block, whether blocks are outermost among the channels, and the input's shape.
fn blocks(call: &Call) -> Result<(usize, bool, [usize; 4])> {
    let side = call.attributes.count("blocksize", None)?;
    let shape = call.input(0)?.shape();
    require!((1..1 << 15).contains(&side), "`blocksize` cannot be {side}");
    let shape = shape[..]
        .try_into()
        .map_err(|_| invalid!("expected [N, C, H, W], found shape {shape:?}"))?;
    Ok((side, call.attributes.choice("mode", &[("DCR", true), ("CRD", false)])?, shape))
}

pub fn depth_to_space<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let backend = call.backend;
    let (side, blocks_first, [images, depth, height, width]) = blocks(call)?;
    let channels = depth / (side * side);
    let (split, permutation) = match blocks_first {
        true => ([images, side, side, channels, height, width], [0, 4, 1, 5, 2, 3]),
        false => ([images, channels, side, side, height, width], [0, 4, 2, 5, 3, 1]),
    };
    let pixels =
        call.input(0)?.reshaped(backend, &split)?.transposed(&permutation).contiguous(backend)?;
    let pixels = pixels
        .reshaped(backend, &[images, height * side, width * side, channels])?
        .contiguous(backend)?;
    Ok(call.terms.of(&Array { order: channels_last(4), ..pixels }))
}

pub fn space_to_depth<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let backend = call.backend;
    let (side, blocks_first, [images, channels, height, width]) = blocks(call)?;
    let height = height / side;
    let width = width / side;
    let split = call.input(0)?.reshaped(backend, &[images, channels, height, side, width, side])?;
    let pixels = split
        .transposed(if blocks_first { &[0, 2, 4, 3, 5, 1] } else { &[0, 2, 4, 1, 3, 5] })
        .contiguous(backend)?;
    let pixels = pixels
        .reshaped(backend, &[images, height, width, channels * side * side])?
        .contiguous(backend)?;
    Ok(call.terms.of(&Array { order: channels_last(4), ..pixels }))
}
