//! Operators that copy parts of tensors.

use samebits::{Backend, Element, Pad, PadMode, TensorOps, TypedTensor};

use super::{Call, axes, axis};
use crate::array::{Array, aligned, broadcast_shape, channels_last, joined, lengths, moved};
use crate::attributes::missing;
use crate::error::{Result, invalid, require};
use crate::limits;

pub fn concat(call: &Call) -> Result<Array> {
    let inputs = call.all_inputs()?;
    let number = call.attributes.int("axis")?.ok_or_else(|| missing("axis"))?;
    concatenated(call.backend, &inputs, axis(*number, inputs[0].rank())?)
}

pub fn concatenated(on: &dyn Backend, inputs: &[&Array], axis: usize) -> Result<Array> {
    let first = inputs[0].shape();
    for shape in inputs.iter().map(|input| input.shape()) {
        let agrees = shape.len() == first.len()
            && (0..shape.len()).all(|other| other == axis || shape[other] == first[other]);
        require!(agrees, "shapes {first:?} and {shape:?} cannot be joined along axis {axis}");
    }
    let parts = aligned(on, inputs)?;
    let place = parts[0].place(axis);
    Ok(
        parts[0]
            .holding(joined!(&parts, |parts| on
                .concatenate(&parts.iter().collect::<Vec<_>>(), place)?)),
    )
}

/// `len` entries of an axis, `step` apart from `first`.
#[derive(Clone, Copy)]
pub struct Run {
    pub axis: usize,
    pub first: usize,
    pub len: usize,
    pub step: usize,
}

pub fn sliced(on: &dyn Backend, x: &Array, runs: &[Run]) -> Result<Array> {
    let (mut starts, mut limits, mut steps) =
        (vec![0; x.rank()], x.data.shape().to_vec(), vec![1; x.rank()]);
    for &Run { axis, first, len, step } in runs {
        let place = x.place(axis);
        (starts[place], steps[place]) = (first, step);
        limits[place] = first + len.checked_sub(1).map_or(0, |steps| steps * step + 1);
    }
    if limits == x.data.shape()
        && runs.iter().all(|run| run.len == x.data.shape()[x.place(run.axis)])
    {
        return Ok(x.clone());
    }
    Ok(x.holding(moved!(&x.data, |tensor| on.slice(tensor, &starts, &limits, &steps)?)))
}

