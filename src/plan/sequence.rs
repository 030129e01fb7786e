//! Primitives in which a value depends on the rest of its line.

use super::CHUNK;
use crate::tensor::Width;

/// Running sums along the middle axis of `[outer, len, inner]`, each chunk of it on its own. No axis
/// is empty.
#[derive(Clone, Debug)]
pub struct Scan {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    /// Whether the values are integers rather than floats.
    pub integer: bool,
    pub lane: Width,
    pub keeps: Keep,
}

/// What a [`Scan`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// Each chunk's last sum: `[outer, chunks, inner]`.
    Totals,
    /// Every sum. After the first chunk, each is added to the entry for the chunk before in a second
    /// input of `[outer, chunks, inner]`.
    Sums,
}

impl Scan {
    pub fn chunks(&self) -> usize {
        self.len.div_ceil(CHUNK)
    }

    pub fn output_len(&self) -> usize {
        self.outer * self.inner * if self.keeps == Keep::Totals { self.chunks() } else { self.len }
    }
}

/// For each row of `len` unsigned keys, the places of the `count` least, in ascending order of key
/// and then of place.
#[derive(Clone, Debug)]
pub struct TopK {
    pub rows: usize,
    pub len: usize,
    pub count: usize,
}
