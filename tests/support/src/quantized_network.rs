//! A small quantized network with every kind of step that a pipeline keeps in bytes.

use samebits::{
    Activation, BackwardOps, ConvOptions, ConvTransposeOptions, CpuBackend, Granularity,
    KernelError, PoolOptions, QuantParams, QuantType, QuantizedOps, QuantizedTensor, Tensor,
    TensorOps,
};

use crate::recorded::Recorded;
use crate::table::{Outcome, Random, Value};

type Result<T> = std::result::Result<T, KernelError>;

/// Layers with seeded weights of the full range, whose results spread over the codes.
struct Layers<'a> {
    backend: &'a dyn BackwardOps,
    random: Random,
    code_type: QuantType,
}

impl Layers<'_> {
    fn codes(&mut self, x: &Tensor) -> Result<QuantizedTensor> {
        let scale = self.random.uniform(&[], 0.01..0.03).data()[0];
        let zero_point = self.code_type.range().start() + self.random.size(70..=180) as i32;
        self.backend.quantize(x, &QuantParams::per_tensor(self.code_type, scale, zero_point)?)
    }

    /// The values of the codes of `x`.
    fn rounded(&mut self, x: &Tensor) -> Result<Tensor> {
        self.backend.dequantize(&self.codes(x)?)
    }

    fn weights(&mut self, shape: &[usize]) -> Result<(QuantizedTensor, Tensor)> {
        let (&outputs, summed) = shape.split_last().unwrap();
        let size = 1.0 / 74.0 / (summed.iter().product::<usize>() as f64).sqrt();
        let scales = self.random.uniform(&[outputs], size..1.5 * size);
        let params =
            QuantParams::new(QuantType::I8, Granularity::Channel(summed.len()), &scales, None)?;
        Ok((
            QuantizedTensor::from_codes(&self.random.bytes(shape), &params)?,
            self.random.tensor(&[outputs]),
        ))
    }

    fn conv(
        &mut self,
        x: &QuantizedTensor,
        [side, stride, groups, outputs]: [usize; 4],
    ) -> Result<Tensor> {
        let (kernel, bias) = self.weights(&[side, side, x.shape()[3] / groups, outputs])?;
        let options = ConvOptions::new().stride(stride).padding(side / 2).groups(groups);
        self.backend.quantized_conv(x, &kernel, Some(&bias), &options)
    }

    fn coded_conv(&mut self, x: &QuantizedTensor, layer: [usize; 4]) -> Result<QuantizedTensor> {
        let y = self.conv(x, layer)?;
        self.codes(&y)
    }
}

/// A stem, a depthwise layer, a residual, a table, a pool, a transposed layer, a join and a head.
fn network(seed: u64, width: usize) -> impl Fn(&dyn BackwardOps, &[Value]) -> Outcome {
    move |backend, inputs| {
        let code_type = [QuantType::U8, QuantType::I8][seed as usize % 2];
        let layers = &mut Layers { backend, random: Random::new(seed), code_type };
        let x = layers.codes(inputs[0].float())?;
        let stem = backend.relu(&layers.conv(&x, [3, 1, 1, width])?);
        let stem = layers.codes(&stem)?;
        let y = layers.coded_conv(&stem, [3, 1, width, width])?;
        let y = layers.coded_conv(&y, [1, 1, 1, width])?;
        let sum = backend.add(&backend.dequantize(&y)?, &backend.dequantize(&stem)?)?;
        let skip = layers.rounded(&backend.activate(&sum, Activation::Relu)?)?;
        let pooled = layers.codes(&backend.max_pool(&skip, &PoolOptions::new(2))?)?;
        let y = layers.coded_conv(&pooled, [3, 1, 1, 2 * width])?;
        let y = layers.codes(&backend.silu(&backend.dequantize(&y)?))?;
        let (kernel, bias) = layers.weights(&[2, 2, 2 * width, width])?;
        let y = backend.quantized_conv_transpose(
            &y,
            &kernel,
            Some(&bias),
            &ConvTransposeOptions::new().stride(2),
        )?;
        let joined = backend.concatenate(&[&layers.rounded(&y)?, &skip], 3)?;
        let joined = layers.codes(&joined)?;
        let y = layers.coded_conv(&joined, [3, 2, 2, 6])?;
        Ok(vec![backend.unpack_codes(&y)?.into(), layers.conv(&y, [1, 1, 1, 5])?.into()])
    }
}

/// Its recording for pictures of about this side, and its eager results.
pub fn recorded(seed: u64, width: usize, side: usize) -> (Recorded, Vec<Value>) {
    let inputs = [Random::new(seed).uniform(&[2, side, side + 2, 3], -2.0..2.0).into()];
    let network = network(seed, width);
    (Recorded::new(&inputs, &network).unwrap(), network(&CpuBackend, &inputs).unwrap())
}
