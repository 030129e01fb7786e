//! Convolutions and pools. Each axis draws its size, stride, padding and dilation on its own.

use serde_json::json;

use super::contractions::with_epilogue;
use super::{around, channel_counts, drawn, maybe};
use crate::table::{Case, Random};

/// A window along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub size: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: [usize; 2],
}

impl Axis {
    /// With no padding and no dilation.
    fn plain(random: &mut Random, slack: usize) -> Self {
        let kernel = random.pick(&[1, 1, 2, 3, 3, 4, 5]);
        let (size, stride) = (kernel + random.size(0..=slack), random.pick(&[1, 1, 2, 3]));
        Self { size, kernel, stride, dilation: 1, padding: [0, 0] }
    }

    /// Padding may be wider than the kernel, and the kernel wider than the input.
    pub fn for_conv(random: &mut Random, slack: usize) -> Self {
        let padding = [(); 2].map(|()| random.pick(&[0, 0, 1, 1, 2, 4]));
        Self { padding, dilation: random.pick(&[1, 1, 2, 3]), ..Self::plain(random, 0) }
            .sized(random, slack)
    }

    /// As in PyTorch, padding is at most half the kernel.
    fn for_pool(random: &mut Random, slack: usize) -> Self {
        let axis = Self::for_conv(random, 0);
        Self { padding: axis.padding.map(|side| side.min(axis.kernel / 2)), ..axis }
            .sized(random, slack)
    }

    fn sized(self, random: &mut Random, slack: usize) -> Self {
        let least = self.span().saturating_sub(self.padding[0] + self.padding[1]).max(1);
        Self { size: least + random.size(0..=slack), ..self }
    }

    /// The common kind: an odd kernel, padded by half.
    pub fn centred(size: usize, kernel: usize, stride: usize) -> Self {
        Self { size, kernel, stride, dilation: 1, padding: [kernel / 2; 2] }
    }

    pub fn span(self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    pub fn outputs(self) -> usize {
        (self.size + self.padding[0] + self.padding[1] - self.span()) / self.stride + 1
    }
}

/// One, two or three axes, which are sometimes all equal.
pub fn axes(random: &mut Random, draw: fn(&mut Random, usize) -> Axis) -> Vec<Axis> {
    let (count, slack) = random.pick(&[(1, 30), (2, 9), (2, 9), (3, 2)]);
    if random.size(0..=5) == 0 {
        return vec![draw(random, slack); count];
    }
    (0..count).map(|_| draw(random, slack)).collect()
}

pub fn each<T>(axes: &[Axis], field: fn(Axis) -> T) -> Vec<T> {
    axes.iter().copied().map(field).collect()
}

pub fn activations(batch: usize, spatial: Vec<usize>, channels: usize) -> Vec<usize> {
    [vec![batch], spatial, vec![channels]].concat()
}

pub fn with_window(case: Case, axes: &[Axis]) -> Case {
    case.set("stride", each(axes, |axis| axis.stride))
        .set("dilation", each(axes, |axis| axis.dilation))
        .set("padding", json!(each(axes, |axis| axis.padding)))
}

/// A convolution's geometry. `inputs` and `outputs` count the channels of one group.
#[derive(Clone, Debug)]
pub struct Conv {
    pub batch: usize,
    pub axes: Vec<Axis>,
    pub groups: usize,
    pub inputs: usize,
    pub outputs: usize,
}

impl Conv {
    pub fn draw(random: &mut Random) -> Self {
        let many = random.pick(&channel_counts());
        let (few, other) = (random.size(1..=5), random.size(1..=5));
        let [groups, inputs, outputs] = random.pick(&[
            [1, few, many],
            [1, many, few],
            [other + 1, few, many.min(17)],
            [many, 1, 1],
            [many.min(17), 1, few],
        ]);
        Self {
            batch: random.size(1..=3),
            axes: axes(random, Axis::for_conv),
            groups,
            inputs,
            outputs,
        }
    }

    pub fn output_shape(&self) -> Vec<usize> {
        activations(self.batch, each(&self.axes, Axis::outputs), self.groups * self.outputs)
    }

