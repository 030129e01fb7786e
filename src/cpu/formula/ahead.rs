//! Fetching the memory of later strips while this one is worked on.

use crate::cpu::list::List;
use crate::cpu::simd::prefetch;

const LINE: usize = 64;

/// It is asked for in small shares: all at once would stall until most of it had come.
pub struct Ahead(List<Stream>);

#[derive(Clone, Copy)]
struct Stream {
    next: *const u8,
    lines: usize,
    share: usize,
}

impl Ahead {
    pub fn new() -> Self {
        Self(List::new())
    }

    /// In place of what was wanted before. Each is an address, which need not be valid, and a size.
    pub fn want(&mut self, streams: impl Iterator<Item = (*const u8, usize)>) {
        self.0.clear();
        streams.for_each(|(next, bytes)| {
            self.0.push(Stream { next, lines: bytes.div_ceil(LINE), share: 0 })
        });
    }

    #[inline(always)]
    pub fn divide(&mut self, shares: usize) {
        self.0.iter_mut().for_each(|stream| stream.share = stream.lines.div_ceil(shares.max(1)));
    }

    #[inline(always)]
    pub fn fetch_a_share(&mut self) {
        for Stream { next, lines, share } in self.0.iter_mut() {
            let count = (*share).min(*lines);
            (0..count).for_each(|line| prefetch(next.wrapping_add(line * LINE).cast()));
            (*next, *lines) = (next.wrapping_add(count * LINE), *lines - count);
        }
    }
}
