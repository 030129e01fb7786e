//! A model whose weights are the caller's tensors, so that they can be trained.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use prost::bytes::Bytes;
use samebits::{Backend, CpuBackend, Tensor, TypedTensor};

use crate::array::{Array, Item};
use crate::data_type::DataType::Float32;
use crate::error::{Error, Result, require};
use crate::file::{self, ModelFolder, proto};
use crate::graph::{self, Graph, Schedule, ValueId};
use crate::pass::Pass;
use crate::signature::Signature;
use crate::value::Value;

/// What changes in training, in the model's own layouts.
#[derive(Clone, Debug)]
pub struct Weights {
    /// In the order of [`Trainable::parameter_names`].
    pub parameters: Vec<Tensor>,
    /// The running means and variances of batch norms that were exported in training mode, in the
    /// order of [`Trainable::statistic_names`].
    pub statistics: Vec<Tensor>,
}

/// An ONNX model as a function of some of its initializers.
///
/// ```no_run
/// use samebits_onnx::Trainable;
/// use samebits_onnx::samebits::*;
///
/// let model = Trainable::load("resnet18.onnx", |name, _shape| name.starts_with("fc."))?;
/// let mut weights = model.weights().clone();
/// weights.parameters = weights.parameters.iter().map(Tensor::tracked).collect();
/// let inputs = [("image", Tensor::zeros([1, 3, 224, 224])?.into())];
/// let outputs = model.forward(&CpuBackend, &mut weights, &inputs, &TypedTensor::scalar(0))?;
/// let loss = CpuBackend.sum_all(outputs[0].as_float().unwrap());
/// let gradients = CpuBackend.gradients(&loss, &weights.parameters)?;
/// # let mut velocities = gradients.clone();
/// # let (rate, options) = (TypedTensor::scalar(0.1), SgdOptions::default());
/// CpuBackend.update_sgd(&mut weights.parameters, &gradients, &mut velocities, &rate, &options)?;
/// std::fs::write("tuned.onnx", model.to_bytes(&weights)?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Trainable {
    source: Bytes,
    folder: ModelFolder,
    schedule: Schedule,
    inputs: Vec<Signature>,
    outputs: Vec<Signature>,
    parameter_names: Vec<String>,
    statistic_names: Vec<String>,
    initial: Weights,
}

impl Trainable {
    /// Reads a model. `is_trained` is given the name and the shape of each float32 initializer that an
    /// output is a function of, but for running statistics. Some exporters keep their constants, such
    /// as GELU's, among those. A model with no such initializer is a function of its inputs alone.
    pub fn load(
        path: impl AsRef<Path>,
        is_trained: impl FnMut(&str, &[usize]) -> bool,
    ) -> Result<Self> {
        let (model, source) = file::read_model(path.as_ref())?;
        Self::import(model, source, ModelFolder::of(path.as_ref()), is_trained)
    }

    /// As [`load`](Self::load), for a model that holds its own weights.
    pub fn from_bytes(
        bytes: impl Into<Vec<u8>>,
        is_trained: impl FnMut(&str, &[usize]) -> bool,
    ) -> Result<Self> {
        let source = Bytes::from(bytes.into());
        Self::import(
            file::decode_model(source.clone())?,
            source,
            ModelFolder::default(),
            is_trained,
        )
    }

    fn import(
        mut model: proto::Model,
        source: Bytes,
        folder: ModelFolder,
        mut is_trained: impl FnMut(&str, &[usize]) -> bool,
    ) -> Result<Self> {
        let statistic_names = expose_weights(model.graph.get_or_insert_default());
        let (graph, mut interface) = graph::import(model, &folder)?;
        interface.outputs.truncate(interface.outputs.len() - statistic_names.len());
        let arrays: HashMap<_, _> = graph.weights.iter().map(|(id, array)| (*id, array)).collect();
        let is_operand = operands(&graph, interface.outputs.len());
        let named =
            interface.overridable.iter().map(|input| &input.name).zip(interface.overridable_ids);
        let named: Vec<_> = named.filter(|(_, id)| arrays[id].data_type == Float32).collect();
        let is_chosen = |&(name, id): &(&String, ValueId)| {
            is_operand[id]
                && !statistic_names.contains(name)
                && is_trained(name, &arrays[&id].shape())
        };
        let (parameter_names, parameters): (Vec<_>, Vec<_>) =
            named.iter().copied().filter(is_chosen).unzip();
        require!(
            !parameters.is_empty() || named.is_empty(),
            "no initializer was chosen for training"
        );
        let ids: HashMap<_, _> = named.iter().copied().collect();
        let statistics: Vec<_> = statistic_names.iter().map(|name| ids[name]).collect();
        let values = |ids: &[ValueId]| {
            ids.iter().map(|id| arrays[id].contiguous(&CpuBackend)?.floats()).collect::<Result<_>>()
        };
        let initial =
            Weights { parameters: values(&parameters)?, statistics: values(&statistics)? };
        let variables = [&graph.inputs[..], &parameters, &statistics].concat();
        Ok(Self {
            source,
            folder,
            schedule: Schedule::of_training(graph.into(), &variables),
            inputs: interface.inputs,
            outputs: interface.outputs,
            parameter_names: parameter_names.into_iter().cloned().collect(),
            statistic_names,
            initial,
        })
    }

    /// What [`forward`](Self::forward) must be given, but for those that are optional.
    pub fn inputs(&self) -> &[Signature] {
        &self.inputs
    }

    /// What [`forward`](Self::forward) returns, in order.
    pub fn outputs(&self) -> &[Signature] {
        &self.outputs
    }

