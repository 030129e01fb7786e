//! The process's backends. Each is opened once, and shared by all that name it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use samebits::{AnyBackend, GpuAdapter, GpuBackend, GpuOptions};

use crate::errors::{EPFail, Result};
use crate::process::{ProcessLocal, detached};

static OPEN: Mutex<ProcessLocal<HashMap<String, AnyBackend>>> = Mutex::new(ProcessLocal::NONE);
/// Set by the process that first loads the GPU drivers.
static DRIVERS: Mutex<ProcessLocal<()>> = Mutex::new(ProcessLocal::NONE);

/// To be called before any use of a GPU.
pub fn claim_drivers() -> Result<()> {
    let mut drivers = DRIVERS.lock().unwrap_or_else(PoisonError::into_inner);
    if drivers.is_inherited() {
        return Err(EPFail::new_err(
            "a GPU cannot be used in a forked process whose parent has looked for one: \
             start it with the \"spawn\" or \"forkserver\" method",
        )
        .into());
    }
    drivers.get_or_make(|| Ok(())).map(drop)
}

/// An adapter in software is slower than the CPU backends, so no provider stands for it.
fn hardware() -> Result<Vec<GpuAdapter>> {
    claim_drivers()?;
    Ok(GpuBackend::adapters().into_iter().filter(|adapter| !adapter.is_software()).collect())
}

#[pyfunction]
pub fn count_gpus(py: Python<'_>) -> PyResult<usize> {
    detached(py, || Ok(hardware()?.len()))
}

/// By one of `AnyBackend`'s names, or by `gpu:N` for a hardware adapter.
pub fn named(name: &str) -> Result<AnyBackend> {
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    let open = open.get_or_make(|| Ok(HashMap::new()))?;
    if !open.contains_key(name) {
        open.insert(name.into(), new(name)?);
    }
    Ok(open[name].clone())
}

fn new(name: &str) -> Result<AnyBackend> {
    if let Some(number) = name.strip_prefix("gpu:").and_then(|number| number.parse::<usize>().ok())
    {
        let all = hardware()?;
        let adapter = all.get(number).ok_or_else(|| {
            EPFail::new_err(format!(
                "there is no GPU {number}: Vulkan, Metal and DirectX 12 offer {}",
                all.len()
            ))
        })?;
        return Ok(GpuBackend::with_options(&GpuOptions::new().adapter(adapter.clone()))?.into());
    }
    if matches!(name, "gpu" | "auto") {
        claim_drivers()?;
    }
    Ok(name.parse()?)
}
