// `bits.wgsl` for 64-bit lanes: the part of the prelude that both modes share.
//
// WGSL has no 64-bit type that every adapter supports, so a value is two words, low first. The constants
// are high words.

alias Value = vec2u;

const SIGN = 0x80000000u;
const MAGNITUDE = 0x7fffffffu;
const INFINITY = 0x7ff00000u;
const NAN = vec2(0u, 0x7ff80000u);

fn low_word(x: vec2u) -> u32 {
    return x.x;
}

fn is_zero(x: vec2u) -> bool {
    return (x.x | x.y) == 0u;
}

fn int_add(a: vec2u, b: vec2u) -> vec2u {
    return a + b + vec2(0u, u32(a.x + b.x < a.x));
}

fn int_sub(a: vec2u, b: vec2u) -> vec2u {
    return a - b - vec2(0u, u32(a.x < b.x));
}

fn word_product(a: u32, b: u32) -> vec2u {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

fn int_mul(a: vec2u, b: vec2u) -> vec2u {
    return word_product(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

fn unsigned_less(a: vec2u, b: vec2u) -> bool {
    return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn int_less(a: vec2u, b: vec2u) -> bool {
    return unsigned_less(negated(a), negated(b));
}

// Counts are under 64.
fn shift_left(x: vec2u, count: u32) -> vec2u {
    let words = select(x, vec2(0u, x.x), count >= 32u);
    let bits = count & 31u;
    return vec2(words.x << bits, (words.y << bits) | ((words.x >> 1u) >> (31u - bits)));
}

fn shift_right(x: vec2u, count: u32) -> vec2u {
    let words = select(x, vec2(x.y, 0u), count >= 32u);
    let bits = count & 31u;
    return vec2((words.x >> bits) | ((words.y << 1u) << (31u - bits)), words.y >> bits);
}

fn leading_zeros(x: vec2u) -> u32 {
    return countLeadingZeros(select(x.y, x.x, x.y == 0u)) + select(0u, 32u, x.y == 0u);
}

fn negated(x: vec2u) -> vec2u {
    return x ^ vec2(0u, SIGN);
}

fn magnitude(x: vec2u) -> vec2u {
    return vec2(x.x, x.y & MAGNITUDE);
}

// The magnitude's high word, with bit 0 set for any low word. It tells zeros, infinities and NaNs apart.
fn size(x: vec2u) -> u32 {
    return (x.y & MAGNITUDE) | u32(x.x != 0u);
}

fn is_nan(x: vec2u) -> bool {
    return size(x) > INFINITY;
}

// An integer that orders as the float does, with -0 below +0.
fn ordinal(x: vec2u) -> vec2u {
    return select(x, x ^ vec2(0xffffffffu, MAGNITUDE), x.y >= SIGN);
}

fn less(a: vec2u, b: vec2u) -> bool {
    let larger = max(size(a), size(b));
    return int_less(ordinal(a), ordinal(b)) & (larger != 0u) & (larger <= INFINITY);
}

fn equal(a: vec2u, b: vec2u) -> bool {
    return (all(a == b) | ((size(a) | size(b)) == 0u)) & !is_nan(a);
}

fn less_equal(a: vec2u, b: vec2u) -> bool {
    return less(a, b) | equal(a, b);
}

fn maximum(a: vec2u, b: vec2u) -> vec2u {
    return select(select(a, b, int_less(ordinal(a), ordinal(b))), NAN, is_nan(a) | is_nan(b));
}

fn minimum(a: vec2u, b: vec2u) -> vec2u {
    return negated(maximum(negated(a), negated(b)));
}

// A finite magnitude as mantissa × 2^(exponent - 1085), with bit 62 of the mantissa set unless it is
// zero. A subnormal has an exponent below 1.
struct Parts {
    exponent: i32,
    mantissa: vec2u,
}

fn parts(x: vec2u) -> Parts {
    let field = (x.y & MAGNITUDE) >> 20u;
    let mantissa = vec2(x.x, (x.y & 0xfffffu) | select(0u, 0x100000u, field != 0u));
    let shift = leading_zeros(mantissa) - 1u;
    return Parts(i32(max(field, 1u)) + 10 - i32(shift), shift_left(mantissa, shift));
}

// Shifts right, and sets bit 0 if any set bit is lost. `x` is under 2⁶³.
fn sticky(x: vec2u, distance: i32) -> vec2u {
    let count = u32(clamp(distance, 0, 63));
    let lost = shift_left(int_add(x, x), 63u - count);
    return shift_right(x, count) | vec2(u32(!is_zero(lost)), 0u);
}

// Rounds to nearest even. `mantissa` has bit 62 set, and bit 0 too if anything was lost below it.
fn round_parts(sign: u32, exponent: i32, mantissa: vec2u) -> vec2u {
    let aligned = sticky(mantissa, 1 - exponent);
    let rounded = shift_right(int_add(aligned, vec2(0x1ffu + ((aligned.x >> 10u) & 1u), 0u)), 10u);
    let high = (u32(clamp(exponent, 1, 2047) - 1) << 20u) + rounded.y;
    return select(vec2(rounded.x, sign | high), vec2(0u, sign | INFINITY), high >= INFINITY);
}

fn to_int(x: vec2u) -> vec2u {
    let mantissa = shift_left(vec2(x.x, (x.y & 0xfffffu) | 0x100000u), 10u);
    let whole = shift_right(mantissa, min(1085u - ((x.y & MAGNITUDE) >> 20u), 63u));
    return select(whole, int_sub(vec2(0u), whole), x.y >= SIGN);
}

fn to_float(x: vec2u) -> vec2u {
    let whole = select(x, int_sub(vec2(0u), x), x.y >= SIGN);
    let zeros = leading_zeros(whole);
    let mantissa = shift_right(shift_left(whole, zeros & 63u), 1u);
    return select(round_parts(x.y & SIGN, 1086 - i32(zeros), mantissa), x, is_zero(x));
}

// Long division, a bit at a time.
fn integer_div(a: vec2u, b: vec2u) -> vec2u {
    let sign = (a.y ^ b.y) & SIGN;
    let top = size(a);
    let bottom = size(b);
    if top == 0u || bottom == 0u || max(top, bottom) >= INFINITY {
        let invalid = top == bottom || max(top, bottom) > INFINITY;
        return select(vec2(0u, sign | select(0u, INFINITY, top > bottom)), NAN, invalid);
    }
    let x = parts(a);
    let y = parts(b);
    let doubled = u32(unsigned_less(x.mantissa, y.mantissa));
    var remainder = shift_left(x.mantissa, doubled);
    var quotient = vec2(0u);
    for (var bit = 0u; bit < 55u; bit++) {
        let fits = !unsigned_less(remainder, y.mantissa);
        quotient = shift_left(quotient, 1u) | vec2(u32(fits), 0u);
        remainder = shift_left(select(remainder, int_sub(remainder, y.mantissa), fits), 1u);
    }
    let mantissa = shift_left(quotient, 8u) | vec2(u32(!is_zero(remainder)), 0u);
    return round_parts(sign, x.exponent - y.exponent + 1023 - i32(doubled), mantissa);
}

// One bit of the root for each two of the radicand.
fn integer_sqrt(a: vec2u) -> vec2u {
    if is_zero(a) || a.y >= INFINITY {
        return select(NAN, a, size(a) == 0u || all(a == vec2(0u, INFINITY)));
    }
    let x = parts(a);
    let power = x.exponent - 1023;
    var radicand = shift_left(x.mantissa, u32(power & 1));
    var root = vec2(0u);
    var remainder = vec2(0u);
    for (var bit = 0u; bit < 55u; bit++) {
        remainder = shift_left(remainder, 2u) | vec2(radicand.y >> 30u, 0u);
        radicand = shift_left(radicand, 2u);
        let trial = shift_left(root, 2u) | vec2(1u, 0u);
        let fits = !unsigned_less(remainder, trial);
        root = shift_left(root, 1u) | vec2(u32(fits), 0u);
        remainder = select(remainder, int_sub(remainder, trial), fits);
    }
    let mantissa = shift_left(root, 8u) | vec2(u32(!is_zero(remainder)), 0u);
    return round_parts(0u, (power >> 1u) + 1023, mantissa);
}
