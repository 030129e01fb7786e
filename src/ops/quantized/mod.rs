//! Quantized tensors: going to and from their codes.

mod bytes;
pub mod calibrate;
pub mod conv;
mod grid;
pub mod layout;
pub mod matmul;
mod sums;

use grid::{Cells, Grid};
use half::{bf16, f16};

use super::table::checked;
use super::{Expr, Operation, View};
use crate::error::Result;
use crate::plan::{Layout, Op, Rule};
use crate::tensor::{
    ByteTensor, Element, IndexTensor, QuantParams, QuantType, QuantizedTensor, Tensor, TypedTensor,
    Width,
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

/// Each value's code, before it is held to the type's range.
fn unbounded_codes(input: &Tensor, cells: &Cells) -> Expr {
    let steps = Expr::from(View::shaped(input, &cells.domain)) / cells.scale.clone();
    // Past 256 steps any code saturates, and the sum cannot wrap. A NaN becomes 0 steps.
    let steps = steps.clamp(-256.0, 256.0).round().to_int();
    cells.zero_point.iter().fold(steps, |steps, point| steps.int_add(point.clone()))
}

/// Codes of 8 bits, by the one step that the compiler looks for. That gives unsigned codes, so signed ones
/// take a second pass, which a pipeline drops.
fn byte_codes(op: Operation, input: &Tensor, cells: &Cells, shift: i32) -> Result<ByteTensor> {
    let zero_point = match (cells.zero_point.clone(), shift) {
        (None, _) => shift.into(),
        (Some(points), 0) => points.into(),
        (Some(points), _) => {
            (&op.map::<i32>(&points.shape(), &Expr::from(points).int_add(shift))?).into()
        }
    };
    let values = View::shaped(input, &cells.domain).into();
    let code = Expr::apply(Op::Quantize, [values, cells.scale.clone().into(), zero_point]);
    let unsigned = op.map_packed(&cells.domain, Width::Bits8, &code)?;
    if shift == 0 {
        Ok(unsigned)
    } else {
        op.map(unsigned.shape(), &(Expr::from(&unsigned) ^ shift))
    }
}

/// Codes carry the gradient of the values that they stand for. It passes straight through the
/// rounding, and stops where a code saturates.
pub fn quantize(op: Operation, input: &Tensor, params: &QuantParams) -> Result<QuantizedTensor> {
    let cells = Grid::new(op, params, input.shape())?.cells(op)?;
    let domain = cells.domain.clone();
    let (least, most) = params.code_type.range().into_inner();
    let bounded = move |code: &Expr| code.int_maximum(least).int_minimum(most);
    let mut bytes = match params.code_type.width() {
        Width::Bits8 => byte_codes(op, input, &cells, -least)?,
        width => op.map_packed(&domain, width, &bounded(&unbounded_codes(input, &cells)))?,
    };
    let inputs = &[Some(input.storage()), Some(params.scales.storage())];
    if op.is_tracking(inputs) {
        let saved = (input.clone(), params.clone());
        let storage =
            op.ruled(bytes.storage(), &domain, inputs, move |op, dy: &Tensor, gradients| {
                gradients.refuse(op, 1, "scales")?;
                let cells = Grid::new(op, &saved.1, saved.0.shape())?.cells(op)?;
                let code = unbounded_codes(&saved.0, &cells);
                gradients.give(0, || {
                    op.map::<f32>(&cells.domain, &bounded(&code).int_equal(&code).select(dy, 0.0))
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
