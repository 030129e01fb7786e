//! Tables that say which source rows make up each result row, and the two ways to apply one.

use smallvec::{SmallVec, smallvec};

use super::Operation;
use crate::error::{Result, try_with_capacity};
use crate::plan::{Blend, Check, Gather, Plan, ReduceOp, Rule, Scatter, Update};
use crate::tensor::{Element, IndexTensor, Number, Shape, Stored, Tensor, TypedTensor, Width};

/// With a source as `[outer, len, inner]`, each of a result's rows is a weighted sum of `taps` of its rows.
/// The indices and the weights are each `[taps, rows]` or `[taps, outer, rows]`. A negative index is left out.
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
    pub fn gather<T: Element>(
        &self,
        op: Operation,
        source: &TypedTensor<T>,
        [outer, len, inner]: [usize; 3],
        shape: &[usize],
    ) -> Result<TypedTensor<T>> {
        let mut inputs: SmallVec<[_; 3]> =
            smallvec![Some(source.storage()), Some(self.indices.storage())];
        inputs.extend(self.weights.as_ref().map(|weights| Some(weights.storage())));
        // Wide elements are copied as their words.
        let extents = [outer, len, inner];
        let inner = inner * T::WIDTH.words();
        let width = if T::WIDTH.is_wide() { Width::Bits32 } else { T::WIDTH };
        let output = op.run(shape, &inputs, |_| {
            Ok(Plan::Gather(Gather {
                blend: if self.weights.is_some() { Blend::Weighted } else { Blend::Copy(width) },
                outer,
                rows: self.rows,
                inner,
                taps: self.taps,
                tables_per_outer: self.per_outer,
                source_rows: len,
                source_offset: 0,
                source_outer_stride: len * inner,
                source_row_stride: inner,
            }))
        })?;
        // An operation whose weights have a gradient gives its own rule.
        if self.weights.as_ref().is_some_and(Tensor::is_tracked) {
            return Ok(output);
        }
        Ok(op.with_gradient(output, source, |_| {
            let table = self.clone();
            let shape = Shape::from(source.shape());
            move |op, upstream| table.scatter(op, upstream, extents, &shape, None)
        }))
    }

    /// The gradient of [`gather`](Self::gather), in the source's `shape`. It accumulates into a copy of
    /// `onto`, or into zeros.
    pub fn scatter<T: Element>(
        &self,
        op: Operation,
        upstream: &TypedTensor<T>,
        extents: [usize; 3],
        shape: &[usize],
        onto: Option<&TypedTensor<T>>,
    ) -> Result<TypedTensor<T>> {
        let update =
            if self.weights.is_some() { Update::Weighted } else { Update::Combine(ReduceOp::Sum) };
        self.update(op, upstream, extents, shape, onto, update)
    }

    /// Scatters each row of `source` into `onto`, or into zeros, viewed as `[outer, destinations,
    /// inner]`.
    pub fn update<T: Element>(
        &self,
        op: Operation,
        source: &TypedTensor<T>,
        [outer, destinations, inner]: [usize; 3],
        shape: &[usize],
        onto: Option<&TypedTensor<T>>,
        update: Update,
    ) -> Result<TypedTensor<T>> {
        let mut inputs: SmallVec<[_; 4]> =
            smallvec![Some(source.storage()), Some(self.indices.storage())];
        inputs.extend(self.weights.as_ref().map(|weights| Some(weights.storage())));
        inputs.extend(onto.map(|onto| Some(onto.storage())));
        op.run(shape, &inputs, |_| {
            Ok(Plan::Scatter(Scatter {
                outer,
                rows: self.rows,
                inner: if T::DTYPE.is_complex() { 2 * inner } else { inner },
                taps: self.taps,
                tables_per_outer: self.per_outer,
                destinations,
                update,
                lane: T::Part::WIDTH,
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
    checked(
        op,
        argument,
        indices,
        Rule::Whole { first: 0, count: bound.min(i32::MAX as usize), float },
    )
}

/// A caller's values, refused unless each keeps to `rule`.
pub(super) fn checked<T: Element, U: Number>(
    op: Operation,
    argument: &'static str,
    values: &TypedTensor<T>,
    rule: Rule,
) -> Result<TypedTensor<U>> {
    op.run(values.shape(), &[Some(values.storage())], |len| {
        Ok(Plan::Check(Check { len, rule, operation: op.name, argument }))
    })
}

/// As `numpy.take`, for indices that are in range: their shape replaces `axis`.
pub(super) fn take<T: Element>(
    op: Operation,
    input: &TypedTensor<T>,
    axis: usize,
    indices: &IndexTensor,
) -> Result<TypedTensor<T>> {
    let before = &input.shape()[..axis];
    let after = &input.shape()[axis + 1..];
    let extents = [before.iter().product(), input.shape()[axis], after.iter().product()];
    Table::copying(indices.clone()).gather(
        op,
        input,
        extents,
        &[before, indices.shape(), after].concat(),
    )
}

/// `len` indices that depend on shapes alone.
pub(super) fn indices_from(len: usize, index: impl Fn(usize) -> usize) -> Result<IndexTensor> {
    let mut indices = try_with_capacity(len)?;
    indices.extend((0..len).map(|at| index(at) as i32));
    IndexTensor::from_vec([len], indices)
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
        let mut indices = try_with_capacity(len)?;
        let mut weights = try_with_capacity(len)?;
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
