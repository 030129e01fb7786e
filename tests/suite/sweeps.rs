//! Generated cases, at sizes around every edge in the kernels.
//!
//! They have no stored outputs: backends are compared with the scalar reference. Each family has
//! its own seed, so that changing one leaves the others as they were.

pub mod contractions;
mod indexing;
mod losses;
mod maps;
mod narrow;
mod pictures;
mod rows;
pub mod spatial;
pub mod windows;

use std::sync::LazyLock;

use samebits::Tensor;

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
    let any_bits = maps::any_bits(&mut Random::new(0)).into_iter();
    cases.extend(
        any_bits.map(|case| Case { name: format!("{}/any_bits_subnormal", case.op), ..case }),
    );
    cases
}

/// Some of the smaller ordinary cases of each operation, with their values changed.
fn variants(label: &str, change: impl Fn(&mut Random, &mut [f32])) -> Vec<Case> {
    const MOST_BYTES: usize = 32 << 10;
    let mut random = Random::new(0);
    let mut cases = ordinary();
    cases.retain(|case| {
        let bytes: usize = case.inputs.values().map(|input| input.bytes().len()).sum();
        bytes <= MOST_BYTES && !case.inputs.contains_key("pixels") && random.coin()
    });
    for case in &mut cases {
        case.name = format!("{}_{label}", case.name);
        for (name, input) in &mut case.inputs {
            if let Value::Float(tensor) = input
                && !["indices", "boxes"].contains(&name.as_str())
            {
                change(&mut random, tensor.data_mut());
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
