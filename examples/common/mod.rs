//! What the examples share with one another, the tests and the benchmarks.
//!
//! Declare it as `pub mod common`: what a program leaves unused is then its interface, not dead
//! code. The files reach one another through `super`, so a few can also be included by `#[path]`.

pub mod allocations;
pub mod backends;
pub mod console;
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