    pub fn case(&self, random: &mut Random) -> Case {
        let Self { batch, ref axes, groups, inputs, outputs } = *self;
        let input = activations(batch, each(axes, |axis| axis.size), groups * inputs);
        let kernel = [each(axes, |axis| axis.kernel), vec![inputs, groups * outputs]].concat();
        let case = drawn(random, "conv", &[("input", &input), ("kernel", &kernel)]);
        with_window(maybe(random, case, "bias", &[groups * outputs]), axes).set("groups", groups)
    }
}

pub fn conv_geometries(random: &mut Random) -> Vec<Conv> {
    let mut convs: Vec<_> = (0..240).map(|_| Conv::draw(random)).collect();
    let mut push = |axes: &[Axis], [groups, inputs, outputs]: [usize; 3]| {
        convs.push(Conv { batch: 2, axes: axes.to_vec(), groups, inputs, outputs });
    };
    // Blocks of 256 products end between taps, inside one, and inside the padding.
    for inputs in [28, 29, 57, 64, 85, 86, 128, 255, 256, 257] {
        push(&[Axis::centred(3, 3, 1), Axis::centred(5, 3, 2)], [1, inputs, 17]);
        push(&[Axis::for_conv(random, 6)], [2, inputs, 5]);
    }
    // The kernels of real networks, with every remainder of a row of tiles.
    for width in 1..=15 {
        for (kernel, stride) in [(1, 1), (1, 2), (3, 1), (3, 2), (5, 1), (7, 2)] {
            let axes = [4, width * stride].map(|size| Axis::centred(size, kernel, stride));
            push(&axes, [1, 3, random.pick(&channel_counts())]);
            push(&axes, [random.pick(&channel_counts()), 1, 1]);
        }
    }
    // Depthwise over more than one block, and enough work for several cache blocks.
    push(&[Axis::centred(6, 17, 1); 2], [19, 1, 1]);
    push(&[Axis::centred(9, 3, 1); 2], [257, 1, 1]);
    push(&[Axis::centred(20, 3, 1); 2], [1, 30, 70]);
    push(&[Axis::centred(4, 3, 1); 2], [1, 32, 257]);
    // Groups that share a vector or a task, with a partial last one.
    for (groups, width) in [(9, 2), (19, 4), (11, 8), (5, 16), (7, 12), (3, 32)] {
        push(&[Axis::centred(4, 3, 1), Axis::centred(11, 3, 2)], [groups, width, width]);
    }
    push(&[Axis::centred(3, 7, 1); 2], [3, 8, 8]);
    // Lines long enough for groups of pixels, for tall tiles, and for the widest tiles along a line.
    for channels in [1, 2, 3, 4, 7, 8] {
        push(&[Axis::centred(2, 3, 1), Axis::centred(83 + channels, 3, 1)], [channels, 1, 1]);
    }
    push(&[Axis::centred(1, 17, 1), Axis::centred(50, 17, 1)], [3, 1, 1]);
    for (inputs, outputs) in [(1, 8), (9, 16), (33, 23), (4, 2), (5, 3)] {
        push(&[Axis::centred(3, 3, 1), Axis::centred(131, 3, 1)], [1, inputs, outputs]);
    }
    // Most taps in the padding, as in an atrous pyramid.
    for dilation in [4, 7, 12] {
        let axis = Axis { size: 9, kernel: 3, stride: 1, dilation, padding: [dilation; 2] };
        push(&[axis; 2], [1, 40, 17]);
    }
    convs
}

pub fn convs(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for conv in conv_geometries(random) {
        let case = conv.case(random);
        cases.push(match random.size(0..=5) {
            0 | 1 => with_epilogue(random, case.for_op("conv_fused"), &conv.output_shape()),
            2 => case.set("padding", random.pick(&["same_upper", "same_lower"])),
            _ => case,
        });
    }
    cases
}

/// The two-axis forms that take their strides as plain arguments.
pub fn core_convs(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for many in [channel_counts(), around(&[128])].concat() {
        let few = random.size(1..=6);
        for [inputs, outputs] in [[few, many], [many, few]] {
            let [rows, columns] = [5, 12].map(|slack| Axis::plain(random, slack));
            let (batch, stride) = (random.size(1..=2), [rows.stride, columns.stride]);
            let input = &[batch, rows.size, columns.size, inputs][..];
            let kernel = &[rows.kernel, columns.kernel, inputs, outputs][..];
            let plain = drawn(random, "conv2d_nhwc", &[("input", input), ("kernel", kernel)]);
            let plain = maybe(random, plain, "bias", &[outputs]).set("stride", stride);
            cases.extend([plain.clone().for_op("transpose_conv2d_nhwc"), plain]);

            let upstream = &[batch, rows.outputs(), columns.outputs(), outputs][..];
            let backward = drawn(
                random,
                "conv2d_input_backward",
                &[("upstream", upstream), ("kernel", kernel)],
            );
            cases.push(backward.set("input_shape", input).set("stride", stride));

            let multiplier = random.pick(&[1, 1, 2, 3]);
            let (kernel, hidden) =
                (&[rows.kernel, columns.kernel, inputs, multiplier][..], inputs * multiplier);
            let depthwise =
                drawn(random, "depthwise_conv2d_nhwc", &[("input", input), ("kernel", kernel)]);
            cases.push(maybe(random, depthwise, "bias", &[hidden]).set("stride", stride));

            let shapes = [
                ("input", input),
                ("depthwise_kernel", kernel),
                ("pointwise_kernel", &[1, 1, hidden, outputs]),
            ];
            let separable = drawn(random, "separable_conv2d_nhwc", &shapes).set("stride", stride);
            let separable = maybe(random, separable, "depthwise_bias", &[hidden]);
            cases.push(maybe(random, separable, "pointwise_bias", &[outputs]));

            cases.push(deformable(random, inputs, outputs));
        }
    }
    cases
}

fn deformable(random: &mut Random, inputs: usize, outputs: usize) -> Case {
    let (batch, stride, padding) = (random.size(1..=2), random.size(1..=2), random.size(0..=2));
    let [rows, columns] =
        [3, 5].map(|slack| Axis { stride, padding: [padding; 2], ..Axis::plain(random, slack) });
    let input = &[batch, rows.size, columns.size, inputs][..];
    let weight = &[rows.kernel, columns.kernel, inputs, outputs][..];
    let offsets = [batch, rows.outputs(), columns.outputs(), 2 * rows.kernel * columns.kernel];
    let case = drawn(random, "deformable_conv2d_nhwc", &[("input", input), ("weight", weight)]);
    let case = case.with("offsets", random.uniform(&offsets, -3.0..3.0));
    maybe(random, case, "bias", &[outputs]).set("stride", stride).set("padding", padding)
}

fn pool_over(random: &mut Random, op: &str, axes: &[Axis], channels: usize) -> Case {
    let input = activations(random.size(1..=3), each(axes, |axis| axis.size), channels);
    with_window(drawn(random, op, &[("input", &input)]), axes)
        .set("kernel", each(axes, |axis| axis.kernel))
}

pub fn pool(random: &mut Random) -> Case {
    let (op, channels) = (random.pick(&["max_pool", "avg_pool"]), random.pick(&channel_counts()));
    let axes = axes(random, Axis::for_pool);
    pool_over(random, op, &axes, channels)
        .set("ceil_mode", random.coin())
        .set("count_include_pad", random.coin())
}

pub fn pools(random: &mut Random) -> Vec<Case> {
    let mut cases: Vec<_> = (0..200).map(|_| pool(random)).collect();
    for op in ["max_pool2d_nhwc", "avg_pool2d_nhwc"] {
        for channels in [channel_counts(), around(&[256])].concat() {
            let axes = [6, 14].map(|slack| Axis::plain(random, slack));
            cases.push(pool_over(random, op, &axes, channels));
        }
        let large = Axis { size: 40, kernel: 33, stride: 4, dilation: 1, padding: [0, 0] };
        cases.push(pool_over(random, op, &[large; 2], 5));
    }
    cases
}
