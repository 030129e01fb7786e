//! 64-bit and complex elements.

use samebits::{Complex, Element, TypedTensor};

use super::{algebra, around, contractions, gathers, indexing, of_type, rearranging, reductions};
use crate::table::{BINARY, Case, Random, UNARY, Value};

const TYPES: [&str; 4] = ["f64", "i64", "c64", "c128"];
const OPERANDS: [&str; 10] =
    ["input", "operand", "update", "updates", "on_true", "on_false", "lhs", "rhs", "min", "max"];

fn tensor<T: Element>(shape: &[usize], values: impl Iterator<Item = T>) -> TypedTensor<T> {
    TypedTensor::from_vec(shape, values.collect()).unwrap()
}

/// Values of the same size as these, in a wide type. Some that were equal now differ in their low word.
fn as_type(random: &mut Random, kind: &str, value: &Value) -> Value {
    let shape = value.shape();
    let mut nudged = |x: f64| {
        if random.coin() { x } else { f64::from_bits(x.to_bits() | (random.bits() >> 36)) }
    };
    let numbers = value.numbers().into_iter().map(|x| if x == 0.0 { x } else { nudged(x) });
    match kind {
        "f64" => tensor(shape, numbers).into(),
        // They are odd, so none is a bad divisor and no product wraps to zero.
        "i64" => tensor(shape, numbers.map(|x| (x * 4.1e9) as i64 | 1)).into(),
        "c64" => {
            tensor(shape, numbers.map(|x| Complex::new(x as f32 * 0.6, x as f32 * -0.8))).into()
        }
        _ => tensor(shape, numbers.map(|x| Complex::new(x * 0.6, x * -0.8))).into(),
    }
}

fn drawn(random: &mut Random, kind: &str, shape: &[usize]) -> Value {
    let parts = random.uniform(&[shape, &[2]].concat(), -3.0..3.0);
    let pairs = parts.data().chunks(2).map(|pair| Complex::new(pair[0], pair[1]));
    match kind {
        "f32" => tensor(shape, pairs.map(|z| z.re)).into(),
        "c64" => tensor(shape, pairs).into(),
        "c128" => {
            tensor(shape, pairs.map(|z| Complex::new(f64::from(z.re), f64::from(z.im)) / 1.1))
                .into()
        }
        _ => as_type(random, kind, &tensor(shape, pairs.map(|z| z.re)).into()),
    }
}

/// The types that a case's operation takes.
fn types_for(case: &Case) -> &'static [&'static str] {
    let option = |name| case.optional::<String>(name).unwrap_or_default();
    match case.op.as_str() {
        "abs" | "remainder" | "maximum" | "minimum" | "clamp" | "reduce_max" | "reduce_min"
        | "argmax" | "argmin" | "top_k" => &TYPES[..2],
        "scatter" if option("mode").starts_with("m") && option("mode") != "multiply" => &TYPES[..2],
        "compare" if !option("comparison").ends_with("t_equal") => &TYPES[..2],
        "reduce_mean" => &["f64", "c64", "c128"],
        "floor" | "ceil" | "round" | "sin" | "cos" | "rsqrt" | "pow" => &[],
        op if op.starts_with("int_") || op.starts_with("logical_") => &[],
        _ => &TYPES,
    }
}

/// Half of the generic operations' own cases, each in one of the wide types.
pub fn retyped(random: &mut Random) -> Vec<Case> {
    let families = [
        algebra::elementwise,
        reductions::folds,
        reductions::extremes,
        reductions::running_sums,
        rearranging::moves,
        rearranging::pads,
        gathers::rows,
        gathers::windows,
        indexing::structure,
        contractions::general_dots,
    ];
    let mut cases: Vec<Case> = families.iter().flat_map(|family| family(random)).collect();
    cases.retain(|case| !types_for(case).is_empty() && random.coin());
    for case in &mut cases {
        let kind = random.pick(types_for(case));
        // Whole numbers would overflow a long product of floats.
        let is_integer = matches!(case.inputs.get("input"), Some(Value::Index(_)));
        let kind = if is_integer && case.op == "reduce_prod" { "i64" } else { kind };
        for (name, input) in &mut case.inputs {
            if OPERANDS.contains(&name.as_str()) || case.op == "concatenate" {
                *input = as_type(random, kind, input);
            }
        }
        case.op = case.op.replace("reduce_mean", "mean").replace("dot_general", "dot");
    }
    cases
}

