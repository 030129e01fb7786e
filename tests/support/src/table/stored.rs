//! The files that `tests/golden/generate.py` writes and describes.

use bytemuck::pod_collect_to_vec;
use safetensors::{Dtype, SafeTensors};
use samebits::{ByteTensor, IndexTensor, MaskTensor, Tensor, TypedTensor};
use serde_json::Value as Json;

use super::{Case, Value};

/// A case with the outputs that PyTorch computed.
pub struct Stored {
    /// The call.
    pub case: Case,
    /// Computed in f64, and rounded once.
    pub expected: Vec<Value>,
    /// Relative to each output, and to the largest.
    pub tolerance: [f64; 2],
}

/// The cases in one file.
pub fn read_family(bytes: &[u8]) -> Vec<Stored> {
    let (_, header) = SafeTensors::read_metadata(bytes).unwrap();
    let entries: Vec<Json> =
        serde_json::from_str(&header.metadata().as_ref().unwrap()["cases"]).unwrap();
    let file = SafeTensors::deserialize(bytes).unwrap();
    entries.iter().map(|entry| read_case(&file, entry)).collect()
}

fn read_case(file: &SafeTensors<'_>, entry: &Json) -> Stored {
    let mut case = Case::from_json(entry);
    for name in entry["inputs"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
        let input = read_value(file, &format!("{}/in/{name}", case.name));
        case = case.with(name, input);
    }
    let expected = (0..entry["outputs"].as_u64().unwrap())
        .map(|index| read_value(file, &format!("{}/out/{index}", case.name)))
        .collect();
    let tolerance = ["relative", "of_largest"].map(|key| entry["tolerance"][key].as_f64().unwrap());
    Stored { case, expected, tolerance }
}

fn read_value(file: &SafeTensors<'_>, key: &str) -> Value {
    let Ok(view) = file.tensor(key) else { return read_complex(file, key) };
    let shape = view.shape();
    let bytes = view.data();
    match view.dtype() {
        Dtype::F32 => Tensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap().into(),
        Dtype::I32 => IndexTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap().into(),
        Dtype::F16 => Value::F16(TypedTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap()),
        Dtype::BF16 => {
            Value::Bf16(TypedTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap())
        }
        Dtype::F64 => Value::F64(TypedTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap()),
        Dtype::I64 => Value::I64(TypedTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap()),
        Dtype::U8 => ByteTensor::from_vec(shape, bytes.to_vec()).unwrap().into(),
        Dtype::BOOL => MaskTensor::from_vec(shape, bytes.iter().map(|&byte| byte != 0).collect())
            .unwrap()
            .into(),
        other => panic!("{key} has the element type {other}"),
    }
}

/// The format has no type for complex f64, so both complex types are stored as their parts.
fn read_complex(file: &SafeTensors<'_>, key: &str) -> Value {
    let view = file.tensor(&format!("{key}/parts")).unwrap();
    let shape = &view.shape()[..view.shape().len() - 1];
    match view.dtype() {
        Dtype::F32 => {
            Value::C64(TypedTensor::from_vec(shape, pod_collect_to_vec(view.data())).unwrap())
        }
        _ => Value::C128(TypedTensor::from_vec(shape, pod_collect_to_vec(view.data())).unwrap()),
    }
}
