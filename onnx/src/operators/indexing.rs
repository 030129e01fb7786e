//! Gathers and scatters. A negative index counts from the end, and one out of range is an error.

use samebits::{Backend, Comparison, IndexDimensions, IndexTensor, ScatterMode, TensorOps};

use super::Call;
use super::arithmetic::{DIV, MOD, SUB};
use super::cast::converted;
use super::movement::{AxisSlice, sliced};
use super::shapes::squeezed;
use crate::array::{Array, Data, map_tensor};
use crate::data_type::DataType;
use crate::error::{Result, require};
use crate::limits;

/// `indices` in logical order, with the axis's length added to each negative one. `lens` has a
/// length for each component of an index vector, or one length for all indices.
fn normalized_indices(
    backend: &dyn Backend,
    indices: &Array,
    lens: &[usize],
) -> Result<IndexTensor> {
    let indices = indices.contiguous(backend)?.ints()?;
    let shape = if lens.len() == 1 { vec![] } else { vec![lens.len()] };
    let lens = IndexTensor::from_vec(shape, lens.iter().map(|&len| len as i32).collect())?;
    // An index below `-len` is left as it is, so that the kernel's error quotes it.
    let wrapped = backend.int_add(&indices, &lens)?;
    let is = |values, comparison| backend.compare(values, &IndexTensor::scalar(0), comparison);
    let counts_back = backend
        .logical_and(&is(&indices, Comparison::Less)?, &is(&wrapped, Comparison::GreaterEqual)?)?;
    Ok(backend.select(&counts_back, &wrapped, &indices)?)
}

pub fn gather(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let indices = call.input(1)?;
    let axis = call.axis(0, x.rank())?;
    let shape = x.shape();
    let size = shape[axis] as i64;
    if indices.rank() == 0 && indices.is_constant {
        let index = indices.read_longs()?[0];
        require!((-size..size).contains(&index), "there is no index {index} in an axis of {size}");
        let slice = AxisSlice { axis, first: index.rem_euclid(size) as usize, len: 1, step: 1 };
        return squeezed(call, &sliced(backend, x, &[slice])?, &[axis]);
    }
    let result = [&shape[..axis], &indices.shape(), &shape[axis + 1..]].concat();
    limits::ELEMENTS.check_shape(&result)?;
    let list = normalized_indices(backend, indices, &[shape[axis]])?.reshape([indices.len()])?;
    x.with_data(map_tensor!(&x.data, |tensor| backend.index_select(
        tensor,
        x.storage_axis(axis),
        &list
    )?))
    .reshaped(backend, &result)
}

pub fn gather_elements(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let indices = call.input(1)?;
    let axis = call.axis(0, x.rank())?;
    let own = x.shape();
    let wanted = indices.shape();
    let others = || (0..own.len()).filter(|&other| other != axis);
    let fits = wanted.len() == own.len() && others().all(|other| wanted[other] <= own[other]);
    require!(fits, "indices of shape {wanted:?} do not suit data of shape {own:?}");
    let slices: Vec<_> =
        others().map(|axis| AxisSlice { axis, first: 0, len: wanted[axis], step: 1 }).collect();
    let x = sliced(backend, x, &slices)?.contiguous(backend)?;
    let indices = normalized_indices(backend, indices, &[own[axis]])?;
    let dimensions = IndexDimensions::new()
        .collapsed_axes([axis])
        .indexed_axes([axis])
        .index_vector_axis(own.len());
    let dimensions = others().fold(dimensions, |dimensions, other| dimensions.batch(other, other));
    let sizes: Vec<_> = (0..own.len()).map(|other| x.data.shape()[other].min(1)).collect();
    Ok(x.with_data(map_tensor!(&x.data, |tensor| backend.gather(
        tensor,
        &indices,
        &dimensions,
        &sizes
    )?)))
}

/// For `GatherND` and `ScatterND`: the index vectors, their dimension numbers, and how many leading
/// axes of the data are batch axes or indexed.
fn index_vectors(
    call: &Call,
    shape: &[usize],
    batch: usize,
) -> Result<(IndexTensor, IndexDimensions, usize)> {
    let indices = call.input(1)?;
    let wanted = call.input(1)?.shape();
    let taken = batch.saturating_add(wanted.last().copied().unwrap_or(0));
    let fits = batch < wanted.len() && taken <= shape.len();
    require!(fits, "indices of shape {wanted:?} do not suit data of shape {shape:?}");
    let indexed: Vec<_> = (batch..taken).collect();
    let leading = wanted.len() - 1;
    let windows: Vec<_> = (leading..leading + shape.len() - taken).collect();
    let dimensions =
        IndexDimensions::new().window_axes(windows).collapsed_axes(&*indexed).indexed_axes(indexed);
    let dimensions = (0..batch).fold(dimensions, |dimensions, axis| dimensions.batch(axis, axis));
    Ok((normalized_indices(call.backend, indices, &shape[batch..taken])?, dimensions, taken))
}

pub fn gather_nd(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?.contiguous(call.backend)?;
    let mut sizes = x.shape();
    let (indices, dimensions, taken) =
        index_vectors(call, &sizes, call.attributes.count("batch_dims", Some(0))?)?;
    sizes[..taken].iter_mut().for_each(|size| *size = (*size).min(1));
    Ok(Array::new(
        map_tensor!(&x.data, |tensor| backend.gather(tensor, &indices, &dimensions, &sizes)?),
        x.data_type,
    ))
}

fn scattered(call: &Call, x: &Array, updates: &Array, mode: ScatterMode) -> Result<Array> {
    let backend = call.backend;
    let (indices, dimensions, _) = index_vectors(call, &x.shape(), 0)?;
    let floats = |array| converted(call, array, DataType::Float32)?.floats();
    let in_floats =
        || Ok(backend.scatter(&floats(x)?, &indices, &floats(updates)?, &dimensions, mode)?);
    match &x.data {
        Data::Float(_) => Ok(x.with_data(in_floats()?)),
        Data::Bool(_) => Ok(x.with_data(backend.cast::<f32, bool>(&in_floats()?))),
        ints => {
            let result =
                backend.scatter(&ints.ints()?, &indices, &updates.ints()?, &dimensions, mode)?;
            Ok(x.with_data(if matches!(mode, ScatterMode::Add | ScatterMode::Multiply) {
                call.handle_overflow(result, x.data_type, in_floats)?
            } else {
                result
            }))
        }
    }
}

/// The mean of each value and its updates. Integers round down.
fn scattered_mean(call: &Call, x: &Array, updates: &Array) -> Result<Array> {
    let wide = if x.data_type.is_float() { x.data_type } else { DataType::Int64 };
    let ones = |like: &Array| {
        converted(call, &Array::scalar(1.0), wide)?
            .broadcast_to(call.backend, &like.shape())?
            .contiguous(call.backend)
    };
    let counts = scattered(call, &ones(x)?, &ones(updates)?, ScatterMode::Add)?;
    let mut sums = scattered(call, &x.clone().with_type(wide), updates, ScatterMode::Add)?;
    if !wide.is_float() {
        sums = SUB.apply(call, &sums, &MOD.apply(call, &sums, &counts)?)?;
    }
    Ok(DIV.apply(call, &sums, &counts)?.with_type(x.data_type))
}

pub fn scatter_nd(call: &Call) -> Result<Array> {
    let x = call.input(0)?.contiguous(call.backend)?;
    let updates = call.input(2)?.contiguous(call.backend)?;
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
