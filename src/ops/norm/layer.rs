//! Layer norm and RMS norm: statistics over the last axes.

use super::params::affine;
use super::{NormGradients, NormParams};
use crate::error::Result;
use crate::ops::{Expr, Operation, View};
use crate::tensor::Tensor;

/// Whether a row is centred on its mean (layer norm) or on zero (RMS norm) before it is scaled.
#[derive(Clone, Copy, PartialEq)]
pub enum About {
    Mean,
    Zero,
}

/// An input as a matrix whose rows have gamma's size.
struct Rows {
    shape: [usize; 2],
    /// Each value, scaled so that its row's mean square is 1.
    normal: Expr,
    /// That scale.
    scale: Expr,
}

impl Rows {
    fn new(op: Operation, about: About, input: &Tensor, params: NormParams) -> Result<Self> {
        op.last_dim("input", input)?;
        let leading = input.rank().saturating_sub(params.gamma.rank().max(1));
        let (outer, row) = input.shape().split_at(leading);
        params.check(op, row)?;
        let shape @ [_, len] = [outer, row].map(|axes| axes.iter().product());
        let x = Expr::from(View::shaped(input, &shape));
        let x = if about == About::Mean { &x - x.sum() / len as f32 } else { x };
        let scale = ((&x * &x).sum() / len as f32 + params.epsilon).sqrt().reciprocal();
        Ok(Self { shape, normal: x * &scale, scale })
    }

    fn along_row(&self, vector: &Tensor) -> View {
        View::shaped(vector, &self.shape[1..])
    }
}

pub fn norm(op: Operation, about: About, input: &Tensor, params: NormParams) -> Result<Tensor> {
    let rows = Rows::new(op, about, input, params)?;
    let beta = params.beta.map(|beta| rows.along_row(beta));
    let output = affine(&rows.normal, rows.along_row(params.gamma), beta);
    let output = op.along::<f32>(&rows.shape, &[1], &output)?.reshape(input.shape())?;
    Ok(params
        .with_rule(op, output, input, move |op, dy, x, params| backward(op, about, dy, x, params)))
}

pub fn last_dim(op: Operation, about: About, input: &Tensor, params: NormParams) -> Result<Tensor> {
    params.check(op, &[op.last_dim("input", input)?])?;
    norm(op, about, input, params)
}

pub fn backward(
    op: Operation,
    about: About,
    upstream: &Tensor,
    input: &Tensor,
    params: NormParams,
) -> Result<NormGradients> {
    let rows = Rows::new(op, about, input, params)?;
    op.expect_shape("upstream", upstream, input.shape())?;
    let Rows { shape: shape @ [_, len], ref normal, ref scale } = rows;
    let dy = Expr::from(View::shaped(upstream, &shape));
    let g = &dy * rows.along_row(params.gamma);
    let level = if about == About::Mean { &g - g.sum() / len as f32 } else { g.clone() };
    let dx = normal.fma((g * normal).sum() / -(len as f32), level) * scale;
    let products: Tensor = op.along(&shape, &[1], &(&dy * normal))?;
    Ok(NormGradients {
        gamma: op.sum_leading(&shape, 1, &(&products).into())?.reshape(params.gamma.shape())?,
        beta: op.sum_leading(&shape, 1, &dy)?.reshape(params.gamma.shape())?,
        input: op.along::<f32>(&shape, &[1], &dx)?.reshape(input.shape())?,
    })
}
