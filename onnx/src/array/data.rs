//! The values of an array, of whichever element type.

use std::sync::Arc;

use samebits::{IndexTensor, MaskTensor, Tensor};

use crate::error::{Result, invalid};
use crate::value::Value;

#[derive(Clone)]
pub enum Data {
    Float(Tensor),
    Int(IndexTensor),
    Bool(MaskTensor),
    /// A constant with integers beyond `i32`, dictionary-encoded: indices, and the table of values.
    /// The kernels have no 64-bit type, but they can slice, gather and permute the indices.
    Long(IndexTensor, Arc<[i64]>),
}

/// Applies `body` to the tensor of any variant. It may move elements but not compute with them,
/// because those of [`Data::Long`] are indices.
macro_rules! map_tensor {
    ($data:expr, |$tensor:ident| $body:expr) => {{
        use $crate::array::Data;
        match $data {
            Data::Float($tensor) => Data::Float($body),
            Data::Int($tensor) => Data::Int($body),
            Data::Bool($tensor) => Data::Bool($body),
            Data::Long($tensor, table) => Data::Long($body, table.clone()),
        }
    }};
}

/// [`map_tensor`] for a `body` that makes one tensor from those of several arrays of one type.
macro_rules! map_tensors {
    ($arrays:expr, |$tensors:ident| $body:expr) => {{
        use $crate::array::{Data, Tensors};
        match Tensors::of($arrays)? {
            Tensors::Float($tensors) => Data::Float($body),
            Tensors::Int($tensors) => Data::Int($body),
            Tensors::Bool($tensors) => Data::Bool($body),
            Tensors::Long($tensors, table) => Data::Long($body, table),
        }
    }};
}

pub(crate) use {map_tensor, map_tensors};

impl Data {
    pub fn from_longs(shape: &[usize], values: Vec<i64>) -> Result<Self> {
        Ok(match values.iter().map(|&value| i32::try_from(value).ok()).collect() {
            Some(ints) => Self::Int(IndexTensor::from_vec(shape, ints)?),
            None => Self::Long(arange(shape, 0, values.len())?, values.into()),
        })
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Float(tensor) => tensor.shape(),
            Self::Int(tensor) | Self::Long(tensor, _) => tensor.shape(),
            Self::Bool(tensor) => tensor.shape(),
        }
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(map_tensor!(self, |tensor| tensor.reshape(shape)?))
    }

    /// A scalar zero of the same element type.
    pub fn zero(&self) -> Self {
        match self {
            Self::Float(_) => Tensor::scalar(0.0).into(),
            Self::Int(_) | Self::Long(..) => IndexTensor::scalar(0).into(),
            Self::Bool(_) => MaskTensor::scalar(false).into(),
        }
    }

    /// Copies integer elements to the host, in storage order.
    pub fn longs(&self) -> Result<Vec<i64>> {
        crate::limits::HOST_LIST.check_shape(self.shape())?;
        Ok(match self {
            Self::Int(tensor) => tensor.try_data()?.iter().map(|&value| value.into()).collect(),
            Self::Long(indices, table) => {
                indices.try_data()?.iter().map(|&index| table[index as usize]).collect()
            }
            _ => return Err(invalid!("expected integers, found {}", self.type_name())),
        })
    }

    pub fn ints(&self) -> Result<IndexTensor> {
        if let Self::Int(tensor) = self {
            return Ok(tensor.clone());
        }
        let narrow = |value: i64| {
            let refusal = |_| invalid!("{value} does not fit int32, in which integer data is held");
            i32::try_from(value).map_err(refusal)
        };
        let values = self.longs()?.into_iter().map(narrow).collect::<Result<_>>()?;
        Ok(IndexTensor::from_vec(self.shape(), values)?)
    }

    pub fn floats(&self) -> Result<Tensor> {
        let Self::Float(tensor) = self else {
            return Err(invalid!("expected floats, found {}", self.type_name()));
        };
        Ok(tensor.clone())
    }

    pub fn bools(&self) -> Result<MaskTensor> {
        let Self::Bool(tensor) = self else {
            return Err(invalid!("expected bools, found {}", self.type_name()));
        };
        Ok(tensor.clone())
    }

    fn type_name(&self) -> &'static str {
        match self {
            Self::Float(_) => "floats",
            Self::Int(_) | Self::Long(..) => "integers",
            Self::Bool(_) => "bools",
        }
    }
}

impl<T: Into<Value>> From<T> for Data {
    fn from(value: T) -> Self {
        match value.into() {
            Value::Float(tensor) => Self::Float(tensor),
            Value::Int(tensor) => Self::Int(tensor),
            Value::Bool(tensor) => Self::Bool(tensor),
        }
    }
}

/// `first..first + len` as a row-major tensor of `shape`.
pub fn arange(shape: &[usize], first: usize, len: usize) -> Result<IndexTensor> {
    Ok(IndexTensor::from_vec(shape, (first..first + len).map(|index| index as i32).collect())?)
}

/// The tensors of several arrays of one type. Dictionary-encoded ones share one table.
pub enum Tensors {
    Float(Vec<Tensor>),
    Int(Vec<IndexTensor>),
    Bool(Vec<MaskTensor>),
    Long(Vec<IndexTensor>, Arc<[i64]>),
}

impl Tensors {
    /// `arrays` must not be empty.
    pub fn of(arrays: &[super::Array]) -> Result<Self> {
        let all = || arrays.iter().map(|array| &array.data);
        Ok(match arrays[0].data {
            Data::Float(_) => Self::Float(all().map(Data::floats).collect::<Result<_>>()?),
            Data::Bool(_) => Self::Bool(all().map(Data::bools).collect::<Result<_>>()?),
            _ if all().any(|data| matches!(data, Data::Long(..))) => {
                let mut tensors = Vec::new();
                let mut table = Vec::new();
                for data in all() {
                    let first = table.len();
                    let values = data.longs()?;
                    crate::limits::HOST_LIST.check((first + values.len()) as u128)?;
                    tensors.push(arange(data.shape(), first, values.len())?);
                    table.extend(values);
                }
                Self::Long(tensors, table.into())
            }
            _ => Self::Int(all().map(Data::ints).collect::<Result<_>>()?),
        })
    }
}
