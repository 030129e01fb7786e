//! Generated cases, at sizes around every edge in the kernels.
//!
//! They have no stored outputs: backends are compared with the scalar reference. Each family has
//! its own seed, so that changing one leaves the others as they were.

mod algebra;
pub mod contractions;
mod frames;
mod gathers;
mod indexing;
pub mod losses;
mod maps;
mod narrow;
mod pictures;
pub mod quantized;
mod rearranging;
mod reductions;
mod rows;
pub mod shortcuts;
pub mod spatial;
mod training;
mod wide;
pub mod windows;

use std::sync::LazyLock;

use samebits::{IndexTensor, Tensor, TypedTensor, bf16, f16};

use crate::compare::on_cpu;
use crate::table::{Case, Random, Value};

type Family = fn(&mut Random) -> Vec<Case>;

const FAMILIES: &[Family] = &[
    maps::unary,
    maps::binary,
    maps::moves,
    rows::sums,
    rows::softmaxes_and_norms,
    contractions::matmuls,
    contractions::attentions,
    windows::convs,
    windows::core_convs,
    windows::pools,
    pictures::pictures,
    spatial::cases,
    maps::training,
    rows::softmaxes_on_any_axis,
    rows::norms_with_gradients,
    contractions::batched_matmuls,
    contractions::heads,
    indexing::embeddings,
    indexing::structure,
    losses::pointwise,
    losses::ctcs,
    narrow::convs,
    narrow::copies,
    algebra::elementwise,
    algebra::casts,
    reductions::folds,
    reductions::extremes,
    reductions::running_sums,
    rearranging::moves,
    rearranging::pads,
    gathers::rows,
    gathers::windows,
    contractions::general_dots,
    quantized::conversions,
    quantized::moves,
    quantized::products,
    shortcuts::winograd,
    shortcuts::sliding,
    wide::retyped,
    wide::functions,
    wide::contractions,
    wide::transforms,
    spatial::pools_from_indices,
    contractions::heads_from_output,
    losses::dynamic_ctcs,
    quantized::halves,
    quantized::signed_slices,
    training::cases,
    frames::resampled,
    frames::suppressed,
];

/// Cases with finite inputs of moderate size.
pub fn ordinary() -> Vec<Case> {
    static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
        let cases =
            FAMILIES.iter().zip(0..).flat_map(|(family, seed)| family(&mut Random::new(seed)));
        let numbered = |(index, case): (usize, Case)| Case {
            name: format!("{}/sweep_{index}", case.op),
            ..case
        };
        cases.enumerate().map(numbered).collect()
    });
    CASES.clone()
}

/// Cases with NaNs, infinities, both zeros, ties and large values, but no subnormal input.
pub fn special() -> Vec<Case> {
    const VALUES: &[f32] = &[f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 3e30, -3e30];
    // One NaN soon covers a contraction's whole output, so most inputs get few or none.
    let mut cases = variants("special", |random, values| {
        for _ in 0..random.pick(&[0, 1, 2, values.len() / 3]).min(values.len()) {
            values[random.size(0..=values.len() - 1)] = random.pick(VALUES);
        }
    });
    cases.extend(variants("zeros", |random, values| {
        let choices = random.pick(&[&[-0.0][..], &[0.0, -0.0], &[0.0, -0.0, 1.0, -1.0]]);
        values.fill_with(|| random.pick(choices));
    }));
    cases
}

/// Cases with subnormal inputs or intermediates, which a GPU in native mode may flush to zero.
pub fn subnormal() -> Vec<Case> {
    let mut cases = variants("subnormal", |random, values| {
        let scale = random.pick(&[1.0, 1e-20, f32::MIN_POSITIVE]);
        values.iter_mut().for_each(|value| *value *= scale);
    });
    let any_bits = [maps::any_bits, algebra::any_bits]
        .into_iter()
        .flat_map(|family| family(&mut Random::new(0)));
    cases.extend(
        any_bits.map(|case| Case { name: format!("{}/any_bits_subnormal", case.op), ..case }),
    );
    cases
}

