//! Looking rows up by index.

use super::Operation;
use super::table::{Table, checked_indices};
use crate::error::Result;
use crate::tensor::{Element, IndexTensor, Shape, Tensor, TypedTensor};

fn result_shape(indices: &[usize], dim: usize) -> Shape {
    indices.iter().copied().chain([dim]).collect()
}

/// `float` indices are whole numbers held as `f32`.
pub fn lookup<T: Element>(
    op: Operation,
    weight: &Tensor,
    indices: &TypedTensor<T>,
    float: bool,
) -> Result<Tensor> {
    let [rows, dim] = op.dims("weight", weight, "[rows, dim]")?;
    op.expect_indexable("weight", rows, "rows")?;
    let table = Table::copying(checked_indices(op, "indices", indices, rows, float)?);
    table.gather(op, weight, [1, rows, dim], &result_shape(indices.shape(), dim))
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    indices: &IndexTensor,
    rows: usize,
) -> Result<Tensor> {
    let dim = op.last_dim("upstream", upstream)?;
    op.expect_shape("upstream", upstream, &result_shape(indices.shape(), dim))?;
    op.expect_indexable("rows", rows, "rows")?;
    let table = Table::copying(checked_indices(op, "indices", indices, rows, false)?);
    table.scatter(op, upstream, [1, rows, dim], &[rows, dim], None)
}
