//! What a caller says about a gather or a scatter.

/// Which windows of its operand a [`gather`](crate::TensorOps::gather) reads or a
/// [`scatter`](crate::TensorOps::scatter) writes. These are StableHLO's dimension numbers, whose names
/// are given for gather and then for scatter.
///
/// ```
/// // One row of a matrix for each entry of a list of indices.
/// let rows = samebits::IndexDimensions::new().window_axes([1]).collapsed_axes([0]).indexed_axes([0]).index_vector_axis(1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexDimensions {
    /// The axes of the result or the updates that run within a window, ascending. The others are
    /// those of the indices. `offset_dims`; `update_window_dims`.
    pub window_axes: Vec<usize>,
    /// The operand's axes along which a window is one element and has no axis.
    /// `collapsed_slice_dims`; `inserted_window_dims`.
    pub collapsed_axes: Vec<usize>,
    /// The operand's axis that each entry of an index vector is a start along. Along the others a
    /// window starts at 0. `start_index_map`; `scatter_dims_to_operand_dims`.
    pub indexed_axes: Vec<usize>,
    /// The axis of the indices that runs along an index vector. If it is their rank, each index is a
    /// vector of one. By default, their last axis. `index_vector_dim`.
    pub index_vector_axis: Option<usize>,
    /// Pairs of `[operand axis, axis of the indices]` that go in step. A window has no axis for them.
    /// The two lists of `batching_dims`.
    pub batch: Vec<[usize; 2]>,
}

impl IndexDimensions {
    /// With every list empty.
    pub fn new() -> Self {
        Self::default()
    }

    /// With these [`window_axes`](field@Self::window_axes).
    #[must_use]
    pub fn window_axes(self, axes: impl Into<Vec<usize>>) -> Self {
        Self { window_axes: axes.into(), ..self }
    }

    /// With these [`collapsed_axes`](field@Self::collapsed_axes).
    #[must_use]
    pub fn collapsed_axes(self, axes: impl Into<Vec<usize>>) -> Self {
        Self { collapsed_axes: axes.into(), ..self }
    }

    /// With these [`indexed_axes`](field@Self::indexed_axes).
    #[must_use]
    pub fn indexed_axes(self, axes: impl Into<Vec<usize>>) -> Self {
        Self { indexed_axes: axes.into(), ..self }
    }

    /// With this [`index_vector_axis`](field@Self::index_vector_axis).
    #[must_use]
    pub fn index_vector_axis(self, axis: usize) -> Self {
        Self { index_vector_axis: Some(axis), ..self }
    }

    /// With one more pair of [`batch`](field@Self::batch) axes.
    #[must_use]
    pub fn batch(mut self, operand: usize, indices: usize) -> Self {
        self.batch.push([operand, indices]);
        self
    }
}

/// How an element takes in an update. Several are taken in their row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScatterMode {
    /// The last update stays.
    Replace,
    /// The sum.
    Add,
    /// The product.
    Multiply,
    /// The smaller, or NaN.
    Min,
    /// The larger, or NaN.
    Max,
}
