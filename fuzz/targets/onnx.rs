//! Any bytes as an ONNX model, subgraphs and functions included: loading, compiling and running it give an error or a result.
#![no_main]

use std::sync::mpsc;
use std::time::Duration;

use samebits::{CpuBackend, IndexTensor, MaskTensor, Tensor};
use samebits_fuzz as _;
use samebits_onnx::{CancelToken, Dimension, Model, Signature, Value};

/// Ones, unless they would be many. An open axis has two.
fn input(signature: &Signature) -> Option<(&str, Value)> {
    let size =
        |dimension: &Dimension| if let &Dimension::Fixed(size) = dimension { size } else { 2 };
    let shape: Vec<usize> = signature.shape.iter().flatten().map(size).collect();
    shape
        .iter()
        .try_fold(1_usize, |len, &size| len.checked_mul(size.max(1)))
        .filter(|&len| len < 5000)?;
    let value: Value = match signature.data_type {
        kind if kind.is_float() => Tensor::filled(shape, 1.0).ok()?.into(),
        kind if kind.is_integer() => IndexTensor::filled(shape, 1).ok()?.into(),
        _ => MaskTensor::filled(shape, true).ok()?.into(),
    };
    Some((&signature.name, if signature.is_sequence { vec![value; 2].into() } else { value }))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes) else { return };
    let Some(inputs) = model.inputs().iter().map(input).collect::<Option<Vec<_>>>() else { return };
    // A `Loop` may never end.
    let token = &CancelToken::new();
    let (running, ended) = mpsc::channel::<()>();
    let outputs = std::thread::scope(|scope| {
        scope.spawn(move || {
            ended.recv_timeout(Duration::from_millis(200)).map_err(|_| token.cancel())
        });
        let outputs =
            model.compile(&CpuBackend).and_then(|session| session.run_until(&inputs, token));
        drop(running);
        outputs
    });
    if let Ok(outputs) = outputs {
        assert_eq!(outputs.len(), model.outputs().len());
    }
});
