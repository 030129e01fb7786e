//! The scales and zero points of data and of weights.

use samebits::{
    CpuBackend, Granularity, QuantParams, QuantScheme, QuantType, QuantizedOps, QuantizedTensor,
    Tensor,
};

use crate::array::Array;
use crate::error::Result;

/// Other runtimes add a bias to the `i32` sums, in units of the two scales' product. It may take this many.
const MOST_BIAS_STEPS: f32 = (1 << 30) as f32;

pub fn data_params(range: [f32; 2]) -> Result<QuantParams> {
    Ok(CpuBackend
        .calibrate(&Tensor::from_vec([2], range.into())?, &QuantScheme::affine(QuantType::U8))?)
}

/// With a scale for each index of `axis`, or one for all. A scale is raised where the bias would not fit, as
/// happens to an output whose weights have all but vanished.
pub fn weight_codes(
    weights: &Array,
    axis: Option<usize>,
    bias: Option<&Array>,
    data: &QuantParams,
) -> Result<QuantizedTensor> {
    let weights = weights.contiguous(&CpuBackend)?.floats()?;
    let granularity = axis.map_or(Granularity::Tensor, Granularity::Channel);
    let scheme = QuantScheme::symmetric(QuantType::I8).granularity(granularity.clone());
    let mut scales = CpuBackend.calibrate(&weights, &scheme)?.scales().clone();
    let biases = bias.map(Array::read_doubles).transpose()?.unwrap_or_default();
    let count = scales.len();
    for (output, bias) in biases.into_iter().enumerate() {
        let scale = &mut scales.data_mut()[output % count];
        *scale = scale.max((bias as f32).abs() / data.scales().data()[0] / MOST_BIAS_STEPS);
    }
    Ok(CpuBackend
        .quantize(&weights, &QuantParams::new(QuantType::I8, granularity, &scales, None)?)?)
}
