//! Windows over each channel on its own, without weights.

/// The coordinates that one output reads along an axis: `count` of them, from `first`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: u32,
    pub count: u32,
    /// This axis's factor of an average's divisor.
    pub divisor: u32,
}

/// A span for each output coordinate.
#[derive(Clone, Debug)]
pub struct PoolAxis {
    pub input: usize,
    /// The distance between the coordinates of a span.
    pub step: usize,
    pub spans: Vec<Span>,
}

/// What becomes of a window's values, which are visited in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    /// The first of the largest values, or NaN if there is one. -∞ for an empty window.
    Max,
    /// One chain of additions from +0, divided by the product of the three divisors, which are
    /// multiplied as floats from the outermost in.
    Average,
}

/// Pools `[images, D, H, W, channels]`.
#[derive(Clone, Debug)]
pub struct Pool {
    pub kind: PoolKind,
    pub images: usize,
    pub axes: [PoolAxis; 3],
    pub channels: usize,
}

impl Pool {
    pub fn output_len(&self) -> usize {
        self.axes.iter().fold(self.images * self.channels, |len, axis| len * axis.spans.len())
    }

    /// The most values that a window holds.
    pub fn largest_window(&self) -> usize {
        let longest = |axis: &PoolAxis| axis.spans.iter().map(|span| span.count as usize).max();
        self.axes.iter().map(|axis| longest(axis).unwrap_or(0)).product()
    }
}
