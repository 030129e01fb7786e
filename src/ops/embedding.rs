//! Looking rows up by index.

use super::Operation;
use crate::error::Result;
use crate::plan::{Blend, Gather, Indices, Plan};
use crate::tensor::{IndexTensor, Shape, Tensor};

pub fn lookup(op: Operation, weight: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let [bound, dim] = op.dims("weight", weight, "[rows, dim]")?;
    op.require(
        bound <= i32::MAX as usize,
        "weight",
        format_args!("at most {} rows", i32::MAX),
        bound,
    )?;
    let checked: IndexTensor = op.run(indices.shape(), &[Some(indices.storage())], |len| {
        Ok(Plan::Indices(Indices {
            len,
            bound,
            float: true,
            operation: op.name,
            argument: "indices",
        }))
    })?;
    let shape: Shape = indices.shape().iter().copied().chain([dim]).collect();
    op.run(&shape, &[Some(weight.storage()), Some(checked.storage())], |_| {
        Ok(Plan::Gather(Gather {
            blend: Blend::Copy,
            outer: 1,
            rows: indices.len(),
            inner: dim,
            taps: 1,
            tables_per_outer: false,
            source_offset: 0,
            source_outer_stride: 0,
            source_row_stride: dim,
        }))
    })
}
