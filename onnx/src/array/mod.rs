//! A value of the graph: a tensor and its layout.
//!
//! The model sees an array's logical axes, such as NCHW. The tensor stores them in any order, such
//! as NHWC. An "axis" is a logical one unless it is called a storage axis.

mod data;
mod layout;

pub use data::{Data, Tensors, arange};
pub(crate) use data::{map_tensor, map_tensors};
pub use layout::{broadcast_shape, channels_last, inverse, with_common_layout};
use samebits::{CpuBackend, IndexTensor, MaskTensor, Tensor};

use crate::data_type::DataType;
use crate::error::{Result, invalid};
use crate::value::Value;

#[derive(Clone)]
pub struct Array {
    pub data: Data,
    /// Storage axis `i` is logical axis `order[i]`.
    pub order: Vec<usize>,
    pub data_type: DataType,
    /// Whether it depends on nothing but the inputs' shapes.
    pub is_constant: bool,
}

impl Array {
    /// A contiguous array: its storage order is its logical order.
    pub fn new(data: impl Into<Data>, data_type: DataType) -> Self {
        let data = data.into();
        Self { order: (0..data.shape().len()).collect(), data, data_type, is_constant: false }
    }

    pub fn from_longs(shape: &[usize], values: Vec<i64>) -> Result<Self> {
        Ok(Self::new(Data::from_longs(shape, values)?, DataType::Int64))
    }

    pub fn scalar(value: f32) -> Self {
        Self::new(Tensor::scalar(value), DataType::Float32).constant()
    }

    pub fn constant(self) -> Self {
        Self { is_constant: true, ..self }
    }

    pub fn with_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    /// An array of `data`, with this one's storage order and element type. It is not a constant.
    pub fn with_data(&self, data: impl Into<Data>) -> Self {
        Self { order: self.order.clone(), ..Self::new(data, self.data_type) }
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

    pub fn floats(&self) -> Result<Tensor> {
        self.data.floats()
    }

    pub fn ints(&self) -> Result<IndexTensor> {
        self.data.ints()
    }

    pub fn bools(&self) -> Result<MaskTensor> {
        self.data.bools()
    }

    /// Its tensor, in storage order.
    pub fn value(&self) -> Result<Value> {
        Ok(match &self.data {
            Data::Float(tensor) => tensor.clone().into(),
            Data::Bool(tensor) => tensor.clone().into(),
            ints => ints.ints()?.into(),
        })
    }

    /// Copies the elements to the host, in logical order.
    pub fn read_longs(&self) -> Result<Vec<i64>> {
        self.contiguous(&CpuBackend)?.data.longs()
    }

    /// Copies the elements to the host, in logical order.
    pub fn read_floats(&self) -> Result<Vec<f32>> {
        Ok(self.contiguous(&CpuBackend)?.floats()?.try_into_vec()?)
    }

    /// The value of a constant that is a single number.
    pub fn as_number(&self) -> Option<f64> {
        match &self.data {
            _ if !self.is_constant || self.len() != 1 => None,
            Data::Float(tensor) => Some(tensor.try_data().ok()?[0].into()),
            other => Some(other.longs().ok()?[0] as f64),
        }
    }
}

/// Converts `numbers` to lengths, and refuses negative ones. `what` names them in the error.
pub fn lengths(numbers: &[i64], what: &str) -> Result<Vec<usize>> {
    let refusal = |number| invalid!("{what} cannot hold {number}");
    numbers.iter().map(|&number| usize::try_from(number).map_err(|_| refusal(number))).collect()
}
