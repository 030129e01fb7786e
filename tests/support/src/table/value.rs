//! A tensor of any element type.

use std::any::{Any, type_name};

use samebits::{
    ByteTensor, Digest, Element, IndexTensor, InputBuffer, KernelError, MaskTensor, OutputBuffer,
    Recorder, Tensor, TypedTensor, bf16, f16,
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
        }
    };
}
pub(super) use on_tensor;

macro_rules! on_number {
    ($value:expr, $tensor:ident => $body:expr) => {
        match $value {
            Value::Float($tensor) => $body,
            Value::Index($tensor) => $body,
            other => panic!("expected f32 or i32 elements, found {other:?}"),
        }
    };
}
pub(super) use on_number;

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

    /// The elements as f64, which holds every element type exactly.
    pub fn numbers(&self) -> Vec<f64> {
        on_tensor!(self, tensor => tensor.data().iter().map(|&x| f64::from(x)).collect())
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

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Float(tensor)
    }
}

impl From<IndexTensor> for Value {
    fn from(tensor: IndexTensor) -> Self {
        Self::Index(tensor)
    }
}

impl From<ByteTensor> for Value {
    fn from(tensor: ByteTensor) -> Self {
        Self::Byte(tensor)
    }
}

impl From<MaskTensor> for Value {
    fn from(tensor: MaskTensor) -> Self {
        Self::Mask(tensor)
    }
}

impl From<TypedTensor<f16>> for Value {
    fn from(tensor: TypedTensor<f16>) -> Self {
        Self::F16(tensor)
    }
}

impl From<TypedTensor<bf16>> for Value {
    fn from(tensor: TypedTensor<bf16>) -> Self {
        Self::Bf16(tensor)
    }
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
