//! ONNX's element types.

use std::fmt;
use std::ops::RangeInclusive;

use crate::error::{Result, invalid};

/// An element type that a model may declare. It prints as NumPy spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
#[doc(alias("ONNXTensorElementDataType", "TensorElementType"))]
pub enum DataType {
    Float16,
    Bfloat16,
    Float32,
    Float64,
    Bool,
    Int2,
    Int4,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint2,
    Uint4,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
}

use DataType::*;

impl DataType {
    /// From its number in `TensorProto.DataType`.
    pub(crate) fn from_code(code: i64) -> Result<Self> {
        let refused = |name: &str| Err(invalid!("the element type {name} is not supported"));
        Ok(match code {
            1 => Float32,
            2 => Uint8,
            3 => Int8,
            4 => Uint16,
            5 => Int16,
            6 => Int32,
            7 => Int64,
            9 => Bool,
            10 => Float16,
            11 => Float64,
            12 => Uint32,
            13 => Uint64,
            16 => Bfloat16,
            21 => Uint4,
            22 => Int4,
            25 => Uint2,
            26 => Int2,
            8 => return refused("string"),
            14 | 15 => return refused("complex"),
            17..=20 | 24 => return refused("float8"),
            23 => return refused("float4"),
            27 | 28 => return refused("float6"),
            _ => return refused(&format!("number {code}")),
        })
    }

    /// From its name in `TensorProto.DataType`, as the first opset's `Cast` has it.
    pub(crate) fn from_name(name: &[u8]) -> Result<Self> {
        let name = String::from_utf8_lossy(name).to_lowercase();
        let mut known = (1..=13).filter_map(|code| Self::from_code(code).ok());
        match &*name {
            "float" => Ok(Float32),
            "double" => Ok(Float64),
            _ => known
                .find(|known| known.to_string() == name)
                .ok_or_else(|| invalid!("the element type {name:?} is not supported")),
        }
    }

    /// Whether it is one of the floating-point types.
    pub fn is_float(self) -> bool {
        matches!(self, Float16 | Bfloat16 | Float32 | Float64)
    }

    /// Whether it is one of the integer types.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Bool
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, Uint2 | Uint4 | Uint8 | Uint16 | Uint32 | Uint64)
    }

    /// The width of an element in a file.
    pub(crate) fn bits(self) -> usize {
        match self {
            Int2 | Uint2 => 2,
            Int4 | Uint4 => 4,
            Bool | Int8 | Uint8 => 8,
            Float16 | Bfloat16 | Int16 | Uint16 => 16,
            Float32 | Int32 | Uint32 => 32,
            Float64 | Int64 | Uint64 => 64,
        }
    }

    /// Whether it is held in an `i64`. A `uint64` has its bits there, and narrower integers are in an `i32`.
    pub(crate) fn exceeds_i32(self) -> bool {
        matches!(self, Int64 | Uint32 | Uint64)
    }

    /// Whether an `f32` holds each of its values.
    pub(crate) fn fits_f32(self) -> bool {
        self.bits() <= 16 || self == Float32
    }

    /// The range of an integer type.
    pub(crate) fn range(self) -> RangeInclusive<i128> {
        match self.is_unsigned() {
            true => 0..=(1 << self.bits()) - 1,
            false => -(1 << (self.bits() - 1))..=(1 << (self.bits() - 1)) - 1,
        }
    }

    /// The integer of this type with the low bits of `value`.
    pub(crate) fn wrap(self, value: i64) -> i64 {
        let spare = 64 - self.bits();
        match self.is_unsigned() {
            true => ((value << spare).cast_unsigned() >> spare).cast_signed(),
            false => value << spare >> spare,
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
