//! The values of an array, in one of the five types that hold ONNX's many.

use samebits::{Element, IndexTensor, MaskTensor, Tensor, TypedTensor};

use crate::error::{Error, Result, invalid};

#[derive(Clone)]
pub enum Data {
    /// Also the 16-bit floats.
    Float(Tensor),
    Double(TypedTensor<f64>),
    /// Every integer type that fits.
    Int(IndexTensor),
    /// `int64`, `uint32`, and the bits of `uint64`.
    Long(TypedTensor<i64>),
    Bool(MaskTensor),
}

/// An element type of [`Data`].
pub trait Held: Element {
    const NAME: &str;

    fn find(data: &Data) -> Option<&TypedTensor<Self>>;

    fn into_data(tensor: TypedTensor<Self>) -> Data;
}

macro_rules! held {
    ($($type:ty: $variant:ident, $name:literal;)*) => {
        $(impl Held for $type {
            const NAME: &str = $name;

            fn find(data: &Data) -> Option<&TypedTensor<Self>> {
                if let Data::$variant(tensor) = data { Some(tensor) } else { None }
            }

            fn into_data(tensor: TypedTensor<Self>) -> Data {
                Data::$variant(tensor)
            }
        })*

        impl Data {
            pub fn unexpected(&self, expected: &str) -> Error {
                let found = match self { $(Self::$variant(_) => $name,)* };
                invalid!("expected {expected}, found {found}")
            }
        }
    };
}

held! {
    f32: Float, "floats of up to 32 bits";
    f64: Double, "float64";
    i32: Int, "integers that fit int32";
    i64: Long, "wider integers than int32";
    bool: Bool, "bools";
}

/// The same expression for the tensor of each variant.
macro_rules! with_tensor {
    ($data:expr, |$tensor:ident| $body:expr) => {{
        use $crate::array::Data;
        match $data {
            Data::Float($tensor) => $body,
            Data::Double($tensor) => $body,
            Data::Int($tensor) => $body,
            Data::Long($tensor) => $body,
            Data::Bool($tensor) => $body,
        }
    }};
}

/// Data of the same type, which `body` makes from the tensor.
macro_rules! map_tensor {
    ($data:expr, |$tensor:ident| $body:expr) => {{
        use $crate::array::Data;
        match $data {
            Data::Float($tensor) => Data::Float($body),
            Data::Double($tensor) => Data::Double($body),
            Data::Int($tensor) => Data::Int($body),
            Data::Long($tensor) => Data::Long($body),
            Data::Bool($tensor) => Data::Bool($body),
        }
    }};
}

/// Data of any type, which `body` makes from a tensor of numbers. Bools are an error.
macro_rules! map_numbers {
    ($data:expr, |$tensor:ident| $body:expr) => {{
        use $crate::array::Data;
        match $data {
            Data::Float($tensor) => Data::from($body),
            Data::Double($tensor) => Data::from($body),
            Data::Int($tensor) => Data::from($body),
            Data::Long($tensor) => Data::from($body),
            other => return Err(other.unexpected("numbers")),
        }
    }};
}

/// [`map_numbers`] for floats alone.
macro_rules! map_floats {
    ($data:expr, |$tensor:ident| $body:expr) => {{
        use $crate::array::Data;
        match $data {
            Data::Float($tensor) => Data::from($body),
            Data::Double($tensor) => Data::from($body),
            other => return Err(other.unexpected("floats")),
        }
    }};
}

pub(crate) use {map_floats, map_numbers, map_tensor, with_tensor};

impl Data {
    pub fn shape(&self) -> &[usize] {
        with_tensor!(self, |tensor| tensor.shape())
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(map_tensor!(self, |tensor| tensor.reshape(shape)?))
    }

    /// Its tensor, if that is of `T`. Nothing is converted, so nothing is narrowed.
    pub fn typed<T: Held>(&self) -> Result<&TypedTensor<T>> {
        T::find(self).ok_or_else(|| self.unexpected(T::NAME))
    }
}

impl<T: Held> From<TypedTensor<T>> for Data {
    fn from(tensor: TypedTensor<T>) -> Self {
        T::into_data(tensor)
    }
}
