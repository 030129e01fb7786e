//! The backend that is being timed.

use std::fmt;
use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use samebits::{AnyBackend, BackwardOps, CpuBackend, InstructionSet, ThreadedCpuBackend};
use samebits_testing::table::{self, Case};

#[derive(Clone, Copy, ValueEnum)]
enum BackendKind {
    Cpu,
    Threaded,
    #[cfg(feature = "gpu")]
    Gpu,
    /// The GPU in emulated mode
    #[cfg(feature = "gpu")]
    Emulated,
}

#[derive(Args, Clone)]
pub struct EngineArguments {
    /// [default: cpu, or threaded if the other arguments need it]
    #[arg(long, global = true)]
    backend: Option<BackendKind>,
    #[arg(long, global = true, default_value = "1")]
    threads: NonZeroUsize,
    /// [default: the best that this CPU has]
    #[arg(long, global = true, value_parser = parse_instruction_set)]
    instruction_set: Option<InstructionSet>,
}

fn parse_instruction_set(name: &str) -> Result<InstructionSet, String> {
    let sets = InstructionSet::available();
    let names: Vec<String> = sets.iter().map(ToString::to_string).collect();
    match names.iter().position(|known| known.eq_ignore_ascii_case(name)) {
        Some(index) => Ok(sets[index]),
        None => Err(format!("this CPU has {}", names.join(", "))),
    }
}

pub struct Engine {
    arguments: EngineArguments,
    device: AnyBackend,
    pub opening_time: Duration,
}

impl Engine {
    pub fn new(arguments: &EngineArguments) -> Result<Self> {
        let plain = arguments.threads.get() == 1 && arguments.instruction_set.is_none();
        let kind = arguments.backend.unwrap_or(if plain {
            BackendKind::Cpu
        } else {
            BackendKind::Threaded
        });
        let start = Instant::now();
        let device = match kind {
            BackendKind::Cpu => {
                ensure!(plain, "--threads and --instruction-set need --backend threaded");
                CpuBackend.into()
            }
            #[cfg(feature = "gpu")]
            BackendKind::Gpu | BackendKind::Emulated => {
                ensure!(plain, "--threads and --instruction-set need --backend threaded");
                let mut options = samebits::GpuOptions::new();
                options.mode =
                    matches!(kind, BackendKind::Emulated).then_some(samebits::GpuMode::Emulated);
                samebits::GpuBackend::with_options(&options)?.into()
            }
            BackendKind::Threaded => {
                let backend = ThreadedCpuBackend::new(arguments.threads)?;
                AnyBackend::Threaded(match arguments.instruction_set {
                    Some(set) => backend.with_instruction_set(set)?,
                    None => backend,
                })
            }
        };
        Ok(Self { arguments: arguments.clone(), device, opening_time: start.elapsed() })
    }

    /// The CPU with the same instruction set, on this many threads.
    pub fn with_threads(&self, threads: usize) -> Result<Self> {
        Self::new(&EngineArguments {
            backend: None,
            threads: threads.try_into()?,
            ..self.arguments
        })
    }

    pub fn threads(&self) -> usize {
        self.arguments.threads.get()
    }

    pub fn instruction_set(&self) -> Option<InstructionSet> {
        self.arguments.instruction_set
    }

    pub fn device(&self) -> &AnyBackend {
        &self.device
    }

    pub fn backend(&self) -> &dyn BackwardOps {
        &self.device
    }

    pub fn is_gpu(&self) -> bool {
        !matches!(self.device, AnyBackend::Cpu(_) | AnyBackend::Threaded(_))
    }

    /// Waits for the work that has been queued.
    pub fn synchronize(&self) -> Result<()> {
        #[cfg(feature = "gpu")]
        if let AnyBackend::Gpu(backend) = &self.device {
            samebits::TensorOps::synchronize(backend)?;
        }
        Ok(())
    }

    /// Runs a case to its end and drops the outputs.
    pub fn call(&self, case: &Case) -> Result<()> {
        black_box(table::run(self.backend(), case)?);
        self.synchronize()
    }

    /// Runs many operations in the way that the backend recommends for a whole network.
    pub fn network<T: Send>(&self, forward: impl FnOnce(&dyn BackwardOps) -> T + Send) -> T {
        match &self.device {
            AnyBackend::Threaded(backend) => backend.install(|| forward(backend)),
            _ => forward(self.backend()),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.device {
            #[cfg(feature = "gpu")]
            AnyBackend::Gpu(gpu) => write!(formatter, "{} in {} mode", gpu.adapter(), gpu.mode())?,
            AnyBackend::Cpu(_) => write!(formatter, "CpuBackend")?,
            AnyBackend::Threaded(_) => write!(formatter, "ThreadedCpuBackend({})", self.threads())?,
            other => write!(formatter, "{other}")?,
        }
        self.arguments.instruction_set.map_or(Ok(()), |set| write!(formatter, " with {set}"))
    }
}
