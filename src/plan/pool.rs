//! Windows over each channel on its own, without weights.

use crate::error::{Result, try_with_capacity};
use crate::tensor::Width;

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

impl PoolAxis {
    /// For each input coordinate, the outputs that read it, which are a multiple of `step` apart.
    pub fn transposed(&self, step: usize) -> Result<Self> {
        let mut spans = try_with_capacity(self.input)?;
        spans.resize(self.input, Span { first: 0, count: 0, divisor: 1 });
        for (output, span) in self.spans.iter().enumerate().rev() {
            for tap in 0..span.count as usize {
                let reader = &mut spans[span.first as usize + tap * self.step];
                reader.first = output as u32;
                reader.count += 1;
            }
        }
        Ok(Self { input: self.spans.len(), step, spans })
    }
}

/// What becomes of a window's values, which are visited in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    /// The first of the largest values, or NaN if there is one. -∞ for an empty window.
    Max,
    /// One chain of additions from +0, divided by the product of the three divisors, which are
    /// multiplied as floats from the outermost in.
    Average,
    /// The number, within its image, of the pixel with the first NaN or else the first of the
    /// largest values. -1 for an empty window.
    ArgMax,
    /// One chain of additions from +0, of the values whose entry in a second input is the number
    /// of the output's pixel within its image.
    Route,
    /// The largest of unsigned bytes. 0 for an empty window.
    ByteMax,
}

impl PoolKind {
    /// Of the input's elements and the result's.
    pub fn width(self) -> Width {
        if self == Self::ByteMax { Width::Bits8 } else { Width::Bits32 }
    }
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
