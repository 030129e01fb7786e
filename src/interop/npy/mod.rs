//! NumPy's `.npy` files.

mod dictionary;
mod header;
mod read;
mod write;

pub use read::NpyReader;
pub use write::NpyOptions;

/// What errors call a file's one tensor.
const SUBJECT: &str = "the array";
