//! What the tests, the benchmarks, the fuzz targets and the processor check share.

pub mod compare;
pub mod random_network;
pub mod recorded;
#[cfg(feature = "reference")]
pub mod reference;
#[cfg(feature = "sgemm")]
pub mod sgemm;
pub mod skip;
pub mod table;
pub mod threads;
