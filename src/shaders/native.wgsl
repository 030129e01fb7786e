// The arithmetic prelude on the adapter's own floating-point units.

// An optimisation barrier. The compiler cannot know that `p.zero` is 0, so it cannot fuse the
// operation that made `x` with the next, reassociate the two, or simplify by a constant.
fn opt_barrier(x: u32) -> u32 {
    return x ^ p.zero;
}

// A barrier with a zero of its own, for a value that may be behind `opt_barrier` already or be
// combined with one that is: two XORs with the same zero would cancel.
fn second_opt_barrier(x: u32) -> u32 {
    return x ^ p.other_zero;
}

// Wraps a specialised parameter so that it is not a constant expression. WGSL refuses one that
// wraps or divides by zero, even where it is never reached.
fn known(x: u32) -> u32 {
    return x;
}

fn float(x: u32) -> f32 {
    return bitcast<f32>(x);
}

fn opaque_bits(x: f32) -> u32 {
    return opt_barrier(bitcast<u32>(x));
}

fn add(a: u32, b: u32) -> u32 {
    return opaque_bits(float(a) + float(b));
}

// A compiler would take `x - x` for 0, even where `x` is infinite.
fn sub(a: u32, b: u32) -> u32 {
    return opaque_bits(float(a) - float(second_opt_barrier(b)));
}

fn mul(a: u32, b: u32) -> u32 {
    return opaque_bits(float(a) * float(b));
}

// One `fma` of a chain whose first addend is behind a barrier. It needs none of its own, so hot
// loops pay nothing.
fn chain(a: u32, b: u32, sum: u32) -> u32 {
    return bitcast<u32>(fma(float(a), float(b), float(sum)));
}

fn mul_add(a: u32, b: u32, c: u32) -> u32 {
    return opt_barrier(chain(a, b, c));
}

fn to_float(x: u32) -> u32 {
    return opaque_bits(f32(i32(x)));
}

// Whether the exponent is within ±40, so that no step of a refinement overflows or underflows.
fn is_moderate(x: u32) -> bool {
    return (x << 1u) - (87u << 24u) < (81u << 24u);
}

// With a divisor whose mantissa is all ones, refining the reciprocal can land on a tie.
fn can_refine(a: u32, b: u32) -> bool {
    return is_moderate(a) & is_moderate(b) & ((b & MANTISSA) != MANTISSA);
}

// The hardware's quotient is only close. Fused steps give its exact remainder, and correct it.
fn refined_div(a: u32, b: u32) -> u32 {
    let rough = opaque_bits(1.0 / float(b));
    let inverse = chain(chain(b ^ SIGN, rough, opt_barrier(ONE)), rough, rough);
    let first = mul(a, inverse);
    let second = chain(chain(b ^ SIGN, first, a), inverse, first);
    return mul_add(chain(b ^ SIGN, second, a), inverse, second);
}

fn div(a: u32, b: u32) -> u32 {
    if !can_refine(a, b) {
        return integer_div(a, b);
    }
    return refined_div(a, b);
}

// With one branch, the four chains of steps overlap, and the long division is compiled once.
fn div4(a: vec4u, b: vec4u) -> vec4u {
    var quotients = vec4(refined_div(a.x, b.x), refined_div(a.y, b.y), refined_div(a.z, b.z), refined_div(a.w, b.w));
    if !(can_refine(a.x, b.x) & can_refine(a.y, b.y) & can_refine(a.z, b.z) & can_refine(a.w, b.w)) {
        quotients = a;
        var divisors = b;
        for (var lane = 0u; lane < opt_barrier(4u); lane++) {
            quotients = vec4(quotients.yzw, integer_div(quotients.x, divisors.x));
            divisors = divisors.yzwx;
        }
    }
    return quotients;
}

fn square_root(a: u32) -> u32 {
    if a >= SIGN || !is_moderate(a) {
        return integer_sqrt(a);
    }
    let inverse = opaque_bits(inverseSqrt(float(a)));
    let half = inverse - (MANTISSA + 1u);
    let first = mul(a, inverse);
    let second = mul_add(mul_add(first ^ SIGN, first, a), half, first);
    return mul_add(mul_add(second ^ SIGN, second, a), half, second);
}
