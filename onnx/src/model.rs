//! A loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::error::Result;
use crate::file::{self, ModelFolder};
use crate::graph::Graph;
use crate::signature::Signature;

/// An ONNX model whose operators are all supported. Clones and sessions share its weights.
#[derive(Clone)]
#[doc(alias = "ModelProto")]
pub struct Model(pub(crate) Arc<Graph>);

impl Model {
    /// Reads a model, and any weight files that it names within its folder.
    #[doc(alias = "commit_from_file")]
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self(Graph::import(file::read_model(path)?, &ModelFolder::of(path))?.into()))
    }

    /// Decodes a model that holds its own weights.
    #[doc(alias("CreateSessionFromArray", "commit_from_memory"))]
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let model = file::decode_model(bytes.into().into())?;
        Ok(Self(Graph::import(model, &ModelFolder::default())?.into()))
    }

    /// What [`Session::run`](crate::Session::run) must be given. An input that has a weight of its
    /// name is not one.
    #[doc(alias = "get_inputs")]
    pub fn inputs(&self) -> &[Signature] {
        &self.0.inputs
    }

    /// What [`Session::run`](crate::Session::run) returns, in order.
    #[doc(alias = "get_outputs")]
    pub fn outputs(&self) -> &[Signature] {
        &self.0.outputs
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
