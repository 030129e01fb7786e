//! Reductions, and the other operators that run along an axis.

use samebits::{Comparison, CpuBackend, CumsumOptions, Extreme, IndexTensor, Tensor, TensorOps};

use super::arithmetic::{ADD, Arithmetic, DIV, MAX, MIN, MUL, integer};
use super::cast::{converted, through_floats};
use super::shapes::without;
use super::{Call, axes, axis};
use crate::array::{Array, Data, moved};
use crate::data_type::DataType;
use crate::error::{Result, invalid};
use crate::limits;

/// Folds some of an array's axes to a length of 1. They are its data's axes, in ascending order.
type Reducer = fn(&Call, &Array, &[usize]) -> Result<Array>;

pub fn reduce(call: &Call, reducer: Reducer) -> Result<Array> {
    let x = call.input(0)?;
    let mut axes = axes(&call.list(1, "axes")?.unwrap_or_default(), x.rank())?;
    if axes.is_empty() && !call.attributes.flag("noop_with_empty_axes", false)? {
        axes = (0..x.rank()).collect();
    }
    keeping_or_not(call, &over(call, x, &axes, reducer)?, &axes)
}

fn keeping_or_not(call: &Call, folded: &Array, axes: &[usize]) -> Result<Array> {
    if call.attributes.flag("keepdims", true)? {
        Ok(folded.clone())
    } else {
        without(call, folded, axes)
    }
}

/// The folded axes keep the model's order among themselves, and so the sums do not depend on the layout.
pub fn over(call: &Call, x: &Array, axes: &[usize], reducer: Reducer) -> Result<Array> {
    let places: Vec<_> = (0..x.rank()).filter(|&place| axes.contains(&x.order[place])).collect();
    let mut order = x.order.clone();
    let ascending = (0..x.rank()).filter(|axis| axes.contains(axis));
    places.iter().zip(ascending).for_each(|(&place, axis)| order[place] = axis);
    reducer(call, &x.arranged(call.backend, &order)?, &places)
}

fn kept(x: &Array, places: &[usize], folded: impl Into<Data>) -> Result<Array> {
    let mut shape = x.data.shape().to_vec();
    places.iter().for_each(|&place| shape[place] = 1);
    Ok(x.holding(folded.into().reshape(&shape)?))
}

fn on_host(x: &Array, places: &[usize], step: &Arithmetic, start: i64) -> Result<Array> {
    let axes: Vec<_> = places.iter().map(|&place| x.order[place]).collect();
    let x = x.ending_in(&CpuBackend, &axes)?;
    let (outer, row) = x.data.shape().split_at(x.rank() - axes.len());
    let (values, len) = (x.data.longs()?, row.iter().product::<usize>());
    let fold = |row: usize| {
        values[row * len..][..len]
            .iter()
            .try_fold(start, |sum, &value| step.on_host(sum, value, x.data_type))
    };
    let folds = (0..limits::HOST_LIST.check_shape(outer)?).map(fold).collect::<Result<_>>()?;
    kept(&x, &(outer.len()..x.rank()).collect::<Vec<_>>(), Data::from_longs(outer, folds)?)
}

