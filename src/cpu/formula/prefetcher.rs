//! Prefetches the next strip a few cache lines at a time, while this one is evaluated. Issuing all of
//! its lines at once would stall the core until most had arrived.

use crate::cpu::list::List;
use crate::cpu::simd::prefetch;

const LINE: usize = 64;

pub struct Prefetcher(List<Pending>);

/// The cache lines of one buffer that are still to be prefetched.
#[derive(Clone, Copy)]
struct Pending {
    next: *const u8,
    lines: usize,
    lines_per_step: usize,
}

impl Prefetcher {
    pub fn new() -> Self {
        Self(List::new())
    }

    /// Replaces what is pending. Each range is an address, which need not be valid, and a size in bytes.
    pub fn aim_at(&mut self, ranges: impl Iterator<Item = (*const u8, usize)>) {
        self.0.clear();
        for (next, bytes) in ranges {
            self.0.push(Pending { next, lines: bytes.div_ceil(LINE), lines_per_step: 0 });
        }
    }

    /// Spreads what is pending over this many calls of [`step`](Self::step).
    #[inline(always)]
    pub fn spread_over(&mut self, steps: usize) {
        for pending in self.0.iter_mut() {
            pending.lines_per_step = pending.lines.div_ceil(steps.max(1));
        }
    }

    #[inline(always)]
    pub fn step(&mut self) {
        for pending in self.0.iter_mut() {
            let count = pending.lines_per_step.min(pending.lines);
            for line in 0..count {
                prefetch(pending.next.wrapping_add(line * LINE));
            }
            pending.next = pending.next.wrapping_add(count * LINE);
            pending.lines -= count;
        }
    }
}
