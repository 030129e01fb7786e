//! Laying results out in one buffer, so that those whose lives do not overlap share memory.

use std::collections::{BTreeMap, BTreeSet};

const LINE: usize = 64;

/// A best-fit allocator of offsets, called in the order of the steps.
#[derive(Default)]
pub(super) struct Arena {
    /// The high-water mark: the size that the arena needs.
    pub bytes: usize,
    /// Each gap's length, by its offset. No two touch.
    gaps: BTreeMap<usize, usize>,
    /// Each gap's length and offset.
    by_size: BTreeSet<(usize, usize)>,
}

impl Arena {
    /// Allocates `bytes` and returns their offset, or `None` if that would overflow.
    pub fn take(&mut self, bytes: usize) -> Option<usize> {
        let len = bytes.next_multiple_of(LINE);
        if let Some(&(room, offset)) = self.by_size.range((len, 0)..).next() {
            self.close(offset);
            self.open(offset + len, room - len);
            return Some(offset);
        }
        let offset = self.close_before(self.bytes);
        self.bytes = offset.checked_add(len)?;
        Some(offset)
    }

    pub fn give_back(&mut self, offset: usize, bytes: usize) {
        let end = offset + bytes.next_multiple_of(LINE);
        let start = self.close_before(offset);
        let end = end + self.close(end);
        self.open(start, end - start);
    }

    fn open(&mut self, offset: usize, len: usize) {
        if len > 0 {
            self.gaps.insert(offset, len);
            self.by_size.insert((len, offset));
        }
    }

    /// Forgets the gap at `offset`, and returns its length: 0 if there is none.
    fn close(&mut self, offset: usize) -> usize {
        let len = self.gaps.remove(&offset).unwrap_or(0);
        self.by_size.remove(&(len, offset));
        len
    }

    /// Forgets the gap that ends at `end`, and returns its start: `end` if there is none.
    fn close_before(&mut self, end: usize) -> usize {
        match self.gaps.range(..end).next_back() {
            Some((&offset, &len)) if offset + len == end => end - self.close(offset),
            _ => end,
        }
    }
}