/// A reducer from a kernel, and the step and the start of the same fold on the host.
macro_rules! reducers {
    ($($name:ident: $kernel:ident, $step:ident from $start:expr, $may_overflow:literal;)*) => {$(
        pub fn $name(call: &Call, x: &Array, places: &[usize]) -> Result<Array> {
            let on = call.backend;
            match &x.data {
                _ if call.is_long(x) => on_host(x, places, &$step, $start),
                Data::Float(values) => kept(x, places, on.$kernel(values, places)?),
                Data::Bool(values) => {
                    let folded = on.$kernel::<i32>(&on.cast(values), places)?;
                    kept(x, places, on.compare(&folded, &IndexTensor::scalar(0), Comparison::Greater)?)
                }
                ints => {
                    let (ints, range) = (ints.ints()?, x.data_type.range());
                    let folded = on.$kernel(&ints, places)?;
                    let [least, most] = [*range.start(), *range.end()].map(IndexTensor::scalar);
                    kept(x, places, match $may_overflow {
                        true => call.fitted(folded, x.data_type, || Ok(on.$kernel(&on.cast(&ints), places)?))?,
                        // That of an empty axis is the end of `i32`'s range.
                        false => on.clamp(&folded, &least, &most)?,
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

pub fn mean(call: &Call, x: &Array, places: &[usize]) -> Result<Array> {
    if let Data::Float(values) = &x.data {
        return kept(x, places, call.backend.reduce_mean(values, places)?);
    }
    let count: usize = places.iter().map(|&place| x.data.shape()[place]).product();
    DIV.apply(call, &sum(call, x, places)?, &integer(count as i64, x)?)
}

pub fn l2(call: &Call, x: &Array, places: &[usize]) -> Result<Array> {
    let on = call.backend;
    through_floats(call, x, |x| {
        let values = x.floats()?;
        kept(x, places, on.sqrt(&on.reduce_sum(&on.mul(&values, &values)?, places)?))
    })
}

pub fn log_sum_exp(call: &Call, x: &Array, places: &[usize]) -> Result<Array> {
    let on = call.backend;
    through_floats(call, x, |x| {
        let largest = max(call, x, places)?.floats()?;
        let is_finite =
            on.compare(&on.abs(&largest), &Tensor::scalar(f32::INFINITY), Comparison::Less)?;
        let shift = on.select(&is_finite, &largest, &Tensor::scalar(0.0))?;
        let total = sum(call, &x.holding(on.exp(&on.sub(&x.floats()?, &shift)?)), places)?;
        Ok(x.holding(on.add(&on.log(&total.floats()?), &shift)?))
    })
}

pub fn place_of(call: &Call, extreme: Extreme) -> Result<Array> {
    let (on, x) = (call.backend, call.input(0)?);
    let (axis, takes_last) =
        (call.axis(0, x.rank())?, call.attributes.flag("select_last_index", false)?);
    let place = x.place(axis);
    let data = if takes_last {
        moved!(&x.data, |tensor| on.reverse(tensor, &[place])?)
    } else {
        x.data.clone()
    };
    let mut found = match (&data, extreme) {
        (Data::Float(values), Extreme::Largest) => on.argmax(values, place),
        (Data::Float(values), _) => on.argmin(values, place),
        (ints, Extreme::Largest) => on.argmax(&ints.ints()?, place),
        (ints, _) => on.argmin(&ints.ints()?, place),
    }?;
    if takes_last {
        found = on.int_sub(&IndexTensor::scalar(data.shape()[place] as i32 - 1), &found)?;
    }
    keeping_or_not(call, &kept(x, &[place], found)?.typed(DataType::Int64), &[axis])
}

pub fn top_k(call: &Call) -> Result<Vec<Array>> {
    let (on, x) = (call.backend, call.input(0)?);
    let place = x.place(call.axis(-1, x.rank())?);
    let count = call
        .long(1)?
        .and_then(|count| count.try_into().ok())
        .ok_or_else(|| invalid!("K is missing or negative"))?;
    let extreme =
        if call.attributes.flag("largest", true)? { Extreme::Largest } else { Extreme::Smallest };
    let (values, places) = match &x.data {
        Data::Float(values) => on
            .top_k(values, count, place, extreme)
            .map(|(values, places)| (x.holding(values), places)),
        ints => on
            .top_k(&ints.ints()?, count, place, extreme)
            .map(|(values, places)| (x.holding(values), places)),
    }?;
    Ok(vec![values, x.holding(places).typed(DataType::Int64)])
}

pub fn cumsum(call: &Call) -> Result<Array> {
    let (on, x, attributes) = (call.backend, call.input(0)?, call.attributes);
    let place =
        x.place(axis(call.long(1)?.ok_or_else(|| invalid!("the axis is missing"))?, x.rank())?);
    let options = CumsumOptions::new()
        .exclusive(attributes.flag("exclusive", false)?)
        .reverse(attributes.flag("reverse", false)?);
    let in_floats =
        || Ok(on.cumsum(&converted(call, x, DataType::Float32)?.floats()?, place, &options)?);
    match x.data_type.is_float() {
        true => Ok(x.holding(in_floats()?)),
        false => Ok(x.holding(call.fitted(
            on.cumsum(&x.ints()?, place, &options)?,
            x.data_type,
            in_floats,
        )?)),
    }
}
