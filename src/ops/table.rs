//! Tables that say which source rows make up each result row, and the two ways to apply one.

use smallvec::{SmallVec, smallvec};

use super::Operation;
use crate::error::{Result, try_with_capacity};
use crate::plan::{Blend, Gather, Indices, Plan, Scatter};
use crate::tensor::{Element, IndexTensor, Tensor, TypedTensor};

/// Indices and weights, each `[taps, rows]` or `[taps, outer, rows]`. A negative index is left out.
#[derive(Clone)]
pub(super) struct Table {
    pub indices: IndexTensor,
    /// Without them there is one tap, which is copied.
    pub weights: Option<Tensor>,
    pub taps: usize,
    pub rows: usize,
    pub per_outer: bool,
}

impl Table {
    /// One tap for each row, the same for every outer entry.
    pub fn copying(indices: IndexTensor) -> Self {
        Self { rows: indices.len(), indices, weights: None, taps: 1, per_outer: false }
    }

    /// From `source` as `[outer, len, inner]`, the `[outer, rows, inner]` values of `shape`.
    pub fn gather(
        &self,
        op: Operation,
        source: &Tensor,
        [outer, len, inner]: [usize; 3],
        shape: &[usize],
    ) -> Result<Tensor> {
        let mut inputs: SmallVec<[_; 3]> =
            smallvec![Some(source.storage()), Some(self.indices.storage())];
        inputs.extend(self.weights.as_ref().map(|weights| Some(weights.storage())));
        op.run(shape, &inputs, |_| {
            Ok(Plan::Gather(Gather {
                blend: if self.weights.is_some() { Blend::Weighted } else { Blend::Copy },
                outer,
                rows: self.rows,
                inner,
                taps: self.taps,
                tables_per_outer: self.per_outer,
                source_offset: 0,
                source_outer_stride: len * inner,
                source_row_stride: inner,
            }))
        })
    }

    /// The gradient of [`gather`](Self::gather), in the source's `shape`. The sums go on from `onto`.
    pub fn scatter(
        &self,
        op: Operation,
        upstream: &Tensor,
        [outer, destinations, inner]: [usize; 3],
        shape: &[usize],
        onto: Option<&Tensor>,
    ) -> Result<Tensor> {
        let mut inputs: SmallVec<[_; 4]> =
            smallvec![Some(upstream.storage()), Some(self.indices.storage())];
        inputs.extend(self.weights.iter().chain(onto).map(|tensor| Some(tensor.storage())));
        op.run(shape, &inputs, |_| {
            Ok(Plan::Scatter(Scatter {
                outer,
                rows: self.rows,
                inner,
                taps: self.taps,
                tables_per_outer: self.per_outer,
                destinations,
                weighted: self.weights.is_some(),
                continues: onto.is_some(),
            }))
        })
    }
}

/// A caller's indices, refused unless each is in `0..bound`. `float` ones are held as `f32`.
pub(super) fn checked_indices<T: Element>(
    op: Operation,
    argument: &'static str,
    indices: &TypedTensor<T>,
    bound: usize,
    float: bool,
) -> Result<IndexTensor> {
    let (operation, bound) = (op.name, bound.min(i32::MAX as usize));
    op.run(indices.shape(), &[Some(indices.storage())], |len| {
        Ok(Plan::Indices(Indices { len, bound, float, operation, argument }))
    })
}

/// A table that depends on shapes alone, while the host works it out.
pub(super) struct Taps {
    pub count: usize,
    rows: usize,
    pub indices: Vec<i32>,
    pub weights: Vec<f64>,
}

impl Taps {
    fn empty(rows: usize, most: usize) -> Result<Self> {
        let len = rows.saturating_mul(most);
        let (mut indices, mut weights) = (try_with_capacity(len)?, try_with_capacity(len)?);
        indices.resize(len, -1);
        weights.resize(len, 0.0);
        Ok(Self { count: 0, rows, indices, weights })
    }

    fn set(&mut self, tap: usize, row: usize, (index, weight): (usize, f64)) {
        self.count = self.count.max(tap + 1);
        self.indices[tap * self.rows + row] = index as i32;
        self.weights[tap * self.rows + row] = weight;
    }

    /// `fill` lists the taps of one row, at most `most` of them.
    pub fn new(
        rows: usize,
        most: usize,
        mut fill: impl FnMut(usize, &mut Vec<(usize, f64)>),
    ) -> Result<Self> {
        let mut table = Self::empty(rows, most)?;
        let mut taps = Vec::new();
        for row in 0..rows {
            taps.clear();
            fill(row, &mut taps);
            taps.iter().enumerate().for_each(|(tap, &entry)| table.set(tap, row, entry));
        }
        Ok(table)
    }

    /// The table whose gather is this one's scatter onto `len` rows, in the same order. A gather
    /// keeps its sums in registers and needs no sort.
    pub fn transposed(&self, len: usize) -> Result<Self> {
        let mut used = try_with_capacity(len)?;
        used.resize(len, 0);
        self.indices
            .iter()
            .filter(|&&index| index >= 0)
            .for_each(|&index| used[index as usize] += 1);
        let mut table = Self::empty(len, used.iter().copied().max().unwrap_or(0))?;
        used.fill(0);
        for row in 0..self.rows {
            for entry in (0..self.count).map(|tap| tap * self.rows + row) {
                let Ok(index) = usize::try_from(self.indices[entry]) else { continue };
                table.set(used[index], index, (row, self.weights[entry]));
                used[index] += 1;
            }
        }
        Ok(table)
    }

    /// As a table that copies, where each row has at most one tap, or else as one that blends.
    pub fn into_table(self, copying: bool) -> Result<Table> {
        let indices = IndexTensor::from_vec([self.indices.len()], self.indices)?;
        if copying {
            return Ok(Table::copying(indices));
        }
        let mut weights = try_with_capacity(indices.len())?;
        weights.extend(self.weights.iter().map(|&weight| weight as f32));
        let weights = Some(Tensor::from_vec([indices.len()], weights)?);
        Ok(Table { indices, weights, taps: self.count, rows: self.rows, per_outer: false })
    }
}
