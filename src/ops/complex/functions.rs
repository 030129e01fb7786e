//! Division and the analytic functions, on parts that are `f64`.
//!
//! Nothing overflows or underflows on the way to a result that is in range. Cuts are C's: along the
//! negative real axis, with the side chosen by the sign of a zero imaginary part.

use super::Parts;
use crate::ops::Expr;
use crate::plan::{Literal, SIGN, two_to};

const INFINITY: f32 = f32::INFINITY;

fn power_of_two(n: i32) -> Literal {
    Literal::float(two_to(n))
}

/// `large` where `x` is above 2ⁿ for `n` of `limit`, `small` where it is below 2⁻ⁿ, and else `ordinary`.
fn by_size(x: &Expr, limit: i32, [small, ordinary, large]: [Literal; 3]) -> Expr {
    let otherwise = x.less(power_of_two(-limit)).select(small, ordinary);
    x.greater(power_of_two(limit)).select(large, otherwise)
}

/// 2ⁿ, 1 and 2⁻ⁿ.
fn scales(n: i32) -> [Literal; 3] {
    [n, 0, -n].map(power_of_two)
}

/// The size beyond which squares are taken of scaled parts, and the scale's exponent.
const SQUARABLE: i32 = 450;
const RESCALE: i32 = 600;

/// An exponential's argument, lowered by up to 1,024 so that the exponential is finite. What has been
/// multiplied by it then takes the factors that were left out.
struct Lowered {
    argument: Expr,
    factors: [Expr; 2],
}

impl Lowered {
    fn new(x: &Expr) -> Self {
        const EXP_512: Literal = Literal::float(2.284_413_586_539_756_5e222);
        let [once, twice] = [700.0, 1212.0].map(|limit| x.greater(limit));
        // Past 1,500 even the least subnormal factor overflows.
        let argument = x.at_most(1500.0) - twice.select(1024.0, once.select(512.0, 0.0));
        Self { argument, factors: [once, twice].map(|is_lowered| is_lowered.select(EXP_512, 1.0)) }
    }

    fn restore(&self, product: Expr) -> Expr {
        product * &self.factors[0] * &self.factors[1]
    }
}

/// The hyperbolic sine, with the sign of `signed`, and cosine of a `magnitude` up to 700.
fn sinh_and_cosh(magnitude: &Expr, signed: &Expr) -> [Expr; 2] {
    let less_one = magnitude.expm1();
    let exponential = &less_one + 1.0;
    let sinh = (&less_one + &less_one / &exponential) * 0.5;
    [sinh ^ (signed & SIGN), (&exponential + exponential.reciprocal()) * 0.5]
}

impl Parts {
    fn new(re: impl Into<Expr>, im: impl Into<Expr>) -> Self {
        Self { re: re.into(), im: im.into() }
    }

    /// `yes` where `condition` holds, and `self` elsewhere.
    fn unless(&self, condition: &Expr, yes: &Self) -> Self {
        Self::new(condition.select(&yes.re, &self.re), condition.select(&yes.im, &self.im))
    }

    fn scaled(&self, factor: &Expr) -> Self {
        Self::new(&self.re * factor, &self.im * factor)
    }

    fn larger_part(&self) -> Expr {
        self.re.abs().maximum(self.im.abs())
    }

    fn is_zero(&self) -> Expr {
        self.re.equal(0.0) & self.im.equal(0.0)
    }

    /// An infinite part outweighs a NaN.
    fn is_infinite(&self) -> Expr {
        self.re.abs().equal(INFINITY) | self.im.abs().equal(INFINITY)
    }

    /// Scaled by one of `scales(RESCALE)`, so that its squares are in range.
    fn squarable(&self) -> Self {
        self.scaled(&by_size(&self.larger_part(), SQUARABLE, scales(RESCALE)))
    }

    /// The magnitude of a value that is squarable.
    fn length(&self) -> Expr {
        self.is_infinite().select(INFINITY, self.re.fma(&self.re, &self.im * &self.im).sqrt())
    }

    pub fn abs(&self) -> Expr {
        self.squarable().length() * by_size(&self.larger_part(), SQUARABLE, scales(-RESCALE))
    }

    pub fn sign(&self) -> Self {
        let scaled = self.squarable();
        let length = scaled.length();
        Self::new(scaled.re / &length, scaled.im / &length)
            .unless(&self.is_zero(), &Self::new(0.0, 0.0))
    }

    /// Smith's method, which divides through by the divisor's larger part.
    pub fn over(&self, divisor: &Self) -> Self {
        let size = divisor.larger_part();
        let own_size = self.larger_part();
        let Self { re: a, im: b } = self.scaled(&by_size(&own_size, 900, scales(110)));
        let Self { re: c, im: d } = divisor.scaled(&by_size(&size, 900, scales(110)));
        // Times -i above and below, if that makes the real part the larger.
        let is_steep = d.abs().greater(c.abs());
        let Self { re: a, im: b } = Self::new(&a, &b).unless(&is_steep, &Self::new(&b, -&a));
        let Self { re: c, im: d } = Self::new(&c, &d).unless(&is_steep, &Self::new(&d, -&c));
        let ratio = divisor.is_zero().select(0.0, &d / &c);
        let bottom = divisor.is_zero().select(0.0, d.fma(&ratio, c));
        let quotient = Self::new(b.fma(&ratio, &a) / &bottom, (-a).fma(&ratio, b) / &bottom);
        quotient.scaled(&(by_size(&size, 900, scales(110)) * by_size(&own_size, 900, scales(-110))))
    }

