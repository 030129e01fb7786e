//! NumPy's arrays as views, and tensors as NumPy's arrays. Neither way copies.
#![allow(unsafe_code)]

use std::any::Any;

use numpy::ndarray::{ArrayViewMutD, IxDyn};
use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;
use samebits::{CpuBackend, Element, TensorOps, TensorView, TypedTensor};
use samebits_onnx::Value;

use crate::errors::{Fail, InvalidArgument, Result};
use crate::process::{ProcessLocal, detached};

/// Each loan is a nested call, so the inputs after this many are copied.
const MOST_LOANS: usize = 32;
/// The most that the `numpy` crate makes an array of.
const MOST_AXES: usize = 32;

/// The elements of `array` as `T`, which has their size and takes any bits.
fn view_as<'a, T: Element, N: numpy::Element>(
    array: &'a Bound<'_, PyArrayDyn<N>>,
) -> Result<TensorView<'a, T>> {
    let size = size_of::<T>() as isize;
    let (shape, first) = (array.shape(), array.data().cast::<T>());
    if shape.contains(&0) {
        return Ok(TensorView::new(&[], shape)?);
    }
    let axes = || shape.iter().zip(array.strides());
    if !first.is_aligned() || axes().any(|(&len, stride)| len > 1 && stride % size != 0) {
        return Err(InvalidArgument::new_err("an array's elements are not aligned").into());
    }
    let strides: Vec<isize> = array.strides().iter().map(|stride| stride / size).collect();
    let reaches = || axes().map(|(&len, stride)| (len as isize - 1) * (stride / size));
    let before = reaches().filter(|&reach| reach < 0).sum::<isize>().unsigned_abs();
    let after = reaches().filter(|&reach| reach > 0).sum::<isize>().unsigned_abs();
    // SAFETY: an array's elements lie in one allocation, which `array` keeps alive, and this is the part from
    // the lowest to the highest. As with NumPy's own functions, no other thread may write to it meanwhile.
    let values = unsafe { std::slice::from_raw_parts(first.sub(before), before + 1 + after) };
    Ok(TensorView::strided(values, shape, strides, before)?)
}

pub fn floats<'a>(array: &'a Bound<'_, PyArrayDyn<f32>>) -> Result<TensorView<'a, f32>> {
    view_as(array)
}

pub fn bytes<'a>(array: &'a Bound<'_, PyArrayDyn<u8>>) -> Result<TensorView<'a, u8>> {
    view_as(array)
}

