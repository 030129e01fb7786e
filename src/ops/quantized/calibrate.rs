//! Finding the parameters that span a tensor's values.

use super::grid::{cut, normalised};
use crate::error::Result;
use crate::ops::pad::{Pad, PadMode, pad};
use crate::ops::table::checked;
use crate::ops::{Expr, Operation};
use crate::plan::{ReduceOp, Rule};
use crate::tensor::{QuantParams, QuantScheme, Shape, Tensor, grid_shape};

pub fn min_max(op: Operation, input: &Tensor, scheme: &QuantScheme) -> Result<QuantParams> {
    let op = op.untracked();
    let QuantScheme { code_type, symmetric, ref granularity } = *scheme;
    let block = normalised(input.shape(), granularity.block(op.name, input.shape())?);
    let domain = cut(input.shape(), &block);
    let grid = grid_shape(input.shape(), &block);
    let shape = granularity.scales_shape(&grid);
    let values = &Expr::from(&in_whole_blocks(op, input, &domain)?);
    let within_blocks: Shape = (1..domain.len()).step_by(2).collect();
    // The range always includes zero, so that zero has a code.
    let extreme = |expr: Expr| -> Result<Expr> {
        Ok((&op.along::<f32>(&domain, &within_blocks, &expr)?.reshape(shape)?).into())
    };

    let least = code_type.least();
    let steps = code_type.steps();
    let (scale, lowest) = if symmetric {
        (extreme(values.abs().max())?.maximum(0.0) / (steps / 2) as f32, None)
    } else {
        let low = extreme(values.reduce(ReduceOp::Min))?.minimum(0.0);
        let high = extreme(values.max())?.maximum(0.0);
        // Halved, so that the span cannot overflow.
        ((high * 0.5 - &low * 0.5) / (steps as f32 * 0.5), Some(low))
    };
    let scales: Tensor = op.map(shape, &scale.less(f32::MIN_POSITIVE).select(1.0, &scale))?;
    let scales: Tensor = checked(op, "input", &scales, Rule::Range)?;
    let zero_point = match lowest {
        Some(low) => Some(
            (Expr::from(least as f32) - low / &scales)
                .clamp(least as f32, (least + steps) as f32)
                .round()
                .to_int(),
        ),
        None => (least == 0).then(|| (steps / 2 + 1).into()),
    };
    let zero_points = zero_point.map(|point| op.map(shape, &point)).transpose()?;
    Ok(QuantParams { code_type, granularity: granularity.clone(), scales, zero_points })
}

/// `input` in the shape `domain`, with zeros to fill up the short blocks.
fn in_whole_blocks(op: Operation, input: &Tensor, domain: &[usize]) -> Result<Tensor> {
    let missing = |(cut, &len): (&[usize], &usize)| Pad::new(0, (cut[0] * cut[1] - len) as isize);
    let padding: Vec<Pad> = domain.chunks(2).zip(input.shape()).map(missing).collect();
    if padding.iter().all(|pad| pad.high == 0) {
        return input.reshape(domain);
    }
    pad(op, input, &padding, PadMode::Constant(0.0))?.reshape(domain)
}
