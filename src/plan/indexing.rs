//! Primitives that read through tables of indices.

use std::fmt::Display;

use crate::error::KernelError;
use crate::tensor::Width;

/// The fractional bits of a [`Blend::FixedPoint`] weight, as in Pillow.
pub const FIXED_POINT_BITS: u32 = 22;

/// How a gather combines its taps. A tap whose index is negative is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blend {
    /// The one tap is copied; zero if it is left out. There are no weights.
    Copy,
    /// One chain `fma(value, weight, sum)` from +0.
    Weighted,
    /// Bytes times integer weights, rounded half up and clamped to a byte.
    FixedPoint,
}

/// `out[o, r, i]` blends `source[o, indices[t, r], i]` by `weights[t, r]` over the taps `t`.
///
/// Its inputs are the source, the indices and the weights. No index reaches past the source.
#[derive(Clone, Debug)]
pub struct Gather {
    pub blend: Blend,
    pub outer: usize,
    pub rows: usize,
    pub inner: usize,
    pub taps: usize,
    /// Whether the tables are `[taps, outer, rows]` rather than `[taps, rows]`.
    pub tables_per_outer: bool,
    pub source_offset: usize,
    pub source_outer_stride: usize,
    pub source_row_stride: usize,
}

impl Gather {
    pub fn output_len(&self) -> usize {
        self.outer * self.rows * self.inner
    }

    pub fn width(&self) -> Width {
        if self.blend == Blend::FixedPoint { Width::Byte } else { Width::Word }
    }

    /// The distance in the tables from one tap to the next.
    pub fn tap_stride(&self) -> usize {
        if self.tables_per_outer { self.outer * self.rows } else { self.rows }
    }
}

/// A gather run backwards: `out[o, indices[t, r], i]` takes `source[o, r, i] × weights[t, r]`. Each
/// result is one `fma` chain, in ascending order of `r` and then `t`.
///
/// Its inputs are the source, the indices, the weights if there are any, and the values that the
/// chains start from if those are not +0. Negative indices are left out.
#[derive(Clone, Debug)]
pub struct Scatter {
    pub outer: usize,
    pub rows: usize,
    pub inner: usize,
    pub taps: usize,
    /// Whether the tables are `[taps, outer, rows]` rather than `[taps, rows]`.
    pub tables_per_outer: bool,
    /// The rows of the result for each `o`. Every index is less.
    pub destinations: usize,
    /// If not, every weight is 1.
    pub weighted: bool,
    pub continues: bool,
}

impl Scatter {
    pub fn output_len(&self) -> usize {
        self.outer * self.destinations * self.inner
    }

    pub fn tables(&self) -> usize {
        if self.tables_per_outer { self.outer } else { 1 }
    }

    /// The weights and the starting values among `inputs`.
    pub fn optional_inputs<'a, T>(&self, inputs: &'a [T]) -> [Option<&'a T>; 2] {
        [inputs.get(2).filter(|_| self.weighted), inputs.last().filter(|_| self.continues)]
    }
}

/// Passes a caller's indices on as `i32`, or fails at the first that is not in `0..bound`.
#[derive(Clone, Debug)]
pub struct Indices {
    pub len: usize,
    /// At most `i32::MAX`.
    pub bound: usize,
    /// Whether they are whole numbers held as `f32`.
    pub float: bool,
    pub operation: &'static str,
    pub argument: &'static str,
}

impl Indices {
    /// Each index in `bytes`, checked.
    pub fn all(&self, bytes: &[u8]) -> impl Iterator<Item = Result<i32, KernelError>> {
        let words = bytemuck::cast_slice(bytes).iter().enumerate();
        words.map(|(position, &bits)| self.check(position, bits))
    }

    /// The index that has these bits, at `position`.
    pub fn check(&self, position: usize, bits: u32) -> Result<i32, KernelError> {
        let float = f32::from_bits(bits);
        let index = if self.float { float as i32 } else { bits.cast_signed() };
        if (0..self.bound as i32).contains(&index) && (!self.float || index as f32 == float) {
            return Ok(index);
        }
        let value: &dyn Display = if self.float { &float } else { &index };
        Err(KernelError::invalid(
            self.operation,
            self.argument,
            format_args!("whole numbers in 0..{}", self.bound),
            format_args!("{value} at position {position}"),
        ))
    }
}
