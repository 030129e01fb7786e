//! Dropout and the random initialisers.

use samebits::BackwardOps;

use super::value::IntoOutcome;
use super::{Case, Outcome};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, upstream] = ["input", "upstream"].map(|name| move || case.tensor(name));
    let [p, low, high, mean, std] =
        ["p", "low", "high", "mean", "std"].map(|name| move || case.option::<f32>(name));
    let (seed, training) = (|| case.option("seed"), || case.option("training"));
    let shape = || case.option::<Vec<usize>>("shape");
    Some(match case.op.as_str() {
        "dropout" => backend.dropout(input(), p(), seed(), training()).outcome(),
        "dropout_backward" => {
            backend.dropout_backward(upstream(), p(), seed(), training()).outcome()
        }
        "random_uniform" => backend.random_uniform(&shape(), low(), high(), seed()).outcome(),
        "random_normal" => backend.random_normal(&shape(), mean(), std(), seed()).outcome(),
        _ => return None,
    })
}
