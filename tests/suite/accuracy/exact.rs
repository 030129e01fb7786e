//! Operations with one right answer, against Rust's own and the `half` crate's.

use std::fmt::Debug;

use samebits::{CpuBackend, Element, IndexTensor, TensorOps, TypedTensor, bf16, f16};

use super::inputs;
use crate::table::Random;

fn vector<T: Element>(values: impl IntoIterator<Item = T>) -> TypedTensor<T> {
    let values: Vec<T> = values.into_iter().collect();
    TypedTensor::from_vec([values.len()], values).unwrap()
}

#[track_caller]
fn assert_gives<X: Copy + Debug, T: Element>(
    name: &str,
    arguments: &[X],
    found: TypedTensor<T>,
    right: impl Fn(X) -> T,
) {
    if found.same_bits(&vector(arguments.iter().map(|&x| right(x)))) {
        return;
    }
    assert_eq!(found.len(), arguments.len());
    for (&x, &found) in arguments.iter().zip(found.data()) {
        let same = TypedTensor::scalar(found).same_bits(&TypedTensor::scalar(right(x)));
        assert!(same, "{name} of {x:?} is {found:?}, not {:?}", right(x));
    }
}

/// Every `f16` and `bf16`, what lies halfway to the next, and the floats on either side of those.
fn ties() -> TypedTensor<f32> {
    let normal = (0..1 << 20).map(|bits| f32::from_bits(bits << 12));
    let subnormal = (-2048..2048).map(|halves| halves as f32 / (1 << 25) as f32);
    vector(normal.chain(subnormal).flat_map(|x| [x.next_down(), x, x.next_up()]))
}

#[test]
fn rounding_is_rust_s() {
    for x in inputs().chain([ties()]) {
        assert_gives("floor", x.data(), CpuBackend.floor(&x), f32::floor);
        assert_gives("ceil", x.data(), CpuBackend.ceil(&x), f32::ceil);
        assert_gives("round", x.data(), CpuBackend.round(&x), f32::round_ties_even);
        assert_gives(
            "sign",
            x.data(),
            CpuBackend.sign(&x),
            |x| if x == 0.0 { x } else { x.signum() },
        );
    }
}

#[test]
fn casts_from_f32_are_rust_s_and_the_half_crate_s() {
    for x in inputs().chain([ties()]) {
        assert_gives("f16", x.data(), CpuBackend.cast(&x), f16::from_f32);
        assert_gives("bf16", x.data(), CpuBackend.cast(&x), bf16::from_f32);
        assert_gives("i32", x.data(), CpuBackend.cast(&x), |x| x as i32);
        assert_gives("u8", x.data(), CpuBackend.cast(&x), |x| x as u8);
        assert_gives("bool", x.data(), CpuBackend.cast(&x), |x| x != 0.0);
    }
}

#[test]
fn every_sixteen_bit_float_widens_as_in_the_half_crate() {
    let x = vector((0..=u16::MAX).map(f16::from_bits));
    assert_gives("f32", x.data(), CpuBackend.cast(&x), f16::to_f32);
    assert_gives("bf16", x.data(), CpuBackend.cast(&x), |x| bf16::from_f32(x.to_f32()));
    let x = vector((0..=u16::MAX).map(bf16::from_bits));
    assert_gives("f32", x.data(), CpuBackend.cast(&x), bf16::to_f32);
    assert_gives("f16", x.data(), CpuBackend.cast(&x), |x| f16::from_f32(x.to_f32()));
}

/// Every pair of `edges`, and then a million pairs of whatever `draw` gives.
fn pairs<T: Copy>(edges: &[T], draw: impl Fn(&mut Random) -> T) -> Vec<[T; 2]> {
    let random = &mut Random::new(0);
    let crossed = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b]));
    crossed.chain((0..1 << 20).map(|_| [draw(random), draw(random)])).collect()
}

fn sides<T: Element>(pairs: &[[T; 2]]) -> [TypedTensor<T>; 2] {
    [0, 1].map(|side| vector(pairs.iter().map(|pair| pair[side])))
}

#[test]
fn a_float_remainder_is_rust_s() {
    let edges = [
        0.0,
        1e-45,
        3e-42,
        f32::MIN_POSITIVE,
        1.0,
        16_777_215.0,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    // Half have few bits, which makes exact multiples.
    let pairs = pairs(&[edges, edges.map(|x| -x)].concat(), |random| {
        f32::from_bits(random.bits() as u32 & random.pick(&[u32::MAX, u32::MAX << 19]))
    });
    let [a, b] = sides(&pairs);
    assert_gives("remainder", &pairs, CpuBackend.remainder(&a, &b).unwrap(), |[a, b]| a % b);
}

#[test]
fn integer_quotients_and_remainders_are_rust_s() {
    let edges = [i32::MIN, i32::MIN + 1, -3, -1, 0, 1, 2, 3, (1 << 24) + 1, i32::MAX - 1, i32::MAX];
    let mut pairs = pairs(&edges, |random| random.bits() as i32 >> random.size(0..=31));
    pairs.retain(|pair| pair[1] != 0);
    // An estimate of the quotient is most easily off beside a multiple of the divisor.
    let multiples = pairs.iter().map(|&[a, b]| [a.wrapping_div(b).wrapping_mul(b), b]);
    let beside: Vec<_> = multiples.flat_map(|[a, b]| [[a, b], [a.wrapping_sub(1), b]]).collect();
    pairs.extend(beside);
    let [a, b]: [IndexTensor; 2] = sides(&pairs);
    assert_gives("int_div", &pairs, CpuBackend.int_div(&a, &b).unwrap(), |[a, b]| {
        a.wrapping_div(b)
    });
    assert_gives("remainder", &pairs, CpuBackend.remainder(&a, &b).unwrap(), |[a, b]| {
        a.wrapping_rem(b)
    });
}

#[test]
fn powers_of_zeros_ones_and_infinities_are_c_s() {
    let signed = |values: &[f32]| values.iter().flat_map(|&x| [x, -x]).collect::<Vec<_>>();
    let special = signed(&[0.0, f32::INFINITY, f32::NAN]);
    let plain = signed(&[1e-40, 0.5, 1.0, 2.0, 3.0, 16_777_215.0, 1e30]);
    let all = [&special[..], &plain].concat();
    let mut pairs: Vec<_> = all.iter().flat_map(|&x| all.iter().map(move |&y| [x, y])).collect();
    pairs.retain(|&[x, y]| x.abs() == 1.0 || !plain.contains(&x) || !plain.contains(&y));
    let [x, y] = sides(&pairs);
    assert_gives("pow", &pairs, CpuBackend.pow(&x, &y).unwrap(), |[x, y]| libm::powf(x, y));
}
