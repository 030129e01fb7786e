//! Every test, in one binary so that the kernels are linked once.

mod accuracy;
mod api;
mod backends;
pub mod classify;
mod compare;
mod digests;
mod edge_cases;
mod equivalences;
mod errors;
mod free_functions;
mod golden;
#[cfg(feature = "gpu")]
mod gpu;
mod parity;
mod properties;
mod reference;
mod sgemm;
mod sweeps;
pub mod table;
