//! Every test, in one binary so that the kernels are linked once.

mod accuracy;
mod activations;
mod algebra;
mod alone;
mod any_backend;
mod api;
mod attention;
mod autodiff;
mod backends;
mod compare;
mod digests;
mod edge_cases;
mod equivalences;
mod errors;
mod examples;
#[cfg(target_arch = "x86_64")]
mod float_mode;
mod frames;
mod free_functions;
mod fused_kernels;
mod golden;
#[cfg(feature = "gpu")]
mod gpu;
mod indexing;
mod interop;
mod items;
mod large;
mod losses;
mod norms;
mod optimisers;
mod parity;
mod pipelines;
mod products;
mod properties;
mod quantized;
mod randomness;
mod spy;
mod stress;
mod sweeps;
mod training;
mod validation;
mod views;
mod wide;
mod workers;

use samebits_testing::{blas, reference, skip, table};
