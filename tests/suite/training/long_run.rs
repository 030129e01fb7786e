//! One digest of the weights after 200 steps, however the shards are computed.

use std::sync::mpsc;
use std::thread;

use samebits::*;

use crate::backends::{ALWAYS_PARALLEL, threaded};
use crate::table::Random;

type Result<T> = std::result::Result<T, KernelError>;
type Device = (Box<dyn Backend + Sync>, bool);

const STEPS: u64 = 200;
const SHARDS: usize = 8;
const PICTURES: [usize; 4] = [4, 10, 10, 2];
const PARAMETERS: [&[usize]; 5] = [&[3, 3, 2, 8], &[8], &[8], &[8, 2], &[2]];

/// The parameters, their two moments, their moving averages, and a running mean and variance.
#[derive(Clone)]
struct State([Vec<Tensor>; 5]);

impl State {
    fn new() -> Self {
        let random = &mut Random::new(0);
        let parameters = PARAMETERS.map(|shape| random.tensor(shape)).to_vec();
        let zeros = PARAMETERS.map(|shape| Tensor::zeros(shape).unwrap()).to_vec();
        let statistics = vec![Tensor::ones([8]).unwrap(); 2];
        Self([parameters.clone(), zeros.clone(), zeros, parameters, statistics])
    }

    /// As a new process would find it.
    fn saved_and_loaded(&self) -> Self {
        let mut file = SafetensorsWriter::new();
        self.0
            .concat()
            .iter()
            .enumerate()
            .for_each(|(index, tensor)| file.add(&index.to_string(), tensor).unwrap());
        let bytes = file.to_bytes().unwrap();
        let file = SafetensorsReader::from_bytes(&bytes).unwrap();
        let mut names = (0..).map(|index: usize| index.to_string());
        Self(
            self.0.each_ref().map(|list| {
                list.iter().map(|_| file.read(&names.next().unwrap()).unwrap()).collect()
            }),
        )
    }

    /// `means` are the gradients, the batch's statistics and the loss.
    fn update(&mut self, backend: &dyn Backend, means: &[Tensor], step: u64) -> Result<()> {
        let [parameters, first, second, averages, running] = &mut self.0;
        let (gradients, [mean, variance, _]) = means.split_last_chunk().unwrap();
        let mut gradients = gradients.to_vec();
        backend.clip_by_global_norm(&mut gradients, 0.5)?;
        let rate = TypedTensor::scalar(Schedule::cosine(0.05, STEPS).warm_up(10).rate(step)?);
        let count = IndexTensor::scalar(step as i32);
        backend.update_adamw(
            parameters,
            &gradients,
            [first, second],
            &count,
            &rate,
            &AdamWOptions::default(),
        )?;
        backend.update_moving_average(averages, parameters, 0.9)?;
        (running[0], running[1]) =
            backend.update_running_stats(&running[0], &running[1], mean, variance, 256, 0.1)?;
        Ok(())
    }
}

/// A shard's gradients, statistics and loss. Its pictures are noise, brighter in the channel of their class.
fn shard(
    backend: &dyn Backend,
    parameters: &[Tensor],
    seed: &TypedTensor<i64>,
) -> Result<Vec<Tensor>> {
    let seed = |number| backend.binary(BinaryOp::Add, seed, &TypedTensor::scalar(number));
    let brightness = backend.dynamic_random_normal(&[PICTURES[0], 1, 1, 2], 0.0, 1.0, &seed(0)?)?;
    let labels = backend.argmax(&brightness, 3)?.reshape([PICTURES[0]])?;
    let pictures = backend
        .add(&backend.dynamic_random_uniform(&PICTURES, -1.0, 1.0, &seed(1)?)?, &brightness)?;
    let pictures =
        backend.random_flip(&backend.random_crop(&pictures, [8, 8], &seed(2)?)?, &seed(2)?)?;
    let tracked: [Tensor; 5] = std::array::from_fn(|index| parameters[index].tracked());
    let [kernel, gamma, beta, weight, bias] = &tracked;
    let features = backend.conv(&pictures, kernel, None, &ConvOptions::new().padding(1))?;
    let norm = backend.batch_norm_train(&features, NormParams::new(gamma).beta(beta))?;
    let features = backend.max_pool(&backend.relu(&norm.output), &PoolOptions::new(2))?;
    let features =
        backend.dynamic_dropout(&backend.reduce_mean(&features, &[1, 2])?, 0.1, &seed(3)?)?;
    let loss = backend.cross_entropy(
        &backend.linear(&features, weight, Some(bias))?,
        &labels,
        &CrossEntropyOptions::new(),
    )?;
    Ok([backend.gradients(&loss, &tracked)?, vec![norm.mean, norm.variance, loss]].concat())
}

/// [`shard`] as a pipeline.
struct Compiled(Workspace);

