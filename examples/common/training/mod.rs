//! Training that repeats bit for bit: a step depends on the settings, its number and the state.

pub mod checkpoint;
pub mod finetune;
pub mod folder;
pub mod network;
pub mod program;
pub mod settings;
pub mod shapes;

use anyhow::{Context, Result, ensure};
use samebits::{
    AdamWOptions, Backend, ByteTensor, Digest, IndexTensor, Tensor, TrainingOps, TypedTensor,
};

use super::weights::Weights;
use network::{BatchGradients, Dropout, NamedTensors};
use settings::Settings;
use shapes::Split;

/// The length of the learning rate's schedule, and of a run unless it is stopped elsewhere.
pub const SCHEDULED_STEPS: u32 = 600;
/// The number of pictures that accuracy is measured on.
pub const HELD_OUT_PICTURES: u64 = 1024;

const WARM_UP_STEPS: u32 = 50;
const PEAK_LEARNING_RATE: f64 = 0.02;
const HELD_OUT_BATCH: u64 = 32;
/// Ends the names of AdamW's state for a parameter.
const MOMENTS: [&str; 2] = [".first_moment", ".second_moment"];

/// A network in training, and all that its next step depends on.
#[derive(Clone)]
pub struct Run {
    settings: Settings,
    steps_done: u32,
    /// The parameters, their moments and the running statistics.
    state: Weights,
}

impl Run {
    /// A run before its first step.
    pub fn new(settings: Settings) -> Result<Self> {
        let parameters = network::initial_parameters(settings.seed)?;
        Self::starting_from(settings, parameters, network::initial_statistics()?)
    }

    fn starting_from(
        settings: Settings,
        parameters: NamedTensors,
        statistics: NamedTensors,
    ) -> Result<Self> {
        settings.check()?;
        let mut state = Weights::default();
        for (name, parameter) in &parameters {
            for moment in MOMENTS {
                state.insert(&(name.clone() + moment), Tensor::zeros(parameter.shape())?);
            }
        }
        for (name, tensor) in parameters.into_iter().chain(statistics) {
            state.insert(&name, tensor);
        }
        Ok(Self { settings, steps_done: 0, state })
    }

    /// Those of the tensors that have moments.
    fn parameter_names(&self) -> Vec<String> {
        self.state.names().filter_map(|name| Some(name.strip_suffix(MOMENTS[0])?.into())).collect()
    }

    /// What the run was started with.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// The number of steps so far.
    pub fn steps_done(&self) -> u32 {
        self.steps_done
    }

    /// Learns from the next batch, and returns its loss. A step that fails changes nothing.
    pub fn step(&mut self, backend: &dyn Backend) -> Result<f32> {
        let Settings { seed, dropout, batch } = self.settings;
        let step = self.steps_done.checked_add(1).context("there are no more steps")?;
        let [first, end] = [step - 1, step].map(|steps| u64::from(steps) * u64::from(batch));
        let batch = Split::Training.batch(seed, first..end)?;
        // The step goes in the high half, so that nearby seeds share no masks.
        let dropout = Dropout { probability: dropout, seed: seed ^ (u64::from(step) << 32) };
        let parameters = self.parameter_names();
        let BatchGradients { loss, gradients, statistics } =
            network::learn(backend, &self.state, &parameters, &batch, dropout)?;
        let count = IndexTensor::scalar(step.try_into()?);
        let rate = TypedTensor::scalar(learning_rate(step));
        let updates = adamw(backend, &self.state, &parameters, &gradients, &count, &rate)?;

        // Read last, so that a GPU has the whole step queued before it is waited for.
        let loss = loss.try_data()?[0];
        ensure!(loss.is_finite(), "the loss of step {step} is {loss}");
        for (name, tensor) in updates.into_iter().chain(statistics) {
            self.state.insert(&name, tensor);
        }
        self.steps_done = step;
        Ok(loss)
    }

    /// Takes pictures to logits, with the running statistics and no dropout.
    pub fn predict(&self, backend: &dyn Backend, pictures: &Tensor) -> Result<Tensor> {
        network::predict(backend, &self.state, pictures)
    }

    /// The share of held-out pictures whose own class has a higher logit than every other.
    pub fn held_out_accuracy(&self, backend: &dyn Backend) -> Result<f64> {
        let mut right = 0;
        for first in (0..HELD_OUT_PICTURES).step_by(HELD_OUT_BATCH as usize) {
            let batch = Split::HeldOut.batch(self.settings.seed, first..first + HELD_OUT_BATCH)?;
            right += count_right(&self.predict(backend, &batch.pictures)?, batch.labels.data())?;
        }
        Ok(right as f64 / HELD_OUT_PICTURES as f64)
    }

    /// One digest of the parameters and the running statistics.
    pub fn weights_digest(&self) -> Result<Digest> {
        let is_weight = |name: &&str| !MOMENTS.iter().any(|moment| name.ends_with(moment));
        digest_of("", &self.state, self.state.names().filter(is_weight))
    }
}

/// The parameters and their moments after a step of AdamW, with PyTorch's defaults.
fn adamw(
    backend: &dyn Backend,
    state: &Weights,
    parameters: &[String],
    gradients: &[Tensor],
    step: &IndexTensor,
    rate: &TypedTensor<f64>,
) -> Result<NamedTensors> {
    let names = ["", MOMENTS[0], MOMENTS[1]]
        .map(|suffix| Vec::from_iter(parameters.iter().map(|name| name.clone() + suffix)));
    let mut values = state.all(&names[0])?;
    let mut first = state.all(&names[1])?;
    let mut second = state.all(&names[2])?;
    backend.update_adamw(
        &mut values,
        gradients,
        [&mut first, &mut second],
        step,
        rate,
        &AdamWOptions::default(),
    )?;
    Ok(names.concat().into_iter().zip([values, first, second].concat()).collect())
}

/// How many rows have a higher logit for their label than for every other class.
fn count_right(logits: &Tensor, labels: &[i32]) -> Result<usize> {
    let is_right = |&(row, &label): &(&[f32], &i32)| {
        row.iter().filter(|&&logit| logit < row[label as usize]).count() == row.len() - 1
    };
    Ok(logits.try_data()?.chunks(logits.shape()[1]).zip(labels).filter(is_right).count())
}

/// The rate of a step, counted from 1: a straight rise, a straight fall, then 1% of the peak.
pub fn learning_rate(step: u32) -> f64 {
    let rise = f64::from(step) / f64::from(WARM_UP_STEPS);
    let steps_left = (SCHEDULED_STEPS + 1).saturating_sub(step);
    let fall = f64::from(steps_left) / f64::from(SCHEDULED_STEPS - WARM_UP_STEPS);
    PEAK_LEARNING_RATE * rise.min(fall.max(0.01))
}

/// The digest of a text: `heading`, then a line `NAME DIGEST` for each of the named tensors.
fn digest_of<'a>(
    heading: &str,
    tensors: &Weights,
    names: impl Iterator<Item = &'a str>,
) -> Result<Digest> {
    let mut text = heading.to_owned();
    for name in names {
        text += &format!("{name} {}\n", tensors.get(name)?.try_digest()?);
    }
    Ok(ByteTensor::from_vec([text.len()], text.into_bytes())?.try_digest()?)
}