pub fn slice(call: &Call) -> Result<Array> {
    let (on, x) = (call.backend, call.input(0)?);
    let (starts, ends) = (call.input(1)?.read_longs()?, call.input(2)?.read_longs()?);
    let numbers = call.list(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.list(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    let agree = [ends.len(), numbers.len(), steps.len()] == [starts.len(); 3];
    require!(agree, "its starts, ends, axes and steps differ in number");
    let (shape, mut runs, mut reversed) = (x.shape(), Vec::new(), Vec::new());
    for (index, axis) in axes(&numbers, x.rank())?.into_iter().enumerate() {
        let (size, step) = (shape[axis] as i64, steps[index]);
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
        runs.push(Run { axis, first, len, step: stride });
        reversed.extend((step < 0).then(|| x.place(axis)));
    }
    let part = sliced(on, x, &runs)?;
    if reversed.is_empty() {
        Ok(part)
    } else {
        Ok(part.holding(moved!(&part.data, |tensor| on.reverse(tensor, &reversed)?)))
    }
}

pub fn split(call: &Call) -> Result<Vec<Array>> {
    let (x, count) = (call.input(0)?, call.needed_outputs.len());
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
        sliced(call.backend, x, &[Run { axis, first: end - len, len, step: 1 }])
    };
    lens.into_iter().map(part).collect()
}

pub fn expand(call: &Call) -> Result<Array> {
    let (x, wanted) = (call.input(0)?, lengths(&call.input(1)?.read_longs()?, "a shape")?);
    x.expanded(call.backend, &broadcast_shape(&x.shape(), &wanted)?)
}

pub fn tile(call: &Call) -> Result<Array> {
    let (on, x, repeats) =
        (call.backend, call.input(0)?, lengths(&call.input(1)?.read_longs()?, "the repeats")?);
    require!(
        repeats.len() == x.rank(),
        "{repeats:?} has not one number for each axis of {:?}",
        x.shape()
    );
    let pairs: Vec<_> = x
        .in_data_order(&repeats)
        .into_iter()
        .zip(x.data.shape())
        .map(|(times, &len)| [times, len])
        .collect();
    let shape: Vec<_> = pairs.iter().map(|&[times, len]| times.saturating_mul(len)).collect();
    limits::ELEMENTS.check_shape(&shape)?;
    let own: Vec<_> = (0..x.rank()).map(|axis| 2 * axis + 1).collect();
    Ok(x.holding(moved!(&x.data, |tensor| on
        .broadcast_in_dim(tensor, pairs.as_flattened(), &own)?
        .reshape(&shape)?)))
}

/// `sides` has the amounts before and after each of the model's axes.
pub fn padded(on: &dyn Backend, x: &Array, sides: &[Pad], mode: PadMode<&Array>) -> Result<Array> {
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
    let sides = x.in_data_order(sides);
    Ok(x.holding(joined!(&arrays, |tensors| on.pad(
        &tensors[0],
        &sides,
        with_value(mode, tensors.get(1))?
    )?)))
}

pub fn pad(call: &Call) -> Result<Array> {
    let (x, amounts) = (call.input(0)?, call.input(1)?.read_longs()?);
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
    let (on, x) = (call.backend, call.input(0)?.plain(call.backend)?);
    let offset = call.long(1)?.unwrap_or(0).clamp(-i64::from(i32::MAX), i32::MAX.into()) as isize;
    let is_upper = call.attributes.flag("upper", true)?;
    Ok(x.holding(moved!(&x.data, |tensor| if is_upper {
        on.triu(tensor, offset)?
    } else {
        on.tril(tensor, offset)?
    })))
}

/// The side of a block, whether blocks are outermost among the channels, and the input's shape.
fn blocks(call: &Call) -> Result<(usize, bool, [usize; 4])> {
    let (side, shape) = (call.attributes.count("blocksize", None)?, call.input(0)?.shape());
    require!((1..1 << 15).contains(&side), "`blocksize` cannot be {side}");
    let shape = shape[..]
        .try_into()
        .map_err(|_| invalid!("expected [N, C, H, W], found shape {shape:?}"))?;
    Ok((side, call.attributes.choice("mode", &[("DCR", true), ("CRD", false)])?, shape))
}

pub fn depth_to_space(call: &Call) -> Result<Array> {
    let (on, (side, blocks_first, [images, depth, height, width])) = (call.backend, blocks(call)?);
    let channels = depth / (side * side);
    let (split, permutation) = match blocks_first {
        true => ([images, side, side, channels, height, width], [0, 4, 1, 5, 2, 3]),
        false => ([images, channels, side, side, height, width], [0, 4, 2, 5, 3, 1]),
    };
    let pixels = call.input(0)?.reshaped(on, &split)?.transposed(&permutation).plain(on)?;
    Ok(Array {
        order: channels_last(4),
        ..pixels.reshaped(on, &[images, height * side, width * side, channels])?.plain(on)?
    })
}

pub fn space_to_depth(call: &Call) -> Result<Array> {
    let (on, (side, blocks_first, [images, channels, height, width])) =
        (call.backend, blocks(call)?);
    let (height, width) = (height / side, width / side);
    let split = call.input(0)?.reshaped(on, &[images, channels, height, side, width, side])?;
    let pixels = split
        .transposed(if blocks_first { &[0, 2, 4, 3, 5, 1] } else { &[0, 2, 4, 1, 3, 5] })
        .plain(on)?;
    Ok(Array {
        order: channels_last(4),
        ..pixels.reshaped(on, &[images, height, width, channels * side * side])?.plain(on)?
    })
}
