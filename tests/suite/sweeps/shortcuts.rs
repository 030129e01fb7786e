//! Convolutions that have kernels of their own.

use super::contractions::with_epilogue;
use super::spatial::gradients;
use super::windows::{Axis, Conv};
use crate::table::{Case, Random};

fn sometimes_fused(random: &mut Random, conv: &Conv) -> Case {
    let case = conv.case(random);
    if random.pick(&[true, false]) {
        with_epilogue(random, case, &conv.output_shape())
    } else {
        case
    }
}

fn axis(random: &mut Random, outputs: usize, kernel: usize, stride: usize) -> Axis {
    let padding = [(); 2].map(|()| random.size(0..=kernel / 2));
    let size = (outputs - 1) * stride + kernel - padding[0] - padding[1];
    Axis { size, kernel, stride, dilation: 1, padding }
}

/// Every overhang of both squares, several bands, and channels around a vector, a panel and a block.
pub fn winograd(random: &mut Random) -> Vec<Case> {
    let sizes = [
        ([1, 1], [1, 1]),
        ([2, 3], [17, 65]),
        ([7, 7], [16, 130]),
        ([15, 20], [3, 9]),
        ([4, 5], [257, 7]),
        ([16, 17], [9, 17]),
        ([18, 19], [5, 66]),
        ([29, 22], [8, 1]),
    ];
    let case = |(sides, [inputs, outputs]): ([usize; 2], [usize; 2])| {
        let axes = sides.map(|side| axis(random, side, 3, 1)).to_vec();
        let conv = Conv { batch: random.size(1..=2), axes, groups: 1, inputs, outputs };
        sometimes_fused(random, &conv).set("winograd", true)
    };
    sizes.map(case).into()
}

/// Depthwise windows over whole and overlapping tiles, several bands, and several groups of channels.
pub fn sliding(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for (kernel, stride) in [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)] {
        for (sides, groups) in [([16, 7], 3), ([3, 15], 33), ([2, 8], 200)] {
            let (rows, step) = (random.pick(&[kernel, 2]), random.pick(&[stride, 1]));
            let axes =
                vec![axis(random, sides[0], rows, step), axis(random, sides[1], kernel, stride)];
            let conv = Conv { batch: random.size(1..=2), axes, groups, inputs: 1, outputs: 1 };
            let forward = conv.case(random);
            cases.extend(gradients(random, &forward, &["input_backward"]));
            cases.push(sometimes_fused(random, &conv));
        }
    }
    cases
}
