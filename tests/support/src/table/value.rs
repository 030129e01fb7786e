//! A tensor of any element type.

use std::any::{Any, type_name};

use samebits::{
    ByteTensor, Complex, Digest, Element, IndexTensor, InputBuffer, KernelError, MaskTensor,
    OutputBuffer, Recorder, Tensor, TypedTensor, bf16, f16,
};

use super::Outcome;

/// An operation's input or output.
#[derive(Clone, Debug)]
pub enum Value {
    /// f32 elements.
    Float(Tensor),
    /// i32 elements.
    Index(IndexTensor),
    /// u8 elements.
    Byte(ByteTensor),
    /// bool elements.
    Mask(MaskTensor),
    /// f16 elements.
    F16(TypedTensor<f16>),
    /// bf16 elements.
    Bf16(TypedTensor<bf16>),
    /// f64 elements.
    F64(TypedTensor<f64>),
    /// i64 elements.
    I64(TypedTensor<i64>),
    /// Complex f32 elements.
    C64(TypedTensor<Complex<f32>>),
    /// Complex f64 elements.
    C128(TypedTensor<Complex<f64>>),
}

macro_rules! on_tensor {
    ($value:expr, $tensor:ident => $body:expr) => {
        match $value {
            Value::Float($tensor) => $body,
            Value::Index($tensor) => $body,
            Value::Byte($tensor) => $body,
            Value::Mask($tensor) => $body,
            Value::F16($tensor) => $body,
            Value::Bf16($tensor) => $body,
            Value::F64($tensor) => $body,
            Value::I64($tensor) => $body,
            Value::C64($tensor) => $body,
            Value::C128($tensor) => $body,
        }
    };
}
pub(super) use on_tensor;

macro_rules! on_scalar {
    ($value:expr, $tensor:ident => $body:expr) => {
        match $value {
            Value::Float($tensor) => $body,
            Value::Index($tensor) => $body,
            Value::F64($tensor) => $body,
            Value::I64($tensor) => $body,
            Value::C64($tensor) => $body,
            Value::C128($tensor) => $body,
            other => panic!("expected elements with arithmetic, found {other:?}"),
        }
    };
}
pub(super) use on_scalar;

macro_rules! on_number {
    ($value:expr, $tensor:ident => $body:expr) => {
        match $value {
            Value::Float($tensor) => $body,
            Value::Index($tensor) => $body,
            Value::F64($tensor) => $body,
            Value::I64($tensor) => $body,
            other => panic!("expected elements with an order, found {other:?}"),
        }
    };
}
pub(super) use on_number;

macro_rules! on_float {
    ($value:expr, $tensor:ident => $body:expr) => {
        match $value {
            Value::Float($tensor) => $body,
            Value::F64($tensor) => $body,
            other => panic!("expected floats, found {other:?}"),
        }
    };
}
pub(super) use on_float;

macro_rules! on_complex {
    ($value:expr, $tensor:ident => $body:expr) => {
        match $value {
            Value::C64($tensor) => $body,
            Value::C128($tensor) => $body,
            other => panic!("expected complex numbers, found {other:?}"),
        }
    };
}
pub(super) use on_complex;

impl Value {
    /// The tensor's shape.
    pub fn shape(&self) -> &[usize] {
        on_tensor!(self, tensor => tensor.shape())
    }

    /// An input of `recorder` with this type and shape.
    pub fn recorded(&self, recorder: &Recorder, name: &str) -> Result<Self, KernelError> {
        fn like<T: Element>(
            tensor: &TypedTensor<T>,
            recorder: &Recorder,
            name: &str,
        ) -> Result<TypedTensor<T>, KernelError> {
            recorder.input(name, tensor.shape())
        }
        Ok(on_tensor!(self, tensor => like(tensor, recorder, name)?.into()))
    }

    /// Makes it an output of `recorder`, and returns a tensor to receive that.
    pub fn record_as_output(&self, recorder: &Recorder, name: &str) -> Result<Self, KernelError> {
        fn like<T: Element>(tensor: &TypedTensor<T>) -> Result<TypedTensor<T>, KernelError> {
            TypedTensor::ones(tensor.shape())
        }
        Ok(
            on_tensor!(self, tensor => recorder.output(name, tensor).and_then(|()| like(tensor))?.into()),
        )
    }

