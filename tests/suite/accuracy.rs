//! Each function's error against `f64`. `SAMEBITS_EXHAUSTIVE=1` tries all 2³² inputs.

mod exact;

use rayon::prelude::*;
use samebits::{Backend, CpuBackend, Tensor, TensorOps, ThreadedCpuBackend};

use crate::compare::tensor;
use crate::table::Random;

pub struct Function {
    pub name: &'static str,
    pub ours: fn(&dyn Backend, &Tensor) -> Tensor,
    exact: fn(f64) -> f64,
    ulps: f64,
    /// The least input for which the bound is stated.
    from: f32,
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn hardsigmoid(x: f64) -> f64 {
    (x + 3.0).clamp(0.0, 6.0) / 6.0
}

/// `x (1 + tanh(u)) / 2`, written so that the negative tail does not cancel.
fn gelu_tanh(x: f64) -> f64 {
    x * sigmoid(2.0 * std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3)))
}

macro_rules! functions {
    ($($name:ident $(($argument:literal))? within $ulps:literal $(from $from:literal)? of $exact:expr;)*) => {
        pub const FUNCTIONS: &[Function] = &[$(Function {
            name: stringify!($name),
            ours: |backend, x| backend.$name(x $(, $argument)?),
            exact: $exact,
            ulps: $ulps,
            from: [$($from,)? f32::NEG_INFINITY][0],
        }),*];

        mod ulp_bounds {
            $(#[test]
            fn $name() {
                super::meets_its_bound(stringify!($name));
            })*
        }
    };
}

functions! {
    sqrt within 0.5 of f64::sqrt;
    exp within 2.0 of f64::exp;
    log within 2.0 of f64::ln;
    log1p within 2.0 of f64::ln_1p;
    expm1 within 2.0 of f64::exp_m1;
    sin within 2.0 of f64::sin;
    cos within 2.0 of f64::cos;
    rsqrt within 2.0 of |x| 1.0 / x.sqrt();
    softplus within 4.0 of |x| x.max(0.0) + (-x.abs()).exp().ln_1p();
    elu(1.0) within 4.0 of |x| if x > 0.0 { x } else { x.exp_m1() };
    hardsigmoid within 4.0 of hardsigmoid;
    hardswish within 4.0 from -3.0 of |x| x * hardsigmoid(x);
    tanh_act within 4.0 of f64::tanh;
    sigmoid within 4.0 of sigmoid;
    erf within 4.0 of libm::erf;
    silu within 5.0 from -87.0 of |x| x * sigmoid(x);
    mish within 6.0 from -87.0 of |x| x * x.exp().ln_1p().tanh();
    gelu_erf within 8.0 from -13.0 of |x| x * libm::erfc(-x / 2.0_f64.sqrt()) / 2.0;
    // Rounding the product 1.702 x moves the exponential by up to 64 ULP.
    gelu within 80.0 from -51.0 of |x| x * sigmoid(f64::from(1.702_f32) * x);
    // Likewise, with three roundings and two rounded constants in the exponential's argument.
    gelu_tanh within 256.0 from -9.9 of gelu_tanh;
}

/// Every `f32`, or an even sample of them, in tensors of a million.
pub fn inputs() -> impl Iterator<Item = Tensor> {
    let step = if crate::skip::exhaustive() { 1 } else { 1021 };
    (0..1_u64 << 32).step_by(step << 20).map(move |first| {
        let bits = (first..1 << 32).step_by(step).take(1 << 20);
        let values: Vec<f32> = bits.map(|bits| f32::from_bits(bits as u32)).collect();
        Tensor::from_vec([values.len()], values).unwrap()
    })
}

/// The error in units of the last place. Where `exact` is not normal, 0 for a sane result.
fn error(exact: f64, ours: f32) -> f64 {
    let rounded = exact as f32;
    let sane = match rounded {
        _ if rounded.is_nan() => ours.is_nan(),
        _ if rounded.is_infinite() => ours == rounded,
        _ if !rounded.is_normal() => ours.abs() < 1e-35,
        _ if ours.is_finite() => {
            let binade = f32::from_bits(rounded.to_bits() & 0x7f80_0000);
            return (f64::from(ours) - exact).abs() / (f64::from(binade) * f64::from(f32::EPSILON));
        }
        _ => false,
    };
    if sane { 0.0 } else { f64::INFINITY }
}

impl Function {
    /// Below the stated range, the result need only be next to zero.
    fn error(&self, x: f32, ours: f32) -> f64 {
        match x {
            _ if x.is_infinite() && self.from.is_finite() => 0.0,
            _ if x < self.from => error(0.0, ours),
            _ => error((self.exact)(x.into()), ours),
        }
    }
}

fn larger<At>(a: (f64, At), b: (f64, At)) -> (f64, At) {
    if b.0 > a.0 { b } else { a }
}

fn meets_its_bound(name: &str) {
    let function = FUNCTIONS.iter().find(|function| function.name == name).unwrap();
    let backend = ThreadedCpuBackend::new(std::thread::available_parallelism().unwrap()).unwrap();
    let worst_in = |x: Tensor| {
        let y = (function.ours)(&backend, &x);
        let errors = x.data().par_iter().zip(y.data()).map(|(&x, &y)| (function.error(x, y), x));
        backend.install(|| errors.reduce(|| (0.0, 0.0), larger))
    };
    let (ulps, at) = inputs().map(worst_in).fold((0.0, 0.0), larger);
    println!("{name}: at most {ulps:.2} ULP, at {at:e}");
    assert!(ulps <= function.ulps, "{name} is past its bound of {} ULP", function.ulps);
}

/// A base, often near 1, and an exponent that takes it anywhere in the range of `f32` or just beyond.
fn base_and_exponent(random: &mut Random) -> (f32, f32) {
    let bits = random.bits() as u32;
    let base = f32::from_bits(match random.size(0..=2) {
        0 => bits >> 1,
        _ => 1.0_f32.to_bits().wrapping_add_signed(bits.cast_signed() >> random.size(8..=31)),
    });
    let log = (random.bits() >> 40) as f64 / f64::from(1 << 24) * 180.0 - 90.0;
    let exponent = (log / f64::from(base).ln()) as f32;
    if random.size(0..=3) == 0 { (-base, exponent.round()) } else { (base, exponent) }
}

/// 2²² pairs, or 2³⁰ with `SAMEBITS_EXHAUSTIVE`.
#[test]
fn pow_meets_its_ulp_bounds() {
    const LEN: usize = 1 << 18;
    let rounds = if crate::skip::exhaustive() { 4096 } else { 16 };
    let worst_of = |seed| {
        let random = &mut Random::new(seed);
        let (x, y): (Vec<_>, Vec<_>) = (0..LEN).map(|_| base_and_exponent(random)).unzip();
        let powers = CpuBackend.pow(&tensor(&[LEN], &x), &tensor(&[LEN], &y)).unwrap();
        let errors = x.into_iter().zip(y).zip(powers.data());
        errors
            .map(|((x, y), &ours)| (error(f64::from(x).powf(y.into()), ours), [x, y]))
            .fold((0.0, [0.0; 2]), larger)
    };
    let (ulps, at) = (0..rounds).into_par_iter().map(worst_of).reduce(|| (0.0, [0.0; 2]), larger);
    println!("pow: at most {ulps:.2} ULP, at {at:?}");
    assert!(ulps <= 4.0, "pow is past its bound of 4 ULP");
}
