//! Quantized tensors: going to and from their codes.

pub mod calibrate;
pub mod conv;
mod grid;
pub mod layout;
pub mod matmul;
mod sums;
mod words;

use grid::Grid;
use half::{bf16, f16};

use super::table::checked;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::{Layout, Op, Rule};
use crate::tensor::{
    Element, IndexTensor, QuantParams, QuantType, QuantizedTensor, Shape, Tensor, TypedTensor,
};

/// The tensor's packed codes under a shape of the same size.
fn packed(tensor: &QuantizedTensor, shape: &[usize]) -> View {
    let storage = Some(tensor.bytes.storage().clone());
    View { storage, width: tensor.params.code_type.width(), layout: Layout::contiguous(shape) }
}

/// Packed codes as integers.
fn decoded(packed: View, code_type: QuantType) -> Expr {
    match -code_type.least() {
        0 => packed.into(),
        sign => (Expr::from(packed) ^ sign).int_sub(sign),
    }
}

/// `code - zero_point`
fn centred(code: Expr, zero_point: Option<View>) -> Expr {
    zero_point.into_iter().fold(code, |code, point| code.int_sub(point))
}

/// Each value's code, before it is held to the type's range, and the domain of that formula.
fn unbounded_codes(op: Operation, input: &Tensor, params: &QuantParams) -> Result<(Expr, Shape)> {
    let cells = Grid::new(op, params, input.shape())?.cells(op)?;
    let steps = Expr::from(View::shaped(input, &cells.domain)) / cells.scale;
    // Past 256 steps any code saturates, and the sum cannot wrap. A NaN becomes 0 steps.
    let steps = steps.clamp(-256.0, 256.0).round().to_int();
    let code = cells.zero_point.into_iter().fold(steps, |steps, point| steps.int_add(point));
    Ok((code, cells.domain))
}

/// Codes carry the gradient of the values that they stand for. It passes straight through the
/// rounding, and stops where a code saturates.
pub fn quantize(op: Operation, input: &Tensor, params: &QuantParams) -> Result<QuantizedTensor> {
    let (code, domain) = unbounded_codes(op, input, params)?;
    let (least, most) = params.code_type.range().into_inner();
    let bounded = move |code: &Expr| code.int_maximum(least).int_minimum(most);
    let mut bytes = op.map_packed(&domain, params.code_type.width(), &bounded(&code))?;
    let inputs = &[Some(input.storage()), Some(params.scales.storage())];
    if op.is_tracking(inputs) {
        let saved = (input.clone(), params.clone());
        let storage =
            op.ruled(bytes.storage(), &domain, inputs, move |op, dy: &Tensor, gradients| {
                gradients.refuse(op, 1, "scales")?;
                let (code, domain) = unbounded_codes(op, &saved.0, &saved.1)?;
                gradients.give(0, || {
                    op.map::<f32>(&domain, &bounded(&code).int_equal(&code).select(dy, 0.0))
                })
            });
        bytes = TypedTensor::from_storage(bytes.shape(), storage);
    }
    Ok(QuantizedTensor { shape: input.shape().into(), bytes, params: params.clone() })
}

pub fn dequantize(op: Operation, input: &QuantizedTensor) -> Result<Tensor> {
    values(op, input, |value| value)
}

pub fn dequantize_to_f16(op: Operation, input: &QuantizedTensor) -> Result<TypedTensor<f16>> {
    values(op, input, |value| Expr::apply(Op::ToHalf, [value]))
}

pub fn dequantize_to_bf16(op: Operation, input: &QuantizedTensor) -> Result<TypedTensor<bf16>> {
    values(op, input, |value| Expr::apply(Op::ToBf16, [value]))
}

/// The codes' values. `convert` takes each from `f32` to `T` in the same pass.
fn values<T: Element>(
    op: Operation,
    input: &QuantizedTensor,
    convert: fn(Expr) -> Expr,
) -> Result<TypedTensor<T>> {
    let cells = Grid::of(op, input)?.cells(op)?;
    let code = decoded(packed(input, &cells.domain), input.params.code_type);
    let value = centred(code, cells.zero_point).to_float() * cells.scale;
    let output = op.map::<T>(&cells.domain, &convert(value))?.reshape(input.shape())?;
    let inputs = &[Some(input.bytes.storage()), Some(input.params.scales.storage())];
    if !op.is_tracking(inputs) {
        return Ok(output);
    }
    let storage =
        op.ruled(output.storage(), input.shape(), inputs, |op, dy: &Tensor, gradients| {
            gradients.refuse(op, 1, "scales")?;
            gradients.give(0, || Ok(dy.clone()))
        });
    Ok(TypedTensor::from_storage(input.shape(), storage))
}

pub fn pack(op: Operation, codes: &IndexTensor, params: &QuantParams) -> Result<QuantizedTensor> {
    params.block(op.name, codes.shape())?;
    let code_type = params.code_type;
    let rule = Rule::Whole { first: code_type.least(), count: 1 << code_type.bits(), float: false };
    let codes: &IndexTensor = &checked(op, "codes", codes, rule)?;
    let bytes = op.map_packed(codes.shape(), code_type.width(), &codes.into())?;
    Ok(QuantizedTensor { shape: codes.shape().into(), bytes, params: params.clone() })
}

pub fn unpack(op: Operation, input: &QuantizedTensor) -> Result<IndexTensor> {
    op.map(input.shape(), &decoded(packed(input, input.shape()), input.params.code_type))
}
