//! Host memory, and a pool of buffers that spares results the page faults of fresh allocations.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::allocation::try_zeroed_vec;
use bytemuck::{cast_slice, cast_slice_mut};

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
    memory: Memory,
    len: usize,
    pooled: bool,
}

/// A vector keeps the alignment that it was allocated with, so that it can go back to its owner.
/// Results are words.
enum Memory {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<f32>),
    Doubles(Vec<u64>),
}

impl Default for Memory {
    fn default() -> Self {
        Self::Doubles(Vec::new())
    }
}

impl Buffer {
    fn new(len: usize, memory: Memory) -> Self {
        Self { memory: if len == 0 { Memory::default() } else { memory }, len, pooled: false }
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self::new(bytes.len(), Memory::Bytes(bytes))
    }

    pub fn from_halves(halves: Vec<u16>) -> Self {
        Self::new(size_of_val(&*halves), Memory::Halves(halves))
    }

    pub fn from_words(words: Vec<f32>) -> Self {
        Self::new(size_of_val(&*words), Memory::Words(words))
    }

    pub fn from_doubles(doubles: Vec<u64>) -> Self {
        Self::new(size_of_val(&*doubles), Memory::Doubles(doubles))
    }

    /// `len` zero bytes, aligned for any element that they could hold.
    pub fn zeroed(len: usize) -> Result<Self> {
        let refusal = |()| KernelError::OutOfMemory { bytes: len };
        let mut words = try_zeroed_vec(len.div_ceil(4)).map_err(refusal)?;
        advise_huge_pages(&mut words);
        if !len.is_multiple_of(8) || can_hold_doubles(&words) {
            return Ok(Self::new(len, Memory::Words(words)));
        }
        drop(words);
        try_zeroed_vec(len / 8).map(Self::from_doubles).map_err(refusal)
    }

    /// As [`zeroed`](Self::zeroed), but of any content. They go back to the pool when dropped.
    pub fn reused(len: usize) -> Result<Self> {
        if len < SMALLEST_POOLED_BYTES {
            return Self::zeroed(len);
        }
        let idle = pool().take(len.div_ceil(4));
        let mut buffer = match idle {
            Some(words) => Self::new(len, Memory::Words(words)),
            None => Self::zeroed(len).or_else(|_| {
                release_buffers();
                Self::zeroed(len)
            })?,
        };
        buffer.pooled = true;
        Ok(buffer)
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::reused(bytes.len())?;
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.memory {
            Memory::Bytes(bytes) => bytes,
            Memory::Halves(halves) => cast_slice(halves),
            Memory::Words(words) => &cast_slice(words)[..self.len],
            Memory::Doubles(doubles) => cast_slice(doubles),
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Bytes(bytes) => bytes,
            Memory::Halves(halves) => cast_slice_mut(halves),
            Memory::Words(words) => &mut cast_slice_mut(words)[..self.len],
            Memory::Doubles(doubles) => cast_slice_mut(doubles),
        }
    }

    /// Gives the memory to the pool, even if it came from the caller.
    pub fn recycle(mut self) {
        self.pooled = self.len >= SMALLEST_POOLED_BYTES;
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        match &mut self.memory {
            Memory::Bytes(bytes) => take(bytes),
            _ => self.bytes().to_vec(),
        }
    }

    pub fn into_halves(mut self) -> Vec<u16> {
        match &mut self.memory {
            Memory::Halves(halves) => take(halves),
            _ => cast_slice(self.bytes()).to_vec(),
        }
    }

    pub fn into_words(mut self) -> Vec<f32> {
        let Memory::Words(words) = &mut self.memory else {
            return cast_slice(self.bytes()).to_vec();
        };
        self.pooled = false;
        words.truncate(self.len / 4);
        take(words)
    }

    pub fn into_doubles(mut self) -> Vec<u64> {
        match &mut self.memory {
            Memory::Doubles(doubles) => take(doubles),
            _ => cast_slice(self.bytes()).to_vec(),
        }
    }
}

/// Asks Linux for huge pages, as NumPy does for its arrays. A pass over a large buffer then takes up to a third less
/// time, because it needs few translations of addresses.
#[cfg_attr(target_os = "linux", expect(unsafe_code))]
fn advise_huge_pages(words: &mut [f32]) {
    const HUGE_PAGE: usize = 2 << 20;
    let bytes: &mut [u8] = cast_slice_mut(words);
    let skipped = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    if let Some(_pages) = bytes.get_mut(skipped..).filter(|pages| pages.len() >= HUGE_PAGE) {
        #[cfg(target_os = "linux")]
        // SAFETY: the range is ours and starts a page, and this advice changes no value. A refusal costs only time.
        unsafe {
            libc::madvise(
                _pages.as_mut_ptr().cast(),
                _pages.len() / HUGE_PAGE * HUGE_PAGE,
                libc::MADV_HUGEPAGE,
            );
        }
    }
}

/// An allocator need not align words for 64-bit elements, though the usual ones do.
fn can_hold_doubles(words: &[f32]) -> bool {
    words.as_ptr().cast::<u64>().is_aligned()
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Memory::Words(words) = &mut self.memory
            && self.pooled
            && can_hold_doubles(words)
        {
            pool().give(take(words));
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
