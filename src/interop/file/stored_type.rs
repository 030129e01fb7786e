//! The types that values have in files.

use std::fmt;

use crate::error::{KernelError, Result};
use crate::tensor::{self, Element};

/// The type of a tensor's values in a file. It prints as NumPy and PyTorch name it.
///
/// Values convert only within their kind: floats to floats, complex numbers to complex numbers,
/// integers to integers, and `bool` to `bool`. A float, or each part of a complex number, rounds to
/// the nearest. An integer that does not fit is an error, and so is a finite float that would become
/// infinite.
///
/// ```
/// assert_eq!(samebits::StoredType::F64.to_string(), "float64");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoredType {
    /// A byte. Any but 0 is read as true.
    Bool,
    /// `uint8`
    U8,
    /// `uint16`
    U16,
    /// `uint32`
    U32,
    /// `uint64`
    U64,
    /// `int8`
    I8,
    /// `int16`
    I16,
    /// `int32`
    I32,
    /// `int64`
    I64,
    /// `float16`, IEEE half precision.
    F16,
    /// `bfloat16`, which `.npy` files cannot hold.
    BF16,
    /// `float32`
    F32,
    /// `float64`
    F64,
    /// `complex64`: two `float32`.
    Complex64,
    /// `complex128`: two `float64`. Safetensors files cannot hold it.
    Complex128,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Category {
    Bool,
    Integer,
    Float,
    Complex,
}

impl StoredType {
    /// The type that holds `T` unchanged.
    ///
    /// ```
    /// use samebits::StoredType;
    ///
    /// assert_eq!(StoredType::of::<i32>(), StoredType::I32);
    /// ```
    pub fn of<T: Element>() -> Self {
        match T::DTYPE {
            tensor::DType::F32 => Self::F32,
            tensor::DType::F16 => Self::F16,
            tensor::DType::Bf16 => Self::BF16,
            tensor::DType::I32 => Self::I32,
            tensor::DType::F64 => Self::F64,
            tensor::DType::I64 => Self::I64,
            tensor::DType::ComplexF32 => Self::Complex64,
            tensor::DType::ComplexF64 => Self::Complex128,
            tensor::DType::U8 => Self::U8,
            tensor::DType::Bool => Self::Bool,
        }
    }

    /// In bytes.
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
        }
    }

    /// The type of a complex number's parts, or else the type itself.
    pub(super) fn part(self) -> Self {
        match self {
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            real => real,
        }
    }

    /// The tensors to suggest to a caller who asked for one of another kind.
    pub(super) fn fitting_tensors(self) -> &'static str {
        match self {
            Self::Bool => "a `MaskTensor`",
            Self::U8 => "a `ByteTensor` or an `IndexTensor`",
            Self::I8 | Self::U16 | Self::I16 | Self::I32 => "an `IndexTensor`",
            Self::U32 | Self::U64 | Self::I64 => {
                "a `TypedTensor<i64>`, or as an `IndexTensor` if its values fit"
            }
            Self::F16 | Self::BF16 | Self::F32 => "a `Tensor`",
            Self::F64 => "a `TypedTensor<f64>`, or as a `Tensor` to round it",
            Self::Complex64 => "a `TypedTensor<Complex<f32>>`",
            Self::Complex128 => "a `TypedTensor<Complex<f64>>`",
        }
    }

    pub(super) fn category(self) -> Category {
        match self {
            Self::Bool => Category::Bool,
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Category::Integer,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Category::Integer,
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Category::Float,
            Self::Complex64 | Self::Complex128 => Category::Complex,
        }
    }

    /// Fails unless a tensor of `T` can be saved as this type.
    pub(crate) fn expect_kind_of<T: Element>(self, operation: &'static str) -> Result<()> {
        let held = Self::of::<T>();
        let category = match held.category() {
            category if category == self.category() => return Ok(()),
            Category::Bool => "bool",
            Category::Integer => "an integer type",
            Category::Float => "a float type",
            Category::Complex => "a complex type",
        };
        let expected = format_args!("{category}, for a tensor of {held}");
        Err(KernelError::invalid(operation, "stored_type", expected, self))
    }
}

impl fmt::Display for StoredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::U16 => "uint16",
            Self::U32 => "uint32",
            Self::U64 => "uint64",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::Complex64 => "complex64",
            Self::Complex128 => "complex128",
        })
    }
}
