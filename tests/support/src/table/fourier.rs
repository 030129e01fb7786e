//! Fourier transforms.

use samebits::{BackwardOps, FftNorm, TensorOps};

use super::value::{IntoOutcome, on_complex, on_float};
use super::{Case, Outcome, Value};

const NORMS: &[(&str, FftNorm)] =
    &[("backward", FftNorm::Backward), ("forward", FftNorm::Forward), ("ortho", FftNorm::Ortho)];

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let input = || case.input("input");
    let axis = || case.option("axis");
    let norm = || case.choice("norm", NORMS).unwrap_or_default();
    Some(match case.op.as_str() {
        "fft" => on_complex!(input(), x => backend.fft(x, axis(), norm()).outcome()),
        "ifft" => on_complex!(input(), x => backend.ifft(x, axis(), norm()).outcome()),
        // With `then`, an `fft` along that axis follows.
        "rfft" => on_float!(input(), x => {
            let rows = backend.rfft(x, axis(), norm());
            match case.optional("then") {
                Some(axis) => rows.and_then(|rows| backend.fft(&rows, axis, norm())).outcome(),
                None => rows.outcome(),
            }
        }),
        "irfft" => {
            on_complex!(input(), x => backend.irfft(x, case.option("len"), axis(), norm()).outcome())
        }
        _ => return None,
    })
}
