//! Moving the elements of a tensor of any type.

use samebits::{BackwardOps, CpuBackend, Element, Pad, PadMode, Tensor, TensorOps, TypedTensor};

use super::value::{IntoOutcome, on_tensor};
use super::{Case, Outcome, Value};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let (input, list) = (|| case.input("input"), |name| case.option::<Vec<usize>>(name));
    // Signed options wrap, so that the extremes which stand in for any whole number suit them too.
    let (offset, pair) = (|| case.option::<i128>("offset") as isize, || case.option("axes"));
    Some(match case.op.as_str() {
        "permute" => on_tensor!(input(), x => backend.permute(x, &list("order")).outcome()),
        "slice" => {
            let [starts, limits, strides] = ["starts", "limits", "strides"].map(list);
            on_tensor!(input(), x => backend.slice(x, &starts, &limits, &strides).outcome())
        }
        "concatenate" => match case.inputs.values().next() {
            Some(first) => on_tensor!(first, x => concatenate(backend, case, x).outcome()),
            None => backend.concatenate::<f32>(&[], case.option("axis")).outcome(),
        },
        "broadcast_in_dim" => on_tensor!(input(), x => {
            backend.broadcast_in_dim(x, &list("shape"), &list("axes")).outcome()
        }),
        "reverse" => on_tensor!(input(), x => backend.reverse(x, &list("axes")).outcome()),
        "extract_diagonal" => {
            on_tensor!(input(), x => backend.extract_diagonal(x, pair(), offset()).outcome())
        }
        "embed_diagonal" => {
            on_tensor!(input(), x => backend.embed_diagonal(x, pair(), offset()).outcome())
        }
        "tril" => on_tensor!(input(), x => backend.tril(x, offset()).outcome()),
        "triu" => on_tensor!(input(), x => backend.triu(x, offset()).outcome()),
        "pad" => on_tensor!(input(), x => backend.pad(x, &padding(case), pad_mode(case)).outcome()),
        _ => return None,
    })
}

/// Joins all the inputs, in the order of their names.
fn concatenate<T: Element>(
    backend: &dyn BackwardOps,
    case: &Case,
    first: &TypedTensor<T>,
) -> Result<TypedTensor<T>, samebits::KernelError> {
    let inputs: Vec<_> =
        [first].into_iter().chain(case.inputs.values().skip(1).map(Value::typed)).collect();
    backend.concatenate(&inputs, case.option("axis"))
}

/// From `[low, high, interior]` for each axis.
fn padding(case: &Case) -> Vec<Pad> {
    let axes = case.option::<Vec<(i128, i128, usize)>>("padding").into_iter();
    axes.map(|(low, high, interior)| Pad::new(low as isize, high as isize).interior(interior))
        .collect()
}

fn pad_mode<T: Element>(case: &Case) -> PadMode<T> {
    let value = CpuBackend.cast::<f32, T>(&Tensor::scalar(case.optional("value").unwrap_or(0.0)));
    let modes = [
        ("constant", PadMode::Constant(value.data()[0])),
        ("reflect", PadMode::Reflect),
        ("edge", PadMode::Edge),
        ("wrap", PadMode::Wrap),
    ];
    case.choice("mode", &modes).expect("a pad has a mode")
}
