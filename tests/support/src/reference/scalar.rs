//! The basic steps on one value, in the language's own arithmetic.

use samebits::internals::{Arithmetic, Definition, Op, Visitor, Width, Word};

/// `a * b + c`, rounded once. `f32::mul_add` misrounds some subnormals without hardware FMA.
pub fn fma(a: f32, b: f32, c: f32) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let share = sum - product;
    let error = (product - (sum - share)) + (c - share);
    // Rounding to odd first makes the second rounding the correct one.
    if sum.is_finite() && error != 0.0 && sum.to_bits() & 1 == 0 {
        return (if error > 0.0 { sum.next_up() } else { sum.next_down() }) as f32;
    }
    sum as f32
}

pub fn apply(op: Op, lane: Width, arguments: [u64; 3]) -> u64 {
    struct Once(Width, [u64; 3]);

    impl Visitor for Once {
        type Output = u64;

        fn visit<D: Definition>(self) -> u64 {
            match self.0 {
                Width::Bits64 => D::apply(self.1.map(|bits| Word(Double(bits)))).0.0,
                _ => D::apply(self.1.map(|bits| Word(Single(bits as u32)))).0.0.into(),
            }
        }
    }

    op.visit(Once(lane, arguments))
}

macro_rules! steps {
    ($($name:ident($this:ident $(, $argument:ident: $type:ty)*) -> $result:ty = $body:expr;)*) => {
        $(fn $name(self, $($argument: $type),*) -> $result {
            let $this = self;
            $body
        })*
    };
}

macro_rules! lane {
    ($name:ident, $width:ident, $bits:ty, $float:ty, $integer:ty, $fma:expr) => {
        #[derive(Clone, Copy)]
        struct $name($bits);

        impl $name {
            fn float(self) -> $float {
                <$float>::from_bits(self.0)
            }

            fn from_float(value: $float) -> Self {
                Self(value.to_bits())
            }
        }

        impl Arithmetic for $name {
            type Mask = bool;

            const WIDTH: Width = Width::$width;

            steps! {
                constant(_a, bits: u64) -> Self = Self(bits as $bits);
                add(a, b: Self) -> Self = Self::from_float(a.float() + b.float());
                sub(a, b: Self) -> Self = Self::from_float(a.float() - b.float());
                mul(a, b: Self) -> Self = Self::from_float(a.float() * b.float());
                div(a, b: Self) -> Self = Self::from_float(a.float() / b.float());
                fma(a, b: Self, c: Self) -> Self = Self::from_float($fma(a.float(), b.float(), c.float()));
                sqrt(a) -> Self = Self::from_float(a.float().sqrt());
                less(a, b: Self) -> bool = a.float() < b.float();
                less_equal(a, b: Self) -> bool = a.float() <= b.float();
                equal(a, b: Self) -> bool = a.float() == b.float();
                select(a, mask: bool, b: Self) -> Self = if mask { a } else { b };
                and(a, b: Self) -> Self = Self(a.0 & b.0);
                or(a, b: Self) -> Self = Self(a.0 | b.0);
                xor(a, b: Self) -> Self = Self(a.0 ^ b.0);
                shift_left(a, count: u32) -> Self = Self(a.0 << count);
                shift_right(a, count: u32) -> Self = Self(a.0 >> count);
                int_add(a, b: Self) -> Self = Self(a.0.wrapping_add(b.0));
                int_sub(a, b: Self) -> Self = Self(a.0.wrapping_sub(b.0));
                int_mul(a, b: Self) -> Self = Self(a.0.wrapping_mul(b.0));
                int_less(a, b: Self) -> bool = a.0.cast_signed() < b.0.cast_signed();
                int_equal(a, b: Self) -> bool = a.0 == b.0;
                to_float(a) -> Self = Self::from_float(a.0.cast_signed() as $float);
                to_int(a) -> Self = Self((a.float() as $integer).cast_unsigned());
            }
        }
    };
}

lane!(Single, Bits32, u32, f32, i32, fma);
lane!(Double, Bits64, u64, f64, i64, f64::mul_add);
