// The arithmetic prelude on the adapter's own floating-point units.

// Hides a value from the compiler, which cannot know that `p.zero` is 0. So it cannot fuse the step
// that made the value with the next, regroup the two, or simplify by a constant.
fn pin(x: u32) -> u32 {
    return x ^ p.zero;
}

// A second pin, for a value that may be pinned already or be combined with one that is: two of the
// same would cancel.
fn veil(x: u32) -> u32 {
    return x ^ p.other_zero;
}

// A size that is written in. WGSL would refuse a constant expression that wraps or divides by zero,
// even where it is never reached.
fn known(x: u32) -> u32 {
    return x;
}

fn float(x: u32) -> f32 {
    return bitcast<f32>(x);
}

fn pinned(x: f32) -> u32 {
    return pin(bitcast<u32>(x));
}

fn add(a: u32, b: u32) -> u32 {
    return pinned(float(a) + float(b));
}

// A compiler would take `x - x` for 0, even where `x` is infinite.
fn sub(a: u32, b: u32) -> u32 {
    return pinned(float(a) - float(veil(b)));
}

fn mul(a: u32, b: u32) -> u32 {
    return pinned(float(a) * float(b));
}

// A step of a chain that starts from a pinned zero. It needs no pin, so hot loops pay nothing.
fn chain(a: u32, b: u32, sum: u32) -> u32 {
    return bitcast<u32>(fma(float(a), float(b), float(sum)));
}

fn mul_add(a: u32, b: u32, c: u32) -> u32 {
    return pin(chain(a, b, c));
}

fn to_float(x: u32) -> u32 {
    return pinned(f32(i32(x)));
}

// Whether the exponent is within ±40, so that no step of a refinement overflows or underflows.
fn is_moderate(x: u32) -> bool {
    return (x << 1u) - (87u << 24u) < (81u << 24u);
}

// The hardware's quotient is only close. Fused steps give its exact remainder, and correct it.
fn div(a: u32, b: u32) -> u32 {
    // With a divisor whose mantissa is all ones, refining the reciprocal can land on a tie.
    if !is_moderate(a) || !is_moderate(b) || (b & MANTISSA) == MANTISSA {
        return integer_div(a, b);
    }
    let rough = pinned(1.0 / float(b));
    let inverse = chain(chain(b ^ SIGN, rough, pin(ONE)), rough, rough);
    let first = mul(a, inverse);
    let second = chain(chain(b ^ SIGN, first, a), inverse, first);
    return mul_add(chain(b ^ SIGN, second, a), inverse, second);
}

fn square_root(a: u32) -> u32 {
    if a >= SIGN || !is_moderate(a) {
        return integer_sqrt(a);
    }
    let inverse = pinned(inverseSqrt(float(a)));
    let half = inverse - (MANTISSA + 1u);
    let first = mul(a, inverse);
    let second = mul_add(mul_add(first ^ SIGN, first, a), half, first);
    return mul_add(mul_add(second ^ SIGN, second, a), half, second);
}
