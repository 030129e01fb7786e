// `native.wgsl` for 64-bit lanes: the prelude on the adapter's own `f64`, behind the same barriers.

fn opt_barrier(x: vec2u) -> vec2u {
    return x ^ vec2(p.zero);
}

fn second_opt_barrier(x: vec2u) -> vec2u {
    return x ^ vec2(p.other_zero);
}

fn known(x: u32) -> u32 {
    return x;
}

fn float(x: vec2u) -> f64 {
    return bitcast<f64>((u64(x.y) << 32u) | u64(x.x));
}

fn bits_of(x: f64) -> vec2u {
    let bits = bitcast<u64>(x);
    return vec2(u32(bits), u32(bits >> 32u));
}

fn add(a: vec2u, b: vec2u) -> vec2u {
    return opt_barrier(bits_of(float(a) + float(b)));
}

fn sub(a: vec2u, b: vec2u) -> vec2u {
    return opt_barrier(bits_of(float(a) - float(second_opt_barrier(b))));
}

fn mul(a: vec2u, b: vec2u) -> vec2u {
    return opt_barrier(bits_of(float(a) * float(b)));
}

fn chain(a: vec2u, b: vec2u, sum: vec2u) -> vec2u {
    return bits_of(fma(float(a), float(b), float(sum)));
}

fn mul_add(a: vec2u, b: vec2u, c: vec2u) -> vec2u {
    return opt_barrier(chain(a, b, c));
}

// Whether the exponent is within ±300, so that no step of a refinement overflows or underflows.
fn is_moderate(x: vec2u) -> bool {
    return ((x.y & MAGNITUDE) >> 20u) - 723u <= 600u;
}

// The next magnitude above or below.
fn neighbour(x: vec2u, above: bool) -> vec2u {
    return int_add(x, select(vec2(0xffffffffu), vec2(1u, 0u), above));
}

// An adapter's `f64` quotient need only have the precision of an `f32`. Newton's steps bring it within
// one place, and the exact remainders then choose between it and its neighbour.
fn div(a: vec2u, b: vec2u) -> vec2u {
    if !is_moderate(a) || !is_moderate(b) {
        return integer_div(a, b);
    }
    let top = magnitude(a);
    let minus_bottom = b | vec2(0u, SIGN);
    let inverse = opt_barrier(bits_of(1.0lf / float(magnitude(b))));
    var quotient = mul(top, inverse);
    for (var step = 0u; step < 3u; step++) {
        quotient = mul_add(mul_add(minus_bottom, quotient, top), inverse, quotient);
    }
    let remainder = mul_add(minus_bottom, quotient, top);
    let other = neighbour(quotient, remainder.y < SIGN);
    let is_nearer = unsigned_less(magnitude(mul_add(minus_bottom, other, top)), magnitude(remainder));
    return select(quotient, other, is_nearer) | vec2(0u, (a.y ^ b.y) & SIGN);
}

// As `div`. By Tuckerman's test, y is the rounded root if y × y⁻ < a ≤ y × y⁺.
fn square_root(a: vec2u) -> vec2u {
    if a.y >= SIGN || !is_moderate(a) {
        return integer_sqrt(a);
    }
    let inverse = opt_barrier(bits_of(inverseSqrt(float(a))));
    let half = inverse - vec2(0u, 0x100000u);
    var root = mul(a, inverse);
    for (var step = 0u; step < 3u; step++) {
        root = mul_add(mul_add(negated(root), root, a), half, root);
    }
    let above = neighbour(root, true);
    let below = neighbour(root, false);
    let is_low = less(vec2(0u), mul_add(negated(root), above, a));
    let is_high = !less(vec2(0u), mul_add(negated(root), below, a));
    return select(select(root, below, is_high), above, is_low);
}
