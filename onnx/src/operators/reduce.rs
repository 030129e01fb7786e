//! Reductions, and the other operators that run along an axis.

use samebits::{Comparison, CpuBackend, CumsumOptions, Extreme, IndexTensor, Tensor, TensorOps};

use super::arithmetic::{ADD, Arithmetic, DIV, MAX, MIN, MUL, integer};
use super::cast::{converted, through_floats};
use super::shapes::squeezed;
use super::{Call, axes, axis};
use crate::array::{Array, Data, map_tensor};
use crate::data_type::DataType;
use crate::error::{Result, invalid};
use crate::limits;

/// Reduces some of an array's storage axes, given in ascending order, to a length of 1.
type Reducer = fn(&Call, &Array, &[usize]) -> Result<Array>;

pub fn reduce(call: &Call, reducer: Reducer) -> Result<Array> {
    let x = call.input(0)?;
    let mut axes = axes(&call.list(1, "axes")?.unwrap_or_default(), x.rank())?;
    if axes.is_empty() && !call.attributes.flag("noop_with_empty_axes", false)? {
        axes = (0..x.rank()).collect();
    }
    apply_keepdims(call, &reduce_axes(call, x, &axes, reducer)?, &axes)
}

fn apply_keepdims(call: &Call, reduced: &Array, axes: &[usize]) -> Result<Array> {
    if call.attributes.flag("keepdims", true)? {
        Ok(reduced.clone())
    } else {
        squeezed(call, reduced, axes)
    }
}

/// Reduces logical `axes`, and keeps them with a length of 1. They are first stored in logical order
/// among themselves, so that the order of summation, and so the bits, do not depend on the layout.
pub fn reduce_axes(call: &Call, x: &Array, axes: &[usize], reducer: Reducer) -> Result<Array> {
    let storage_axes: Vec<_> =
        (0..x.rank()).filter(|&storage_axis| axes.contains(&x.order[storage_axis])).collect();
    let mut order = x.order.clone();
    let ascending = (0..x.rank()).filter(|axis| axes.contains(axis));
    storage_axes.iter().zip(ascending).for_each(|(&storage_axis, axis)| order[storage_axis] = axis);
    reducer(call, &x.with_order(call.backend, &order)?, &storage_axes)
}

/// Gives the reduced storage axes of `x` back to a kernel's result, with a length of 1.
fn with_unit_axes(x: &Array, storage_axes: &[usize], reduced: impl Into<Data>) -> Result<Array> {
    let mut shape = x.data.shape().to_vec();
    storage_axes.iter().for_each(|&storage_axis| shape[storage_axis] = 1);
    Ok(x.with_data(reduced.into().reshape(&shape)?))
}

fn on_host(x: &Array, storage_axes: &[usize], step: &Arithmetic, start: i64) -> Result<Array> {
    let axes: Vec<_> = storage_axes.iter().map(|&storage_axis| x.order[storage_axis]).collect();
    let x = x.with_innermost(&CpuBackend, &axes)?;
    let (outer, row) = x.data.shape().split_at(x.rank() - axes.len());
    let values = x.data.longs()?;
    let len = row.iter().product::<usize>();
    let reduce_row = |row: usize| {
        values[row * len..][..len]
            .iter()
            .try_fold(start, |sum, &value| step.on_host(sum, value, x.data_type))
    };
    let results =
        (0..limits::HOST_LIST.check_shape(outer)?).map(reduce_row).collect::<Result<_>>()?;
    with_unit_axes(
        &x,
        &(outer.len()..x.rank()).collect::<Vec<_>>(),
        Data::from_longs(outer, results)?,
    )
}

/// Defines a [`Reducer`] from a kernel, and from the operator and the identity that do the same
/// reduction on the host's 64-bit constants.
macro_rules! reducers {
    ($($name:ident: $kernel:ident, $step:ident from $start:expr, $may_overflow:literal;)*) => {$(
        pub fn $name(call: &Call, x: &Array, storage_axes: &[usize]) -> Result<Array> {
            let backend = call.backend;
            match &x.data {
                _ if call.computes_in_i64(x) => on_host(x, storage_axes, &$step, $start),
                Data::Float(values) => with_unit_axes(x, storage_axes, backend.$kernel(values, storage_axes)?),
                Data::Bool(values) => {
                    let reduced = backend.$kernel::<i32>(&backend.cast(values), storage_axes)?;
                    with_unit_axes(x, storage_axes, backend.compare(&reduced, &IndexTensor::scalar(0), Comparison::Greater)?)
                }
                ints => {
let ints = ints.ints()?;
let range = x.data_type.range();
                    let reduced = backend.$kernel(&ints, storage_axes)?;
                    let [least, most] = [*range.start(), *range.end()].map(IndexTensor::scalar);
                    with_unit_axes(x, storage_axes, match $may_overflow {
                        true => call.handle_overflow(reduced, x.data_type, || Ok(backend.$kernel(&backend.cast(&ints), storage_axes)?))?,
                        // An empty axis gives `i32::MIN` or `MAX`, which the type may lack.
                        false => backend.clamp(&reduced, &least, &most)?,
                    })
                }
            }
        }
    )*};
}

