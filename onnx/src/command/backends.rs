//! Choosing a backend, and finding all that there are.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread::available_parallelism;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use samebits::{AnyBackend, CpuBackend, InstructionSet, IntegerUnit, ThreadedCpuBackend};
#[cfg(feature = "gpu")]
use samebits::{GpuBackend, GpuMode, GpuOptions};

use super::console::{note, say};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum BackendKind {
    /// The calling thread.
    Cpu,
    /// A pool of threads.
    Threaded,
    /// The best adapter.
    Gpu,
    /// A GPU in native mode if there is one, or else threads.
    Auto,
}

#[derive(Args)]
pub struct BackendArguments {
    /// Where to run.
    #[arg(long, default_value = "threaded")]
    backend: BackendKind,
    /// How many threads, for `threaded` and `auto` [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// A lower instruction set than the best, from those that `devices` lists.
    #[arg(long, value_parser = instruction_set)]
    instruction_set: Option<InstructionSet>,
    /// Multiply 8-bit codes with no more than this: widening, dot-product or matrix.
    #[arg(long, value_name = "UNIT", value_parser = integer_unit)]
    integer_limit: Option<IntegerUnit>,
    /// A folder in which a GPU keeps its compiled shaders, so that the next start is quicker.
    #[arg(long, value_name = "DIR")]
    shader_cache: Option<PathBuf>,
}

fn integer_unit(name: &str) -> Result<IntegerUnit, &'static str> {
    let units = [IntegerUnit::Widening, IntegerUnit::DotProduct, IntegerUnit::Matrix];
    units.into_iter().find(|unit| unit.to_string() == name).ok_or("there is no such unit")
}

fn instruction_set(name: &str) -> Result<InstructionSet, String> {
    let found = InstructionSet::available().into_iter().find(|set| set.to_string() == name);
    found.ok_or_else(|| format!("this processor has {}", instruction_sets()))
}

fn instruction_sets() -> String {
    InstructionSet::available().iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn cores() -> NonZeroUsize {
    available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

impl BackendArguments {
    pub fn open(&self) -> Result<AnyBackend> {
        let threads = match (self.backend, self.threads) {
            (BackendKind::Cpu, Some(threads)) if threads.get() > 1 => {
                bail!("--backend cpu has one thread; use --backend threaded")
            }
            (BackendKind::Cpu, _)
                if self.instruction_set.is_none() && self.integer_limit.is_none() =>
            {
                return Ok(CpuBackend.into());
            }
            (BackendKind::Cpu, _) => NonZeroUsize::MIN,
            (BackendKind::Gpu, _) => return self.gpu(),
            (BackendKind::Auto, threads) => {
                #[cfg(feature = "gpu")]
                if let Some(gpu) = self.native_hardware_gpu() {
                    return Ok(announced(gpu));
                }
                threads.unwrap_or_else(cores)
            }
            (BackendKind::Threaded, threads) => threads.unwrap_or_else(cores),
        };
        let pool = ThreadedCpuBackend::new(threads)?;
        let pool =
            self.integer_limit.into_iter().fold(pool, ThreadedCpuBackend::with_integer_limit);
        Ok(match self.instruction_set {
            Some(set) => pool.with_instruction_set(set)?.into(),
            None => pool.into(),
        })
    }

    #[cfg(not(feature = "gpu"))]
    fn gpu(&self) -> Result<AnyBackend> {
        Ok("gpu".parse()?)
    }
}

#[cfg(feature = "gpu")]
impl BackendArguments {
    fn gpu_options(&self) -> GpuOptions {
        let options = self.shader_cache.iter().fold(GpuOptions::new(), GpuOptions::shader_cache);
        self.integer_limit.into_iter().fold(options, GpuOptions::integer_limit)
    }

    fn gpu(&self) -> Result<AnyBackend> {
        Ok(announced(GpuBackend::with_options(&self.gpu_options())?))
    }

    /// What the backend named `auto` takes, but with the command's options.
    fn native_hardware_gpu(&self) -> Option<GpuBackend> {
        let options = self.gpu_options().mode(GpuMode::Native);
        let mut hardware =
            GpuBackend::adapters().into_iter().filter(|adapter| !adapter.is_software());
        hardware
            .find_map(|adapter| GpuBackend::with_options(&options.clone().adapter(adapter)).ok())
    }
}

/// Says what a GPU has done in a slower way than it meant to.
#[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
pub fn note_fallbacks(backend: &AnyBackend) {
    #[cfg(feature = "gpu")]
    if let AnyBackend::Gpu(gpu) = backend {
        gpu.fallbacks().iter().for_each(|fallback| note(format_args!("note: {fallback}")));
    }
}

#[cfg(feature = "gpu")]
fn announced(gpu: GpuBackend) -> AnyBackend {
    note(format_args!("note: {} is in {} mode", gpu.adapter(), gpu.mode()));
    gpu.into()
}

/// The `devices` command.
pub fn list() -> Result<()> {
    let units = ThreadedCpuBackend::new(NonZeroUsize::MIN)?.integer_units();
    let units = units.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    say(format_args!(
        "cpu: {} threads; instruction sets {}; integer units {units}",
        cores(),
        instruction_sets()
    ))?;
    #[cfg(not(feature = "gpu"))]
    note("note: this build lacks the `gpu` feature");
    #[cfg(feature = "gpu")]
    {
        let adapters = GpuBackend::adapters();
        if adapters.is_empty() {
            say("gpu: no adapter")?;
        }
        for (number, adapter) in adapters.into_iter().enumerate() {
            let state = match GpuBackend::with_options(&GpuOptions::new().adapter(adapter.clone()))
            {
                Ok(gpu) => {
                    let state = format!(
                        "{} mode: {}; integer unit {}",
                        gpu.mode(),
                        gpu.mode_reason(),
                        gpu.integer_unit()
                    );
                    gpu.fallbacks()
                        .iter()
                        .fold(state, |state, fallback| format!("{state}; {fallback}"))
                }
                Err(error) => format!("cannot be opened: {error}"),
            };
            let software = if adapter.is_software() { ", in software" } else { "" };
            say(format_args!("gpu{number}: {adapter}{software}; {state}"))?;
        }
    }
    Ok(())
}
