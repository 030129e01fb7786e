//! Codes of every type, with scales in blocks that need not divide their axes.

use samebits::{IndexTensor, WHOLE_AXIS};

use super::windows::{Axis, Conv};
use super::{drawn, positive};
use crate::table::{CODE_TYPES, Case, Random};

/// Adds the parameters of the argument `name`, with blocks of `sides`.
fn with_params(
    random: &mut Random,
    case: Case,
    name: &str,
    shape: &[usize],
    sides: &[usize],
) -> Case {
    let (label, _) = random.pick(&[&CODE_TYPES[..2], &CODE_TYPES].concat());
    let count =
        |(len, &side): (&usize, &usize)| if side == WHOLE_AXIS { 1 } else { len.div_ceil(side) };
    let grid: Vec<_> = shape.iter().zip(sides).map(count).collect();
    let case = case.set(&format!("{name}_type"), label).set(&format!("{name}_blocks"), sides);
    let case = case.with(&format!("{name}_scales"), positive(random, &grid));
    if random.coin() {
        case.with(&format!("{name}_zero_points"), codes(random, label, &grid))
    } else {
        case
    }
}

fn codes(random: &mut Random, label: &str, shape: &[usize]) -> IndexTensor {
    let (_, code_type) = CODE_TYPES.into_iter().find(|(name, _)| *name == label).unwrap();
    let mut codes = random.indices(shape, 1 << code_type.bits());
    codes.data_mut().iter_mut().for_each(|code| *code += code_type.range().start());
    codes
}

fn with_codes(
    random: &mut Random,
    case: Case,
    name: &str,
    shape: &[usize],
    sides: &[usize],
) -> Case {
    let case = with_params(random, case, name, shape, sides);
    let label: String = case.option(&format!("{name}_type"));
    case.with(name, codes(random, &label, shape))
}

fn sides(random: &mut Random, rank: usize) -> Vec<usize> {
    (0..rank).map(|_| random.pick(&[WHOLE_AXIS, WHOLE_AXIS, WHOLE_AXIS, 1, 2, 3, 4, 6])).collect()
}

fn small_shape(random: &mut Random) -> Vec<usize> {
    (0..random.size(1..=4)).map(|_| random.pick(&[1, 2, 3, 4, 5, 6, 8, 12])).collect()
}

pub fn conversions(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for shape in [&[][..], &[1], &[7, 3], &[5, 6, 8], &[3, 1031], &[9001]] {
        let blocks = &sides(random, shape.len());
        let floats = Case::new("quantize").with("input", random.uniform(shape, -150.0..150.0));
        cases.push(with_params(random, floats, "output", shape, blocks));
        cases.extend(
            ["dequantize", "pack_codes"]
                .map(|op| with_codes(random, Case::new(op), "input", shape, blocks)),
        );
        let (source, other) = (
            with_codes(random, Case::new("requantize"), "input", shape, blocks),
            sides(random, shape.len()),
        );
        cases.push(with_params(random, source, "output", shape, &other));
        let values =
            drawn(random, "calibrate", &[("finite", shape)]).set("symmetric", random.coin());
        cases.push(
            values.set("output_type", random.pick(&CODE_TYPES).0).set("output_blocks", &blocks[..]),
        );
    }
    cases
}

/// The dequantizations among [`conversions`], to each 16-bit float.
pub fn halves(random: &mut Random) -> Vec<Case> {
    let plain = conversions(random).into_iter().filter(|case| case.op == "dequantize");
    plain
        .flat_map(|case| {
            ["dequantize_to_f16", "dequantize_to_bf16"].map(|op| case.clone().for_op(op))
        })
        .collect()
}

const MOVES: [&str; 7] = ["reshape", "expand", "swap_axes", "permute", "flip", "select", "slice"];

/// One of [`MOVES`], by its number modulo their count.
pub fn moved(random: &mut Random, number: usize) -> Case {
    let (shape, op) = (small_shape(random), MOVES[number % MOVES.len()]);
    let (rank, blocks) = (shape.len(), sides(random, shape.len()));
    let case = with_codes(random, Case::new(&format!("quantized_{op}")), "input", &shape, &blocks);
    let axis = random.size(0..=rank - 1);
    match op {
        "reshape" => {
            let (mut left, mut new) = (shape.iter().product::<usize>(), Vec::new());
            for _ in 0..random.size(0..=3) {
                new.push(
                    random.pick(
                        &(1..=left).filter(|&len| left.is_multiple_of(len)).collect::<Vec<_>>(),
                    ),
                );
                left /= new[new.len() - 1];
            }
            new.insert(random.size(0..=new.len()), left);
            case.set("shape", new)
        }
        "expand" => {
            let leading = vec![2; random.size(0..=1)];
            let stretched =
                shape.iter().map(|&len| if len == 1 { random.size(1..=3) } else { len });
            case.set("shape", leading.into_iter().chain(stretched).collect::<Vec<_>>())
        }
        "swap_axes" => case.set("first", axis).set("second", random.size(0..=rank - 1)),
        "permute" => case.set("order", super::shuffled(random, rank)),
        "flip" => case.set("axes", (0..rank).filter(|_| random.coin()).collect::<Vec<_>>()),
        "select" => {
            let count = random.size(0..=7);
            case.set("axis", axis).with("indices", random.indices(&[count], shape[axis]))
        }
        _ => {
            let starts: Vec<_> = shape.iter().map(|&len| random.size(0..=len / 2)).collect();
            let limits: Vec<_> = shape.iter().map(|&len| len - random.size(0..=len / 3)).collect();
            let strides: Vec<_> = shape.iter().map(|_| random.pick(&[1, 1, 2, 3])).collect();
            case.set("starts", starts).set("limits", limits).set("strides", strides)
        }
    }
}

