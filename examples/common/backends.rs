//! Opens the backends, runs one job on each and compares the bits.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use samebits::{AnyBackend, Backend, Digest, Recorder, Tensor};

use super::console::note;

/// A backend and the name it is reported under.
pub type NamedBackend = (&'static str, Box<dyn Backend>);

/// Both CPU backends, and the GPU if there is one in hardware or `software_gpu` allows any.
pub fn all(software_gpu: bool) -> Result<Vec<NamedBackend>> {
    let mut all: Vec<NamedBackend> = Vec::new();
    for name in ["cpu", "threaded"] {
        all.push((name, Box::new(open(name)?)));
    }
    match gpu(software_gpu) {
        Ok(gpu) => all.push(("gpu", Box::new(gpu))),
        Err(error) if software_gpu => return Err(error.context("--gpu cannot be met")),
        Err(error) => note(format_args!("No GPU run: {error}.")),
    }
    Ok(all)
}

/// The backend of this name. Of a GPU, a note says which one it is and in what mode.
pub fn open(name: &str) -> Result<AnyBackend> {
    let backend = name.parse()?;
    #[cfg(feature = "gpu")]
    if let AnyBackend::Gpu(gpu) = &backend {
        note(format_args!("GPU: {} in {} mode: {}.", gpu.adapter(), gpu.mode(), gpu.mode_reason()));
    }
    Ok(backend)
}

/// The best GPU, if it is in hardware or `software` allows any.
#[cfg(feature = "gpu")]
fn gpu(software: bool) -> Result<AnyBackend> {
    if let Some(adapter) = samebits::GpuBackend::adapters().first() {
        let name = adapter.name();
        ensure!(
            software || !adapter.is_software(),
            "{name} is a software adapter, and very slow; --gpu takes it"
        );
    }
    open("gpu")
}

#[cfg(not(feature = "gpu"))]
fn gpu(_software: bool) -> Result<AnyBackend> {
    anyhow::bail!("this build lacks the `gpu` feature")
}

/// What each backend made of one job. Displays as a `digest BACKEND HEX TIME ms` line for each.
pub struct Comparison {
    measurements: Vec<Measurement>,
}

struct Measurement {
    backend: &'static str,
    output: Tensor,
    digest: Digest,
    time: Duration,
}

impl Comparison {
    /// Runs `job` twice on each backend and times the second run, when the weights are packed.
    pub fn run(
        backends: &[NamedBackend],
        job: impl Fn(&dyn Backend) -> Result<Tensor>,
    ) -> Result<Self> {
        Self::of(backends, |backend| second_run(|| job(backend)))
    }

    /// Records `network`, compiles it for each backend, and times its second replay on `input`.
    pub fn replay(
        backends: &[NamedBackend],
        input: &Tensor,
        network: impl Fn(&dyn Backend, &Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        let recorder = Recorder::new();
        let output = network(&recorder, &recorder.input("input", input.shape())?)?;
        recorder.output("output", &output)?;
        let graph = recorder.finish();
        Self::of(backends, |backend| {
            let mut workspace = graph.compile(backend)?.workspace()?;
            second_run(|| {
                let mut output = Tensor::zeros(output.shape())?;
                workspace.run(&[input.into()], &mut [(&mut output).into()])?;
                Ok(output)
            })
        })
    }

    fn of(
        backends: &[NamedBackend],
        timed: impl Fn(&dyn Backend) -> Result<(Tensor, Duration)>,
    ) -> Result<Self> {
        ensure!(!backends.is_empty(), "there is no backend to run on");
        let measurements = backends.iter().map(|(name, backend)| {
            let (output, time) =
                timed(backend.as_ref()).with_context(|| format!("the {name} backend failed"))?;
            Ok(Measurement { backend: name, digest: output.try_digest()?, output, time })
        });
        Ok(Self { measurements: measurements.collect::<Result<_>>()? })
    }

    /// The first backend's result.
    pub fn output(&self) -> &Tensor {
        &self.measurements[0].output
    }

    /// Fails unless every backend gave the first one's digest.
    pub fn ensure_same_bits(&self) -> Result<()> {
        let first = &self.measurements[0];
        for run in &self.measurements {
            let one = first.backend;
            let other = run.backend;
            ensure!(run.digest == first.digest, "the digests of {one} and {other} differ");
        }
        Ok(())
    }
}

fn second_run(mut job: impl FnMut() -> Result<Tensor>) -> Result<(Tensor, Duration)> {
    job()?.try_data()?;
    let start = Instant::now();
    let output = job()?;
    // A result is only sure to be finished once it has been read.
    output.try_data()?;
    Ok((output, start.elapsed()))
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines =
            self.measurements.iter().map(|Measurement { backend, digest, time, .. }| {
                format!("digest {backend} {digest} {:.1} ms", time.as_secs_f64() * 1e3)
            });
        formatter.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