/// An array of one of the types that a [`Value`] holds, a list of such, or `None`.
#[derive(FromPyObject)]
pub enum Given<'py> {
    Array(Bound<'py, numpy::PyUntypedArray>),
    Sequence(Vec<Bound<'py, numpy::PyUntypedArray>>),
    Absent(Bound<'py, pyo3::types::PyNone>),
}

/// A [`Given`] that can be read without the GIL.
pub enum View<'a> {
    Float(TensorView<'a, f32>),
    Double(TensorView<'a, f64>),
    Int(TensorView<'a, i32>),
    Long(TensorView<'a, i64>),
    Byte(TensorView<'a, u8>),
    /// NumPy takes any byte but 0 for true, and Rust only 1.
    Bool(TensorView<'a, u8>),
    Sequence(Vec<View<'a>>),
    Absent,
}

impl Given<'_> {
    pub fn view(&self) -> Result<View<'_>> {
        match self {
            Self::Array(array) => View::of(array),
            Self::Sequence(arrays) => {
                arrays.iter().map(View::of).collect::<Result<_>>().map(View::Sequence)
            }
            Self::Absent(_none) => Ok(View::Absent),
        }
    }
}

impl<'a> View<'a> {
    fn of(array: &'a Bound<'_, numpy::PyUntypedArray>) -> Result<Self> {
        if let Ok(array) = array.cast::<PyArrayDyn<f32>>() {
            view_as(array).map(Self::Float)
        } else if let Ok(array) = array.cast::<PyArrayDyn<u8>>() {
            view_as(array).map(Self::Byte)
        } else if let Ok(array) = array.cast::<PyArrayDyn<i64>>() {
            view_as(array).map(Self::Long)
        } else if let Ok(array) = array.cast::<PyArrayDyn<i32>>() {
            view_as(array).map(Self::Int)
        } else if let Ok(array) = array.cast::<PyArrayDyn<f64>>() {
            view_as(array).map(Self::Double)
        } else if let Ok(array) = array.cast::<PyArrayDyn<bool>>() {
            view_as(array).map(Self::Bool)
        } else {
            Err(InvalidArgument::new_err(format!("arrays of {} are not supported", array.dtype()))
                .into())
        }
    }

    pub fn to_value(&self) -> Result<Value> {
        Ok(match self {
            Self::Float(view) => view.to_tensor()?.into(),
            Self::Double(view) => view.to_tensor()?.into(),
            Self::Int(view) => view.to_tensor()?.into(),
            Self::Long(view) => view.to_tensor()?.into(),
            Self::Byte(view) => Value::Byte(view.to_tensor()?),
            Self::Bool(view) => Value::Bool(view.lend(|bytes| CpuBackend.cast(bytes))),
            Self::Sequence(views) => {
                Value::Sequence(views.iter().map(Self::to_value).collect::<Result<_>>()?)
            }
            Self::Absent => Value::Absent,
        })
    }

    fn lend<R>(&self, body: impl FnOnce(Value) -> Result<R>) -> Result<R> {
        match self {
            Self::Float(view) => view.lend(|tensor| body(tensor.clone().into())),
            Self::Double(view) => view.lend(|tensor| body(tensor.clone().into())),
            Self::Int(view) => view.lend(|tensor| body(tensor.clone().into())),
            Self::Long(view) => view.lend(|tensor| body(tensor.clone().into())),
            Self::Byte(view) => view.lend(|tensor| body(Value::Byte(tensor.clone()))),
            _ => body(self.to_value()?),
        }
    }
}

pub type Named<'a, T> = [(&'a str, T)];

pub fn views<'a>(inputs: &'a [(String, Given)]) -> Result<Vec<(&'a str, View<'a>)>> {
    inputs.iter().map(|(name, given)| Ok((&**name, given.view()?))).collect()
}

/// Calls `body` with `lent`, followed by `views` as values.
pub fn with_values<'a, R>(
    views: &Named<'a, View>,
    mut lent: Vec<(&'a str, Value)>,
    body: &dyn Fn(&Named<Value>) -> Result<R>,
) -> Result<R> {
    if let [(name, view), rest @ ..] = views
        && lent.len() < MOST_LOANS
    {
        return view.lend(|value| {
            lent.push((name, value));
            with_values(rest, lent, body)
        });
    }
    for (name, view) in views {
        lent.push((name, view.to_value()?));
    }
    body(&lent)
}

#[pyfunction]
pub fn digest(py: Python<'_>, value: Given) -> PyResult<String> {
    let view = value.view()?;
    detached(py, || view.lend(|value| Ok(value.try_digest()?.to_string())))
}

/// Keeps an array's memory alive. A dropped tensor's memory then serves the next run.
#[pyclass(frozen)]
struct Owner {
    _tensor: ProcessLocal<Box<dyn Any + Send + Sync>>,
}

/// A result on the host that nothing else shares, so that the caller may write to it.
pub struct Output(Box<Conversion>);

type Conversion = dyn FnOnce(Python<'_>) -> PyResult<Bound<'_, PyAny>> + Send;

impl Output {
    pub fn of<T: Element + numpy::Element>(mut tensor: TypedTensor<T>) -> Result<Self> {
        if tensor.rank() > MOST_AXES {
            return Err(Fail::new_err(format!("a result has over {MOST_AXES} axes")).into());
        }
        tensor.try_data_mut()?;
        Ok(Self(Box::new(move |py| {
            let shape = IxDyn(tensor.shape());
            // SAFETY: the tensor has this many elements, alone. They do not move with it, and `owner` neither
            // reads nor drops them while the array lives.
            unsafe {
                let view = ArrayViewMutD::from_shape_ptr(shape, tensor.data_mut().as_mut_ptr());
                let owner = Bound::new(py, Owner { _tensor: ProcessLocal::new(Box::new(tensor)) })?;
                Ok(PyArrayDyn::borrow_from_array(&view, owner.into_any()).into_any())
            }
        })))
    }

    pub fn of_value(value: Value) -> Result<Self> {
        match value {
            Value::Float(tensor) => Self::of(tensor),
            Value::Int(tensor) => Self::of(tensor),
            Value::Long(tensor) => Self::of(tensor),
            Value::Byte(tensor) => Self::of(tensor),
            Value::Bool(tensor) => Self::of(tensor),
            Value::Double(doubles) => {
                let tensor = TypedTensor::clone(&doubles);
                drop(doubles);
                Self::of(tensor)
            }
            Value::Sequence(values) => {
                let all = values.into_iter().map(Self::of_value).collect::<Result<Vec<_>>>()?;
                Ok(Self(Box::new(|py| Ok(PyList::new(py, all)?.into_any()))))
            }
            _ => Ok(Self(Box::new(|py| Ok(py.None().into_bound(py))))),
        }
    }
}

impl<'py> IntoPyObject<'py> for Output {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.0(py)
    }
}