    /// The initializers that were chosen.
    pub fn parameter_names(&self) -> &[String] {
        &self.parameter_names
    }

    /// The initializers that [`forward`](Self::forward) updates.
    pub fn statistic_names(&self) -> &[String] {
        &self.statistic_names
    }

    /// The values that the file has.
    pub fn weights(&self) -> &Weights {
        &self.initial
    }

    /// Runs the model on `backend`, or records it, and updates the statistics. Outputs are tracked if
    /// parameters or inputs are. `seed` decides what dropout and the other random operators draw.
    ///
    /// An output is held as wide as it is declared, since its values are not read.
    pub fn forward(
        &self,
        backend: &dyn Backend,
        weights: &mut Weights,
        inputs: &[(&str, Value)],
        seed: &TypedTensor<i64>,
    ) -> Result<Vec<Value>> {
        let pass = Pass { seed: Some(seed), ..Pass::on(backend) };
        let mut items = pass.admit(&self.inputs, inputs)?;
        items.extend(
            self.named(weights)?
                .map(|(_, weight)| Item::Tensor(Array::new(weight.clone(), Float32))),
        );
        let mut outputs = pass.graph(&self.schedule, items)?;
        let statistic = |item: Item| Ok(item.tensor()?.floats()?.detach());
        weights.statistics =
            outputs.drain(self.outputs.len()..).map(statistic).collect::<Result<_>>()?;
        Ok(outputs.iter().map(Value::as_declared).collect())
    }

    /// The model's file with these weights, and with all else as it was. Initializers that were in
    /// other files are brought into it.
    #[doc(alias = "save")]
    pub fn to_bytes(&self, weights: &Weights) -> Result<Vec<u8>> {
        let bytes =
            file::with_weights(self.source.clone(), &self.folder, &self.named(weights)?.collect())?;
        // A tensor in a subgraph or an attribute may still be in another file, and would be lost.
        let bytes = Bytes::from(bytes);
        graph::import(file::decode_model(bytes.clone())?, &ModelFolder::default())
            .map_err(|error| error.at("the saved model would not stand alone"))?;
        Ok(bytes.into())
    }

    /// The parameters and then the statistics, if they have the model's shapes.
    fn named<'a>(
        &'a self,
        weights: &'a Weights,
    ) -> Result<impl Iterator<Item = (&'a str, &'a Tensor)>> {
        let counts = |weights: &Weights| [weights.parameters.len(), weights.statistics.len()];
        let [expected, found] = [&self.initial, weights].map(counts);
        require!(
            expected == found,
            "expected {expected:?} parameters and statistics, found {found:?}"
        );
        let all = |weights: &'a Weights| weights.parameters.iter().chain(&weights.statistics);
        let names = self.parameter_names.iter().chain(&self.statistic_names).map(String::as_str);
        let mut pairs = names.clone().zip(all(&self.initial).zip(all(weights)));
        if let Some((name, (own, given))) =
            pairs.find(|(_, (own, given))| own.shape() != given.shape())
        {
            let reason = format!("expected shape {:?}, found {:?}", own.shape(), given.shape());
            return Err(Error::Input { name: name.into(), reason });
        }
        Ok(names.zip(all(weights)))
    }
}

impl fmt::Debug for Trainable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainable")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .field("parameter_names", &self.parameter_names)
            .finish_non_exhaustive()
    }
}

/// Makes each float32 initializer an input too, and each running statistic's next value an output.
/// Returns the names of those statistics.
fn expose_weights(graph: &mut proto::Graph) -> Vec<String> {
    const FLOAT: i32 = 1;
    let declared = |name: &String| {
        let tensor_type = Some(proto::TensorType { elem_type: FLOAT, shape: None });
        proto::ValueInfo {
            name: name.clone(),
            kind: proto::Type { tensor_type, ..Default::default() },
        }
    };
    let floats = || {
        graph
            .initializer
            .iter()
            .filter(|tensor| tensor.data_type == FLOAT)
            .map(|tensor| &tensor.name)
    };
    let mut unclaimed: HashSet<_> = floats().collect();
    graph.input.retain(|input| !unclaimed.contains(&input.name));
    graph.input.extend(floats().map(declared));
    let norms = graph.node.iter().filter(|node| node.op_type == "BatchNormalization");
    let updates = norms.flat_map(|node| node.input.iter().skip(3).zip(node.output.iter().skip(1)));
    let (names, next): (Vec<_>, Vec<_>) =
        updates.filter(|(name, next)| !next.is_empty() && unclaimed.remove(name)).unzip();
    graph.output.extend(next.into_iter().map(declared));
    names.into_iter().cloned().collect()
}

/// For each value, whether one of the first `outputs` is computed from it. To give a shape, an option or
/// a running statistic does not count.
fn operands(graph: &Graph, outputs: usize) -> Vec<bool> {
    let mut is_operand = vec![false; graph.producers.len()];
    graph.outputs[..outputs].iter().for_each(|&id| is_operand[id] = true);
    for node in graph.nodes.iter().rev() {
        if !node.outputs.iter().flatten().any(|&id| is_operand[id]) {
            continue;
        }
        let operator = node.operator;
        let counts = |index: usize| {
            !operator.host_inputs.contains(&index)
                && !operator.shape_only_inputs.contains(&index)
                && (operator.name != "BatchNormalization" || index < 3)
        };
        let inputs =
            node.inputs.iter().enumerate().filter_map(|(index, id)| id.filter(|_| counts(index)));
        let captures = node.body.iter().flat_map(|body| &body.captures).copied();
        inputs.chain(captures).for_each(|id| is_operand[id] = true);
    }
    is_operand
}
