//! Primitives that read through tables of indices.

use super::{Axis, Layout, ReduceOp};
use crate::tensor::Width;

/// The fractional bits of a [`Blend::FixedPoint`] weight, as in Pillow.
pub const FIXED_POINT_BITS: u32 = 22;

/// How a gather combines its taps. A tap whose index is negative is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blend {
    /// The one tap is copied; zero if it is left out. There are no weights.
    Copy(Width),
    /// One chain `fma(value, weight, sum)` from +0.
    Weighted,
    /// Bytes times integer weights, rounded half up and clamped to a byte.
    FixedPoint,
}

/// `out[o, r, i]` blends `source[o, indices[t, r], i]` by `weights[t, r]` over the taps `t`.
///
/// Its inputs are the source, the indices and the weights.
#[derive(Clone, Debug)]
pub struct Gather {
    pub blend: Blend,
    pub outer: usize,
    pub rows: usize,
    pub inner: usize,
    pub taps: usize,
    /// Whether the tables are `[taps, outer, rows]` rather than `[taps, rows]`.
    pub tables_per_outer: bool,
    /// The rows of the source for each `o`. Every index is less.
    pub source_rows: usize,
    pub source_offset: usize,
    pub source_outer_stride: usize,
    pub source_row_stride: usize,
}

impl Gather {
    pub fn output_len(&self) -> usize {
        self.outer * self.rows * self.inner
    }

    /// `[outer, source_rows, inner]`
    pub fn source(&self) -> Layout {
        let axes = [
            (self.outer, self.source_outer_stride),
            (self.source_rows, self.source_row_stride),
            (self.inner, 1),
        ];
        Layout::new(
            self.source_offset,
            axes.map(|(len, stride)| Axis { len, stride: stride.cast_signed() }),
        )
    }

    pub fn width(&self) -> Width {
        match self.blend {
            Blend::Copy(width) => width,
            Blend::Weighted => Width::Bits32,
            Blend::FixedPoint => Width::Bits8,
        }
    }

    pub fn tables(&self) -> usize {
        if self.tables_per_outer { self.outer } else { 1 }
    }

    /// The distance in the tables from one tap to the next.
    pub fn tap_stride(&self) -> usize {
        self.tables() * self.rows
    }
}

/// How a scatter's destination takes in a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// `fma(value, weight, old)`
    Weighted,
    Combine(ReduceOp),
    Replace,
    /// Pairs along the inner axis are complex numbers, and are multiplied.
    ComplexProduct,
}

/// A gather run backwards: `out[o, indices[t, r], i]` takes in `source[o, r, i]`, in ascending order
/// of `r` and then `t`.
///
/// Its inputs are the source, the indices, the weights if there are any, and the values that the
/// results start from if those are not +0. Negative indices are left out.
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
    pub update: Update,
    /// 32 or 64 bits: the width of the values.
    pub lane: Width,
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
        [
            inputs.get(2).filter(|_| self.update == Update::Weighted),
            inputs.last().filter(|_| self.continues),
        ]
    }
}
