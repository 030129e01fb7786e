//! Runs ONNX models on the [`samebits`] kernels, with the same bits on every CPU, thread count, batch
//! size and GPU.
//!
//! ```no_run
//! use samebits_onnx::Model;
//! use samebits_onnx::samebits::{AnyBackend, Tensor};
//!
//! let backend: AnyBackend = "auto".parse()?;
//! let session = Model::load("resnet50.onnx")?.compile(&backend)?;
//! let outputs = session.run(&[("image", Tensor::zeros([1, 3, 224, 224])?.into())])?;
//! println!("{}", outputs[0].try_digest()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/onnx.md` lists the operators, the limits, and the rewrites that change rounding.

mod array;
mod attributes;
#[cfg(feature = "cli")]
mod command;
mod data_type;
mod error;
#[cfg_attr(feature = "internals", allow(missing_docs))]
mod file;
mod graph;
mod limits;
mod lowering;
mod model;
mod operators;
mod pass;
#[cfg(feature = "cli")]
mod quantize;
mod rewrites;
mod run;
mod scope;
mod session;
mod signature;
mod term;
mod trace;
mod training;
mod value;
mod verify;

#[cfg(feature = "cli")]
pub use command::command;
pub use data_type::DataType;
pub use error::Error;
pub use file::Metadata;
pub use model::Model;
pub use run::CancelToken;
pub use samebits;
pub use session::Session;
pub use signature::{Dimension, Signature};
pub use trace::Trace;
pub use training::{Trainable, Weights};
pub use value::{Doubles, Value};
pub use verify::every_backend;

/// For this repository's tests, which write their models as messages.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::file::proto;
}
