//! From files to messages, and from their tensors to arrays.

mod declarations;
mod external;
pub mod fields;
mod metadata;
pub mod proto;
mod save;
mod tensor;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

pub use external::ModelFolder;
pub use metadata::Metadata;
use prost::Message;
use prost::bytes::Bytes;
pub use save::with_weights;
pub use tensor::{dense, sparse};

use crate::array::Item;
use crate::error::{Error, Result, invalid, require};
use crate::limits;
use crate::signature::Signature;
use crate::value::Value;

const LFS_MARK: &[u8] = b"version https://git-lfs";
const LFS_ADVICE: &str = "it is a Git LFS pointer; fetch the file itself with `git lfs pull`";

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::File { path: path.into(), cause }
}

fn damaged(path: &Path, reason: impl ToString) -> Error {
    unreadable(path, io::Error::new(ErrorKind::InvalidData, reason.to_string()))
}

fn read(path: &Path) -> Result<Bytes> {
    let failed = |cause| unreadable(path, cause);
    let file = File::open(path).map_err(failed)?;
    let within_limit = |len: u128| limits::FILE.check(len).map_err(|error| damaged(path, error));
    let mut bytes = Vec::new();
    let len = within_limit(file.metadata().map_err(failed)?.len().into())?;
    bytes.try_reserve_exact(len).map_err(|error| failed(error.into()))?;
    // A pipe reports a length of 0, so the limit is checked again on what is read.
    within_limit(
        file.take(limits::FILE.max as u64 + 1).read_to_end(&mut bytes).map_err(failed)? as u128
    )?;
    Ok(bytes.into())
}

/// The model, and the file's bytes.
pub fn read_model(path: &Path) -> Result<(proto::Model, Bytes)> {
    let bytes = read(path)?;
    Ok((decode_model(bytes.clone()).map_err(|error| damaged(path, error))?, bytes))
}

impl Value {
    /// Reads a `TensorProto` file, as in ONNX's test data.
    #[doc(alias("TensorProto", "load_tensor"))]
    pub fn load_proto(path: impl AsRef<Path>) -> Result<Self> {
        read_value(path.as_ref(), false, false)
    }
}

impl Signature {
    /// Reads a value of this kind from ONNX's test data: a `TensorProto`, a `SequenceProto` or an
    /// `OptionalProto` file.
    pub fn load_proto(&self, path: impl AsRef<Path>) -> Result<Value> {
        read_value(path.as_ref(), self.is_optional, self.is_sequence)
    }
}

fn read_value(path: &Path, is_optional: bool, is_sequence: bool) -> Result<Value> {
    let bytes = read(path)?;
    let folder = &ModelFolder::of(path);
    let tensor = |tensor: proto::Tensor| dense(&tensor, folder).map(Item::Tensor);
    let sequence = |sequence: proto::Sequence| {
        let arrays = sequence.tensor_values.iter().map(|tensor| dense(tensor, folder));
        arrays.collect::<Result<_>>().map(Item::Sequence)
    };
    let item = match (is_optional, is_sequence) {
        (false, false) => decode(bytes).and_then(tensor),
        (false, true) => decode(bytes).and_then(sequence),
        (true, _) => decode(bytes).and_then(|optional: proto::Optional| {
            let content =
                optional.tensor_value.map(tensor).or(optional.sequence_value.map(sequence));
            content.unwrap_or(Ok(Item::Absent))
        }),
    };
    Value::of_item(&item.map_err(|error| damaged(path, error))?)
}

pub fn decode_model(bytes: Bytes) -> Result<proto::Model> {
    limits::FILE.check(bytes.len() as u128)?;
    let whole = || {
        let proto::ModelOutline { graph, functions } = decode(bytes.clone())?;
        let graph = graph
            .ok_or_else(|| invalid!("it has no graph: it is truncated, or not an ONNX model"))?;
        let lists = [graph.node, graph.initializer, graph.input, graph.output, functions];
        limits::ENTRIES.check(lists.iter().map(|list| list.len() as u128).sum())?;
        let model: proto::Model = decode(bytes.clone())?;
        require!(!model.opset_import.is_empty(), "it names no opset: it is truncated or damaged");
        Ok(model)
    };
    whole().map_err(|error| other_content(&bytes).map_or(error, |what| invalid!("{what}")))
}

pub fn decode<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|error| {
        let reason = error.to_string();
        match reason.ends_with("recursion limit reached") {
            true => invalid!("its messages are nested too deeply: the limit is 100, or 32 graphs"),
            false => invalid!("it is truncated, damaged or not an ONNX file ({reason})"),
        }
    })
}

/// Recognises files that are often mistaken for a model, and says what to do about each.
fn other_content(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [] => "the file is empty",
        _ if bytes.starts_with(LFS_MARK) => LFS_ADVICE,
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "it is a safetensors file, which has no graph",
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "it is a zip archive or a PyTorch checkpoint; export the model with torch.onnx.export"
        }
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it first",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => "it is in the .ort format; use the .onnx file",
        _ if bytes.trim_ascii_start().starts_with(b"<") => {
            "it is a web page or text, not an ONNX model"
        }
        _ => return None,
    })
}
