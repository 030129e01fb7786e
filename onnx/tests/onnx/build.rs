//! Small models written as messages, and the command run as a user runs it.

use std::path::{Path, PathBuf};
use std::process::Command;

use prost::Message;
use samebits::{CpuBackend, Tensor};
use samebits_onnx::internals::proto;
use samebits_onnx::{Error, Model, Value};

pub const FLOAT: i32 = 1;
pub const INT32: i32 = 6;
pub const INT64: i32 = 7;
pub const DOUBLE: i32 = 11;

pub fn node(operator: &str, inputs: &[&str], output: &str) -> proto::Node {
    proto::Node {
        op_type: operator.into(),
        input: inputs.iter().map(ToString::to_string).collect(),
        output: vec![output.into()],
        ..Default::default()
    }
}

/// Adds an attribute to a node.
pub trait WithAttribute: Sized {
    fn with(self, name: &str, kind: i32, attribute: proto::Attribute) -> Self;

    fn float(self, name: &str, f: f32) -> Self {
        self.with(name, 1, proto::Attribute { f, ..Default::default() })
    }

    fn int(self, name: &str, i: i64) -> Self {
        self.with(name, 2, proto::Attribute { i, ..Default::default() })
    }

    fn text(self, name: &str, text: &str) -> Self {
        self.with(name, 3, proto::Attribute { s: text.into(), ..Default::default() })
    }

    fn graph(self, name: &str, graph: proto::Graph) -> Self {
        self.with(name, 5, proto::Attribute { g: Some(graph.into()), ..Default::default() })
    }
}

impl WithAttribute for proto::Node {
    fn with(mut self, name: &str, kind: i32, attribute: proto::Attribute) -> Self {
        self.attribute.push(proto::Attribute { name: name.into(), kind, ..attribute });
        self
    }
}

pub fn floats(name: &str, dims: &[i64], values: &[f32]) -> proto::Tensor {
    let (name, dims, float_data) = (name.into(), dims.into(), values.into());
    proto::Tensor { name, dims, float_data, data_type: FLOAT, ..Default::default() }
}

pub fn longs(name: &str, dims: &[i64], values: &[i64]) -> proto::Tensor {
    let (name, dims, int64_data) = (name.into(), dims.into(), values.into());
    proto::Tensor { name, dims, int64_data, data_type: INT64, ..Default::default() }
}

/// A negative length is the symbol `batch`.
pub fn port(name: &str, elem_type: i32, shape: Option<&[i64]>) -> proto::ValueInfo {
    let axis = |&len: &i64| proto::Dimension {
        dim_value: (len >= 0).then_some(len),
        dim_param: if len < 0 { "batch".into() } else { String::new() },
    };
    let shape = shape.map(|shape| proto::Shape { dim: shape.iter().map(axis).collect() });
    let tensor_type = Some(proto::TensorType { elem_type, shape });
    proto::ValueInfo { name: name.into(), kind: proto::Type { tensor_type, ..Default::default() } }
}

/// Its input is `x`, and its output, of the same type, is the last node's.
pub fn model(
    (kind, shape): (i32, &[i64]),
    node: Vec<proto::Node>,
    initializer: Vec<proto::Tensor>,
) -> proto::Model {
    let (input, output) = (port("x", kind, Some(shape)), &node.last().unwrap().output[0]);
    let (input, output) = (vec![input], vec![port(output, kind, None)]);
    proto::Model {
        graph: Some(proto::Graph { node, initializer, input, output, ..Default::default() }),
        opset_import: vec![proto::Opset { domain: String::new(), version: 29 }],
        ..Default::default()
    }
}

/// Encodes a model, and hands the bytes to the importer or to a file.
pub trait Encoded: Message + Sized {
    fn load(&self) -> Result<Model, Error> {
        Model::from_bytes(self.encode_to_vec())
    }

    fn run(&self, x: impl Into<Value>) -> Result<Value, Error> {
        Ok(self.load()?.compile(&CpuBackend)?.run(&[("x", x.into())])?.remove(0))
    }

    fn save(&self, folder: &Path) -> PathBuf {
        let path = folder.join("model.onnx");
        std::fs::write(&path, self.encode_to_vec()).unwrap();
        path
    }
}

impl Encoded for proto::Model {}

pub fn tensor(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.into()).unwrap()
}

/// A folder under tests/cases.
pub fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(name)
}

#[derive(Debug)]
pub struct Outcome {
    pub passed: bool,
    pub out: String,
    pub err: String,
}

pub fn samebits(folder: &Path, arguments: &[&str]) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_samebits"));
    let output = command.current_dir(folder).args(arguments).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(!err.contains("panicked"), "{err}");
    Outcome { passed: output.status.success(), out, err }
}

#[track_caller]
pub fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
