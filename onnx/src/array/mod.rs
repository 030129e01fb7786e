//! A value of the graph: a tensor and its layout.
//!
//! The model sees an array's logical axes, such as NCHW. The tensor stores them in any order, such
//! as NHWC. An "axis" is a logical one unless it is called a storage axis.

mod data;
mod layout;

pub use data::{Data, Held};
pub(crate) use data::{map_floats, map_numbers, map_tensor, with_tensor};
pub use layout::{broadcast_shape, channels_last, inverse, with_common_layout};
use samebits::{
    Backend, ByteTensor, CpuBackend, MaskTensor, Recorder, Tensor, TensorOps, TypedTensor,
};

use crate::data_type::DataType;
use crate::error::{Result, invalid};

/// What flows along an edge of the graph. An optional that has content is that content.
#[derive(Clone)]
pub enum Item {
    Tensor(Array),
    /// Persistent, so that a loop that appends to one takes linear time.
    Sequence(imbl::Vector<Array>),
    Absent,
}

impl Item {
    pub fn arrays(&self) -> impl Iterator<Item = &Array> {
        let sequence = if let Self::Sequence(arrays) = self { Some(arrays) } else { None };
        self.tensor().ok().into_iter().chain(sequence.into_iter().flatten())
    }

    pub fn try_map(&self, mut function: impl FnMut(&Array) -> Result<Array>) -> Result<Self> {
        Ok(match self {
            Self::Tensor(array) => Self::Tensor(function(array)?),
            Self::Sequence(arrays) => {
                Self::Sequence(arrays.iter().map(function).collect::<Result<_>>()?)
            }
            Self::Absent => Self::Absent,
        })
    }

    pub fn tensor(&self) -> Result<&Array> {
        match self {
            Self::Tensor(array) => Ok(array),
            Self::Sequence(_) => Err(invalid!("expected a tensor, found a sequence")),
            Self::Absent => Err(invalid!("expected a tensor, found an empty optional")),
        }
    }
}

#[derive(Clone)]
pub struct Array {
    pub data: Data,
    /// Storage axis `i` is logical axis `order[i]`.
    pub order: Vec<usize>,
    pub data_type: DataType,
    /// Whether it is settled when its part of the graph is compiled.
    pub is_constant: bool,
    /// Whether it is a constant whose shape no input can change. Only then may a length of 1 choose
    /// between forms that round differently: any other length might be the batch.
    pub has_fixed_shape: bool,
    /// An input's values, while they are still the caller's bytes. `data` then has only a shape.
    pub bytes: Option<ByteTensor>,
}

impl Array {
    /// A contiguous array: its storage order is its logical order.
    pub fn new(data: impl Into<Data>, data_type: DataType) -> Self {
        let data = data.into();
        Self {
            order: (0..data.shape().len()).collect(),
            data,
            data_type,
            is_constant: false,
            has_fixed_shape: false,
            bytes: None,
        }
    }

    pub fn from_longs(shape: &[usize], values: Vec<i64>) -> Result<Self> {
        Ok(Self::new(TypedTensor::from_vec(shape, values)?, DataType::Int64))
    }

    pub fn integer(value: i64, data_type: DataType) -> Self {
        let data: Data = match data_type {
            DataType::Bool => TypedTensor::scalar(value != 0).into(),
            _ if data_type.is_float() => return Self::number(value as f64, data_type),
            _ if data_type.exceeds_i32() => TypedTensor::scalar(value).into(),
            _ => TypedTensor::scalar(value as i32).into(),
        };
        Self::new(data, data_type).constant()
    }

    pub fn number(value: f64, data_type: DataType) -> Self {
        let data: Data = match data_type {
            DataType::Float64 => TypedTensor::scalar(value).into(),
            _ if data_type.is_float() => Tensor::scalar(value as f32).into(),
            _ => return Self::integer(value as i64, data_type),
        };
        Self::new(data, data_type).constant()
    }

