//! Operators that copy parts of tensors.

use samebits::{Backend, Element, Pad, PadMode, TensorOps, TypedTensor};

use super::{Call, axes, axis};
use crate::array::{
    Array, broadcast_shape, channels_last, lengths, map_tensor, map_tensors, with_common_layout,
};
use crate::attributes::missing;
use crate::error::{Result, invalid, require};
use crate::limits;

pub fn concat(call: &Call) -> Result<Array> {
    let inputs = call.all_inputs()?;
    let number = call.attributes.int("axis")?.ok_or_else(|| missing("axis"))?;
    concatenated(call.backend, &inputs, axis(*number, inputs[0].rank())?)
}

pub fn concatenated(backend: &dyn Backend, inputs: &[&Array], axis: usize) -> Result<Array> {
    let first = inputs[0].shape();
    for shape in inputs.iter().map(|input| input.shape()) {
        let agrees = shape.len() == first.len()
            && (0..shape.len()).all(|other| other == axis || shape[other] == first[other]);
        require!(agrees, "shapes {first:?} and {shape:?} cannot be joined along axis {axis}");
    }
    let parts = with_common_layout(backend, inputs)?;
    let storage_axis = parts[0].storage_axis(axis);
    Ok(parts[0].with_data(map_tensors!(&parts, |parts| backend
        .concatenate(&parts.iter().collect::<Vec<_>>(), storage_axis)?)))
}

/// A strided slice of one axis: `len` entries, `step` apart, starting at `first`.
#[derive(Clone, Copy)]
pub struct AxisSlice {
    pub axis: usize,
    pub first: usize,
    pub len: usize,
    pub step: usize,
}

pub fn sliced(backend: &dyn Backend, x: &Array, slices: &[AxisSlice]) -> Result<Array> {
    let mut starts = vec![0; x.rank()];
    let mut limits = x.data.shape().to_vec();
    let mut steps = vec![1; x.rank()];
    for &AxisSlice { axis, first, len, step } in slices {
        let storage_axis = x.storage_axis(axis);
        starts[storage_axis] = first;
        steps[storage_axis] = step;
        limits[storage_axis] = first + len.checked_sub(1).map_or(0, |steps| steps * step + 1);
    }
    if limits == x.data.shape()
        && slices.iter().all(|slice| slice.len == x.data.shape()[x.storage_axis(slice.axis)])
    {
        return Ok(x.clone());
    }
    Ok(x.with_data(map_tensor!(&x.data, |tensor| backend.slice(tensor, &starts, &limits, &steps)?)))
}

pub fn slice(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let starts = call.input(1)?.read_longs()?;
    let ends = call.input(2)?.read_longs()?;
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
        slices.push(AxisSlice { axis, first, len, step: stride });
        reversed.extend((step < 0).then(|| x.storage_axis(axis)));
    }
    let part = sliced(backend, x, &slices)?;
    if reversed.is_empty() {
        Ok(part)
    } else {
        Ok(part.with_data(map_tensor!(&part.data, |tensor| backend.reverse(tensor, &reversed)?)))
    }
}

pub fn split(call: &Call) -> Result<Vec<Array>> {
    let x = call.input(0)?;
    let count = call.needed_outputs.len();
    let axis = call.axis(0, x.rank())?;
    let size = x.shape()[axis];
    let lens = match call.list(1, "split")? {
        Some(lens) => lengths(&lens, "`split`")?,
        None => {
            require!(
                call.attributes.count("num_outputs", Some(count))? == count,
                "`num_outputs` is not its {count} outputs"
            );
            let each = size.div_ceil(count);
            (0..count).map(|part| each.min(size.saturating_sub(part * each))).collect()
        }
    };
    let total = lens.iter().fold(0, |total: usize, &len| total.saturating_add(len));
    require!(
        lens.len() == count && total == size,
        "an axis of {size} cannot be split into {count} parts of {lens:?}"
    );
    let mut end = 0;
    let part = |len| {
        end += len;
        sliced(call.backend, x, &[AxisSlice { axis, first: end - len, len, step: 1 }])
    };
    lens.into_iter().map(part).collect()
}

