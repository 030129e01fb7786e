//! Seeded graphs with shared values, broadcasts, constants, dead ends and several outputs.

use samebits::{
    Activation, BackwardOps, BatchNorm2dParams, Comparison, ConvOptions, ConvTransposeOptions,
    KernelError, MatmulOptions, PoolOptions, Tensor, TensorOps, f16,
};

use crate::table::{Outcome, Random, Value};

/// Three axes are equal, so that a vector along the wrong one would fit.
const SHAPE: [usize; 4] = [2, 6, 6, 6];
const BROADCASTS: [&[usize]; 7] = [&SHAPE, &SHAPE, &[6], &[6], &[], &[6, 1], &[2, 1, 1, 6]];

pub fn inputs(seed: u64) -> Vec<Value> {
    let random = &mut Random::new(seed);
    BROADCASTS.iter().map(|shape| random.tensor(shape).into()).collect()
}

struct Builder<'a> {
    backend: &'a dyn BackwardOps,
    random: Random,
    inputs: &'a [Value],
    /// All of [`SHAPE`].
    values: Vec<Tensor>,
}

impl Builder<'_> {
    /// Most often the latest, so that chains form.
    fn value(&mut self) -> Tensor {
        let back = self.random.pick(&[0, 0, 0, 0, 0, 1, 2, 7]).min(self.values.len() - 1);
        self.values[self.values.len() - 1 - back].clone()
    }

    /// Anything that broadcasts to [`SHAPE`].
    fn operand(&mut self) -> Result<Tensor, KernelError> {
        let shape = self.random.pick(&BROADCASTS);
        Ok(match self.random.size(0..=5) {
            0 | 1 => self.random.tensor(shape),
            2 => self.backend.tanh_act(&self.random.tensor(shape)),
            3 => self.random.pick(self.inputs).float().clone(),
            4 => self.backend.broadcast_in_dim(
                self.inputs[2].float(),
                &SHAPE,
                &[self.random.size(1..=3)],
            )?,
            _ => self.random.pick(&self.values),
        })
    }

    fn contraction(&mut self, x: &Tensor) -> Result<Tensor, KernelError> {
        let (backend, random) = (self.backend, &mut self.random);
        let (bias, padded) =
            (random.coin().then(|| random.tensor(&[6])), ConvOptions::new().padding(1));
        match random.size(0..=5) {
            0 => backend.conv(x, &random.uniform(&[3, 3, 6, 6], -0.3..0.3), bias.as_ref(), &padded),
            1 => backend.conv(x, &random.tensor(&[3, 3, 3, 6]), bias.as_ref(), &padded.groups(2)),
            2 => backend.depthwise_conv(x, &random.tensor(&[3, 3, 6, 1]), bias.as_ref(), &padded),
            3 => backend.linear(x, &random.tensor(&[6, 6]), bias.as_ref()),
            4 => backend.batched_matmul(
                x,
                self.inputs[1].float(),
                &MatmulOptions::new().transpose_lhs(random.coin()),
            ),
            _ => {
                let (small, options) = (
                    backend.slice(x, &[0; 4], &SHAPE, &[1, 2, 2, 1])?,
                    ConvTransposeOptions::new().stride(2).output_padding(1),
                );
                backend.conv_transpose(
                    &small,
                    &random.tensor(&[1, 1, 6, 6]),
                    bias.as_ref(),
                    &options,
                )
            }
        }
    }

    fn next(&mut self) -> Result<Tensor, KernelError> {
        let (backend, x, other) = (self.backend, &self.value(), &self.operand()?);
        let (a, b) = self.random.pick(&[(x, other), (other, x)]);
        let axis = self.random.size(1..=3);
        match self.random.size(0..=21) {
            0..=3 => self.contraction(x),
            4..=7 => backend.add(a, b),
            8 => backend.mul(a, b),
            9 => backend.sub(a, b),
            10 | 11 => {
                let [gamma, beta, mean, variance] =
                    &[-1.0, -1.0, -1.0, 0.5].map(|low| self.random.uniform(&[6], low..1.0));
                backend
                    .batch_norm(x, BatchNorm2dParams { gamma, beta, mean, variance, epsilon: 1e-5 })
            }
            12 | 13 => backend.activate(
                x,
                self.random.pick(&[Activation::Relu, Activation::Tanh, Activation::LeakyRelu(0.1)]),
            ),
            14 => backend.clamp(x, other, &Tensor::scalar(0.7)),
            15 => backend.select(&backend.compare(a, b, Comparison::Less)?, x, other),
            16 => Ok(backend.cast(&backend.cast::<f32, f16>(&backend.tanh_act(x)))),
            17 => backend.softmax(&backend.tanh_act(x), axis),
            18 => {
                let mut kept = SHAPE;
                kept[axis] = 1;
                backend
                    .sub(other, &backend.reduce_mean(x, &[axis])?.reshape(kept)?)
                    .and_then(|part| backend.add(&part, self.inputs[0].float()))
            }
            19 => backend.permute(x, &self.random.pick(&[[0, 2, 1, 3], [0, 3, 1, 2]])),
            20 => backend.max_pool(x, &PoolOptions::new(3).stride(1).padding(1)),
            _ => Ok(backend.mul_backward(self.inputs[1].float(), x, other)?.0),
        }
    }
}

/// An operation for each seed, the same on every backend.
pub fn network(seeds: Vec<u64>) -> impl Fn(&dyn BackwardOps, &[Value]) -> Outcome + Sync {
    move |backend, inputs| {
        let values = vec![inputs[0].float().clone()];
        let mut builder = Builder { backend, random: Random::new(0), inputs, values };
        for &seed in &seeds {
            builder.random = Random::new(seed);
            let value = builder.next()?;
            builder.values.push(value);
        }
        let others = [(); 2].map(|()| builder.random.pick(&builder.values));
        Ok(others.into_iter().chain(builder.values.pop()).map(Value::from).collect())
    }
}