reducers! {
    sum: reduce_sum, ADD from 0, true;
    product: reduce_prod, MUL from 1, true;
    max: reduce_max, MAX from i64::MIN, false;
    min: reduce_min, MIN from i64::MAX, false;
}

pub fn mean(call: &Call, x: &Array, storage_axes: &[usize]) -> Result<Array> {
    if let Data::Float(values) = &x.data {
        return with_unit_axes(x, storage_axes, call.backend.reduce_mean(values, storage_axes)?);
    }
    let count: usize =
        storage_axes.iter().map(|&storage_axis| x.data.shape()[storage_axis]).product();
    DIV.apply(call, &sum(call, x, storage_axes)?, &integer(count as i64, x)?)
}

pub fn l2(call: &Call, x: &Array, storage_axes: &[usize]) -> Result<Array> {
    let backend = call.backend;
    through_floats(call, x, |x| {
        let values = x.floats()?;
        with_unit_axes(
            x,
            storage_axes,
            backend.sqrt(&backend.reduce_sum(&backend.mul(&values, &values)?, storage_axes)?),
        )
    })
}

pub fn log_sum_exp(call: &Call, x: &Array, storage_axes: &[usize]) -> Result<Array> {
    let backend = call.backend;
    through_floats(call, x, |x| {
        let largest = max(call, x, storage_axes)?.floats()?;
        let is_finite = backend.compare(
            &backend.abs(&largest),
            &Tensor::scalar(f32::INFINITY),
            Comparison::Less,
        )?;
        let shift = backend.select(&is_finite, &largest, &Tensor::scalar(0.0))?;
        let total = sum(
            call,
            &x.with_data(backend.exp(&backend.sub(&x.floats()?, &shift)?)),
            storage_axes,
        )?;
        Ok(x.with_data(backend.add(&backend.log(&total.floats()?), &shift)?))
    })
}

pub fn arg_extreme(call: &Call, extreme: Extreme) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let takes_last = call.attributes.flag("select_last_index", false)?;
    let storage_axis = x.storage_axis(axis);
    let data = if takes_last {
        map_tensor!(&x.data, |tensor| backend.reverse(tensor, &[storage_axis])?)
    } else {
        x.data.clone()
    };
    let mut found = match (&data, extreme) {
        (Data::Float(values), Extreme::Largest) => backend.argmax(values, storage_axis),
        (Data::Float(values), _) => backend.argmin(values, storage_axis),
        (ints, Extreme::Largest) => backend.argmax(&ints.ints()?, storage_axis),
        (ints, _) => backend.argmin(&ints.ints()?, storage_axis),
    }?;
    if takes_last {
        found =
            backend.int_sub(&IndexTensor::scalar(data.shape()[storage_axis] as i32 - 1), &found)?;
    }
    apply_keepdims(
        call,
        &with_unit_axes(x, &[storage_axis], found)?.with_type(DataType::Int64),
        &[axis],
    )
}

pub fn top_k(call: &Call) -> Result<Vec<Array>> {
    let backend = call.backend;
    let x = call.input(0)?;
    let storage_axis = x.storage_axis(call.axis(-1, x.rank())?);
    let count = call
        .long(1)?
        .and_then(|count| count.try_into().ok())
        .ok_or_else(|| invalid!("K is missing or negative"))?;
    let extreme =
        if call.attributes.flag("largest", true)? { Extreme::Largest } else { Extreme::Smallest };
    let (values, indices) = match &x.data {
        Data::Float(values) => backend
            .top_k(values, count, storage_axis, extreme)
            .map(|(values, indices)| (x.with_data(values), indices)),
        ints => backend
            .top_k(&ints.ints()?, count, storage_axis, extreme)
            .map(|(values, indices)| (x.with_data(values), indices)),
    }?;
    Ok(vec![values, x.with_data(indices).with_type(DataType::Int64)])
}

pub fn cumsum(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let x = call.input(0)?;
    let attributes = call.attributes;
    let storage_axis = x.storage_axis(axis(
        call.long(1)?.ok_or_else(|| invalid!("the axis is missing"))?,
        x.rank(),
    )?);
    let options = CumsumOptions::new()
        .exclusive(attributes.flag("exclusive", false)?)
        .reverse(attributes.flag("reverse", false)?);
    let in_floats = || {
        Ok(backend.cumsum(
            &converted(call, x, DataType::Float32)?.floats()?,
            storage_axis,
            &options,
        )?)
    };
    match x.data_type.is_float() {
        true => Ok(x.with_data(in_floats()?)),
        false => Ok(x.with_data(call.handle_overflow(
            backend.cumsum(&x.ints()?, storage_axis, &options)?,
            x.data_type,
            in_floats,
        )?)),
    }
}