pub fn expand(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let wanted = lengths(&call.input(1)?.read_longs()?, "a shape")?;
    x.broadcast_to(call.backend, &broadcast_shape(&x.shape(), &wanted)?)
}

pub fn tile(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let repeats = lengths(&call.input(1)?.read_longs()?, "the repeats")?;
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
    Ok(x.with_data(map_tensor!(&x.data, |tensor| backend
        .broadcast_in_dim(tensor, pairs.as_flattened(), &own)?
        .reshape(&shape)?)))
}

/// `sides` has the amounts before and after each of the model's axes.
pub fn padded(
    backend: &dyn Backend,
    x: &Array,
    sides: &[Pad],
    mode: PadMode<&Array>,
) -> Result<Array> {
    fn with_value<T: Element>(
        mode: PadMode<&Array>,
        value: Option<&TypedTensor<T>>,
    ) -> Result<PadMode<T>> {
        Ok(match (mode, value) {
            (_, Some(value)) => PadMode::Constant(value.reshape([])?.try_data()?[0]),
            (PadMode::Reflect, _) => PadMode::Reflect,
            (PadMode::Edge, _) => PadMode::Edge,
            _ => PadMode::Wrap,
        })
    }
    let value = if let PadMode::Constant(value) = mode { Some(value) } else { None };
    let arrays: Vec<_> = [x].into_iter().chain(value).cloned().collect();
    let sides = x.in_storage_order(sides);
    Ok(x.with_data(map_tensors!(&arrays, |tensors| backend.pad(
        &tensors[0],
        &sides,
        with_value(mode, tensors.get(1))?
    )?)))
}

pub fn pad(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let amounts = call.input(1)?.read_longs()?;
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
    let zero = Array { data: x.data.zero(), ..Array::scalar(0.0) };
    let value = call.optional(2).filter(|value| value.len() > 0).unwrap_or(&zero);
    let modes = [
        ("constant", PadMode::Constant(value)),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Edge),
        ("wrap", PadMode::Wrap),
    ];
    padded(call.backend, x, &sides, call.attributes.choice("mode", &modes)?)
}

pub fn trilu(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?.contiguous(call.backend)?;
    let offset = call.long(1)?.unwrap_or(0).clamp(-i64::from(i32::MAX), i32::MAX.into()) as isize;
    let is_upper = call.attributes.flag("upper", true)?;
    Ok(x.with_data(map_tensor!(&x.data, |tensor| if is_upper {
        backend.triu(tensor, offset)?
    } else {
        backend.tril(tensor, offset)?
    })))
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

pub fn depth_to_space(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let (side, blocks_first, [images, depth, height, width]) = blocks(call)?;
    let channels = depth / (side * side);
    let (split, permutation) = match blocks_first {
        true => ([images, side, side, channels, height, width], [0, 4, 1, 5, 2, 3]),
        false => ([images, channels, side, side, height, width], [0, 4, 2, 5, 3, 1]),
    };
    let pixels =
        call.input(0)?.reshaped(backend, &split)?.transposed(&permutation).contiguous(backend)?;
    Ok(Array {
        order: channels_last(4),
        ..pixels
            .reshaped(backend, &[images, height * side, width * side, channels])?
            .contiguous(backend)?
    })
}

pub fn space_to_depth(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let (side, blocks_first, [images, channels, height, width]) = blocks(call)?;
    let height = height / side;
    let width = width / side;
    let split = call.input(0)?.reshaped(backend, &[images, channels, height, side, width, side])?;
    let pixels = split
        .transposed(if blocks_first { &[0, 2, 4, 3, 5, 1] } else { &[0, 2, 4, 1, 3, 5] })
        .contiguous(backend)?;
    Ok(Array {
        order: channels_last(4),
        ..pixels
            .reshaped(backend, &[images, height, width, channels * side * side])?
            .contiguous(backend)?
    })
}
