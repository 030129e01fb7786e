// The arithmetic prelude in integers alone, for adapters whose floats cannot be trusted.
//
// A `vec2u` here is a 64-bit number, low word first.

fn opt_barrier(x: u32) -> u32 {
    return x;
}

fn second_opt_barrier(x: u32) -> u32 {
    return x;
}

// The product of two numbers under 2³¹.
fn wide_product(a: u32, b: u32) -> vec2u {
    let middle = (a >> 16u) * (b & 0xffffu) + (a & 0xffffu) * (b >> 16u);
    let low = a * b;
    return vec2(low, (a >> 16u) * (b >> 16u) + (middle >> 16u) + u32(low < (middle << 16u)));
}

fn wide_negated(x: vec2u) -> vec2u {
    return vec2(0u - x.x, ~x.y + u32(x.x == 0u));
}

// Sets bit 0 if any set bit is shifted out. `x` is under 2⁶³.
fn sticky_shift(x: vec2u, distance: u32) -> vec2u {
    let count = min(distance, 63u);
    let words = select(x, vec2(x.y | u32(x.x != 0u), 0u), count >= 32u);
    let bits = count & 31u;
    return vec2(sticky(words.x, bits) | ((words.y << 1u) << (31u - bits)), words.y >> bits);
}

fn mul_add(a: u32, b: u32, c: u32) -> u32 {
    let x = parts(a);
    let y = parts(b);
    let z = parts(c);
    let product_sign = (a ^ b) & SIGN;
    let product_is_zero = (x.mantissa == 0u) | (y.mantissa == 0u);
    let opposed = (product_sign ^ c) >= SIGN;

    // Both terms get their leading bit at place 60 or 61, then the smaller moves down to line up.
    let product_exponent = select(x.exponent + y.exponent - 127, -1000, product_is_zero);
    let addend_exponent = select(z.exponent, -1000, z.mantissa == 0u);
    let exponent = max(product_exponent, addend_exponent);
    let product = sticky_shift(wide_product(x.mantissa << 7u, y.mantissa << 7u), u32(exponent - product_exponent));
    let aligned = sticky_shift(vec2(0u, z.mantissa << 5u), u32(exponent - addend_exponent));
    let addend = select(aligned, wide_negated(aligned), opposed);
    let total = product + addend + vec2(0u, u32(product.x + addend.x < addend.x));
    let sum = select(total, wide_negated(total), total.y >= SIGN);

    let top = 63 - i32(select(countLeadingZeros(sum.y), 32u + countLeadingZeros(sum.x), sum.y == 0u));
    let mantissa = sticky_shift(sum, u32(max(top - 30, 0))).x << u32(max(30 - top, 0));
    let rounded = round_parts(product_sign ^ (total.y & SIGN), exponent + top - 60, mantissa);
    let finite = select(rounded, product_sign & c, top < 0);

    let larger_factor = max(a & MAGNITUDE, b & MAGNITUDE);
    let product_is_infinite = larger_factor == INFINITY;
    let invalid = (larger_factor > INFINITY) | is_nan(c)
        | (product_is_infinite & (product_is_zero | (opposed & ((c & MAGNITUDE) == INFINITY))));
    let infinite = select(c, product_sign | INFINITY, product_is_infinite);
    return select(select(finite, infinite, product_is_infinite | ((c & MAGNITUDE) == INFINITY)), NAN, invalid);
}

fn chain(a: u32, b: u32, sum: u32) -> u32 {
    return mul_add(a, b, sum);
}

// A sum and a product need only one word. That halves the time to compile most shaders.
fn add(a: u32, b: u32) -> u32 {
    let large = select(a, b, (b & MAGNITUDE) > (a & MAGNITUDE));
    let small = a ^ b ^ large;
    let opposed = (a ^ b) >= SIGN;
    let x = parts(large);
    let y = parts(small);
    let aligned = sticky(y.mantissa << 6u, u32(clamp(x.exponent - y.exponent, 0, 31)));
    let sum = (x.mantissa << 6u) + select(aligned, 0u - aligned, opposed);
    let zeros = countLeadingZeros(sum) - 1u;
    let rounded = round_parts(large & SIGN, x.exponent + 1 - i32(zeros), sum << zeros);
    let infinite = select(large, NAN, opposed & ((small & MAGNITUDE) == INFINITY));
    return select(select(rounded, a & b & SIGN, sum == 0u), infinite, (large & MAGNITUDE) >= INFINITY);
}

fn sub(a: u32, b: u32) -> u32 {
    return add(a, b ^ SIGN);
}

fn mul(a: u32, b: u32) -> u32 {
    let sign = (a ^ b) & SIGN;
    let x = parts(a);
    let y = parts(b);
    let product = wide_product(x.mantissa << 7u, y.mantissa << 7u);
    let carry = product.y >> 29u;
    let mantissa = (product.y << (2u - carry)) | u32(product.x != 0u);
    let rounded = round_parts(sign, x.exponent + y.exponent - 127 + i32(carry), mantissa);
    let larger = max(a & MAGNITUDE, b & MAGNITUDE);
    return select(select(rounded, sign, mantissa == 0u), select(sign | larger, NAN, mantissa == 0u), larger >= INFINITY);
}

fn div(a: u32, b: u32) -> u32 {
    return integer_div(a, b);
}

fn square_root(a: u32) -> u32 {
    return integer_sqrt(a);
}

fn to_float(x: u32) -> u32 {
    let magnitude = select(x, 0u - x, x >= SIGN);
    let zeros = countLeadingZeros(magnitude);
    return select(round_parts(x & SIGN, 158 - i32(zeros), (magnitude << (zeros & 31u)) >> 1u), 0u, x == 0u);
}

fn div4(a: vec4u, b: vec4u) -> vec4u {
    var quotients = a;
    for (var lane = 0u; lane < 4u; lane++) {
        quotients[lane] = integer_div(a[lane], b[lane]);
    }
    return quotients;
}
