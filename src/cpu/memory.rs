//! Memory for kernels: aligned scratch, and results that several threads fill.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::hint::black_box;
use std::marker::PhantomData;

use super::simd::{Lane, WIDEST};
use crate::error::{Result, try_with_capacity};

/// A buffer of this many 32-bit words is assumed to lie in main memory, and not in a cache.
pub const UNCACHED_WORDS: usize = 2 << 20;

/// The index of the first value that starts a cache line. It is less than `WIDEST`.
pub fn line_start(values: &[f32]) -> usize {
    values.as_ptr().addr().wrapping_neg() % (4 * WIDEST) / 4
}

/// Lends `len` values of any content, aligned to a cache line. Each thread keeps what it was lent,
/// so only its first calls allocate.
pub fn with_scratch<R>(len: usize, body: impl FnOnce(&mut [f32]) -> R) -> R {
    thread_local!(static IDLE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });

    let idle = IDLE.try_with(|idle| idle.borrow_mut().pop());
    let mut values = idle.ok().flatten().unwrap_or_default();
    if values.len() < len + WIDEST {
        values = vec![0.0; len + WIDEST];
    }
    let start = line_start(&values);
    let result = body(&mut values[start..start + len]);
    let _ = IDLE.try_with(|idle| idle.borrow_mut().push(values));
    result
}

/// [`with_scratch`] for lanes of either width.
pub fn with_lanes<T: Lane, R>(len: usize, body: impl FnOnce(&mut [T]) -> R) -> R {
    with_scratch(len * T::WIDTH.words(), |words| body(bytemuck::cast_slice_mut(words)))
}

/// For scratch whose size follows a tensor's: an error now, where [`with_scratch`] would abort.
pub fn expect_scratch(len: usize) -> Result<()> {
    if len < 8 * UNCACHED_WORDS {
        Ok(())
    } else {
        try_with_capacity::<f32>(len).map(black_box).map(drop)
    }
}

/// A result that tasks write side by side, in parts that need not be contiguous.
pub struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: `part`'s callers keep threads apart, so this only sends each `T` to one thread.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    pub fn start(&self) -> *mut T {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// # Safety
    /// No other part in use overlaps this one.
    #[expect(clippy::mut_from_ref, reason = "that is this type's purpose")]
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is in bounds, and the caller promises that it is not shared.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

/// Runs `task` on each piece of `piece_len` values, as a task of its own, with the piece's start.
pub(super) fn for_each_piece<T: Send>(
    cpu: &super::Cpu,
    values: &mut [T],
    piece_len: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    let parts = values.len().div_ceil(piece_len);
    for_each_part(
        cpu,
        values,
        parts,
        |part| part * piece_len,
        |part, out| task(part * piece_len, out),
    );
}

/// Runs `task` on each of `parts` parts, as a task of its own, with the part's number. `start` is a
/// pure function that never falls.
pub(super) fn for_each_part<T: Send>(
    cpu: &super::Cpu,
    values: &mut [T],
    parts: usize,
    start: impl Fn(usize) -> usize + Sync,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    let len = values.len();
    let shared = Shared::new(values);
    cpu.run_tasks(parts, |part| {
        let first = start(part);
        let end = if part + 1 < parts { start(part + 1) } else { len };
        // SAFETY: each part comes once, and ends where the next starts.
        task(part, unsafe { shared.part(first, end - first) });
    });
}
