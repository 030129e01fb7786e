//! Every kind of convolution but the plain forward one.

use super::with_gradients;
use crate::sweeps::contractions::with_epilogue;
use crate::sweeps::windows::{Axis, Conv, activations, each};
use crate::sweeps::{around, channel_counts, drawn, maybe};
use crate::table::{Case, Random};

const BOTH: &[&str] = &["input_backward", "weight_backward"];

/// A weight gradient has a row for each tap and input channel, and a product for each position.
pub fn gradient_geometries(random: &mut Random) -> Vec<Conv> {
    let mut convs: Vec<_> = (0..80).map(|_| Conv::draw(random)).collect();
    let mut push = |batch, axes: &[Axis], [groups, inputs, outputs]: [usize; 3]| {
        convs.push(Conv { batch, axes: axes.to_vec(), groups, inputs, outputs });
    };
    // Blocks of 256 positions end with the input, inside a row, and between images.
    for positions in around(&[256, 512]) {
        push(1, &[Axis::centred(positions, 3, 1)], random.pick(&[[1, 5, 17], [17, 1, 1]]));
    }
    for (kernel, stride) in [(1, 1), (1, 2), (3, 1), (3, 2), (7, 2)] {
        for (batch, sides) in [(2, [11, 13]), (5, [8, 8])] {
            let axes = sides.map(|side| Axis::centred(side * stride, kernel, stride));
            push(batch, &axes, [1, 3, random.pick(&channel_counts())]);
            push(batch, &axes, [random.pick(&channel_counts()), 1, 1]);
        }
    }
    // Rows around a cache block, and an input gradient whose own products fill more than a block.
    for channels in around(&[96, 256]) {
        push(2, &[Axis::centred(3, 1, 1); 2], [1, channels, 19]);
        push(1, &[Axis::centred(4, 3, 1), Axis::centred(5, 3, 2)], [2, 3, channels]);
    }
    push(2, &[Axis::centred(15, 3, 1); 2], [1, 30, 70]);
    push(2, &[Axis::centred(6, 3, 1); 3], [2, 5, 9]);
    push(1, &[Axis::centred(130, 3, 1); 2], [3, 1, 1]);
    convs
}

pub fn gradients(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for conv in gradient_geometries(random) {
        let forward = conv.case(random);
        let forward = sometimes_same(random, forward);
        cases.extend(super::gradients(random, &forward, BOTH));
    }
    for (rows, channels) in
        around(&[1, 32, 1024, 2048]).into_iter().zip(channel_counts().into_iter().rev())
    {
        cases.push(drawn(random, "bias_backward", &[("upstream", &[1, rows, channels])]));
    }
    cases
}

fn sometimes_same(random: &mut Random, case: Case) -> Case {
    match random.size(0..=5) {
        0 => case.set("padding", random.pick(&["same_upper", "same_lower"])),
        _ => case,
    }
}

/// The transposed convolution from the output of `conv` back to the shape of its input.
pub fn transpose_of(conv: &Conv, random: &mut Random) -> Case {
    let channels = conv.groups * conv.inputs;
    let kernel = [each(&conv.axes, |axis| axis.kernel), vec![conv.outputs, channels]].concat();
    let unread =
        |axis: Axis| (axis.size + axis.padding[0] + axis.padding[1] - axis.span()) % axis.stride;
    let mut case = conv.case(random).for_op("conv_transpose");
    case.inputs.clear();
    case.with("input", random.tensor(&conv.output_shape()))
        .with("kernel", random.tensor(&kernel))
        .set("output_padding", each(&conv.axes, unread))
}

pub fn transposed(random: &mut Random) -> Vec<Case> {
    let (mut forwards, mut fused) = (Vec::new(), Vec::new());
    for conv in gradient_geometries(random).iter().step_by(3) {
        let channels = conv.groups * conv.inputs;
        let case = transpose_of(conv, random);
        let case = maybe(random, case, "bias", &[channels]);
        if random.coin() {
            let output = activations(conv.batch, each(&conv.axes, |axis| axis.size), channels);
            fused.push(with_epilogue(random, case.clone().for_op("conv_transpose_fused"), &output));
        }
        forwards.push(sometimes_same(random, case));
    }
    for channels in channel_counts().into_iter().step_by(2) {
        let groups = random.size(1..=3);
        let weight = [groups * random.size(1..=5), channels, random.size(1..=3), 2];
        let case = drawn(random, "transposed_kernel_from_pytorch", &[("weight", &weight)]);
        fused.push(case.set("groups", groups));
    }
    [with_gradients(random, forwards, BOTH), fused].concat()
}

pub fn depthwise_and_separable(random: &mut Random) -> Vec<Case> {
    let (mut depthwise, mut separable) = (Vec::new(), Vec::new());
    for channels in channel_counts() {
        let multiplier = random.pick(&[1, 1, 2, 3, 9]);
        let conv = Conv { groups: channels, inputs: 1, outputs: multiplier, ..Conv::draw(random) };
        let kernel = [each(&conv.axes, |axis| axis.kernel), vec![channels, multiplier]].concat();
        let case = conv.case(random).set("groups", random.pick(&[1, channels]));
        depthwise
            .push(case.clone().for_op("depthwise_conv").with("kernel", random.tensor(&kernel)));

        let (hidden, outputs) = (channels * multiplier, random.size(1..=17));
        let pointwise = [vec![1; conv.axes.len()], vec![hidden, outputs]].concat();
        let shapes = [
            ("input", case.input("input").shape()),
            ("depthwise_kernel", &kernel),
            ("pointwise_kernel", &pointwise),
        ];
        let case =
            Case { options: case.options.clone(), ..drawn(random, "separable_conv", &shapes) };
        let case = maybe(random, case, "depthwise_bias", &[hidden]);
        separable.push(maybe(random, case, "pointwise_bias", &[outputs]));
    }
    [with_gradients(random, depthwise, BOTH), with_gradients(random, separable, &["backward"])]
        .concat()
}

pub fn deformable(random: &mut Random) -> Vec<Case> {
    let mut convs = Vec::new();
    for many in channel_counts() {
        let few = random.size(1..=4);
        let [groups, inputs, outputs] =
            random.pick(&[[1, many, few], [1, many, few], [2, few, many], [many, 1, 1]]);
        let axes = [3, 5].map(|slack| Axis::for_conv(random, slack)).into();
        convs.push(Conv { batch: random.size(1..=2), axes, groups, inputs, outputs });
    }
    convs.push(Conv {
        batch: 2,
        axes: vec![Axis::centred(13, 3, 1); 2],
        groups: 1,
        inputs: 30,
        outputs: 5,
    });
    let mut cases = Vec::new();
    for conv in convs {
        let channels = conv.groups * conv.inputs;
        let divisors: Vec<_> = (1..=5).filter(|count| channels % count == 0).collect();
        let samples = random.pick(&divisors) * conv.axes[0].kernel * conv.axes[1].kernel;
        let at_each_output = |len| activations(conv.batch, each(&conv.axes, Axis::outputs), len);
        let case = conv.case(random).for_op("deformable_conv");
        let case = case.with("offsets", random.uniform(&at_each_output(2 * samples), -3.0..3.0));
        cases.push(maybe(random, case, "mask", &at_each_output(samples)));
    }
    with_gradients(random, cases, &["backward"])
}
