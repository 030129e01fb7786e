//! Host memory, and a pool of buffers that spares results the page faults of fresh allocations.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{KernelError, Result};

/// The most that idle buffers may hold together.
const POOL_BYTES: usize = 256 << 20;
/// The most idle buffers, which bounds the search for one.
const POOL_BUFFERS: usize = 256;
/// Below this the allocator is as fast as the pool.
const SMALLEST_POOLED_BYTES: usize = 16 << 10;

/// The bytes of one tensor.
#[derive(Default)]
pub struct Buffer {
    /// Holds the values, unless they came from the caller as `halves` or `octets`.
    words: Vec<f32>,
    halves: Vec<u16>,
    octets: Vec<u8>,
    len: usize,
    pooled: bool,
}

impl Buffer {
    fn new(words: Vec<f32>, halves: Vec<u16>, octets: Vec<u8>) -> Self {
        let len = size_of_val(&*words) + size_of_val(&*halves) + octets.len();
        Self { words, halves, octets, len, pooled: false }
    }

    pub fn from_words(words: Vec<f32>) -> Self {
        Self::new(words, Vec::new(), Vec::new())
    }

    pub fn from_halves(halves: Vec<u16>) -> Self {
        Self::new(Vec::new(), halves, Vec::new())
    }

    pub fn from_bytes(octets: Vec<u8>) -> Self {
        Self::new(Vec::new(), Vec::new(), octets)
    }

    /// `len` zero bytes, aligned for `f32`.
    pub fn zeroed(len: usize) -> Result<Self> {
        let words = bytemuck::allocation::try_zeroed_vec(len.div_ceil(4))
            .map_err(|()| KernelError::OutOfMemory { bytes: len })?;
        let mut buffer = Self::from_words(words);
        buffer.len = len;
        Ok(buffer)
    }

    /// `len` bytes of any content, aligned for `f32`, that go back to the pool when dropped.
    pub fn reused(len: usize) -> Result<Self> {
        if len < SMALLEST_POOLED_BYTES {
            return Self::zeroed(len);
        }
        let idle = pool().take(len.div_ceil(4));
        let mut buffer = match idle {
            Some(words) => Self::from_words(words),
            None => Self::zeroed(len).or_else(|_| {
                release_buffers();
                Self::zeroed(len)
            })?,
        };
        buffer.len = len;
        buffer.pooled = true;
        Ok(buffer)
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::reused(bytes.len())?;
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    pub fn bytes(&self) -> &[u8] {
        match (&*self.halves, &*self.octets) {
            ([], []) => &bytemuck::cast_slice(&self.words)[..self.len],
            ([], octets) => octets,
            (halves, _) => bytemuck::cast_slice(halves),
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match (&mut *self.halves, &mut *self.octets) {
            ([], []) => &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len],
            ([], octets) => octets,
            (halves, _) => bytemuck::cast_slice_mut(halves),
        }
    }

    /// Gives the memory to the pool, even if it came from the caller.
    pub fn recycle(mut self) {
        self.pooled = size_of_val(&*self.words) >= SMALLEST_POOLED_BYTES;
    }

    pub fn into_halves(mut self) -> Vec<u16> {
        if self.halves.is_empty() {
            bytemuck::cast_slice(self.bytes()).to_vec()
        } else {
            std::mem::take(&mut self.halves)
        }
    }

    pub fn into_words(mut self) -> Vec<f32> {
        self.pooled = false;
        self.words.truncate(self.len / 4);
        std::mem::take(&mut self.words)
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        if self.octets.is_empty() {
            self.bytes().to_vec()
        } else {
            std::mem::take(&mut self.octets)
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.pooled {
            pool().give(std::mem::take(&mut self.words));
        }
    }
}

/// Idle buffers, oldest first.
struct Pool {
    idle: VecDeque<Vec<f32>>,
    bytes: usize,
}

impl Pool {
    const EMPTY: Self = Self { idle: VecDeque::new(), bytes: 0 };

    /// The newest buffer that fits with little to spare: the likeliest to be in cache still.
    fn take(&mut self, words: usize) -> Option<Vec<f32>> {
        let fitting = words..=words + words / 4;
        let newest = |lens: RangeInclusive<usize>| {
            self.idle.iter().rposition(|idle| lens.contains(&idle.len()))
        };
        if let Some(index) = newest(fitting) {
            return self.remove(index);
        }
        // The new buffer replaces one that it has just outgrown, or growing results would fill the
        // pool with sizes that never come again.
        self.remove(newest(words / 2 + 1..=words)?);
        None
    }

    fn give(&mut self, words: Vec<f32>) {
        let bytes = size_of_val(&*words);
        if bytes > POOL_BYTES {
            return;
        }
        while self.bytes + bytes > POOL_BYTES || self.idle.len() == POOL_BUFFERS {
            self.remove(0);
        }
        self.bytes += bytes;
        self.idle.push_back(words);
    }

    fn remove(&mut self, index: usize) -> Option<Vec<f32>> {
        self.idle.remove(index).inspect(|words| self.bytes -= size_of_val(&**words))
    }
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool::EMPTY);
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees the host buffers that dropped results left for reuse. They hold at most 256 MiB.
///
/// ```
/// drop(samebits::Tensor::ones([1024, 1024])?);
/// samebits::release_buffers();
/// # Ok::<(), samebits::KernelError>(())
/// ```
pub fn release_buffers() {
    *pool() = Pool::EMPTY;
}