    /// As a weight is.
    pub fn constant(self) -> Self {
        Self { is_constant: true, has_fixed_shape: true, ..self }
    }

    /// As an input is.
    pub fn variable(self) -> Self {
        Self { is_constant: false, has_fixed_shape: false, ..self }
    }

    /// An input of `recorder` with its shape, layout and type.
    pub fn placeholder(&self, recorder: &Recorder, name: &str) -> Result<Self> {
        if let Some(bytes) = &self.bytes {
            return Ok(self.of_bytes(recorder, &recorder.input(name, bytes.shape())?));
        }
        Ok(self.with_data(map_tensor!(&self.data, |tensor| recorder.input(name, tensor.shape())?)))
    }

    /// With its values in `data`.
    pub fn widened(&self, backend: &dyn Backend) -> Self {
        self.bytes.as_ref().map_or_else(|| self.clone(), |bytes| self.of_bytes(backend, bytes))
    }

    fn of_bytes(&self, backend: &dyn Backend, bytes: &ByteTensor) -> Self {
        self.with_data(map_tensor!(&self.data, |_like| backend.cast(bytes)))
    }

    /// Whether it is a constant that has been worked out. A large mask may be only recorded.
    pub fn is_folded(&self) -> bool {
        self.is_constant && with_tensor!(&self.data, |tensor| tensor.try_data().is_ok())
    }

    pub fn with_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    /// An array of `data`, with this one's storage order and element type. It is not a constant.
    pub fn with_data(&self, data: impl Into<Data>) -> Self {
        Self { order: self.order.clone(), ..Self::new(data, self.data_type) }
    }

    /// The same values, through which no gradient passes.
    pub fn detached(&self) -> Self {
        self.with_data(map_tensor!(&self.data, |tensor| tensor.detach()))
    }

    /// The logical shape.
    pub fn shape(&self) -> Vec<usize> {
        inverse(&self.order).iter().map(|&storage_axis| self.data.shape()[storage_axis]).collect()
    }

    pub fn rank(&self) -> usize {
        self.order.len()
    }

    pub fn len(&self) -> usize {
        self.data.shape().iter().product()
    }

    pub fn bytes(&self) -> usize {
        fn size<T: Held>(tensor: &TypedTensor<T>) -> usize {
            tensor.len() * size_of::<T>()
        }
        with_tensor!(&self.data, |tensor| size(tensor))
    }

    pub fn floats(&self) -> Result<Tensor> {
        self.data.typed().cloned()
    }

    pub fn bools(&self) -> Result<MaskTensor> {
        self.data.typed().cloned()
    }

    /// Copies the elements to the host, in logical order.
    fn read<T: Held>(&self) -> Result<Vec<T>> {
        let array = self.contiguous(&CpuBackend)?;
        Ok(with_tensor!(&array.data, |tensor| CpuBackend.cast::<_, T>(tensor)).try_into_vec()?)
    }

    pub fn read_longs(&self) -> Result<Vec<i64>> {
        match self.data_type.is_float() {
            true => Err(invalid!("expected integers, found {}", self.data_type)),
            false => self.read(),
        }
    }

    pub fn read_doubles(&self) -> Result<Vec<f64>> {
        self.read()
    }

    /// The value of a constant that is a single number, whatever the inputs' shapes.
    pub fn as_number(&self) -> Option<f64> {
        let is_one = self.has_fixed_shape && self.len() == 1 && self.data_type != DataType::Bool;
        is_one.then(|| self.read_doubles().ok()?.pop())?
    }
}

/// Converts `numbers` to lengths, and refuses negative ones. `what` names them in the error.
pub fn lengths(numbers: &[i64], what: &str) -> Result<Vec<usize>> {
    let refusal = |number| invalid!("{what} cannot hold {number}");
    numbers.iter().map(|&number| usize::try_from(number).map_err(|_| refusal(number))).collect()
}