/// Some of the smaller ordinary cases of each operation, with their values changed.
fn variants(label: &str, change: impl Fn(&mut Random, &mut [f32])) -> Vec<Case> {
    const MOST_BYTES: usize = 32 << 10;
    let mut random = Random::new(0);
    let has_pixels =
        |case: &Case| ["pixels", "bytes"].iter().any(|&name| case.inputs.contains_key(name));
    let mut cases = ordinary();
    cases.retain(|case| {
        let bytes: usize = case.inputs.values().map(|input| input.bytes().len()).sum();
        bytes <= MOST_BYTES && !has_pixels(case) && random.coin()
    });
    for case in &mut cases {
        case.name = format!("{}_{label}", case.name);
        for (name, input) in &mut case.inputs {
            if let Value::Float(tensor) = input
                && !["indices", "boxes", "finite", "scales"].iter().any(|kept| name.ends_with(kept))
            {
                change(&mut random, tensor.data_mut());
            }
            let doubles: &mut [f64] = match input {
                Value::F64(tensor) => tensor.data_mut(),
                Value::C128(tensor) => bytemuck::cast_slice_mut(tensor.data_mut()),
                _ => continue,
            };
            // An f64 takes the change that its nearest f32 gets.
            let mut singles: Vec<f32> = doubles.iter().map(|&value| value as f32).collect();
            change(&mut random, &mut singles);
            for (double, single) in doubles.iter_mut().zip(singles) {
                if (*double as f32).to_bits() != single.to_bits() {
                    *double = single.into();
                }
            }
        }
    }
    cases
}

/// Each edge, and the sizes next to it.
fn around(edges: &[usize]) -> Vec<usize> {
    edges.iter().flat_map(|edge| [edge - 1, *edge, edge + 1]).collect()
}

/// Around the vector widths and the panels of a register tile.
fn channel_counts() -> Vec<usize> {
    around(&[2, 4, 8, 16, 32, 48, 64])
}

/// A case whose inputs lie between -1 and 1.
pub fn drawn(random: &mut Random, op: &str, shapes: &[(&str, &[usize])]) -> Case {
    shapes.iter().fold(Case::new(op), |case, (name, shape)| case.with(name, random.tensor(shape)))
}

/// The element types that have arithmetic.
const NUMBERS: [&str; 2] = ["f32", "i32"];
/// An element type of each width.
const WIDTHS: [&str; 3] = ["f32", "f16", "u8"];

/// Values of the named element type. Integers span their whole range.
fn of_type(random: &mut Random, kind: &str, shape: &[usize]) -> Value {
    let floats = random.uniform(shape, -300.0..300.0);
    let each = floats.data().iter().copied();
    match kind {
        "f32" => floats.into(),
        "f16" => TypedTensor::from_vec(shape, each.map(f16::from_f32).collect()).unwrap().into(),
        "bf16" => TypedTensor::from_vec(shape, each.map(bf16::from_f32).collect()).unwrap().into(),
        "i32" => integers(random, shape).into(),
        "u8" => random.bytes(shape).into(),
        "bool" => random.mask(shape).into(),
        _ => panic!("no element type is named {kind}"),
    }
}

/// Odd numbers of every magnitude: none is a bad divisor, and no product of them wraps to zero.
fn integers(random: &mut Random, shape: &[usize]) -> IndexTensor {
    let draw = |_| (random.bits() as i32 >> random.size(0..=31)) | 1;
    IndexTensor::from_vec(shape, (0..shape.iter().product()).map(draw).collect()).unwrap()
}

/// Floats whose long products stay normal, or else values of the named type.
fn factors(random: &mut Random, kind: &str, shape: &[usize]) -> Value {
    if kind == "f32" {
        random.uniform(shape, 0.99..1.01).into()
    } else {
        of_type(random, kind, shape)
    }
}

/// The numbers under `count`, in any order.
pub fn shuffled(random: &mut Random, count: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_cached_key(|_| random.bits());
    order
}

/// A case and its gradient, which takes the same arguments and an upstream.
pub fn with_gradient(random: &mut Random, case: Case) -> [Case; 2] {
    let upstream = random.tensor(on_cpu(&case)[0].shape());
    let backward = case.clone().for_op(&format!("{}_backward", case.op));
    [case, backward.with("upstream", upstream)]
}

/// Adds an optional input half the time.
fn maybe(random: &mut Random, case: Case, name: &str, shape: &[usize]) -> Case {
    if random.coin() { case.with(name, random.tensor(shape)) } else { case }
}

fn positive(random: &mut Random, shape: &[usize]) -> Tensor {
    random.uniform(shape, 0.1..2.0)
}

fn with_batch_norm(random: &mut Random, case: Case, channels: usize) -> Case {
    let case = case.with("variance", positive(random, &[channels])).set("epsilon", 1e-5);
    ["gamma", "beta", "mean"]
        .iter()
        .fold(case, |case, name| case.with(name, random.tensor(&[channels])))
}
