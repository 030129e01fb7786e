//! [`Arithmetic`] that writes WGSL: each basic operation becomes a line that calls the prelude.
//!
//! The steps' definitions are always inlined. These operations never are, or each of their thousands of uses would
//! compile its own formatting.

use std::cell::RefCell;
use std::fmt;

use crate::plan::Arithmetic;
use crate::tensor::Width;

/// The value of line number `line`: a `u32`, or if `WIDE` a `vec2u`.
#[derive(Clone, Copy)]
pub struct Traced<'a, const WIDE: bool = false> {
    lines: &'a RefCell<Vec<String>>,
    line: usize,
    /// The line with the same value before its optimisation barrier, which a further `fma` may use.
    before_barrier: usize,
    /// The value, if it is a finite `f32` constant. A comparison is on integers, and may know it.
    finite: Option<f32>,
}

impl<const WIDE: bool> fmt::Display for Traced<'_, WIDE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.line)
    }
}

impl<'a, const WIDE: bool> Traced<'a, WIDE> {
    pub fn new(lines: &'a RefCell<Vec<String>>, expression: String) -> Self {
        let line = lines.borrow().len();
        lines.borrow_mut().push(format!("    let v{line} = {expression};\n"));
        Self { lines, line, before_barrier: line, finite: None }
    }

    /// The `general` comparison, or a shorter one if either side is a constant. `nudge` turns that
    /// constant into a strict bound.
    fn compare(self, other: Self, general: &str, nudge: fn(f32) -> f32) -> Self {
        let expression = match (self.finite, other.finite) {
            (_, Some(bound)) => format!("below({self}, {:#x}u)", nudge(bound).to_bits()),
            (Some(bound), _) => format!("below({other} ^ SIGN, {:#x}u)", nudge(-bound).to_bits()),
            (None, None) => format!("{general}({self}, {other})"),
        };
        Self::new(self.lines, expression)
    }
}

/// The basic operations whose text is the same for both widths.
macro_rules! steps {
    ($($name:ident($($argument:ident: $type:ty),*) = $template:literal;)*) => {
        $(#[inline(never)]
        fn $name(self, $($argument: $type),*) -> Self {
            Self::new(self.lines, format!($template, self, $($argument),*))
        })*
    };
}

/// Those that WGSL has an operator for on words, and the prelude a function on pairs of words.
macro_rules! integer_steps {
    ($($name:ident($argument:ident: $type:ty) = $narrow:literal or $wide:literal;)*) => {
        $(#[inline(never)]
        fn $name(self, $argument: $type) -> Self {
            let expression =
                if WIDE { format!($wide, self, $argument) } else { format!($narrow, self, $argument) };
            Self::new(self.lines, expression)
        })*
    };
}

/// A lane's bits in WGSL.
pub fn literal(bits: u64, lane: Width) -> String {
    match lane.is_wide() {
        true => format!("vec2({:#x}u, {:#x}u)", bits as u32, bits >> 32),
        false => format!("{bits:#x}u"),
    }
}

impl<const WIDE: bool> Arithmetic for Traced<'_, WIDE> {
    type Mask = Self;

    const WIDTH: Width = if WIDE { Width::Bits64 } else { Width::Bits32 };

    /// Constants go behind a barrier, or the compiler would drop `x + 0` and rewrite `fma(x, 1,
    /// y)`.
    #[inline(never)]
    fn constant(self, bits: u64) -> Self {
        let finite = Some(f32::from_bits(bits as u32)).filter(|value| !WIDE && value.is_finite());
        let expression = format!("second_opt_barrier({})", literal(bits, Self::WIDTH));
        Self { finite, ..Self::new(self.lines, expression) }
    }

    fn horner<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        let table = coefficients.map(|value| literal(value.to_bits(), Self::WIDTH)).join(", ");
        let sum = format!("sum{}", self.lines.borrow().len());
        self.lines.borrow_mut().push(format!(
            "    var {sum}_terms = array({table});
    var {sum} = second_opt_barrier({sum}_terms[{N} - 1]);
    for (var at = {N}u - 1u; at > 0u; at--) {{
        {sum} = chain({sum}, {self}, second_opt_barrier({sum}_terms[at - 1u]));
    }}\n"
        ));
        Self::new(self.lines, format!("opt_barrier({sum})"))
    }

    #[inline(never)]
    fn less(self, other: Self) -> Self {
        self.compare(other, "less", |bound| bound)
    }

    #[inline(never)]
    fn less_equal(self, other: Self) -> Self {
        self.compare(other, "less_equal", f32::next_up)
    }

    #[inline(never)]
    fn div4([a, b, c, d]: [Self; 4], [e, f, g, h]: [Self; 4]) -> [Self; 4] {
        assert!(!WIDE, "only epilogues take four lanes at once");
        let all =
            Self::new(a.lines, format!("div4(vec4({a}, {b}, {c}, {d}), vec4({e}, {f}, {g}, {h}))"));
        ["x", "y", "z", "w"].map(|lane| Self::new(a.lines, format!("{all}.{lane}")))
    }

    #[inline(never)]
    fn fma(self, b: Self, c: Self) -> Self {
        let [a, b, c] = [self, b, c].map(|value| value.before_barrier);
        let sum = Self::new(self.lines, format!("chain(v{a}, v{b}, v{c})"));
        Self { before_barrier: sum.line, ..Self::new(self.lines, format!("opt_barrier({sum})")) }
    }

    steps! {
        add(b: Self) = "add({}, {})";
        sub(b: Self) = "sub({}, {})";
        mul(b: Self) = "mul({}, {})";
        div(b: Self) = "div({}, {})";
        sqrt() = "square_root({})";
        maximum(b: Self) = "maximum({}, {})";
        minimum(b: Self) = "minimum({}, {})";
        equal(b: Self) = "equal({}, {})";
        select(mask: Self, b: Self) = "select({2}, {0}, {1})";
        and(b: Self) = "{} & {}";
        or(b: Self) = "{} | {}";
        xor(b: Self) = "{} ^ {}";
        to_float() = "to_float({})";
        to_int() = "to_int({})";
    }

    integer_steps! {
        shift_left(count: u32) = "{} << {}u" or "shift_left({}, {}u)";
        shift_right(count: u32) = "{} >> {}u" or "shift_right({}, {}u)";
        int_add(b: Self) = "{} + {}" or "int_add({}, {})";
        int_sub(b: Self) = "{} - {}" or "int_sub({}, {})";
        int_mul(b: Self) = "{} * {}" or "int_mul({}, {})";
        int_maximum(b: Self) = "u32(max(i32({}), i32({})))" or "select({0}, {1}, int_less({0}, {1}))";
        int_minimum(b: Self) = "u32(min(i32({}), i32({})))" or "select({0}, {1}, int_less({1}, {0}))";
        int_less(b: Self) = "i32({}) < i32({})" or "int_less({}, {})";
        int_equal(b: Self) = "{} == {}" or "all({} == {})";
    }
}
