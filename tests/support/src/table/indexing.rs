//! Reading and writing at places that a tensor names.

use samebits::{BackwardOps, IndexDimensions, ScatterMode, TensorOps};

use super::case::set_if;
use super::value::{IntoOutcome, on_scalar, on_tensor};
use super::{Case, Outcome, Value};

/// Every scatter mode, by the name that cases call it.
pub const SCATTER_MODES: &[(&str, ScatterMode)] = &[
    ("replace", ScatterMode::Replace),
    ("add", ScatterMode::Add),
    ("multiply", ScatterMode::Multiply),
    ("min", ScatterMode::Min),
    ("max", ScatterMode::Max),
];

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [indices, starts] = ["indices", "starts"].map(|name| move || case.input(name).index());
    let (operand, list) = (|| case.input("operand"), |name| case.option::<Vec<usize>>(name));
    Some(match case.op.as_str() {
        "index_select" => on_tensor!(case.input("input"), x => {
            backend.index_select(x, case.option("axis"), indices()).outcome()
        }),
        "gather" => on_tensor!(operand(), x => {
            backend.gather(x, indices(), &dimensions(case), &list("slice_sizes")).outcome()
        }),
        "scatter" => {
            let mode = case.choice("mode", SCATTER_MODES)?;
            on_scalar!(operand(), x => {
                backend.scatter(x, indices(), case.typed("updates"), &dimensions(case), mode).outcome()
            })
        }
        "dynamic_slice" => {
            on_tensor!(operand(), x => backend.dynamic_slice(x, starts(), &list("sizes")).outcome())
        }
        "dynamic_update_slice" => on_tensor!(operand(), x => {
            backend.dynamic_update_slice(x, case.typed("update"), starts()).outcome()
        }),
        _ => return None,
    })
}

fn dimensions(case: &Case) -> IndexDimensions {
    let list = |name| case.optional::<Vec<usize>>(name).unwrap_or_default();
    let dimensions = IndexDimensions::new()
        .window_axes(list("window_axes"))
        .collapsed_axes(list("collapsed_axes"))
        .indexed_axes(list("indexed_axes"));
    let dimensions =
        set_if(dimensions, case.optional("index_vector_axis"), IndexDimensions::index_vector_axis);
    let batch = case.optional::<Vec<[usize; 2]>>("batch").unwrap_or_default();
    batch.into_iter().fold(dimensions, |dimensions, [own, theirs]| dimensions.batch(own, theirs))
}
