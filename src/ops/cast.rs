//! Changing the element type.

use super::number::each;
use super::{Expr, Operation};
use crate::plan::Op;
use crate::tensor::{Element, Kind, TypedTensor};

pub fn cast<T: Element, U: Element>(op: Operation, input: &TypedTensor<T>) -> TypedTensor<U> {
    if T::KIND == U::KIND {
        return TypedTensor::from_storage(input.shape(), input.storage().clone());
    }
    each(op, input, |x| {
        let float = match T::KIND {
            Kind::F32 => x.clone(),
            Kind::F16 => Expr::apply(Op::FromF16, [x.clone()]),
            Kind::Bf16 => x.int_mul(1 << 16),
            Kind::I32 | Kind::U8 | Kind::Bool => x.to_float(),
        };
        let is_whole = matches!(T::KIND, Kind::I32 | Kind::U8 | Kind::Bool);
        match U::KIND {
            Kind::F32 => float,
            Kind::F16 => Expr::apply(Op::ToF16, [float]),
            Kind::Bf16 => Expr::apply(Op::ToBf16, [float]),
            Kind::I32 | Kind::U8 if is_whole => x,
            Kind::I32 => float.to_int(),
            Kind::U8 => float.clamp(0.0, 255.0).to_int(),
            Kind::Bool => float.equal(0.0) ^ 1,
        }
    })
}
