//! The prelude against the CPU. `SAMEBITS_EXHAUSTIVE=1` tries every input of the nine basic
//! functions, and 2³⁰ random divisions.

use rayon::prelude::*;
use samebits::{
    Backend, BatchNorm2dParams, Comparison, GpuMode, Tensor, TensorOps, ThreadedCpuBackend,
};

use super::{backends, exhaustive};
use crate::accuracy::{self, FUNCTIONS};
use crate::table::Random;

/// Runs `function` everywhere, and returns how many results each GPU was let off: in native mode,
/// those with a subnormal input or result, unless `flush_free`.
fn compare(
    name: &str,
    inputs: &[&Tensor],
    flush_free: bool,
    function: impl Fn(&dyn Backend) -> Tensor,
) -> usize {
    static CPU: std::sync::LazyLock<ThreadedCpuBackend> = std::sync::LazyLock::new(|| {
        ThreadedCpuBackend::new(std::thread::available_parallelism().unwrap()).unwrap()
    });
    let expected = function(&*CPU);
    let mut excused = 0;
    for gpu in backends().iter().take(if exhaustive() { 1 } else { 2 }) {
        let found = function(gpu);
        let pairs = expected.data().par_iter().zip(found.data()).enumerate();
        let differing =
            pairs.filter(|(_, (a, b))| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan()));
        excused += differing
            .inspect(|&(index, (expected, found))| {
                let operands = || inputs.iter().map(|input| input.data()[index]);
                let subnormal =
                    operands().chain([*expected]).any(|x| x != 0.0 && x.abs() <= f32::MIN_POSITIVE);
                assert!(
                    subnormal && !flush_free && gpu.mode() == GpuMode::Native,
                    "{} {name}{:?} is {found:e}, not {expected:e}",
                    gpu.mode(),
                    operands().collect::<Vec<_>>(),
                );
            })
            .count();
    }
    excused
}

#[test]
fn functions_have_the_cpu_s_bits() {
    for function in FUNCTIONS {
        let flush_free =
            ["sqrt", "exp", "log", "tanh_act", "sigmoid", "erf", "sin", "cos", "rsqrt"]
                .contains(&function.name);
        if exhaustive() && !flush_free {
            continue;
        }
        // Emulation on a software adapter is too slow for the whole sample.
        let thinned = |x: Tensor| match exhaustive() {
            true => x,
            false => Tensor::from_vec(
                [x.len().div_ceil(32)],
                x.data().iter().copied().step_by(32).collect(),
            )
            .unwrap(),
        };
        let (mut tried, mut excused) = (0, 0);
        for x in accuracy::inputs().map(thinned) {
            excused +=
                compare(function.name, &[&x], flush_free, |backend| (function.ours)(backend, &x));
            tried += x.len();
        }
        println!("{}: {tried} inputs, {excused} differ for being subnormal", function.name);
    }
}

/// Any bits half the time; otherwise a moderate size, and often few mantissa bits, which makes ties.
fn floats(random: &mut Random, len: usize) -> Tensor {
    random.tensor_of(&[1, 1, 1, len], |random| {
        let (bits, choice) = (random.bits() as u32, random.bits() as u32);
        let moderate = bits & 0x807f_ffff | (97 + (choice >> 8) % 60) << 23;
        f32::from_bits(match choice % 8 {
            0..4 => bits,
            4 | 5 => moderate,
            6 => moderate & u32::MAX << ((choice >> 16) % 24),
            _ => moderate | !(u32::MAX << ((choice >> 16) % 24)),
        })
    })
}

