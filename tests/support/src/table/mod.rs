//! Every operation as data: a [`Case`] names one with its arguments, and [`run`] calls it.
//!
//! Golden checks, parity, digests, error checks and the benchmarks all go through here.
//!
//! To add an operation, give it a match arm in its family's file, a function and cases in
//! `tests/golden/families/`, and sizes in `sweeps`. Both languages use the same argument names.

mod algebra;
mod attention;
mod case;
mod conv;
mod dropout;
mod elementwise;
mod embedding;
mod fourier;
mod frames;
mod indexing;
mod layout;
mod losses;
mod matmul;
mod norm;
mod optimisers;
mod pictures;
mod pool;
mod quantized;
mod random;
mod reductions;
mod spatial;
mod stored;
mod structure;
mod training;
mod value;

use samebits::{BackwardOps, KernelError};

pub use algebra::{BINARY, COMPARISONS, UNARY};
pub use case::Case;
pub use elementwise::ACTIVATIONS;
pub use frames::INTERPOLATIONS;
pub use indexing::SCATTER_MODES;
pub use pictures::FILTERS;
pub use quantized::{CODE_TYPES, quantized};
pub use random::Random;
pub use stored::{Stored, read_family};
pub use value::Value;

/// What an operation returned.
pub type Outcome = Result<Vec<Value>, KernelError>;

/// Runs a case, or gives `None` if its operation belongs to another family.
type Family = fn(&dyn BackwardOps, &Case) -> Option<Outcome>;

const FAMILIES: &[Family] = &[
    algebra::run,
    attention::run,
    conv::run,
    dropout::run,
    elementwise::run,
    embedding::run,
    fourier::run,
    frames::run,
    indexing::run,
    layout::run,
    losses::run,
    matmul::run,
    norm::run,
    optimisers::run,
    pictures::run,
    pool::run,
    quantized::run,
    reductions::run,
    spatial::run,
    structure::run,
    training::run,
];

/// Calls the case's operation. Panics if the case itself is malformed.
pub fn run(backend: &dyn BackwardOps, case: &Case) -> Outcome {
    FAMILIES
        .iter()
        .find_map(|family| family(backend, case))
        .unwrap_or_else(|| panic!("no family has the operation {}", case.op))
}
