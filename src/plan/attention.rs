//! Attention in one pass, whose memory does not grow with the square of the sequence.
//!
//! ```text
//! s = (q · k) × scale + bias      e = exp(s - m)      out = (e · v) / sum(e)
//! ```
//!
//! `m` is the row's maximum, or 0 if that is infinite. The products are contractions and the sum is a reduction,
//! so the bits are those of the separate passes. A running maximum, as in FlashAttention, would change them.

use super::{CHUNK, LANES, Layout};

/// Each layout is `[batch, key heads, query heads for each, rows, columns]`.
///
/// Its inputs are the queries, the keys and the values, and then the bias and the fallback if it has them.
#[derive(Clone, Debug)]
pub struct Attention {
    /// Of the queries, the keys and the values. Their rows are dense.
    pub operands: [Layout; 3],
    /// A column for each key.
    pub bias: Option<Layout>,
    /// The result wherever the sum is 0, ∞ or NaN. Without one, a sum of 0 gives 0.
    pub fallback: Option<Layout>,
    /// Its rows are dense.
    pub out: Layout,
    pub scale: f32,
}

impl Attention {
    /// The longest query or value: a tile of values repeats its scores, and a query is within one K block.
    pub const MOST_COLUMNS: usize = 128;
    /// The most keys, whose sum has two levels.
    pub const MOST_KEYS: usize = LANES * CHUNK;

    pub fn heads(&self) -> usize {
        self.out.axes[..3].iter().map(|axis| axis.len).product()
    }

    pub fn queries(&self) -> usize {
        self.out.axes[3].len
    }

    pub fn keys(&self) -> usize {
        self.operands[1].axes[3].len
    }

    /// The length of a query and of a key.
    pub fn depth(&self) -> usize {
        self.operands[0].axes[4].len
    }

    /// The length of a value.
    pub fn width(&self) -> usize {
        self.out.axes[4].len
    }

    pub fn is_within_limits(&self) -> bool {
        [self.depth(), self.width()].iter().all(|len| (1..=Self::MOST_COLUMNS).contains(len))
            && (1..=Self::MOST_KEYS).contains(&self.keys())
    }

    pub fn products(&self) -> u64 {
        (self.heads() * self.queries()) as u64
            * (self.keys() * (self.depth() + self.width())) as u64
    }

    /// The layout of each input.
    pub fn inputs(&self) -> impl Iterator<Item = &Layout> {
        self.operands.iter().chain(&self.bias).chain(&self.fallback)
    }

    /// The inputs that hold the bias and the fallback.
    pub fn optional_inputs(&self) -> [Option<usize>; 2] {
        let after_bias = 3 + usize::from(self.bias.is_some());
        [self.bias.as_ref().map(|_| 3), self.fallback.as_ref().map(|_| after_bias)]
    }
}
