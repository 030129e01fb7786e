//! Elementwise algebra on floats, integers and masks, and casts.

use samebits::{
    BackwardOps, BinaryOp, Comparison, Complex, Element, TensorOps, TypedTensor, UnaryOp, bf16, f16,
};

use super::value::{IntoOutcome, on_complex, on_float, on_number, on_scalar, on_tensor};
use super::{Case, Outcome, Value};

/// Every comparison, by the name that cases call it.
pub const COMPARISONS: &[(&str, Comparison)] = &[
    ("equal", Comparison::Equal),
    ("not_equal", Comparison::NotEqual),
    ("less", Comparison::Less),
    ("less_equal", Comparison::LessEqual),
    ("greater", Comparison::Greater),
    ("greater_equal", Comparison::GreaterEqual),
];

/// Every function of `unary`.
pub const UNARY: [UnaryOp; 13] = {
    use UnaryOp::*;
    [Neg, Floor, Ceil, Round, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh]
};
/// Every function of `binary`.
pub const BINARY: [BinaryOp; 8] = {
    use BinaryOp::*;
    [Add, Sub, Mul, Div, Pow, And, Or, Xor]
};

pub fn run(backend: &dyn BackwardOps, case: &Case) -> Option<Outcome> {
    let [input, lhs, rhs] = ["input", "lhs", "rhs"].map(|name| move || case.input(name));
    Some(match case.op.as_str() {
        "abs" => on_number!(input(), x => backend.abs(x).outcome()),
        "sign" => on_scalar!(input(), x => backend.sign(x).outcome()),
        "conj" => on_scalar!(input(), x => backend.conj(x).outcome()),
        "unary" => {
            let function =
                UNARY.into_iter().find(|function| case.options["function"] == function.name())?;
            on_scalar!(input(), x => backend.unary(function, x).outcome())
        }
        "binary" => {
            let function =
                BINARY.into_iter().find(|function| case.options["function"] == function.name())?;
            on_scalar!(lhs(), x => backend.binary(function, x, rhs().typed()).outcome())
        }
        "complex" => on_float!(lhs(), x => backend.complex(x, rhs().typed()).outcome()),
        "real" => on_complex!(input(), x => backend.real(x).outcome()),
        "imag" => on_complex!(input(), x => backend.imag(x).outcome()),
        "complex_abs" => on_complex!(input(), x => backend.complex_abs(x).outcome()),
        "floor" => backend.floor(input().float()).outcome(),
        "ceil" => backend.ceil(input().float()).outcome(),
        "round" => backend.round(input().float()).outcome(),
        "sin" => backend.sin(input().float()).outcome(),
        "cos" => backend.cos(input().float()).outcome(),
        "rsqrt" => backend.rsqrt(input().float()).outcome(),
        "pow" => backend.pow(lhs().float(), rhs().float()).outcome(),
        "remainder" => on_number!(lhs(), x => backend.remainder(x, rhs().typed()).outcome()),
        "maximum" => on_number!(lhs(), x => backend.maximum(x, rhs().typed()).outcome()),
        "minimum" => on_number!(lhs(), x => backend.minimum(x, rhs().typed()).outcome()),
        "clamp" => {
            on_number!(input(), x => backend.clamp(x, case.typed("min"), case.typed("max")).outcome())
        }
        "mul_add" => {
            on_float!(input(), x => backend.mul_add(x, case.typed("factor"), case.typed("addend")).outcome())
        }
        "substitute" => backend
            .substitute(
                input().float(),
                case.option::<f64>("old") as f32,
                case.option::<f64>("new") as f32,
            )
            .outcome(),
        "int_add" => backend.int_add(lhs().index(), rhs().index()).outcome(),
        "int_sub" => backend.int_sub(lhs().index(), rhs().index()).outcome(),
        "int_mul" => backend.int_mul(lhs().index(), rhs().index()).outcome(),
        "int_div" => backend.int_div(lhs().index(), rhs().index()).outcome(),
        "int_neg" => backend.int_neg(input().index()).outcome(),
        "compare" => {
            let comparison = case.choice("comparison", COMPARISONS)?;
            on_scalar!(lhs(), x => backend.compare(x, rhs().typed(), comparison).outcome())
        }
        "select" => on_tensor!(case.input("on_true"), x => {
            backend.select(case.typed("condition"), x, case.typed("on_false")).outcome()
        }),
        "logical_and" => backend.logical_and(lhs().mask(), rhs().mask()).outcome(),
        "logical_or" => backend.logical_or(lhs().mask(), rhs().mask()).outcome(),
        "logical_not" => backend.logical_not(input().mask()).outcome(),
        "cast" => on_tensor!(input(), x => cast(backend, x, &case.option::<String>("to"))),
        _ => return None,
    })
}

fn cast<T: Element>(backend: &dyn BackwardOps, input: &TypedTensor<T>, to: &str) -> Outcome {
    match to {
        "f32" => backend.cast::<T, f32>(input).outcome(),
        "f16" => backend.cast::<T, f16>(input).outcome(),
        "bf16" => backend.cast::<T, bf16>(input).outcome(),
        "i32" => backend.cast::<T, i32>(input).outcome(),
        "f64" => backend.cast::<T, f64>(input).outcome(),
        "i64" => backend.cast::<T, i64>(input).outcome(),
        "c64" => backend.cast::<T, Complex<f32>>(input).outcome(),
        "c128" => backend.cast::<T, Complex<f64>>(input).outcome(),
        "u8" => backend.cast::<T, u8>(input).outcome(),
        "bool" => backend.cast::<T, bool>(input).outcome(),
        _ => panic!("no element type is named {to}"),
    }
}
