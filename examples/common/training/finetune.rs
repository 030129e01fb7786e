//! Fine-tuning a ResNet-18. A whole step is one pipeline, whose weights and moments stay on the device.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use samebits::{
    Autodiff, Backend, ByteTensor, CpuBackend, CrossEntropyOptions, Graph, IndexTensor, Pixels,
    Recorder, Schedule, Tensor, TrainingOps, TypedTensor, Workspace, derive_seed,
};

use super::folder::{Dataset, middle, stacked};
use super::program::Trainer;
use super::settings::{SettingFlags, Settings};
use super::{HELD_OUT_BATCH, Run, adamw, checkpoint, count_right};
use crate::preprocess::normalise;
use crate::resnet::{Architecture, ResNet};
use crate::weights::Weights;

/// The length of the learning rate's schedule, and of a run unless it is stopped elsewhere.
pub const SCHEDULED_STEPS: u32 = 200;

const PEAK_LEARNING_RATE: f64 = 1e-3;
const WARM_UP_STEPS: u64 = 20;
const MAX_GRADIENT_NORM: f32 = 1.0;
const FEATURES: usize = 512;

const HEADER_KEY: &str = "samebits.finetune";
const PICTURES_KEY: &str = "samebits.pictures";
const CLASSES_KEY: &str = "samebits.classes";

/// What a seed is derived for.
enum Draw {
    Shuffle,
    Augmentation,
    Dropout,
}

/// A run before its first step: `pretrained`, with a last layer of zeros for the dataset's classes.
pub fn start(settings: Settings, pretrained: &Weights, dataset: &Dataset) -> Result<Run> {
    let found = ResNet::load(pretrained)?.architecture();
    ensure!(found == Architecture::Resnet18, "they are of a {found}; expected a resnet18");
    let classes = dataset.classes.len();
    let mut parameters = vec![
        ("fc.weight".into(), Tensor::zeros([classes, FEATURES])?),
        ("fc.bias".into(), Tensor::zeros([classes])?),
    ];
    let mut statistics = Vec::new();
    for name in pretrained.names().filter(|name| !name.starts_with("fc.")) {
        let list = match name.rsplit('.').next() {
            Some("weight" | "bias") => &mut parameters,
            Some("running_mean" | "running_var") => &mut statistics,
            _ => continue,
        };
        list.push((name.into(), pretrained.get(name)?.clone()));
    }
    Run::starting_from(settings, parameters, statistics)
}

/// The run in the file at `path`, if it had these pictures, and can go on to `last_step` as the flags say.
pub fn resume(path: &Path, flags: SettingFlags, last_step: u32, dataset: &Dataset) -> Result<Run> {
    let decode = |file: &Weights| {
        let is_other =
            file.metadata.get(PICTURES_KEY).is_some_and(|digest| *digest != dataset.digest());
        ensure!(!is_other, "it was trained on other pictures");
        let like = Architecture::Resnet18.seeded_weights(0)?;
        checkpoint::decode_under(HEADER_KEY, file, |settings| start(settings, &like, dataset))
    };
    checkpoint::resume_with(decode, path, flags, last_step)
}

/// Takes bytes `[N, H, W, 3]` to what the network expects.
fn normalised(backend: &dyn Backend, pictures: &ByteTensor) -> Result<Tensor> {
    let shape = pictures.shape();
    let one_above_another = pictures.reshape([shape[0] * shape[1], shape[2], 3])?;
    Ok(normalise(backend, Pixels::from_tensor(&one_above_another)?)?.reshape(shape)?)
}

/// One step, from a batch of bytes to new weights.
fn record(backend: &dyn Backend, run: &Run, dataset: &Dataset) -> Result<Graph> {
    let recorder = Recorder::tuned_for(backend);
    let batch = run.settings.batch as usize;
    let pictures: ByteTensor =
        recorder.input("pictures", [batch, dataset.side(), dataset.side(), 3])?;
    let labels = recorder.input("labels", [batch])?;
    let step = recorder.input("step", [])?;
    let rate = recorder.input("rate", [])?;
    let augmentation_seed = recorder.input("augmentation seed", [])?;
    let dropout_seed = recorder.input("dropout seed", [])?;
    let mut weights = Weights::default();
    for name in run.state.names() {
        weights.insert(name, recorder.state(name, run.state.get(name)?)?);
    }
    let names = run.parameter_names();
    let parameters = weights.track(&names)?;

    let crops = recorder.random_crop(&pictures, [dataset.crop; 2], &augmentation_seed)?;
    let input = normalised(&recorder, &recorder.random_flip(&crops, &augmentation_seed)?)?;
    let network = ResNet::load_on(&recorder, &weights)?;
    let features = network.features(&recorder, &input)?;
    let kept = recorder.dynamic_dropout(&features, run.settings.dropout, &dropout_seed)?;
    let loss = recorder.cross_entropy(
        &network.head(&recorder, &kept)?,
        &labels,
        &CrossEntropyOptions::new(),
    )?;

    let mut gradients = recorder.gradients(&loss, &parameters)?;
    recorder.clip_by_global_norm(&mut gradients, MAX_GRADIENT_NORM)?;
    for (name, next) in adamw(&recorder, &weights, &names, &gradients, &step, &rate)? {
        recorder.update(&name, &next)?;
    }
    recorder.output("loss", &loss)?;
    Ok(recorder.finish())
}

