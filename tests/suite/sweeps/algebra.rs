//! Elementwise algebra on floats, integers and masks, and casts.

use super::maps::broadcastable;
use super::{NUMBERS, WIDTHS, around, of_type, positive};
use crate::table::{COMPARISONS, Case, Random};

const TYPES: [&str; 6] = ["f32", "f16", "bf16", "i32", "u8", "bool"];
const FLOAT_FUNCTIONS: [&str; 7] = ["abs", "sign", "floor", "ceil", "round", "sin", "cos"];

/// Around the vector widths, a word of bytes, and the strips that a formula is run over.
fn lengths() -> Vec<usize> {
    [around(&[1, 4, 16, 64, 1024]), vec![5003]].concat()
}

/// A case whose inputs have one type. The first has `shape`, and the others broadcast to it.
fn stretched(random: &mut Random, op: &str, kind: &str, names: &[&str], shape: &[usize]) -> Case {
    names.iter().enumerate().fold(Case::new(op), |case, (index, name)| {
        let shape = if index == 0 { shape.to_vec() } else { broadcastable(random, shape) };
        case.with(name, of_type(random, kind, &shape))
    })
}

pub fn elementwise(random: &mut Random) -> Vec<Case> {
    let (one, two) = (&["input"][..], &["lhs", "rhs"][..]);
    let mut calls = vec![("int_neg", "i32", one), ("logical_not", "bool", one)];
    calls.extend(FLOAT_FUNCTIONS.map(|op| (op, "f32", one)));
    calls.extend(["abs", "sign", "conj"].map(|op| (op, "i32", one)));
    calls.extend(["int_add", "int_sub", "int_mul", "int_div"].map(|op| (op, "i32", two)));
    calls.extend(["logical_and", "logical_or"].map(|op| (op, "bool", two)));
    for kind in NUMBERS {
        calls.extend(["remainder", "maximum", "minimum"].map(|op| (op, kind, two)));
        calls.push(("clamp", kind, &["input", "min", "max"]));
    }
    let mut cases = Vec::new();
    for length in lengths() {
        let shape = &[random.size(1..=3), length];
        cases.extend(
            calls.iter().map(|(op, kind, names)| stretched(random, op, kind, names, shape)),
        );
        cases.push(Case::new("rsqrt").with("input", positive(random, shape)));
        let power = Case::new("pow").with("lhs", positive(random, shape));
        cases.push(power.with("rhs", random.uniform(&[length], -20.0..20.0)));
        for kind in NUMBERS {
            let comparison = random.pick(COMPARISONS).0;
            cases
                .push(stretched(random, "compare", kind, two, shape).set("comparison", comparison));
        }
        for kind in WIDTHS {
            let select = stretched(random, "select", kind, &["on_true", "on_false"], shape);
            cases.push(select.with("condition", random.mask(&[length])));
        }
    }
    cases
}

pub fn casts(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for (from, to) in TYPES.into_iter().flat_map(|from| TYPES.map(|to| (from, to))) {
        for length in [1, 2, 3, 16, 65, 1023, 2050] {
            cases.push(
                Case::new("cast").with("input", of_type(random, from, &[length])).set("to", to),
            );
        }
    }
    cases
}

/// Inputs of every magnitude, NaNs and subnormals included.
pub fn any_bits(random: &mut Random) -> Vec<Case> {
    let mut bits = || random.tensor_of(&[4099], |random| f32::from_bits(random.bits() as u32));
    let functions = FLOAT_FUNCTIONS.into_iter().chain(["rsqrt"]).map(Case::new);
    let casts = TYPES.map(|to| Case::new("cast").set("to", to));
    let mut cases: Vec<_> = functions.chain(casts).map(|case| case.with("input", bits())).collect();
    cases.extend(
        ["pow", "remainder", "maximum", "minimum"]
            .map(|op| Case::new(op).with("lhs", bits()).with("rhs", bits())),
    );
    cases
}
