//! The arguments that name a model and say how to compile it.

use std::path::PathBuf;

use clap::Args;
use samebits::{AnyBackend, CompileOptions};

use super::console::note;
use crate::{Error, Model, Session};

#[derive(Args)]
pub struct ModelArguments {
    /// The .onnx file.
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,
    /// Use Winograd's algorithm for 3×3 convolutions. It is quicker, and has other digests.
    #[arg(long)]
    winograd: bool,
    /// Sum the layers of a QDQ model in integers. It is several times quicker, and has other digests.
    #[arg(long)]
    integer: bool,
}

impl ModelArguments {
    pub fn load(&self) -> Result<Model, Error> {
        let model = Model::load(&self.path)?;
        if self.integer {
            return Ok(model.in_integers());
        }
        if let layers @ 1.. = model.qdq_layers() {
            note(format_args!(
                "note: {layers} quantized layer(s) run in floats; --integer is quicker, and has other digests"
            ));
        }
        Ok(model)
    }

    pub fn compile(&self, model: &Model, backend: &AnyBackend) -> Result<Session, Error> {
        model.compile_with(backend, &self.options())
    }

    pub fn options(&self) -> CompileOptions {
        CompileOptions::new().winograd(self.winograd)
    }
}
