//! Permuting, joining and slicing, for every element type.

use samebits::{BackwardOps, Element, TensorOps, TypedTensor};

use super::value::{IntoOutcome, on_tensor};
use super::{Case, Outcome, Value};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let list = |name| case.option::<Vec<usize>>(name);
    Some(match case.op.as_str() {
        "permute" => {
            on_tensor!(case.input("input"), input => backend.permute(input, &list("order")).outcome())
        }
        "slice" => {
            let [starts, limits, strides] = ["starts", "limits", "strides"].map(list);
            on_tensor!(case.input("input"), input => {
                backend.slice(input, &starts, &limits, &strides).outcome()
            })
        }
        "concatenate" => match case.inputs.values().next() {
            Some(Value::Float(_)) | None => concatenate(backend, case, Value::float),
            Some(Value::Index(_)) => concatenate(backend, case, Value::index),
            Some(Value::Byte(_)) => concatenate(backend, case, Value::byte),
            Some(Value::Mask(_)) => concatenate(backend, case, Value::mask),
        },
        _ => return None,
    })
}

/// Joins all the inputs, in the order of their names.
fn concatenate<T: Element>(
    backend: &dyn BackwardOps,
    case: &Case,
    typed: fn(&Value) -> &TypedTensor<T>,
) -> Outcome
where
    Value: From<TypedTensor<T>>,
{
    let inputs: Vec<_> = case.inputs.values().map(typed).collect();
    backend.concatenate(&inputs, case.option("axis")).outcome()
}
