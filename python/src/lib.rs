//! `samebits._native`: what the Python package needs of the two crates. Its interface is described in
//! `samebits/_native.pyi`, and is private to the package.

mod arrays;
mod backends;
mod errors;
mod pictures;
mod process;
mod session;
mod training;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrays::digest,
        backends::count_gpus,
        pictures::{decode_picture, open_picture, resize},
        process::note_fork,
        session::{Model, Session},
        training::{
            Function, ShardSum, Tape, adamw_step, clip_by_global_norm, derive_seed, sgd_step,
        },
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const NUMERICS_VERSION: u32 = samebits::NUMERICS_VERSION;

    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
        crate::process::detached(py, || Ok(samebits_onnx::command(arguments)))
    }
}
