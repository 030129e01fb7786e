//! The basic steps on one value, in the language's own arithmetic.

use samebits::internals::{Arithmetic, Definition, Op, Visitor, Word};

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

pub fn apply(op: Op, arguments: [u32; 3]) -> u32 {
    struct Once([u32; 3]);

    impl Visitor for Once {
        type Output = u32;

        fn visit<D: Definition>(self) -> u32 {
            D::apply(self.0.map(|bits| Word(Scalar(f32::from_bits(bits))))).0.0.to_bits()
        }
    }

    op.visit(Once(arguments))
}

#[derive(Clone, Copy)]
struct Scalar(f32);

impl Scalar {
    fn int(self) -> i32 {
        self.0.to_bits().cast_signed()
    }

    fn from_int(value: i32) -> Self {
        Self(f32::from_bits(value.cast_unsigned()))
    }
}

macro_rules! steps {
    ($($name:ident($this:ident $(, $argument:ident: $type:ty)*) -> $result:ty = $body:expr;)*) => {
        $(fn $name(self, $($argument: $type),*) -> $result {
            let $this = self;
            $body
        })*
    };
}

impl Arithmetic for Scalar {
    type Mask = bool;

    steps! {
        constant(_a, bits: u32) -> Self = Self(f32::from_bits(bits));
        add(a, b: Self) -> Self = Self(a.0 + b.0);
        sub(a, b: Self) -> Self = Self(a.0 - b.0);
        mul(a, b: Self) -> Self = Self(a.0 * b.0);
        div(a, b: Self) -> Self = Self(a.0 / b.0);
        fma(a, b: Self, c: Self) -> Self = Self(fma(a.0, b.0, c.0));
        sqrt(a) -> Self = Self(a.0.sqrt());
        less(a, b: Self) -> bool = a.0 < b.0;
        less_equal(a, b: Self) -> bool = a.0 <= b.0;
        equal(a, b: Self) -> bool = a.0 == b.0;
        select(a, mask: bool, b: Self) -> Self = if mask { a } else { b };
        and(a, b: Self) -> Self = Self::from_int(a.int() & b.int());
        or(a, b: Self) -> Self = Self::from_int(a.int() | b.int());
        xor(a, b: Self) -> Self = Self::from_int(a.int() ^ b.int());
        shift_left(a, count: u32) -> Self = Self::from_int(a.int() << count);
        shift_right(a, count: u32) -> Self = Self(f32::from_bits(a.0.to_bits() >> count));
        int_add(a, b: Self) -> Self = Self::from_int(a.int().wrapping_add(b.int()));
        int_sub(a, b: Self) -> Self = Self::from_int(a.int().wrapping_sub(b.int()));
        int_mul(a, b: Self) -> Self = Self::from_int(a.int().wrapping_mul(b.int()));
        int_less(a, b: Self) -> bool = a.int() < b.int();
        int_equal(a, b: Self) -> bool = a.int() == b.int();
        to_float(a) -> Self = Self(a.int() as f32);
        to_int(a) -> Self = Self::from_int(a.0 as i32);
    }
}
