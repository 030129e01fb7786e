//! Training that repeats bit for bit: a step depends on the settings, its number and the state.

pub mod checkpoint;
pub mod network;
pub mod settings;
pub mod shapes;

use anyhow::{Context, Result, ensure};
use samebits::{AdamWOptions, Backend, BackwardOps, ByteTensor, Digest, Tensor};

use super::weights::Weights;
use network::{BatchGradients, Dropout};
use settings::Settings;
use shapes::{SHAPES, Split};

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
pub struct Run {
    settings: Settings,
    steps_done: u32,
    /// The parameters, their moments and the running statistics.
    state: Weights,
}

impl Run {
    /// A run before its first step.
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        let mut state = Weights::default();
        for (name, parameter) in network::initial_parameters(settings.seed)? {
            for moment in MOMENTS {
                state.insert(&(name.clone() + moment), Tensor::zeros(parameter.shape())?);
            }
            state.insert(&name, parameter);
        }
        for (name, statistic) in network::initial_statistics()? {
            state.insert(&name, statistic);
        }
        Ok(Self { settings, steps_done: 0, state })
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
    pub fn step(&mut self, backend: &dyn BackwardOps) -> Result<f32> {
        let Settings { seed, dropout, batch } = self.settings;
        let step = self.steps_done.checked_add(1).context("there are no more steps")?;
        let [first, end] = [step - 1, step].map(|steps| u64::from(steps) * u64::from(batch));
        let batch = Split::Training.batch(seed, first..end)?;
        // The step goes in the high half, so that nearby seeds share no masks.
        let dropout = Dropout { probability: dropout, seed: seed ^ (u64::from(step) << 32) };
        let BatchGradients { loss, gradients, statistics: mut updates } =
            network::learn(backend, &self.state, &batch, dropout)?;

        let options = AdamWOptions::new(learning_rate(step));
        for (name, gradient) in gradients {
            let [first, second] = MOMENTS.map(|moment| name.clone() + moment);
            let [parameter, first_moment, second_moment] =
                [&name, &first, &second].map(|name| self.state.get(name));
            let next = backend.adamw_step(
                parameter?,
                &gradient,
                first_moment?,
                second_moment?,
                step.into(),
                &options,
            )?;
            updates.extend([
                (name, next.parameter),
                (first, next.first_moment),
                (second, next.second_moment),
            ]);
        }

        // Read last, so that a GPU has the whole step queued before it is waited for.
        let loss = loss.try_data()?[0];
        ensure!(loss.is_finite(), "the loss of step {step} is {loss}");
        for (name, tensor) in updates {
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
            let logits = self.predict(backend, &batch.pictures)?;
            for (row, &label) in logits.try_data()?.chunks(SHAPES.len()).zip(batch.labels.data()) {
                let beaten = row.iter().filter(|&&logit| logit < row[label as usize]).count();
                right += u32::from(beaten == SHAPES.len() - 1);
            }
        }
        Ok(f64::from(right) / HELD_OUT_PICTURES as f64)
    }

    /// One digest of the parameters and the running statistics.
    pub fn weights_digest(&self) -> Result<Digest> {
        let is_weight = |name: &&str| !MOMENTS.iter().any(|moment| name.ends_with(moment));
        digest_of("", &self.state, self.state.names().filter(is_weight))
    }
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
