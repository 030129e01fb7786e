//! What `samebits.torch` needs: a graph with its gradients, the optimisers' steps, and the sum over shards.

use numpy::PyArrayDyn;
use pyo3::prelude::*;
use samebits::{
    AdamWOptions, AnyBackend, Autodiff, CpuBackend, IndexTensor, SgdOptions, Tensor, TensorView,
    TrainingOps, TypedTensor,
};
use samebits_onnx::{Trainable, Value};

use crate::arrays::{self, Given, Output, views};
use crate::backends;
use crate::errors::{Fail, Result, while_loading};
use crate::process::{ProcessLocal, detached};

type Floats<'py> = Vec<Bound<'py, PyArrayDyn<f32>>>;

fn float_views<'a>(arrays: &'a Floats) -> Result<Vec<TensorView<'a, f32>>> {
    arrays.iter().map(arrays::floats).collect()
}

fn tensors(views: &[TensorView<f32>]) -> Result<Vec<Tensor>> {
    views.iter().map(|view| Ok(view.to_tensor()?)).collect()
}

fn outputs(tensors: Vec<Tensor>) -> Result<Vec<Output>> {
    tensors.into_iter().map(Output::of).collect()
}

/// A graph whose weights are among its inputs.
#[pyclass(frozen)]
pub struct Function(Trainable);

#[pymethods]
impl Function {
    #[new]
    fn new(py: Python<'_>, model: &[u8]) -> PyResult<Self> {
        detached(py, || Trainable::from_bytes(model, |_, _| true).map(Self).map_err(while_loading))
    }

    /// `tracked` says which of the inputs may be asked for their gradients.
    fn forward(
        &self,
        py: Python<'_>,
        backend: &str,
        inputs: Vec<(String, Given)>,
        tracked: Vec<bool>,
        seed: i64,
    ) -> PyResult<(Vec<Output>, Tape)> {
        let views = views(&inputs)?;
        detached(py, || {
            let backend = backends::named(backend)?;
            let mut parameters = Vec::new();
            let mut inputs = Vec::new();
            for ((name, view), is_tracked) in views.iter().zip(tracked) {
                let mut value = view.to_value()?;
                if let (Value::Float(tensor), true) = (&mut value, is_tracked) {
                    *tensor = tensor.tracked();
                    parameters.push(tensor.clone());
                }
                inputs.push((*name, value));
            }
            let weights = &mut self.0.weights().clone();
            let values = self.0.forward(&backend, weights, &inputs, &TypedTensor::scalar(seed))?;
            let result = |value: &Value| match value {
                Value::Float(tensor) if tensor.is_tracked() => Some(tensor.clone()),
                _ => None,
            };
            let history =
                History { backend, parameters, results: values.iter().map(result).collect() };
            let outputs = values.into_iter().map(Output::of_value).collect::<Result<_>>()?;
            Ok((outputs, Tape(ProcessLocal::new(history))))
        })
    }
}

struct History {
    backend: AnyBackend,
    parameters: Vec<Tensor>,
    /// The outputs that depend on them.
    results: Vec<Option<Tensor>>,
}

/// What a forward pass has saved.
#[pyclass(frozen)]
pub struct Tape(ProcessLocal<History>);

#[pymethods]
impl Tape {
    /// From the gradients of the outputs with these numbers, to those of the tracked inputs.
    fn backward(
        &self,
        py: Python<'_>,
        numbers: Vec<usize>,
        upstream: Floats,
    ) -> PyResult<Vec<Option<Output>>> {
        let History { backend, parameters, results } =
            self.0.get().ok_or_else(|| Fail::new_err("the forward pass ran in another process"))?;
        let upstream = float_views(&upstream)?;
        detached(py, || {
            let upstream = tensors(&upstream)?;
            let pairs = numbers.iter().zip(&upstream);
            let pairs: Vec<_> =
                pairs.filter_map(|(&number, own)| Some((results[number].as_ref()?, own))).collect();
            let gradients = backend.backpropagate(&pairs, parameters)?;
            gradients.into_iter().map(|gradient| gradient.map(Output::of).transpose()).collect()
        })
    }
}

