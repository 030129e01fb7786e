//! Normalisation layers and their gradients.

pub mod batch;
pub mod group;
pub mod layer;
mod params;

pub use params::{
    BatchNorm2dParams, BatchNormOutput, GroupNormNhwcParams, LayerNormLastDimParams, NormGradients,
    NormParams, RmsNormLastDimParams,
};

use super::Operation;
use crate::error::Result;
use crate::tensor::Tensor;

/// The channels of `[N, spatial…, C]`, which must have at least `least` axes.
fn channels(op: Operation, input: &Tensor, least: usize) -> Result<usize> {
    if input.rank() < least {
        let expected = format_args!("rank {least} or more, [N, spatial…, C]");
        return Err(op.wrong_shape("input", expected, input.shape()));
    }
    op.last_dim("input", input)
}
