//! 64-bit and complex elements, against Rust's own arithmetic and mpmath.

mod errors;
mod fourier;
mod pipelines;

use std::env;
use std::path::PathBuf;

use samebits::{
    BinaryOp, Complex, CpuBackend, DotDimensions, Element, SafetensorsReader, TensorOps,
    TypedTensor,
};

use crate::compare::{check_each, same_bits_everywhere};
use crate::table::{Case, Random, UNARY, Value};

fn vector<T: Element>(values: impl IntoIterator<Item = T>) -> TypedTensor<T> {
    let values: Vec<T> = values.into_iter().collect();
    TypedTensor::from_vec([values.len()], values).unwrap()
}

/// Bits with long runs of ones and zeros, which is where carries and ties go wrong.
fn patterned(random: &mut Random) -> u64 {
    let run = |random: &mut Random| u64::MAX >> random.size(0..=63);
    match random.size(0..=3) {
        0 => random.bits(),
        1 => run(random) ^ run(random),
        2 => !(run(random) ^ run(random) ^ run(random)),
        _ => random.bits() & !run(random) | (random.bits() & 1),
    }
}

/// Floats whose exponents lie near one another, near an end of the range, or anywhere.
fn float(random: &mut Random) -> f64 {
    let fields = random.pick(&[1020..=1026, 960..=1090, 0..=2, 2044..=2047, 0..=2047, 480..=540]);
    let sign_and_mantissa = (random.bits() & 1 << 63) | patterned(random) >> 12;
    let drawn = f64::from_bits(sign_and_mantissa | (random.size(fields) as u64) << 52);
    if random.size(0..=60) == 0 {
        random.pick(&[0.0, -0.0, f64::INFINITY, -f64::INFINITY])
    } else {
        drawn
    }
}

const SAMPLES: usize = 1 << 16;

fn on<T: Element>(op: &str, inputs: &[(&str, &[T])]) -> Case
where
    Value: From<TypedTensor<T>>,
{
    let add =
        |case: Case, (name, values): &(&str, &[T])| case.with(name, vector(values.iter().copied()));
    inputs.iter().fold(Case::new(op), add)
}

#[test]
fn f64_arithmetic_has_the_bits_of_rust_s() {
    let mut random = Random::new(0);
    let [a, b] = &[(); 2].map(|()| (0..SAMPLES).map(|_| float(&mut random)).collect::<Vec<_>>());
    let unary = |name: &str, exact: fn(f64) -> f64| {
        (
            on("unary", &[("input", a)]).set("function", name),
            vector(a.iter().map(|&x| exact(x))).into(),
        )
    };
    let binary = |op: &str, name: &str, exact: fn(f64, f64) -> f64| {
        let expected = vector(a.iter().zip(b).map(|(&a, &b)| exact(a, b)));
        (on(op, &[("lhs", a), ("rhs", b)]).set("function", name), expected.into())
    };
    let cast = |to: &str| on("cast", &[("input", a)]).set("to", to);
    let less = on("compare", &[("lhs", a), ("rhs", b)]).set("comparison", "less");
    let cases: [(Case, Value); _] = [
        unary("sqrt", f64::sqrt),
        unary("floor", f64::floor),
        unary("round", f64::round_ties_even),
        binary("binary", "add", |a, b| a + b),
        binary("binary", "mul", |a, b| a * b),
        binary("binary", "div", |a, b| a / b),
        binary("remainder", "", |a, b| a % b),
        (less, vector(a.iter().zip(b).map(|(a, b)| a < b)).into()),
        (cast("f32"), vector(a.iter().map(|&x| x as f32)).into()),
        (cast("i64"), vector(a.iter().map(|&x| x as i64)).into()),
        (cast("i32"), vector(a.iter().map(|&x| x as i32)).into()),
    ];
    check_each(cases, |(case, expected)| {
        same_bits_everywhere(case, std::slice::from_ref(expected))
    });
}

/// A root or a quotient that is nearly halfway between two floats shows a refinement that stops early.
#[test]
fn f64_roots_and_quotients_near_a_tie_are_correctly_rounded() {
    let near = |x: f64| {
        (0..512).flat_map(move |step| [x.to_bits() + step, x.to_bits() - step]).map(f64::from_bits)
    };
    let values: &Vec<f64> = &[1.0, 2.0, 4.0, 2.25].into_iter().flat_map(near).collect();
    let roots = on("unary", &[("input", values)]).set("function", "sqrt");
    same_bits_everywhere(&roots, &[vector(values.iter().map(|x| x.sqrt())).into()]).unwrap();
    for top in [1.0, 1.0_f64.next_up(), 2.0_f64.next_down(), 1.5] {
        let quotients = on("binary", &[("lhs", &[top]), ("rhs", values)]).set("function", "div");
        same_bits_everywhere(&quotients, &[vector(values.iter().map(|x| top / x)).into()]).unwrap();
    }
}