/// Returns the next parameters and velocities.
#[pyfunction]
pub fn sgd_step(
    py: Python<'_>,
    backend: &str,
    arrays: [Floats; 3],
    options: (f64, f64, f64, bool),
) -> PyResult<[Vec<Output>; 2]> {
    let (rate, momentum, decay, nesterov) = options;
    let options = SgdOptions::new(rate).momentum(momentum).weight_decay(decay).nesterov(nesterov);
    let [parameters, gradients, velocities] = arrays.each_ref().map(float_views);
    detached(py, || {
        let (mut parameters, mut velocities) = (tensors(&parameters?)?, tensors(&velocities?)?);
        let (gradients, rate) = (tensors(&gradients?)?, TypedTensor::scalar(rate));
        backends::named(backend)?.update_sgd(
            &mut parameters,
            &gradients,
            &mut velocities,
            &rate,
            &options,
        )?;
        Ok([outputs(parameters)?, outputs(velocities)?])
    })
}

/// Returns the next parameters and both moments.
#[pyfunction]
pub fn adamw_step(
    py: Python<'_>,
    backend: &str,
    arrays: [Floats; 4],
    step: i32,
    options: [f64; 5],
) -> PyResult<[Vec<Output>; 3]> {
    let [rate, beta1, beta2, epsilon, decay] = options;
    let options =
        AdamWOptions::new(rate).beta1(beta1).beta2(beta2).epsilon(epsilon).weight_decay(decay);
    let [parameters, gradients, first, second] = arrays.each_ref().map(float_views);
    detached(py, || {
        let (mut parameters, gradients) = (tensors(&parameters?)?, tensors(&gradients?)?);
        let (mut first, mut second) = (tensors(&first?)?, tensors(&second?)?);
        backends::named(backend)?.update_adamw(
            &mut parameters,
            &gradients,
            [&mut first, &mut second],
            &IndexTensor::scalar(step),
            &TypedTensor::scalar(rate),
            &options,
        )?;
        Ok([outputs(parameters)?, outputs(first)?, outputs(second)?])
    })
}

/// Returns the scaled gradients, and the norm that they had.
#[pyfunction]
pub fn clip_by_global_norm(
    py: Python<'_>,
    backend: &str,
    gradients: Floats,
    max_norm: f32,
) -> PyResult<(Vec<Output>, Output)> {
    let gradients = float_views(&gradients)?;
    detached(py, || {
        let mut gradients = tensors(&gradients)?;
        let norm = backends::named(backend)?.clip_by_global_norm(&mut gradients, max_norm)?;
        Ok((outputs(gradients)?, Output::of(norm)?))
    })
}

#[pyfunction]
pub fn derive_seed(seed: u64, path: Vec<u64>) -> u64 {
    samebits::derive_seed(seed, &path)
}

/// It adds on the host, through which the messages pass in any case.
#[pyclass]
pub struct ShardSum(samebits::ShardSum);

#[pymethods]
impl ShardSum {
    #[new]
    fn new(step: u64, shards: usize) -> Result<Self> {
        Ok(Self(samebits::ShardSum::new(step, shards)?))
    }

    fn add(&mut self, py: Python<'_>, shard: usize, arrays: Floats) -> PyResult<()> {
        let views = float_views(&arrays)?;
        detached(py, || Ok(self.0.add(&CpuBackend, shard, tensors(&views)?)?))
    }

    fn message(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        detached(py, || Ok(self.0.to_bytes()?))
    }

    fn merge(&mut self, py: Python<'_>, message: &[u8]) -> PyResult<()> {
        detached(py, || Ok(self.0.merge(&CpuBackend, &samebits::ShardSum::from_bytes(message)?)?))
    }

    fn mean(&self, py: Python<'_>) -> PyResult<Vec<Output>> {
        detached(py, || outputs(self.0.mean(&CpuBackend)?))
    }
}