pub fn moves(random: &mut Random) -> Vec<Case> {
    (0..2 * MOVES.len()).map(|number| moved(random, number)).collect()
}

/// Slices that walk about half of their axes backwards.
pub fn signed_slices(random: &mut Random) -> Vec<Case> {
    let slice = MOVES.iter().position(|&op| op == "slice").unwrap();
    let signed = |_| {
        let case = moved(random, slice).for_op("quantized_slice_signed");
        let strides = case.option::<Vec<isize>>("strides").into_iter();
        case.set(
            "strides",
            strides.map(|stride| stride * random.pick(&[1, -1])).collect::<Vec<_>>(),
        )
    };
    (0..8).map(signed).collect()
}

/// A `quantized_matmul`. `batches` are those of the operands.
pub fn matmul(random: &mut Random, batches: [&[usize]; 2], [m, k, n]: [usize; 3]) -> Case {
    let mut case = Case::new("quantized_matmul");
    for (name, batch, matrix, summed) in
        [("lhs", batches[0], [m, k], 1), ("rhs", batches[1], [k, n], 0)]
    {
        let shape = [batch, &matrix].concat();
        let mut blocks = sides(random, shape.len());
        blocks[batch.len() + summed] =
            random.pick(&[WHOLE_AXIS, WHOLE_AXIS, k / 2 + 1, (k / 3).max(1)]);
        case = with_codes(random, case, name, &shape, &blocks);
    }
    case
}

/// A `quantized_conv`, with scales that change along any axes but the spatial ones.
pub fn conv(random: &mut Random, geometry: &Conv) -> Case {
    let mut case = geometry.case(random).for_op("quantized_conv");
    for (name, changing) in [("input", 0), ("kernel", geometry.axes.len() + 1)] {
        let shape = case.input(name).shape().to_vec();
        let mut blocks = vec![WHOLE_AXIS; shape.len()];
        blocks[changing] = random.pick(&[WHOLE_AXIS, 1, 1, 2]);
        let summed = shape.len() - 1 - usize::from(name == "kernel");
        blocks[summed] =
            random.pick(&[WHOLE_AXIS, WHOLE_AXIS, WHOLE_AXIS, shape[summed].div_ceil(2)]);
        case = with_codes(random, case, name, &shape, &blocks);
    }
    case
}

/// The same product, as exact integers.
pub fn unscaled(mut case: Case) -> Case {
    case.inputs.remove("bias");
    let op = case.op.replace("quantized", "integer");
    case.for_op(&op)
}

pub fn products(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    // A block of the contraction is 256 words: 512 or 1,024 codes.
    for sizes in [[1, 1, 1], [7, 3, 17], [5, 64, 65], [13, 513, 31], [2, 1025, 9], [6, 4100, 4]] {
        let case = matmul(random, [&[], &[]], sizes);
        cases.extend([unscaled(case.clone()), case]);
    }
    cases.push(matmul(random, [&[2, 1], &[3]], [4, 10, 6]));
    for [groups, inputs, outputs] in [[1, 3, 17], [1, 130, 5], [3, 6, 2], [19, 1, 1]] {
        let geometry = Conv {
            batch: 2,
            axes: vec![Axis::centred(4, 3, 1), Axis::centred(5, 3, 2)],
            groups,
            inputs,
            outputs,
        };
        let case = conv(random, &geometry);
        cases.extend([unscaled(case.clone()), case]);
    }
    let depthwise = drawn(random, "quantized_depthwise_conv", &[("bias", &[18])]).set("padding", 1);
    let depthwise = with_codes(random, depthwise, "input", &[2, 5, 9], &[1, WHOLE_AXIS, 4]);
    cases.push(with_codes(random, depthwise, "kernel", &[3, 9, 2], &[WHOLE_AXIS, 1, WHOLE_AXIS]));
    for (stride, outputs) in [(2, 17), (4, 2)] {
        let case = drawn(random, "quantized_conv_transpose", &[("bias", &[outputs])])
            .set("stride", stride);
        let case = with_codes(random, case, "input", &[2, 3, 4, 9], &[WHOLE_AXIS; 4]);
        cases.push(with_codes(
            random,
            case,
            "kernel",
            &[3, 2, 9, outputs],
            &[WHOLE_AXIS, WHOLE_AXIS, WHOLE_AXIS, 1],
        ));
    }
    cases
}