    /// For a replay to read.
    pub fn as_input(&self) -> InputBuffer<'_> {
        on_tensor!(self, tensor => tensor.into())
    }

    /// For a replay to fill.
    pub fn as_output(&mut self) -> OutputBuffer<'_> {
        on_tensor!(self, tensor => tensor.into())
    }

    /// The tensor's digest.
    pub fn digest(&self) -> Digest {
        on_tensor!(self, tensor => tensor.digest())
    }

    /// Whether it holds an error in place of values.
    pub fn has_failed(&self) -> bool {
        on_tensor!(self, tensor => tensor.try_data().is_err())
    }

    /// The elements as they lie in memory.
    pub fn bytes(&self) -> &[u8] {
        on_tensor!(self, tensor => bytemuck::cast_slice(tensor.data()))
    }

    /// The elements as f64, with nothing lost: a complex number gives its parts, and an i64 its halves.
    pub fn numbers(&self) -> Vec<f64> {
        fn widened<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
            values.iter().map(|&value| value.into()).collect()
        }
        match self {
            Self::Float(_) | Self::C64(_) => widened::<f32>(bytemuck::cast_slice(self.bytes())),
            Self::F64(_) | Self::C128(_) => bytemuck::cast_slice(self.bytes()).to_vec(),
            Self::Index(_) | Self::I64(_) => widened::<i32>(bytemuck::cast_slice(self.bytes())),
            Self::Byte(_) | Self::Mask(_) => widened(self.bytes()),
            Self::F16(tensor) => widened(tensor.data()),
            Self::Bf16(tensor) => widened(tensor.data()),
        }
    }

    /// A tensor of the same element type, whose element `i` is this one's element `source(i)`.
    pub fn rearranged(&self, shape: &[usize], source: impl Fn(usize) -> usize) -> Self {
        let indices = (0..shape.iter().product()).map(source);
        on_tensor!(self, tensor => {
            let data = tensor.data();
            let picked = TypedTensor::from_vec(shape, indices.map(|index| data[index]).collect());
            picked.expect("the shape fits the elements").into()
        })
    }

    /// The tensor inside. Panics on another type.
    pub fn typed<T: Element>(&self) -> &TypedTensor<T> {
        let tensor = on_tensor!(self, tensor => tensor as &dyn Any).downcast_ref();
        tensor.unwrap_or_else(|| panic!("expected {} elements, found {self:?}", type_name::<T>()))
    }

    /// The f32 tensor inside. Panics on another type.
    pub fn float(&self) -> &Tensor {
        self.typed()
    }

    /// The i32 tensor inside. Panics on another type.
    pub fn index(&self) -> &IndexTensor {
        self.typed()
    }

    /// The u8 tensor inside. Panics on another type.
    pub fn byte(&self) -> &ByteTensor {
        self.typed()
    }

    /// The bool tensor inside. Panics on another type.
    pub fn mask(&self) -> &MaskTensor {
        self.typed()
    }
}

macro_rules! from_tensors {
    ($($variant:ident($type:ty))*) => {$(
        impl From<TypedTensor<$type>> for Value {
            fn from(tensor: TypedTensor<$type>) -> Self {
                Self::$variant(tensor)
            }
        }
    )*};
}

from_tensors! {
    Float(f32) Index(i32) Byte(u8) Mask(bool) F16(f16) Bf16(bf16)
    F64(f64) I64(i64) C64(Complex<f32>) C128(Complex<f64>)
}

/// Brings the return types of all operations to one.
pub trait IntoOutcome {
    fn outcome(self) -> Outcome;
}

impl<T: Into<Value>> IntoOutcome for T {
    fn outcome(self) -> Outcome {
        Ok(vec![self.into()])
    }
}

impl<A: Into<Value>, B: Into<Value>> IntoOutcome for (A, B) {
    fn outcome(self) -> Outcome {
        Ok(vec![self.0.into(), self.1.into()])
    }
}

impl<const N: usize> IntoOutcome for [Tensor; N] {
    fn outcome(self) -> Outcome {
        Ok(self.map(Value::from).into())
    }
}

impl IntoOutcome for Vec<Value> {
    fn outcome(self) -> Outcome {
        Ok(self)
    }
}

impl<T: IntoOutcome> IntoOutcome for Result<T, KernelError> {
    fn outcome(self) -> Outcome {
        self?.outcome()
    }
}