#[test]
fn division_is_correctly_rounded() {
    let divide = |a: &Tensor, b: &Tensor| {
        compare("div", &[a, b], true, |backend| backend.div(a, b).unwrap())
    };
    let (rounds, len) = if exhaustive() { (256, 1 << 22) } else { (1, 1 << 18) };
    (0..rounds).into_par_iter().for_each(|seed| {
        let random = &mut Random::new(seed);
        divide(&floats(random, len), &floats(random, len));
    });

    // The hard cases: quotients as near as can be to the midpoint of two floats. For an odd divisor
    // b, the midpoint m × 2⁻²⁵ with m × b ≡ ±1 (mod 2²⁵) is such a one.
    let divisors = ((1_u64 << 23) + 1..1 << 24)
        .step_by(if exhaustive() { 2 } else { 254 })
        .chain([(1 << 24) - 1]);
    let hard = divisors.flat_map(|b| {
        let inverse = (0..5).fold(b, |x, _| x.wrapping_mul(2_u64.wrapping_sub(b.wrapping_mul(x))))
            % (1 << 25);
        [inverse, (1 << 25) - inverse].map(|m| (((m * b + (1 << 24)) >> 25) as f32, b as f32))
    });
    let (a, b): (Vec<f32>, Vec<f32>) = hard.unzip();
    let [a, b] = [a, b].map(|values| Tensor::from_vec([values.len()], values).unwrap());
    divide(&a, &b);
}

#[test]
fn powers_and_remainders_have_the_cpu_s_bits() {
    let len = if exhaustive() { 1 << 24 } else { 1 << 14 };
    let random = &mut Random::new(0);
    let [a, b] = [(); 2].map(|()| floats(random, len));
    compare("remainder", &[&a, &b], true, |backend| backend.remainder(&a, &b).unwrap());
    let b = random.uniform(a.shape(), -4.0..4.0);
    compare("pow", &[&a, &b], false, |backend| backend.pow(&a, &b).unwrap());
}

#[test]
fn comparisons_and_extremes_have_the_cpu_s_bits() {
    let edges =
        [0, 1, 0x007f_ffff, 0x0080_0000, 0x3f80_0000, 0x7f7f_ffff, 0x7f80_0000, 0x7f80_0001];
    let edges = [edges, edges.map(|bits| bits | 1 << 31)].concat();
    let [a, b] = [1, 16].map(|run| {
        let values = (0..256).map(|index| f32::from_bits(edges[index / run % 16]));
        Tensor::from_vec([256], values.collect()).unwrap()
    });
    compare("maximum", &[&a, &b], true, |backend| backend.maximum(&a, &b).unwrap());
    compare("minimum", &[&a, &b], true, |backend| backend.minimum(&a, &b).unwrap());
    for relation in [Comparison::Less, Comparison::LessEqual, Comparison::Equal] {
        compare(&format!("{relation:?}"), &[&a, &b], true, |backend| {
            let holds = backend.compare(&a, &b, relation).unwrap();
            backend.select(&holds, &Tensor::scalar(1.0), &Tensor::scalar(0.0)).unwrap()
        });
    }
}

#[test]
fn sums_products_and_fused_steps_are_correctly_rounded() {
    const LEN: usize = 1 << 18;
    let random = &mut Random::new(0);
    let [a, b, c] = [(); 3].map(|()| floats(random, LEN));
    compare("add", &[&a, &b], false, |backend| backend.add(&a, &b).unwrap());
    compare("mul", &[&a, &b], false, |backend| backend.mul(&a, &b).unwrap());
    // With mean 0 and variance 1, batch norm is one fma. The second addend all but cancels.
    let (mean, variance) = (&Tensor::zeros([LEN]).unwrap(), &Tensor::ones([LEN]).unwrap());
    for c in [c, samebits::mul(&a, &b).unwrap().neg()] {
        let (gamma, beta) = (&b.reshape([LEN]).unwrap(), &c.reshape([LEN]).unwrap());
        let params = BatchNorm2dParams { gamma, beta, mean, variance, epsilon: 0.0 };
        compare("fma", &[&a, &b, &c], false, |backend| {
            backend.batch_norm2d_nhwc(&a, params).unwrap()
        });
    }
}