impl Compiled {
    fn new(backend: &dyn Backend) -> Result<Self> {
        let recorder = Recorder::tuned_for(backend);
        let parameters = PARAMETERS
            .iter()
            .enumerate()
            .map(|(index, shape)| recorder.input(&index.to_string(), shape));
        let parameters: Vec<_> = parameters.collect::<Result<_>>()?;
        let results = shard(&recorder, &parameters, &recorder.input("seed", [])?)?;
        results
            .iter()
            .enumerate()
            .try_for_each(|(index, result)| recorder.output(&index.to_string(), result))?;
        Ok(Self(recorder.finish().compile(backend)?.workspace()?))
    }

    fn shard(&mut self, parameters: &[Tensor], seed: &TypedTensor<i64>) -> Result<Vec<Tensor>> {
        let inputs: Vec<_> =
            parameters.iter().map(InputBuffer::from).chain([seed.into()]).collect();
        let results = self.0.pipeline().outputs().iter().map(|port| Tensor::zeros(port.shape()));
        let mut results: Vec<_> = results.collect::<Result<_>>()?;
        self.0.run(&inputs, &mut Vec::from_iter(results.iter_mut().map(OutputBuffer::from)))?;
        Ok(results)
    }
}

/// Each worker is a thread that takes every nth shard, and sends its sums as bytes. The first updates
/// the state. Returns the last loss.
fn train(state: &mut State, steps: std::ops::RangeInclusive<u64>, workers: &[Device]) -> f32 {
    let mut pipelines: Vec<_> = workers
        .iter()
        .map(|(backend, compiled)| compiled.then(|| Compiled::new(&**backend).unwrap()))
        .collect();
    let leader = &*workers[0].0;
    let step = |step| {
        let (sender, messages) = mpsc::channel();
        let parameters = &state.0[0];
        thread::scope(|scope| {
            for (number, ((backend, _), pipeline)) in workers.iter().zip(&mut pipelines).enumerate()
            {
                let sender = sender.clone();
                scope.spawn(move || {
                    let mut sum = ShardSum::new(step, SHARDS).unwrap();
                    for index in (number..SHARDS).step_by(workers.len()) {
                        let seed = &TypedTensor::scalar(
                            derive_seed(0, &[step, index as u64]).cast_signed(),
                        );
                        let results = match pipeline {
                            Some(pipeline) => pipeline.shard(parameters, seed),
                            None => shard(&**backend, parameters, seed),
                        };
                        sum.add(&**backend, index, results.unwrap()).unwrap();
                    }
                    sender.send(sum.to_bytes().unwrap()).unwrap();
                });
            }
        });
        let mut sum = ShardSum::new(step, SHARDS).unwrap();
        messages
            .try_iter()
            .for_each(|bytes| sum.merge(leader, &ShardSum::from_bytes(&bytes).unwrap()).unwrap());
        let means = sum.mean(leader).unwrap();
        state.update(leader, &means, step).unwrap();
        means[means.len() - 1].data()[0]
    };
    steps.map(step).fold(f32::NAN, |_, loss| loss)
}

fn digests_after(steps: u64, workers: &[Device]) -> Vec<Digest> {
    let mut state = State::new();
    train(&mut state, 1..=steps, workers);
    state.0.concat().iter().map(Tensor::digest).collect()
}

/// Both CPU backends, eager and compiled, in turn.
fn cpus(count: usize) -> Vec<Device> {
    let device = |number: usize| -> Device {
        match number % 3 {
            0 => (Box::new(CpuBackend), number % 2 == 1),
            _ => (Box::new(threaded(2, ALWAYS_PARALLEL)), number % 2 == 1),
        }
    };
    (0..count).map(device).collect()
}

#[test]
fn the_weights_do_not_depend_on_the_workers_on_compiling_or_on_a_stop() {
    let expected = digests_after(STEPS, &cpus(1));
    assert_eq!(digests_after(STEPS, &[(Box::new(CpuBackend), true)]), expected);
    for workers in [2, 3, 8] {
        assert_eq!(digests_after(STEPS, &cpus(workers)), expected, "{workers} workers");
    }
    let mut state = State::new();
    let first_loss = train(&mut state, 1..=1, &cpus(1));
    train(&mut state, 2..=77, &cpus(3));
    let mut resumed = state.saved_and_loaded();
    let last_loss = train(&mut resumed, 78..=STEPS, &cpus(2));
    assert!(last_loss < 0.6 * first_loss, "the loss has gone from {first_loss} to {last_loss}");
    assert_eq!(Vec::from_iter(resumed.0.concat().iter().map(Tensor::digest)), expected);
}

#[cfg(feature = "gpu")]
#[test]
fn nor_on_which_workers_are_gpus() {
    for gpu in crate::gpu::backends() {
        let is_slow = gpu.adapter().is_software();
        let steps = if is_slow { 2 } else { STEPS };
        let expected = digests_after(steps, &cpus(1));
        for (workers, compiled) in [(1, false), (1, true), (2, true), (3, false), (8, true)] {
            let mut workers = cpus(workers);
            workers
                .iter_mut()
                .step_by(2)
                .for_each(|worker| *worker = (Box::new(gpu.clone()), compiled));
            assert_eq!(
                digests_after(steps, &workers),
                expected,
                "{} workers, {} mode",
                workers.len(),
                gpu.mode()
            );
        }
        assert_eq!(gpu.cpu_fallbacks(), 0);
    }
}
