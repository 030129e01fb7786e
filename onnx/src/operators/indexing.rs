//! Gathers and scatters. A negative index counts from the end, and one out of range is an error.

use samebits::{Backend, Comparison, IndexDimensions, IndexTensor, ScatterMode, TensorOps};

use super::Call;
use super::arithmetic::{DIV, MOD, SUB};
use super::cast::converted;
use super::movement::{Run, sliced};
use super::shapes::without;
use crate::array::{Array, Data, moved};
use crate::data_type::DataType;
use crate::error::{Result, require};
use crate::limits;

/// In the model's order. `lens` has the length of each axis that the last axis of `indices` runs
/// through, or one length for them all.
fn from_the_start(on: &dyn Backend, indices: &Array, lens: &[usize]) -> Result<IndexTensor> {
    let indices = indices.plain(on)?.ints()?;
    let shape = if lens.len() == 1 { vec![] } else { vec![lens.len()] };
    let lens = IndexTensor::from_vec(shape, lens.iter().map(|&len| len as i32).collect())?;
    // One that is too far back stays as it is, for the error to quote.
    let moved = on.int_add(&indices, &lens)?;
    let is = |values, comparison| on.compare(values, &IndexTensor::scalar(0), comparison);
    let counts_back =
        on.logical_and(&is(&indices, Comparison::Less)?, &is(&moved, Comparison::GreaterEqual)?)?;
    Ok(on.select(&counts_back, &moved, &indices)?)
}

pub fn gather(call: &Call) -> Result<Array> {
    let (on, x, indices) = (call.backend, call.input(0)?, call.input(1)?);
    let (axis, shape) = (call.axis(0, x.rank())?, x.shape());
    let size = shape[axis] as i64;
    if indices.rank() == 0 && indices.is_constant {
        let index = indices.read_longs()?[0];
        require!((-size..size).contains(&index), "there is no index {index} in an axis of {size}");
        let run = Run { axis, first: index.rem_euclid(size) as usize, len: 1, step: 1 };
        return without(call, &sliced(on, x, &[run])?, &[axis]);
    }
    let result = [&shape[..axis], &indices.shape(), &shape[axis + 1..]].concat();
    limits::ELEMENTS.check_shape(&result)?;
    let list = from_the_start(on, indices, &[shape[axis]])?.reshape([indices.len()])?;
    x.holding(moved!(&x.data, |tensor| on.index_select(tensor, x.place(axis), &list)?))
        .reshaped(on, &result)
}

pub fn gather_elements(call: &Call) -> Result<Array> {
    let (on, x, indices) = (call.backend, call.input(0)?, call.input(1)?);
    let (axis, own, wanted) = (call.axis(0, x.rank())?, x.shape(), indices.shape());
    let others = || (0..own.len()).filter(|&other| other != axis);
    let fits = wanted.len() == own.len() && others().all(|other| wanted[other] <= own[other]);
    require!(fits, "indices of shape {wanted:?} do not suit data of shape {own:?}");
    let runs: Vec<_> =
        others().map(|axis| Run { axis, first: 0, len: wanted[axis], step: 1 }).collect();
    let (x, indices) =
        (sliced(on, x, &runs)?.plain(on)?, from_the_start(on, indices, &[own[axis]])?);
    let dimensions = IndexDimensions::new()
        .collapsed_axes([axis])
        .indexed_axes([axis])
        .index_vector_axis(own.len());
    let dimensions = others().fold(dimensions, |dimensions, other| dimensions.batch(other, other));
    let sizes: Vec<_> = (0..own.len()).map(|other| x.data.shape()[other].min(1)).collect();
    Ok(x.holding(moved!(&x.data, |tensor| on.gather(tensor, &indices, &dimensions, &sizes)?)))
}

