// The part of the arithmetic prelude that both modes share: all that is done on integers.
//
// Shaders hold every value as a `u32`, and compute only through the prelude. WGSL defines integer
// arithmetic exactly, but lets a compiler do much as it likes with floats.

alias Value = u32;

const SIGN = 0x80000000u;
const MAGNITUDE = 0x7fffffffu;
const MANTISSA = 0x007fffffu;
const INFINITY = 0x7f800000u;
const NEGATIVE_INFINITY = 0xff800000u;
const NAN = 0x7fc00000u;
const ONE = 0x3f800000u;

fn low_word(x: u32) -> u32 {
    return x;
}

fn negated(x: u32) -> u32 {
    return x ^ SIGN;
}

fn is_nan(x: u32) -> bool {
    return (x & MAGNITUDE) > INFINITY;
}

// An integer that orders as the float does, with both zeros at 0.
fn rank(x: u32) -> i32 {
    return select(i32(x), -i32(x & MAGNITUDE), x >= SIGN);
}

// Whether `x` is less than `bound`, which is not NaN. With a known bound this is two comparisons.
fn below(x: u32, bound: u32) -> bool {
    return select(x > (bound | SIGN), i32(x) < i32(bound), i32(bound) > 0) & (x <= NEGATIVE_INFINITY);
}

fn less(a: u32, b: u32) -> bool {
    return below(a, b) & !is_nan(b);
}

fn less_equal(a: u32, b: u32) -> bool {
    return !below(b, a) & !is_nan(a) & !is_nan(b);
}

fn equal(a: u32, b: u32) -> bool {
    return ((a == b) | (((a | b) & MAGNITUDE) == 0u)) & !is_nan(a);
}

// Signed order serves unless both are negative, and puts a positive NaN on top. Unsigned order does
// that for a negative one.
fn maximum(a: u32, b: u32) -> u32 {
    let larger = max(i32(a), i32(b));
    return select(select(u32(larger), min(a, b), larger < 0), NAN, max(a, b) > NEGATIVE_INFINITY);
}

fn minimum(a: u32, b: u32) -> u32 {
    return maximum(a ^ SIGN, b ^ SIGN) ^ SIGN;
}

fn to_int(x: u32) -> u32 {
    return u32(i32(bitcast<f32>(x)));
}

// A finite magnitude as mantissa × 2^(exponent - 150), with bit 23 of the mantissa set unless it is
// zero. A subnormal has an exponent below 1.
struct Parts {
    exponent: i32,
    mantissa: u32,
}

fn parts(x: u32) -> Parts {
    let field = (x & MAGNITUDE) >> 23u;
    let mantissa = (x & MANTISSA) | select(0u, MANTISSA + 1u, field != 0u);
    let shift = countLeadingZeros(mantissa) - 8u;
    return Parts(i32(max(field, 1u)) - i32(shift), mantissa << shift);
}

// Shifts right, and sets bit 0 if any set bit is lost.
fn sticky(x: u32, shift: u32) -> u32 {
    return (x >> shift) | u32((x & ((1u << shift) - 1u)) != 0u);
}

// Rounds to nearest even. `mantissa` has bit 30 set, and bit 0 too if anything was lost below it.
fn round_parts(sign: u32, exponent: i32, mantissa: u32) -> u32 {
    let aligned = sticky(mantissa, u32(clamp(1 - exponent, 0, 31)));
    let rounded = (aligned + 0x3fu + ((aligned >> 7u) & 1u)) >> 7u;
    return sign | min((u32(clamp(exponent, 1, 255) - 1) << 23u) + rounded, INFINITY);
}

// Long division, eight bits at a time.
fn integer_div(a: u32, b: u32) -> u32 {
    let sign = (a ^ b) & SIGN;
    let top = a & MAGNITUDE;
    let bottom = b & MAGNITUDE;
    if top == 0u || bottom == 0u || max(top, bottom) >= INFINITY {
        let invalid = top == bottom || max(top, bottom) > INFINITY;
        return select(sign | select(0u, INFINITY, top > bottom), NAN, invalid);
    }
    let x = parts(a);
    let y = parts(b);
    let doubled = u32(x.mantissa < y.mantissa);
    let first = ((x.mantissa << doubled) - y.mantissa) << 8u;
    let second = (first % y.mantissa) << 8u;
    let third = (second % y.mantissa) << 8u;
    let digits = ((first / y.mantissa) << 16u) | ((second / y.mantissa) << 8u) | (third / y.mantissa);
    let mantissa = (1u << 30u) | (digits << 6u) | u32(third % y.mantissa != 0u);
    return round_parts(sign, x.exponent - y.exponent + 127 - i32(doubled), mantissa);
}

// One bit of the root for each two of the radicand.
fn integer_sqrt(a: u32) -> u32 {
    if a == 0u || a >= INFINITY {
        return select(NAN, a, (a & MAGNITUDE) == 0u || a == INFINITY);
    }
    let x = parts(a);
    let power = x.exponent - 127;
    var radicand = x.mantissa << (7u + u32(power & 1));
    var root = 0u;
    var remainder = 0u;
    for (var bit = 0u; bit < 25u; bit++) {
        remainder = (remainder << 2u) | (radicand >> 30u);
        radicand <<= 2u;
        let trial = (root << 2u) | 1u;
        root = (root << 1u) | u32(remainder >= trial);
        remainder -= select(0u, trial, remainder >= trial);
    }
    return round_parts(0u, (power >> 1u) + 127, (root << 6u) | u32(remainder != 0u));
}