pub fn functions(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for len in [1, 7, 33, 1025, 4099] {
        let mut on = |op: &str, kind: &str, names: &[&str]| {
            names
                .iter()
                .fold(Case::new(op), |case, name| case.with(name, drawn(random, kind, &[len])))
        };
        for (kind, unary, binary) in [("f64", 0..13, 5), ("i64", 0..4, 4), ("c128", 4..13, 5)] {
            for function in &UNARY[unary] {
                cases.push(on("unary", kind, &["input"]).set("function", function.name()));
            }
            for function in &BINARY[..binary] {
                cases.push(on("binary", kind, &["lhs", "rhs"]).set("function", function.name()));
            }
        }
        for function in &BINARY[5..] {
            cases.push(on("binary", "i64", &["lhs", "rhs"]).set("function", function.name()));
        }
        cases
            .extend(["f32", "f64"].map(|kind| on("mul_add", kind, &["input", "factor", "addend"])));
        cases.push(on("substitute", "f32", &["input"]).set("old", 0.0).set("new", 2.0));
        for kind in ["c64", "c128"] {
            cases.extend(["real", "imag", "complex_abs"].map(|op| on(op, kind, &["input"])));
        }
        cases.extend(["f32", "f64"].map(|kind| on("complex", kind, &["lhs", "rhs"])));
        for wide in TYPES {
            for other in ["f32", "f16", "i32", "u8", "bool"] {
                let narrow = of_type(random, other, &[len]);
                cases.push(Case::new("cast").with("input", narrow).set("to", wide));
                cases.push(
                    Case::new("cast").with("input", drawn(random, wide, &[len])).set("to", other),
                );
            }
        }
    }
    cases
}

/// Around the microkernel's tile, a GPU's tile and a K block, with each operand either way round.
pub fn contractions(random: &mut Random) -> Vec<Case> {
    let sizes = |random: &mut Random| {
        [around(&[2, 6, 12, 16]), around(&[2, 16, 256, 512]), around(&[2, 4, 8, 24, 32, 128])]
            .map(|sizes| random.pick(&sizes))
    };
    let mut all: Vec<_> = (0..48).map(|_| sizes(random)).collect();
    all.extend([[2, 16_400, 1], [100, 20, 3]]);
    let case = |[m, k, n]: [usize; 3]| {
        let kind = random.pick(&TYPES);
        let [left, right] = [random.size(0..=1), random.size(0..=1)];
        Case::new("dot_general_with_conj")
            .with("lhs", drawn(random, kind, &[[k, m], [m, k]][left]))
            .with("rhs", drawn(random, kind, &[[k, n], [n, k]][right]))
            .set("batch", serde_json::json!([]))
            .set("contracting", serde_json::json!([[left, right]]))
            .set("conj_lhs", random.coin())
            .set("conj_rhs", random.coin())
    };
    all.into_iter().map(case).collect()
}

/// Every radix and algorithm, along rows and along columns, around the vector widths.
pub fn transforms(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for len in [1, 2, 3, 4, 5, 7, 8, 13, 15, 16, 30, 33, 49, 64, 224, 4096, 4200] {
        for op in ["fft", "ifft", "rfft", "irfft"] {
            let counts = if len > 1000 { vec![1, 2] } else { around(&[2, 8, 16]) };
            let count = random.pick(&counts);
            let entries = if op == "irfft" { len / 2 + 1 } else { len };
            let shape = random.pick(&[[count, entries, 1], [2, entries, count]]);
            let kind = random.pick(if op == "rfft" { &["f32", "f64"] } else { &["c64", "c128"] });
            let case = Case::new(op)
                .with("input", drawn(random, kind, &shape))
                .set("axis", 1)
                .set("len", len);
            cases.push(case.set("norm", random.pick(&["backward", "forward", "ortho"])));
        }
    }
    cases
}
