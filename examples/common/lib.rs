//! What the examples share with one another, the tests and the benchmarks.

pub mod allocations;
pub mod backends;
pub mod console;
pub mod detection;
pub mod dinov2;
pub mod files;
pub mod hub;
pub mod imagenet;
pub mod network_flags;
pub mod picture;
pub mod preprocess;
pub mod resnet;
pub mod training;
pub mod video;
pub mod weights;