/// A sum of two products is `fma(a, b, c × 1)`. Half of the addends nearly cancel the product.
#[test]
fn the_f64_multiply_add_rounds_once() {
    let mut random = Random::new(1);
    let triples: Vec<[f64; 3]> = (0..4096)
        .map(|_| {
            let [a, b, c] = [(); 3].map(|()| float(&mut random));
            let opposed =
                f64::from_bits((-a * b).to_bits() ^ (random.bits() >> random.size(12..=63)));
            [a, b, if random.coin() { c } else { opposed }]
        })
        .collect();
    let rows = |row: fn(&[f64; 3]) -> [f64; 2]| {
        vector(triples.iter().flat_map(row)).reshape([triples.len(), 2]).unwrap()
    };
    let case = Case::new("dot")
        .with("lhs", rows(|&[a, _, c]| [c, a]))
        .with("rhs", rows(|&[_, b, _]| [1.0, b]))
        .set("batch", serde_json::json!([[0, 0]]))
        .set("contracting", serde_json::json!([[1, 1]]));
    let expected = vector(triples.iter().map(|&[a, b, c]| libm::fma(a, b, c + 0.0)));
    same_bits_everywhere(&case, &[expected.into()]).unwrap();
}

#[test]
fn i64_arithmetic_has_the_bits_of_rust_s() {
    let mut random = Random::new(2);
    let mut draw = || match patterned(&mut random).cast_signed()
        >> (random.size(0..=1) * random.size(0..=63))
    {
        0 => i64::MIN,
        value => value,
    };
    let [a, b] = &[(); 2].map(|()| (0..SAMPLES).map(|_| draw()).collect::<Vec<_>>());
    let binary = |op: &str, name: &str, exact: fn(i64, i64) -> i64| {
        let expected = vector(a.iter().zip(b).map(|(&a, &b)| exact(a, b)));
        (on(op, &[("lhs", a), ("rhs", b)]).set("function", name), expected.into())
    };
    let cast = |to: &str| on("cast", &[("input", a)]).set("to", to);
    let cases: [(Case, Value); _] = [
        binary("binary", "sub", i64::wrapping_sub),
        binary("binary", "mul", i64::wrapping_mul),
        binary("binary", "div", i64::wrapping_div),
        binary("remainder", "", i64::wrapping_rem),
        binary("maximum", "", i64::max),
        (cast("f32"), vector(a.iter().map(|&x| x as f32)).into()),
        (cast("f64"), vector(a.iter().map(|&x| x as f64)).into()),
    ];
    check_each(cases, |(case, expected)| {
        same_bits_everywhere(case, std::slice::from_ref(expected))
    });
}

/// `SAMEBITS_F64_SAMPLES` may name a larger file from `tests/fixtures/f64_functions.py`.
#[test]
fn f64_functions_keep_their_bounds_against_mpmath() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/f64_functions.safetensors");
    let path = env::var_os("SAMEBITS_F64_SAMPLES").map_or(fixture.into(), PathBuf::from);
    let file = SafetensorsReader::open(path).unwrap();
    for name in ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "rsqrt", "pow"] {
        let table: TypedTensor<f64> = file.read(name).unwrap();
        let rows: Vec<_> = table.data().chunks(table.shape()[1]).collect();
        let [arguments @ .., nearest, rest] = &rows[..] else { panic!("{name} has too few rows") };
        let argument = |index: usize| vector(arguments[index].iter().copied());
        let (found, bound) = match UNARY.into_iter().find(|function| function.name() == name) {
            Some(function) => (CpuBackend.unary(function, &argument(0)), 2.0),
            None => (CpuBackend.binary(BinaryOp::Pow, &argument(0), &argument(1)), 4.0),
        };
        let mut worst = 0.0_f64;
        for (at, found) in found.unwrap().into_vec().into_iter().enumerate() {
            let ulp = nearest[at].abs().next_up() - nearest[at].abs();
            let error = ((found - nearest[at]) / ulp - rest[at]).abs();
            assert!(error <= bound, "{name}({:e}) is {found:e}: off by {error}", arguments[0][at]);
            worst = worst.max(error);
        }
        println!("{name}: {worst:.2} ULP");
    }
}

#[test]
fn a_complex_product_commutes_and_a_squared_magnitude_is_real() {
    let mut random = Random::new(3);
    let parts = random.tensor(&[4, 100]);
    let [a, b] = [0, 200].map(|start| {
        vector(parts.data()[start..][..200].chunks(2).map(|z| Complex::new(z[0], z[1])))
    });
    let product = |a, b| CpuBackend.binary(BinaryOp::Mul, a, b).unwrap();
    assert!(product(&a, &b).same_bits(&product(&b, &a)));
    let conjugate = CpuBackend.conj(&a);
    assert!(product(&a, &conjugate).data().iter().all(|z| z.im == 0.0));
    let inner = DotDimensions::new().contracting(0, 0);
    assert_eq!(
        CpuBackend.dot_general_with_conj(&a, &a, &inner, true, false).unwrap().data()[0].im,
        0.0
    );
}

#[test]
fn wide_results_come_back_as_vectors() {
    // Large enough for the pool, whose buffers may have room for an odd number of words.
    for len in [3, 4097, 4096] {
        let ones = TypedTensor::<f32>::ones([2 * len + 1]).unwrap();
        CpuBackend.recycle(ones);
        let whole = vector(0..len as i64);
        assert!(
            CpuBackend.cast::<_, f64>(&whole).into_vec().into_iter().eq((0..len).map(|x| x as f64))
        );
        let complex = CpuBackend.cast::<_, Complex<f32>>(&whole).into_vec();
        assert!(complex.into_iter().eq((0..len).map(|x| Complex::new(x as f32, 0.0))));
    }
}
