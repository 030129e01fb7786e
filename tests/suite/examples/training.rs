//! Training against PyTorch, and its bits across backends and across a stop.

use std::collections::HashSet;

use samebits::{BackwardOps, CpuBackend, Tensor, TensorOps};
use samebits_examples::training::settings::Settings;
use samebits_examples::training::shapes::{SIDE, Split};
use samebits_examples::training::{Run, SCHEDULED_STEPS, checkpoint, learning_rate};
use samebits_examples::weights::Weights;

use super::{assert_fails_with, expected, largest_error};
use crate::backends::{self, ALWAYS_PARALLEL};

/// What the example promises. PyTorch's own f32 losses are within 4e-7 of its f64 ones.
const TOLERANCE: f32 = 1e-4;

/// The checkpoint after more steps, which holds every bit of the run's state.
fn after(steps: u32, mut run: Run, backend: &dyn BackwardOps) -> Vec<u8> {
    for _ in 0..steps {
        run.step(backend).unwrap();
    }
    checkpoint::encode(&run).unwrap().to_bytes().unwrap()
}

fn loaded(bytes: &[u8]) -> Run {
    checkpoint::decode(&Weights::parse(bytes).unwrap()).unwrap()
}

#[test]
fn pictures_have_the_bits_that_numpy_draws() {
    let pictures = Split::Training.batch(0, 0..32).unwrap().pictures;
    let (starts, limits) = ([0, SIDE / 2, 0, 0], [32, SIDE / 2 + 1, SIDE, 1]);
    let rows = CpuBackend.slice(&pictures, &starts, &limits, &[1; 4]).unwrap();
    let rows = rows.reshape([32, SIDE]).unwrap();
    assert!(rows.same_bits(&expected("train.safetensors", "middle_rows")));
}

#[test]
fn no_picture_recurs_in_another_set_or_under_another_seed() {
    let mut seen = HashSet::new();
    for (set, seed) in [(Split::Training, 0), (Split::HeldOut, 0), (Split::Training, 1)] {
        for number in 0..200 {
            assert!(seen.insert(set.batch(seed, number..number + 1).unwrap().pictures.digest()));
        }
    }
}

#[test]
fn twenty_steps_match_pytorch() {
    let mut run = Run::new(Settings { dropout: 0.0, ..Settings::default() }).unwrap();
    let losses = (0..20).map(|_| run.step(&CpuBackend).unwrap()).collect();
    // These rest on the running statistics too, which no loss does.
    let logits = run.predict(&CpuBackend, &Split::Training.batch(0, 0..32).unwrap().pictures);
    for (name, found) in
        [("losses", Tensor::from_vec([20], losses).unwrap()), ("logits", logits.unwrap())]
    {
        let error = largest_error(&found, &expected("train.safetensors", name));
        println!("{name}: largest error {error:e}");
        assert!(error <= TOLERANCE, "the {name} are off by {error}");
    }
}

#[test]
fn every_backend_takes_the_same_steps() {
    // A software GPU is slow, so the batch is small.
    let start = || Run::new(Settings { batch: 2, ..Settings::default() }).unwrap();
    let on_cpu = after(2, start(), &CpuBackend);
    for named in backends::all() {
        assert!(after(2, start(), named.backend.as_ref()) == on_cpu, "{} differs", named.name);
    }
}

#[test]
fn a_run_that_stops_and_resumes_on_other_threads_keeps_its_bits() {
    let start = || Run::new(Settings { seed: u64::MAX, dropout: 0.3, batch: 33 }).unwrap();
    let unbroken = after(4, start(), &CpuBackend);
    for (stop, threads) in [(0, 1), (1, 2), (3, 3)] {
        let resumed = loaded(&after(stop, start(), &CpuBackend));
        let backend = backends::threaded(threads, ALWAYS_PARALLEL);
        assert!(after(4 - stop, resumed, &backend) == unbroken, "a stop at step {stop} shows");
    }
}

#[test]
fn each_setting_changes_the_weights() {
    let base = Settings { seed: 0, dropout: 0.1, batch: 2 };
    let all = [
        base,
        Settings { seed: 1, ..base },
        Settings { dropout: 0.0, ..base },
        Settings { batch: 1, ..base },
    ];
    let digests = all.map(|settings| {
        loaded(&after(1, Run::new(settings).unwrap(), &CpuBackend)).weights_digest().unwrap()
    });
    assert_eq!(HashSet::from(digests).len(), all.len());
}

#[test]
fn settings_out_of_range_are_refused() {
    for dropout in [-0.1, 1.0, f32::NAN] {
        assert_fails_with(Run::new(Settings { dropout, ..Settings::default() }), "dropout is");
    }
    for batch in [0, 1025] {
        assert_fails_with(Run::new(Settings { batch, ..Settings::default() }), "the batch is");
    }
}

#[test]
fn the_rate_rises_falls_and_never_reaches_zero() {
    let shares = [(1, 0.02), (50, 1.0), (326, 0.5), (SCHEDULED_STEPS, 0.01), (u32::MAX, 0.01)];
    for (step, share) in shares {
        assert_eq!(learning_rate(step), 0.02 * share, "step {step}");
    }
}
