//! Every operation against outputs that PyTorch computed in f64.
//!
//! `tests/golden/generate.py` writes the files and describes their format.

use std::path::Path;
use std::sync::LazyLock;
use std::{fmt, fs};

use bytemuck::pod_collect_to_vec;
use safetensors::{Dtype, SafeTensors};
use samebits::{ByteTensor, IndexTensor, MaskTensor, Tensor, TypedTensor};
use serde_json::Value as Json;

use crate::backends;
use crate::compare::{Tolerance, Verdict, check_each, close};
use crate::table::{Case, Value};

pub struct Golden {
    pub case: Case,
    expected: Vec<Value>,
    tolerance: Tolerance,
}

impl Golden {
    pub fn check(&self) -> Verdict {
        backends::check_bulk(&self.case, |found| close(found, &self.expected, self.tolerance))
    }
}

impl fmt::Debug for Golden {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.case.fmt(formatter)
    }
}

pub fn all() -> &'static [Golden] {
    static ALL: LazyLock<Vec<Golden>> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/data");
        let mut paths: Vec<_> =
            fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "safetensors"));
        paths.sort();
        paths.iter().flat_map(|path| read_family(&fs::read(path).unwrap())).collect()
    });
    &ALL
}

pub fn cases() -> impl Iterator<Item = Case> {
    all().iter().map(|golden| golden.case.clone())
}

pub fn case(name: &str) -> Case {
    let golden = all().iter().find(|golden| golden.case.name == name);
    golden.unwrap_or_else(|| panic!("no golden case is named {name}")).case.clone()
}

fn read_family(bytes: &[u8]) -> Vec<Golden> {
    let (_, header) = SafeTensors::read_metadata(bytes).unwrap();
    let entries: Vec<Json> =
        serde_json::from_str(&header.metadata().as_ref().unwrap()["cases"]).unwrap();
    let file = SafeTensors::deserialize(bytes).unwrap();
    entries.iter().map(|entry| read_case(&file, entry)).collect()
}

fn read_case(file: &SafeTensors<'_>, entry: &Json) -> Golden {
    let mut case = Case::from_json(entry);
    for name in entry["inputs"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
        let input = read_value(file, &format!("{}/in/{name}", case.name));
        case = case.with(name, input);
    }
    let expected = (0..entry["outputs"].as_u64().unwrap())
        .map(|index| read_value(file, &format!("{}/out/{index}", case.name)))
        .collect();
    let [relative, of_largest] =
        ["relative", "of_largest"].map(|key| entry["tolerance"][key].as_f64().unwrap());
    Golden { case, expected, tolerance: Tolerance { relative, of_largest } }
}

fn read_value(file: &SafeTensors<'_>, key: &str) -> Value {
    let view = file.tensor(key).unwrap();
    let (shape, bytes) = (view.shape(), view.data());
    match view.dtype() {
        Dtype::F32 => Tensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap().into(),
        Dtype::I32 => IndexTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap().into(),
        Dtype::F16 => Value::F16(TypedTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap()),
        Dtype::BF16 => {
            Value::Bf16(TypedTensor::from_vec(shape, pod_collect_to_vec(bytes)).unwrap())
        }
        Dtype::U8 => ByteTensor::from_vec(shape, bytes.to_vec()).unwrap().into(),
        Dtype::BOOL => MaskTensor::from_vec(shape, bytes.iter().map(|&byte| byte != 0).collect())
            .unwrap()
            .into(),
        other => panic!("{key} has the element type {other}"),
    }
}

#[test]
fn every_operation_matches_its_golden_outputs() {
    check_each(all(), |golden| golden.check());
}
