//! A layer of a QDQ model, summed in integers: `float(Σ codes × codes) × (scale × scale) + bias`.

use samebits::{
    Backend, BinaryOp, Granularity, IndexTensor, QuantParams, QuantType, QuantizedOps,
    QuantizedTensor, Tensor, TensorOps,
};

use crate::array::Array;
use crate::data_type::DataType::{self, Float32, Int8, Uint8};
use crate::error::{Result, invalid};
use crate::term::Term;

pub fn byte_type(data_type: DataType) -> Result<QuantType> {
    match data_type {
        Int8 => Ok(QuantType::I8),
        Uint8 => Ok(QuantType::U8),
        other => Err(invalid!("expected int8 or uint8, found {other}")),
    }
}

/// Integers that are known to be codes of 8 bits, as bytes. Unlike `pack_codes` it checks none, so a pipeline can drop it.
pub fn packed(
    backend: &dyn Backend,
    codes: &IndexTensor,
    params: &QuantParams,
) -> Result<QuantizedTensor> {
    let low_bits = backend.binary(BinaryOp::And, codes, &IndexTensor::scalar(0xff))?;
    Ok(QuantizedTensor::from_codes(&backend.cast(&low_bits), params)?)
}

/// What a `DequantizeLinear` reads.
pub struct Codes {
    /// Bytes, signed or not.
    pub array: Array,
    /// One of each, or one for each of a layer's outputs.
    pub scales: Vec<f32>,
    pub zero_points: Vec<i32>,
}

/// A layer's data and its weights.
pub type IntegerLayer = [Codes; 2];

impl Codes {
    /// `arranged` holds the same codes, with the layer's outputs along its last storage axis.
    pub fn quantized(&self, backend: &dyn Backend, arranged: &Array) -> Result<QuantizedTensor> {
        let code_type = byte_type(self.array.data_type)?;
        let params = match (&*self.scales, arranged.data.shape()) {
            ([_, _, ..], [others @ .., outputs]) => {
                // Every group of a transposed convolution has the same list.
                let scales = self.scales.iter().copied().cycle().take(*outputs).collect();
                let points = self.zero_points.iter().copied().cycle().take(*outputs).collect();
                let points = IndexTensor::from_vec([*outputs], points)?;
                QuantParams::new(
                    code_type,
                    Granularity::Channel(others.len()),
                    &Tensor::from_vec([*outputs], scales)?,
                    self.zero_points.iter().any(|&point| point != 0).then_some(&points),
                )?
            }
            _ => QuantParams::per_tensor(code_type, self.scales[0], self.zero_points[0])?,
        };
        packed(backend, arranged.data.typed()?, &params)
    }
}

/// `lhs` and `rhs` are the layer's codes, perhaps transposed.
pub fn matmul<'a>([data, weights]: &IntegerLayer, lhs: Term<'a>, rhs: Term<'a>) -> Term<'a> {
    lhs.with_vector_promotion(rhs, |lhs, rhs| {
        lhs.map(|backend, lhs| {
            let rhs = rhs.contiguous().array()?;
            // Rows are independent, so by one matrix the leading axes can keep any storage order.
            let lhs = match rhs.rank() {
                2 => lhs.with_innermost(backend, &[lhs.rank() - 1])?,
                _ => lhs.contiguous(backend)?,
            };
            let product = backend.quantized_matmul(
                &data.quantized(backend, &lhs)?,
                &weights.quantized(backend, &rhs)?,
            )?;
            Ok(match rhs.rank() {
                2 => lhs.with_data(product).with_type(Float32),
                _ => Array::new(product, Float32),
            })
        })
    })
}
