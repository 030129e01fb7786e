//! Any bytes as an ONNX model: loading, compiling and running it give an error or a result.
#![no_main]

use samebits::{CpuBackend, IndexTensor, MaskTensor, Tensor};
use samebits_fuzz as _;
use samebits_onnx::{Dimension, Model, Signature, Value};

/// Ones, unless they would be many. An open axis has two.
fn input(signature: &Signature) -> Option<(&str, Value)> {
    let size =
        |dimension: &Dimension| if let &Dimension::Fixed(size) = dimension { size } else { 2 };
    let shape: Vec<usize> = signature.shape.iter().flatten().map(size).collect();
    shape
        .iter()
        .try_fold(1_usize, |len, &size| len.checked_mul(size.max(1)))
        .filter(|&len| len < 5000)?;
    let value = match signature.data_type {
        kind if kind.is_float() => Tensor::filled(shape, 1.0).ok()?.into(),
        kind if kind.is_integer() => IndexTensor::filled(shape, 1).ok()?.into(),
        _ => MaskTensor::filled(shape, true).ok()?.into(),
    };
    Some((&signature.name, value))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes) else { return };
    let Some(inputs) = model.inputs().iter().map(input).collect::<Option<Vec<_>>>() else { return };
    if let Ok(outputs) = model.compile(&CpuBackend).and_then(|mut session| session.run(&inputs)) {
        assert_eq!(outputs.len(), model.outputs().len());
    }
});
