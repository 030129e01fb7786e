//! What goes into a model and comes out of it.

use std::ops::Deref;
use std::sync::OnceLock;

use samebits::{
    ByteTensor, CpuBackend, Digest, IndexTensor, MaskTensor, Tensor, TensorOps, TypedTensor,
};

use crate::array::{Array, Data, Item, with_tensor};
use crate::data_type::DataType;
use crate::error::Result;

/// An input or an output, in the model's own layout. It comes from any of these tensors, a
/// `ByteTensor` or a `Vec<Value>` with `into()`.
///
/// An output is held in 32 bits whenever that loses nothing, whatever its declared type. So an `int64`
/// output is [`Int`](Self::Int) until a value outgrows `i32`. [`to_long`](Self::to_long) and
/// [`to_double`](Self::to_double) read both widths.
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
    /// For `float64`.
    Double(Doubles),
    /// For every integer type. A `uint64` has its bits here.
    Long(TypedTensor<i64>),
    /// An input of any integer type that holds a byte, such as a picture. A pipeline reads it as bytes,
    /// where `into()` would widen it to [`Int`](Self::Int) first.
    Byte(ByteTensor),
    /// Tensors of one element type.
    Sequence(Vec<Value>),
    /// An optional that is empty. One that is not is its content.
    Absent,
}

/// A tensor of `f64`, which it dereferences to.
#[derive(Clone, Debug)]
pub struct Doubles {
    tensor: TypedTensor<f64>,
    /// What [`Value::as_float`] lends.
    rounded: OnceLock<Tensor>,
}

impl Deref for Doubles {
    type Target = TypedTensor<f64>;

    fn deref(&self) -> &Self::Target {
        &self.tensor
    }
}

impl PartialEq for Doubles {
    fn eq(&self, other: &Self) -> bool {
        self.tensor == other.tensor
    }
}

impl Value {
    /// The length of each axis. A sequence and an empty optional have none.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Float(tensor) => tensor.shape(),
            Self::Int(tensor) => tensor.shape(),
            Self::Bool(tensor) => tensor.shape(),
            Self::Double(tensor) => tensor.shape(),
            Self::Long(tensor) => tensor.shape(),
            Self::Byte(tensor) => tensor.shape(),
            Self::Sequence(_) | Self::Absent => &[],
        }
    }

    /// The [digest](Tensor::digest) of its tensor. A sequence of `n` has that of its tensors' digests as
    /// `[n, 32]` bytes, and an empty optional that of `[0]` bytes.
    pub fn try_digest(&self) -> Result<Digest> {
        Ok(match self {
            Self::Float(tensor) => tensor.try_digest(),
            Self::Int(tensor) => tensor.try_digest(),
            Self::Bool(tensor) => tensor.try_digest(),
            Self::Double(tensor) => tensor.try_digest(),
            Self::Long(tensor) => tensor.try_digest(),
            Self::Byte(tensor) => tensor.try_digest(),
            Self::Sequence(values) => {
                let digests = values.iter().map(|value| Ok(*value.try_digest()?.as_bytes()));
                let bytes = digests.collect::<Result<Vec<_>>>()?.concat();
                ByteTensor::from_vec([values.len(), 32], bytes)?.try_digest()
            }
            Self::Absent => ByteTensor::zeros([0])?.try_digest(),
        }?)
    }

    /// Its tensor, if that is of floats. A [`Double`](Self::Double) is rounded to `f32`.
    pub fn as_float(&self) -> Option<&Tensor> {
        match self {
            Self::Float(tensor) => Some(tensor),
            Self::Double(Doubles { tensor, rounded }) => {
                Some(rounded.get_or_init(|| CpuBackend.cast(tensor)))
            }
            _ => None,
        }
    }

    /// Its tensor, if that is of `i32`.
    pub fn as_int(&self) -> Option<&IndexTensor> {
        if let Self::Int(tensor) = self { Some(tensor) } else { None }
    }

    /// Its tensor, if that is of bools.
    pub fn as_bool(&self) -> Option<&MaskTensor> {
        if let Self::Bool(tensor) = self { Some(tensor) } else { None }
    }

    /// Its tensors, if it is a sequence.
    pub fn as_sequence(&self) -> Option<&[Self]> {
        if let Self::Sequence(values) = self { Some(values) } else { None }
    }

    /// Its floats, exactly, however they are held.
    pub fn to_double(&self) -> Option<TypedTensor<f64>> {
        match self {
            Self::Float(tensor) => Some(CpuBackend.cast(tensor)),
            Self::Double(doubles) => Some(doubles.tensor.clone()),
            _ => None,
        }
    }

    /// Its integers, exactly, however they are held.
    pub fn to_long(&self) -> Option<TypedTensor<i64>> {
        match self {
            Self::Int(tensor) => Some(CpuBackend.cast(tensor)),
            Self::Long(tensor) => Some(tensor.clone()),
            Self::Byte(tensor) => Some(CpuBackend.cast(tensor)),
            _ => None,
        }
    }

    /// Its tensors are taken in their storage order.
    pub(crate) fn of_item(item: &Item) -> Result<Self> {
        match item {
            Item::Tensor(array) => Self::of_array(array),
            Item::Sequence(arrays) => {
                arrays.iter().map(Self::of_array).collect::<Result<_>>().map(Self::Sequence)
            }
            Item::Absent => Ok(Self::Absent),
        }
    }

    /// As [`of_item`](Self::of_item), without reading the values to see whether they could be narrower.
    pub(crate) fn as_declared(item: &Item) -> Self {
        let value = |array: &Array| with_tensor!(array.data.clone(), |tensor| Self::from(tensor));
        match item {
            Item::Tensor(array) => value(array),
            Item::Sequence(arrays) => Self::Sequence(arrays.iter().map(value).collect()),
            Item::Absent => Self::Absent,
        }
    }

    fn of_array(array: &Array) -> Result<Self> {
        with_tensor!(&array.data, |tensor| tensor.try_data().map(drop))?;
        let least = if array.data_type == DataType::Uint64 { 0 } else { i32::MIN.into() };
        let fits_i32 = |value: &i64| (least..=i32::MAX.into()).contains(value);
        let fits_f32 = |&value: &f64| f64::from(value as f32) == value || value.is_nan();
        Ok(match array.data.clone() {
            Data::Long(tensor) if tensor.data().iter().all(fits_i32) => {
                Self::Int(CpuBackend.cast(&tensor))
            }
            Data::Double(tensor) if tensor.data().iter().all(fits_f32) => {
                Self::Float(CpuBackend.cast(&tensor))
            }
            data => with_tensor!(data, |tensor| tensor.into()),
        })
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Float(tensor)
    }
}

impl From<TypedTensor<f64>> for Value {
    fn from(tensor: TypedTensor<f64>) -> Self {
        Self::Double(Doubles { tensor, rounded: OnceLock::new() })
    }
}

impl From<IndexTensor> for Value {
    fn from(tensor: IndexTensor) -> Self {
        Self::Int(tensor)
    }
}

impl From<TypedTensor<i64>> for Value {
    fn from(tensor: TypedTensor<i64>) -> Self {
        Self::Long(tensor)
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

impl From<Vec<Value>> for Value {
    fn from(values: Vec<Value>) -> Self {
        Self::Sequence(values)
    }
}
