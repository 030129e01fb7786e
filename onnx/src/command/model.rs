//! The arguments that name a model and say how to compile it.

use std::path::PathBuf;

use clap::Args;
use samebits::{AnyBackend, CompileOptions};

use crate::{Error, Model, Session};

#[derive(Args)]
pub struct ModelArguments {
    /// The .onnx file.
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    /// Use Winograd's algorithm for 3×3 convolutions. It is quicker on a CPU, and has other digests.
    #[arg(long)]
    winograd: bool,
}

impl ModelArguments {
    pub fn load(&self) -> Result<Model, Error> {
        Model::load(&self.path)
    }

    pub fn compile(&self, model: &Model, backend: &AnyBackend) -> Result<Session, Error> {
        model.compile_with(backend, &self.options())
    }

    pub fn options(&self) -> CompileOptions {
        CompileOptions::new().winograd(self.winograd)
    }
}
