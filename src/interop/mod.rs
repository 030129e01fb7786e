//! Tensors to and from files and other crates' types, each behind a feature.

#[cfg(feature = "approx")]
mod approx;
#[cfg(any(feature = "npy", feature = "pictures", feature = "safetensors"))]
mod faults;
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub mod file;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "pictures")]
pub mod picture;
#[cfg(feature = "safetensors")]
pub mod safetensors;