/// The index vectors of an `ND` operator, how they apply, and how many axes they and the batch take.
fn vectors(
    call: &Call,
    shape: &[usize],
    batch: usize,
) -> Result<(IndexTensor, IndexDimensions, usize)> {
    let (indices, wanted) = (call.input(1)?, call.input(1)?.shape());
    let taken = batch.saturating_add(wanted.last().copied().unwrap_or(0));
    let fits = batch < wanted.len() && taken <= shape.len();
    require!(fits, "indices of shape {wanted:?} do not suit data of shape {shape:?}");
    let (indexed, leading): (Vec<_>, _) = ((batch..taken).collect(), wanted.len() - 1);
    let windows: Vec<_> = (leading..leading + shape.len() - taken).collect();
    let dimensions =
        IndexDimensions::new().window_axes(windows).collapsed_axes(&*indexed).indexed_axes(indexed);
    let dimensions = (0..batch).fold(dimensions, |dimensions, axis| dimensions.batch(axis, axis));
    Ok((from_the_start(call.backend, indices, &shape[batch..taken])?, dimensions, taken))
}

pub fn gather_nd(call: &Call) -> Result<Array> {
    let (on, x) = (call.backend, call.input(0)?.plain(call.backend)?);
    let mut sizes = x.shape();
    let (indices, dimensions, taken) =
        vectors(call, &sizes, call.attributes.count("batch_dims", Some(0))?)?;
    sizes[..taken].iter_mut().for_each(|size| *size = (*size).min(1));
    Ok(Array::new(
        moved!(&x.data, |tensor| on.gather(tensor, &indices, &dimensions, &sizes)?),
        x.data_type,
    ))
}

fn scattered(call: &Call, x: &Array, updates: &Array, mode: ScatterMode) -> Result<Array> {
    let on = call.backend;
    let (indices, dimensions, _) = vectors(call, &x.shape(), 0)?;
    let floats = |array| converted(call, array, DataType::Float32)?.floats();
    let in_floats =
        || Ok(on.scatter(&floats(x)?, &indices, &floats(updates)?, &dimensions, mode)?);
    match &x.data {
        Data::Float(_) => Ok(x.holding(in_floats()?)),
        Data::Bool(_) => Ok(x.holding(on.cast::<f32, bool>(&in_floats()?))),
        ints => {
            let result =
                on.scatter(&ints.ints()?, &indices, &updates.ints()?, &dimensions, mode)?;
            Ok(x.holding(if matches!(mode, ScatterMode::Add | ScatterMode::Multiply) {
                call.fitted(result, x.data_type, in_floats)?
            } else {
                result
            }))
        }
    }
}

/// Of each value and its updates. Integers round down.
fn scattered_mean(call: &Call, x: &Array, updates: &Array) -> Result<Array> {
    let wide = if x.data_type.is_float() { x.data_type } else { DataType::Int64 };
    let ones = |like: &Array| {
        converted(call, &Array::scalar(1.0), wide)?
            .expanded(call.backend, &like.shape())?
            .plain(call.backend)
    };
    let counts = scattered(call, &ones(x)?, &ones(updates)?, ScatterMode::Add)?;
    let mut sums = scattered(call, &x.clone().typed(wide), updates, ScatterMode::Add)?;
    if !wide.is_float() {
        sums = SUB.apply(call, &sums, &MOD.apply(call, &sums, &counts)?)?;
    }
    Ok(DIV.apply(call, &sums, &counts)?.typed(x.data_type))
}

pub fn scatter_nd(call: &Call) -> Result<Array> {
    let (x, updates) = (call.input(0)?.plain(call.backend)?, call.input(2)?.plain(call.backend)?);
    let modes = [
        ("none", Some(ScatterMode::Replace)),
        ("add", Some(ScatterMode::Add)),
        ("mul", Some(ScatterMode::Multiply)),
        ("max", Some(ScatterMode::Max)),
        ("min", Some(ScatterMode::Min)),
        ("mean", None),
    ];
    match call.attributes.choice("reduction", &modes)? {
        Some(mode) => scattered(call, &x, &updates, mode),
        None => scattered_mean(call, &x, &updates),
    }
}