/// A run, compiled for a backend.
pub struct FineTuning<'a> {
    backend: &'a dyn Backend,
    dataset: &'a Dataset,
    settings: Settings,
    steps_done: u32,
    workspace: Workspace,
    /// The latest epoch's number, and its order of the pictures.
    epoch: Option<(u64, Vec<i32>)>,
}

impl<'a> FineTuning<'a> {
    /// Compiles the step.
    pub fn new(backend: &'a dyn Backend, run: Run, dataset: &'a Dataset) -> Result<Self> {
        let workspace = record(backend, &run, dataset)?.compile(backend)?.workspace()?;
        Ok(Self {
            backend,
            dataset,
            settings: run.settings,
            steps_done: run.steps_done,
            workspace,
            epoch: None,
        })
    }

    fn seed(&self, draw: Draw, number: u64) -> u64 {
        derive_seed(self.settings.seed, &[draw as u64, number])
    }

    /// Which picture is the run's number `number`. Each epoch takes them all, in an order of its own.
    fn picture(&mut self, number: u64) -> Result<usize> {
        let count = self.dataset.training.len();
        let epoch = number / count as u64;
        let order = match self.epoch.take() {
            Some((known, order)) if known == epoch => order,
            _ => CpuBackend.shuffle(count, self.seed(Draw::Shuffle, epoch))?.into_vec(),
        };
        Ok(self.epoch.insert((epoch, order)).1[(number % count as u64) as usize] as usize)
    }
}

impl Trainer for FineTuning<'_> {
    const STEPS_PER_REPORT: u32 = 50;

    fn is_checkpoint(file: &Weights) -> bool {
        file.metadata.contains_key(HEADER_KEY)
    }

    fn step(&mut self) -> Result<f32> {
        let step = u64::from(self.steps_done) + 1;
        let count = IndexTensor::scalar(step.try_into().context("there are no more steps")?);
        let batch = u64::from(self.settings.batch);
        let chosen: Vec<_> = ((step - 1) * batch..step * batch)
            .map(|number| self.picture(number))
            .collect::<Result<_>>()?;
        let (pictures, labels) =
            stacked(chosen.into_iter().map(|index| &self.dataset.training[index]))?;
        let schedule = Schedule::cosine(PEAK_LEARNING_RATE, SCHEDULED_STEPS.into());
        let schedule = schedule.warm_up(WARM_UP_STEPS).floor(PEAK_LEARNING_RATE / 100.0);
        let rate = TypedTensor::scalar(schedule.rate(step)?);
        let [augmentation, dropout] = [Draw::Augmentation, Draw::Dropout]
            .map(|draw| TypedTensor::scalar(self.seed(draw, step).cast_signed()));
        let inputs = [
            (&pictures).into(),
            (&labels).into(),
            (&count).into(),
            (&rate).into(),
            (&augmentation).into(),
            (&dropout).into(),
        ];
        let mut loss = Tensor::scalar(0.0);
        self.workspace.run(&inputs, &mut [(&mut loss).into()])?;
        self.steps_done += 1;
        let loss = loss.data()[0];
        ensure!(loss.is_finite(), "the loss of step {step} is {loss}");
        Ok(loss)
    }

    fn run(&self) -> Result<Run> {
        let mut state = Weights::default();
        for port in self.workspace.pipeline().state() {
            state.insert(port.name(), self.workspace.state(port.name())?);
        }
        Ok(Run { settings: self.settings, steps_done: self.steps_done, state })
    }

    fn checkpoint(&self, run: &Run) -> Result<Weights> {
        let mut file = checkpoint::encode_under(HEADER_KEY, run)?;
        file.metadata.insert(PICTURES_KEY.into(), self.dataset.digest());
        file.metadata.insert(CLASSES_KEY.into(), serde_json::to_string(&self.dataset.classes)?);
        Ok(file)
    }

    fn accuracy(&self, run: &Run) -> Result<f64> {
        let Self { backend, dataset, .. } = *self;
        let network = ResNet::load_on(backend, &run.state)?;
        let mut right = 0;
        for examples in dataset.held_out.chunks(HELD_OUT_BATCH as usize) {
            let (pictures, labels) = stacked(examples)?;
            let input = normalised(backend, &middle(&pictures, dataset.crop)?)?;
            right += count_right(&network.forward_fused(backend, &input)?, labels.data())?;
        }
        Ok(right as f64 / dataset.held_out.len() as f64)
    }

    fn held_out(&self) -> String {
        format!(
            "{} held-out pictures of: {}",
            self.dataset.held_out.len(),
            self.dataset.classes.join(", ")
        )
    }
}
