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
    /// A constant with integers beyond `i32`, as places in a table. So the kernels can move it too.
    Long(IndexTensor, Arc<[i64]>),
}

/// The data whose tensor is `body`, an expression that only moves elements.
macro_rules! moved {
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

/// The same for the tensors of several arrays of one type.
macro_rules! joined {
    ($arrays:expr, |$tensors:ident| $body:expr) => {{
        use $crate::array::{Data, Group};
        match Group::of($arrays)? {
            Group::Float($tensors) => Data::Float($body),
            Group::Int($tensors) => Data::Int($body),
            Group::Bool($tensors) => Data::Bool($body),
            Group::Long($tensors, table) => Data::Long($body, table),
        }
    }};
}

pub(crate) use {joined, moved};

impl Data {
    pub fn from_longs(shape: &[usize], values: Vec<i64>) -> Result<Self> {
        Ok(match values.iter().map(|&value| i32::try_from(value).ok()).collect() {
            Some(ints) => Self::Int(IndexTensor::from_vec(shape, ints)?),
            None => Self::Long(places(shape, 0, values.len())?, values.into()),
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
        Ok(moved!(self, |tensor| tensor.reshape(shape)?))
    }

    /// A scalar of its kind.
    pub fn zero(&self) -> Self {
        match self {
            Self::Float(_) => Tensor::scalar(0.0).into(),
            Self::Int(_) | Self::Long(..) => IndexTensor::scalar(0).into(),
            Self::Bool(_) => MaskTensor::scalar(false).into(),
        }
    }

    /// Integers, read on the host.
    pub fn longs(&self) -> Result<Vec<i64>> {
        crate::limits::HOST_LIST.check_shape(self.shape())?;
        Ok(match self {
            Self::Int(tensor) => tensor.try_data()?.iter().map(|&value| value.into()).collect(),
            Self::Long(places, table) => {
                places.try_data()?.iter().map(|&place| table[place as usize]).collect()
            }
            _ => return Err(invalid!("expected integers, found {}", self.kind())),
        })
    }

    pub fn ints(&self) -> Result<IndexTensor> {
        if let Self::Int(tensor) = self {
            return Ok(tensor.clone());
        }
        let fitted = |value: i64| {
            let refusal = |_| invalid!("{value} does not fit int32, in which integer data is held");
            i32::try_from(value).map_err(refusal)
        };
        let values = self.longs()?.into_iter().map(fitted).collect::<Result<_>>()?;
        Ok(IndexTensor::from_vec(self.shape(), values)?)
    }

    pub fn floats(&self) -> Result<Tensor> {
        let Self::Float(tensor) = self else {
            return Err(invalid!("expected floats, found {}", self.kind()));
        };
        Ok(tensor.clone())
    }

    pub fn bools(&self) -> Result<MaskTensor> {
        let Self::Bool(tensor) = self else {
            return Err(invalid!("expected bools, found {}", self.kind()));
        };
        Ok(tensor.clone())
    }

    fn kind(&self) -> &'static str {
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

/// The numbers from `first`, in row-major order.
pub fn places(shape: &[usize], first: usize, len: usize) -> Result<IndexTensor> {
    Ok(IndexTensor::from_vec(shape, (first..first + len).map(|place| place as i32).collect())?)
}

/// The tensors of several arrays.
pub enum Group {
    Float(Vec<Tensor>),
    Int(Vec<IndexTensor>),
    Bool(Vec<MaskTensor>),
    Long(Vec<IndexTensor>, Arc<[i64]>),
}

impl Group {
    /// There is at least one.
    pub fn of(arrays: &[super::Array]) -> Result<Self> {
        let all = || arrays.iter().map(|array| &array.data);
        Ok(match arrays[0].data {
            Data::Float(_) => Self::Float(all().map(Data::floats).collect::<Result<_>>()?),
            Data::Bool(_) => Self::Bool(all().map(Data::bools).collect::<Result<_>>()?),
            _ if all().any(|data| matches!(data, Data::Long(..))) => {
                let (mut tensors, mut table) = (Vec::new(), Vec::new());
                for data in all() {
                    let (first, values) = (table.len(), data.longs()?);
                    crate::limits::HOST_LIST.check((first + values.len()) as u128)?;
                    tensors.push(places(data.shape(), first, values.len())?);
                    table.extend(values);
                }
                Self::Long(tensors, table.into())
            }
            _ => Self::Int(all().map(Data::ints).collect::<Result<_>>()?),
        })
    }
}
