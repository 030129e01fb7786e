//! What the tests, the benchmarks, the fuzz targets and the processor check share.

#[cfg(feature = "blas")]
pub mod blas;
pub mod compare;
pub mod quantized_network;
pub mod random_network;
pub mod recorded;
#[cfg(feature = "reference")]
pub mod reference;
pub mod skip;
pub mod table;
pub mod threads;
