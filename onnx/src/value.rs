//! The tensors that go into a model and come out of it.

use samebits::{ByteTensor, CpuBackend, Digest, IndexTensor, MaskTensor, Tensor, TensorOps};

use crate::error::Result;

/// An input or an output, in the model's own layout. It comes from any of these tensors, or a
/// `ByteTensor`, with `into()`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "OrtValue")]
pub enum Value {
    /// For every float type.
    Float(Tensor),
    /// For every integer type.
    Int(IndexTensor),
    /// For `bool`.
    Bool(MaskTensor),
}

/// The same expression for the tensor of each variant.
macro_rules! with_tensor {
    ($value:expr, |$tensor:ident| $body:expr) => {
        match $value {
            Value::Float($tensor) => $body,
            Value::Int($tensor) => $body,
            Value::Bool($tensor) => $body,
        }
    };
}

pub(crate) use with_tensor;

impl Value {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        with_tensor!(self, |tensor| tensor.shape())
    }

    /// The [digest](Tensor::digest) of its tensor.
    pub fn try_digest(&self) -> Result<Digest> {
        Ok(with_tensor!(self, |tensor| tensor.try_digest())?)
    }

    /// Its tensor, if that is of floats.
    pub fn as_float(&self) -> Option<&Tensor> {
        if let Self::Float(tensor) = self { Some(tensor) } else { None }
    }

    /// Its tensor, if that is of integers.
    pub fn as_int(&self) -> Option<&IndexTensor> {
        if let Self::Int(tensor) = self { Some(tensor) } else { None }
    }

    /// Its tensor, if that is of bools.
    pub fn as_bool(&self) -> Option<&MaskTensor> {
        if let Self::Bool(tensor) = self { Some(tensor) } else { None }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Float(tensor)
    }
}

impl From<IndexTensor> for Value {
    fn from(tensor: IndexTensor) -> Self {
        Self::Int(tensor)
    }
}

impl From<ByteTensor> for Value {
    fn from(tensor: ByteTensor) -> Self {
        Self::Int(CpuBackend.cast(&tensor))
    }
}

impl From<MaskTensor> for Value {
    fn from(tensor: MaskTensor) -> Self {
        Self::Bool(tensor)
    }
}
