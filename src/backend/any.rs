//! A backend that is chosen at run time, by name.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::thread::available_parallelism;

use super::{Backend, BackwardOps, CpuBackend, Executor, ThreadedCpuBackend};
#[cfg(feature = "gpu")]
use super::{GpuBackend, GpuOptions};
use crate::error::{KernelError, Result};

const FORMS: &str = if cfg!(feature = "gpu") {
    "`cpu`, `threaded`, `threaded:N` with N of 1 or more, `gpu` or `auto`"
} else {
    "`cpu`, `threaded`, `threaded:N` with N of 1 or more, or `auto`"
};

/// Any of this crate's backends. Parsing a name opens one, and it prints as a name that parses.
///
/// | Name | Backend |
/// |---|---|
/// | `cpu` | [`CpuBackend`] |
/// | `threaded` | [`ThreadedCpuBackend`], with a thread for each core |
/// | `threaded:4` | The same with four threads |
/// | `gpu` | `GpuBackend::new()`: the best adapter, even one that is software or needs emulated mode |
/// | `auto` | The first hardware GPU that runs in native mode, and otherwise `threaded` |
///
/// ```
/// use samebits::{AnyBackend, Backend, Tensor};
///
/// let backend: AnyBackend = "threaded:2".parse()?;
/// assert_eq!(backend.relu(&Tensor::scalar(-1.0)).data(), [0.0]);
/// assert_eq!(backend.to_string(), "threaded:2");
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AnyBackend {
    /// The calling thread.
    Cpu(CpuBackend),
    /// Several threads.
    Threaded(ThreadedCpuBackend),
    /// A GPU.
    #[cfg(feature = "gpu")]
    Gpu(GpuBackend),
}

impl FromStr for AnyBackend {
    type Err = KernelError;

    fn from_str(name: &str) -> Result<Self> {
        let refused = |note| {
            let found = format_args!("{name:?}{note}");
            KernelError::invalid("AnyBackend::from_str", "name", FORMS, found)
        };
        match name {
            "cpu" => Ok(CpuBackend.into()),
            "threaded" => on_all_cores(),
            #[cfg(feature = "gpu")]
            "gpu" => GpuBackend::new().map(Self::from),
            #[cfg(not(feature = "gpu"))]
            "gpu" => Err(refused(", but this build lacks the `gpu` feature")),
            "auto" => {
                #[cfg(feature = "gpu")]
                if let Some(gpu) = native_hardware_gpu() {
                    return Ok(gpu.into());
                }
                on_all_cores()
            }
            _ => {
                let threads = name.strip_prefix("threaded:").and_then(|count| count.parse().ok());
                ThreadedCpuBackend::new(threads.ok_or_else(|| refused(""))?).map(Self::from)
            }
        }
    }
}

fn on_all_cores() -> Result<AnyBackend> {
    Ok(ThreadedCpuBackend::new(available_parallelism().unwrap_or(NonZeroUsize::MIN))?.into())
}

/// A software adapter is slower than the CPU backends in any mode, so it is not even opened.
#[cfg(feature = "gpu")]
fn native_hardware_gpu() -> Option<GpuBackend> {
    let hardware = GpuBackend::adapters().into_iter().filter(|adapter| !adapter.is_software());
    hardware
        .map(|adapter| GpuOptions::new().adapter(adapter).mode(crate::gpu::GpuMode::Native))
        .find_map(|options| GpuBackend::with_options(&options).ok())
}

impl fmt::Display for AnyBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(_) => f.pad("cpu"),
            Self::Threaded(backend) => f.pad(&format!("threaded:{}", backend.threads())),
            #[cfg(feature = "gpu")]
            Self::Gpu(_) => f.pad("gpu"),
        }
    }
}

impl From<CpuBackend> for AnyBackend {
    fn from(backend: CpuBackend) -> Self {
        Self::Cpu(backend)
    }
}

impl From<ThreadedCpuBackend> for AnyBackend {
    fn from(backend: ThreadedCpuBackend) -> Self {
        Self::Threaded(backend)
    }
}

#[cfg(feature = "gpu")]
impl From<GpuBackend> for AnyBackend {
    fn from(backend: GpuBackend) -> Self {
        Self::Gpu(backend)
    }
}

impl Backend for AnyBackend {
    fn executor(&self) -> Executor<'_> {
        match self {
            Self::Cpu(backend) => backend.executor(),
            Self::Threaded(backend) => backend.executor(),
            #[cfg(feature = "gpu")]
            Self::Gpu(backend) => backend.executor(),
        }
    }
}

impl BackwardOps for AnyBackend {}
