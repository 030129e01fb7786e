//! Few channels along long lines, for which the CPU has kernels of their own.

use super::contractions::with_epilogue;
use super::spatial::gradients;
use super::windows::{Axis, Conv};
use super::{around, drawn};
use crate::table::{Case, Random};

/// Around a vector, a tile of them, and the most that are taken at once.
fn widths() -> Vec<usize> {
    [around(&[16, 24, 64, 128]), vec![40, 300]].concat()
}

/// A line of `outputs` windows.
fn across(random: &mut Random, outputs: usize, stride: usize) -> Axis {
    let axis = Axis { stride, ..Axis::for_conv(random, 0) };
    Axis { size: (outputs - 1) * stride + axis.span() - axis.padding[0] - axis.padding[1], ..axis }
}

pub fn convs(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for (index, width) in widths().into_iter().enumerate() {
        for few in [index % 4 + 1, 4 - index % 4] {
            let (many, groups) = (random.pick(&[4, 7, 17, 33, 90]), random.pick(&[1, 1, 2]));
            let mut conv = |stride, inputs, outputs| {
                let outer = random.pick(&[0, 1, 1, 2]);
                let mut axes: Vec<_> =
                    (0..outer).map(|_| Axis::for_conv(random, 3 / outer)).collect();
                axes.iter_mut().for_each(|axis| axis.kernel = axis.kernel.min(3));
                axes.push(across(random, width, stride));
                Conv { batch: 1 + few % 2, axes, groups, inputs, outputs }
            };
            let (head, stem) = (conv(1, many, few), conv(1 + index % 3, few, many.min(33)));
            let fused = head.case(random).for_op("conv_fused");
            cases.extend([head.case(random), with_epilogue(random, fused, &head.output_shape())]);
            let stem = stem.case(random);
            cases.extend(gradients(random, &stem, &["input_backward", "weight_backward"]));
        }
        let (depth, outputs) = (random.pick(&[4, 19, 300]), index % 4 + 1);
        cases.push(drawn(
            random,
            "linear",
            &[("input", &[width, depth]), ("weight", &[depth, outputs])],
        ));
    }
    cases
}

/// Runs of at most four values, in tensors large enough to be copied through a pattern.
pub fn copies(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for channels in 1..=5 {
        for (height, width) in [(1, 2311), (47, 53), (300, 8)] {
            cases.push(drawn(random, "nchw_to_nhwc", &[("input", &[2, channels, height, width])]));
            cases.push(drawn(random, "nhwc_to_nchw", &[("input", &[2, height, width, channels])]));
            let blocks =
                drawn(random, "pixel_shuffle", &[("input", &[1, height, width, 4 * channels])]);
            let pixels = drawn(
                random,
                "pixel_unshuffle",
                &[("input", &[1, 2 * height, 2 * width, channels])],
            );
            cases.extend([blocks, pixels].map(|case| case.set("factor", 2)));
        }
    }
    cases
}