    pub fn sqrt(&self) -> Self {
        let scaled = self.squarable();
        let unscale = by_size(&self.larger_part(), SQUARABLE, scales(-RESCALE / 2));
        // The root's larger part, which no subtraction spoils.
        let large = ((scaled.re.abs() + scaled.length()) * 0.5).sqrt() * unscale;
        let small = self.is_zero().select(0.0, self.im.abs() / (&large + &large));
        let is_left = self.re.less(0.0);
        let root = Self::new(&large, &small).unless(&is_left, &Self::new(&small, &large));
        let root = root.unless(&self.im.abs().equal(INFINITY), &Self::new(INFINITY, INFINITY));
        Self::new(root.re, root.im.abs() | (&self.im & SIGN))
    }

    pub fn rsqrt(&self) -> Self {
        Self::new(1.0, 0.0).over(&self.sqrt())
    }

    pub fn exp(&self) -> Self {
        let lowered = Lowered::new(&self.re);
        let magnitude = lowered.argument.exp();
        let im = lowered.restore(&magnitude * self.im.sin());
        Self::new(
            lowered.restore(magnitude * self.im.cos()),
            self.im.equal(0.0).select(&self.im, im),
        )
    }

    /// The real part is `expm1(re) cos(im) - 2 sin²(im / 2)`, which keeps its digits near zero.
    pub fn expm1(&self) -> Self {
        let lowered = Lowered::new(&self.re);
        let half_sine = (&self.im * 0.5).sin();
        let re = lowered.restore(lowered.argument.expm1() * self.im.cos());
        Self::new((&half_sine * -2.0).fma(&half_sine, re), self.exp().im)
    }

    pub fn log(&self) -> Self {
        self.log_plus(&0.0.into())
    }

    pub fn log1p(&self) -> Self {
        let sum = &self.re + 1.0;
        let lost = self.re.abs().less(power_of_two(53)).select(&self.re - (&sum - 1.0), 0.0);
        Self::new(sum, &self.im).log_plus(&lost)
    }

    /// The logarithm of `self + lost`, for a real `lost` under the last bit of the real part.
    ///
    /// The rounding errors of `re² + im²` are put back, since near the unit circle they are all there is.
    fn log_plus(&self, lost: &Expr) -> Self {
        let Self { re: a, im: b } = self.squarable();
        let squares = [&a * &a, &b * &b];
        let sum = &squares[0] + &squares[1];
        let sum_error = (squares[0].maximum(&squares[1]) - &sum) + squares[0].minimum(&squares[1]);
        let error = sum_error + (a.fma(&a, -&squares[0]) + b.fma(&b, -&squares[1]));
        let size = self.larger_part();
        let lost = lost * by_size(&size, SQUARABLE, scales(RESCALE));
        let correction = self.is_zero().select(0.0, a.fma(2.0, &lost).fma(lost, error) / &sum);
        let log_scale = f64::from(RESCALE) * std::f64::consts::LN_2;
        let unscale = by_size(&size, SQUARABLE, [-log_scale, 0.0, log_scale].map(Literal::float));
        let re = (sum.log() + correction).fma(0.5, unscale);
        Self::new(self.is_infinite().select(INFINITY, re), self.im.atan2(&self.re))
    }

    /// `exp(exponent × log(self))`. Any power of 0 is 1, and 0 has only those with a positive real part.
    pub fn pow(&self, exponent: &Self) -> Self {
        let of_zero = exponent.re.greater(0.0).select(0.0, f32::NAN);
        let power = exponent.times(&self.log()).exp();
        let power = power.unless(&self.is_zero(), &Self::new(&of_zero, &of_zero));
        power.unless(&exponent.is_zero(), &Self::new(1.0, 0.0))
    }

    /// `(even cosh(im), odd sinh(im))`
    fn with_hyperbolics(&self, even: Expr, odd: Expr) -> Self {
        let lowered = Lowered::new(&self.im.abs());
        let [sinh, cosh] = sinh_and_cosh(&lowered.argument, &self.im);
        Self::new(lowered.restore(even * cosh), lowered.restore(odd * sinh))
    }

    pub fn sin(&self) -> Self {
        self.with_hyperbolics(self.re.sin(), self.re.cos())
    }

    pub fn cos(&self) -> Self {
        self.with_hyperbolics(self.re.cos(), -self.re.sin())
    }

    /// `(sinh(re) cosh(re), sin(im) cos(im)) / (sinh²(re) + cos²(im))`
    pub fn tanh(&self) -> Self {
        let magnitude = self.re.abs();
        let [sinh, cosh] = sinh_and_cosh(&magnitude.at_most(20.0), &self.re);
        let cosine = self.im.cos();
        let bottom = sinh.fma(&sinh, &cosine * &cosine);
        let top = self.im.sin() * cosine;
        // From 20 on the real part is ±1, and the bottom is `exp(2 |re|) / 4`.
        let far = Self::new((&self.re & SIGN) | 1.0, &top * 4.0 * (&magnitude * -2.0).exp());
        Self::new(sinh * cosh / &bottom, top / &bottom).unless(&magnitude.greater(20.0), &far)
    }
}
