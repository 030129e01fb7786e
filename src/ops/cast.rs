//! Changing the element type.

use super::number::each;
use super::{Expr, Operation};
use crate::plan::Op;
use crate::tensor::{DType, Element, TypedTensor};

pub fn cast<T: Element, U: Element>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<U> {
    if T::DTYPE == U::DTYPE {
        return TypedTensor::from_storage(input.shape(), input.storage().clone());
    }
    each(op, input, |x| {
        let float = match T::DTYPE {
            DType::F32 => x.clone(),
            DType::F16 => Expr::apply(Op::FromF16, [x.clone()]),
            DType::Bf16 => x.int_mul(1 << 16),
            DType::I32 | DType::U8 | DType::Bool => x.to_float(),
        };
        let is_whole = matches!(T::DTYPE, DType::I32 | DType::U8 | DType::Bool);
        match U::DTYPE {
            DType::F32 => float,
            DType::F16 => Expr::apply(Op::ToF16, [float]),
            DType::Bf16 => Expr::apply(Op::ToBf16, [float]),
            DType::I32 | DType::U8 if is_whole => x,
            DType::I32 => float.to_int(),
            DType::U8 => float.clamp(0.0, 255.0).to_int(),
            DType::Bool => float.equal(0.0) ^ 1,
        }
    })
}
