//! Lists for kernels, which must not allocate once a pipeline has run.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

type Memory = Vec<MaybeUninit<u64>>;

/// Every list starts large enough for a K block of the largest items, so that a reused one
/// never has to grow.
const FIRST_BYTES: usize = 16 << 10;

thread_local!(static IDLE: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) });

/// A vector whose memory its thread keeps for the next.
pub struct List<T: Copy> {
    memory: Memory,
    len: usize,
    item: PhantomData<T>,
}

impl<T: Copy> List<T> {
    pub fn new() -> Self {
        const { assert!(align_of::<T>() <= align_of::<u64>() && size_of::<T>() <= FIRST_BYTES) };
        let idle = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten();
        let memory = idle.unwrap_or_else(|| vec![MaybeUninit::uninit(); FIRST_BYTES / 8]);
        Self { memory, len: 0, item: PhantomData }
    }

    pub fn filled(item: T, len: usize) -> Self {
        std::iter::repeat_n(item, len).collect()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if (self.len + 1) * size_of::<T>() > size_of_val(&*self.memory) {
            self.grow();
        }
        // SAFETY: the memory is aligned for `T`, and holds one more.
        unsafe { self.memory.as_mut_ptr().cast::<T>().add(self.len).write(item) };
        self.len += 1;
    }

    /// Trades its memory for a larger one that is idle, if there is one. Otherwise a long list would grow
    /// each of the thread's memories in turn, over many frames.
    #[cold]
    fn grow(&mut self) {
        let len = self.memory.len();
        let _ = IDLE.try_with(|idle| {
            if let Some(larger) = idle.borrow_mut().iter_mut().find(|memory| memory.len() > len) {
                larger[..len].copy_from_slice(&self.memory);
                std::mem::swap(larger, &mut self.memory);
            }
        });
        if self.memory.len() == len {
            self.memory.resize(2 * len, MaybeUninit::uninit());
        }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl<T: Copy> Drop for List<T> {
    fn drop(&mut self) {
        let _ = IDLE.try_with(|idle| idle.borrow_mut().push(std::mem::take(&mut self.memory)));
    }
}

impl<T: Copy> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `push` has written the first `len` items.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T: Copy> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: `push` has written the first `len` items, and `self` is borrowed uniquely.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), self.len) }
    }
}

impl<T: Copy> FromIterator<T> for List<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        items.into_iter().for_each(|item| list.push(item));
        list
    }
}
