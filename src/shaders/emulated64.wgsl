// `emulated.wgsl` for 64-bit lanes: `f64` arithmetic in 32-bit integers.
//
// A `vec4u` here is a 128-bit number, low word first.

fn opt_barrier(x: vec2u) -> vec2u {
    return x;
}

fn second_opt_barrier(x: vec2u) -> vec2u {
    return x;
}

// The product of two numbers under 2⁶³.
fn long_product(a: vec2u, b: vec2u) -> vec4u {
    let low = word_product(a.x, b.x);
    let middle = int_add(int_add(word_product(a.x, b.y), word_product(a.y, b.x)), vec2(low.y, 0u));
    return vec4(low.x, middle.x, int_add(word_product(a.y, b.y), vec2(middle.y, 0u)));
}

fn long_negated(x: vec4u) -> vec4u {
    return vec4(int_sub(vec2(0u), x.xy), int_add(~x.zw, vec2(u32(is_zero(x.xy)), 0u)));
}

// Shifts right, and sets bit 0 if any set bit is lost. `x` is under 2¹²⁷.
fn long_sticky(x: vec4u, distance: i32) -> vec4u {
    let count = u32(min(distance, 127));
    let halves = select(x, vec4(x.z | u32(!is_zero(x.xy)), x.w, 0u, 0u), count >= 64u);
    let words = select(halves, vec4(halves.y | u32(halves.x != 0u), halves.zw, 0u), (count & 32u) != 0u);
    let bits = count & 31u;
    let carried = (words << vec4(1u)) << vec4(31u - bits);
    return (words >> vec4(bits)) | vec4(carried.y | u32(carried.x != 0u), carried.zw, 0u);
}

fn mul_add(a: vec2u, b: vec2u, c: vec2u) -> vec2u {
    let x = parts(a);
    let y = parts(b);
    let z = parts(c);
    let product_sign = (a.y ^ b.y) & SIGN;
    let product_is_zero = (x.mantissa.y == 0u) | (y.mantissa.y == 0u);
    let opposed = (product_sign ^ c.y) >= SIGN;

    // Both terms get their leading bit at place 124 or 125, then the smaller moves down to line up.
    let product_exponent = select(x.exponent + y.exponent - 1023, -10000, product_is_zero);
    let addend_exponent = select(z.exponent, -10000, z.mantissa.y == 0u);
    let product = long_product(x.mantissa, y.mantissa);
    let addend = vec4(0u, 0u, shift_right(z.mantissa, 2u));
    let addend_leads = addend_exponent > product_exponent;
    let leading = select(product, addend, addend_leads);
    let aligned = long_sticky(select(addend, product, addend_leads), abs(product_exponent - addend_exponent));
    let trailing = select(aligned, long_negated(aligned), opposed);
    let low = int_add(leading.xy, trailing.xy);
    let total = vec4(low, int_add(int_add(leading.zw, trailing.zw), vec2(u32(unsigned_less(low, leading.xy)), 0u)));
    let sum = select(total, long_negated(total), total.w >= SIGN);

    let top = 127 - i32(leading_zeros(select(sum.zw, sum.xy, is_zero(sum.zw))) + select(0u, 64u, is_zero(sum.zw)));
    let mantissa = shift_left(long_sticky(sum, max(top - 62, 0)).xy, u32(max(62 - top, 0)));
    let sign = (select(product_sign, c.y, addend_leads) ^ total.w) & SIGN;
    let rounded = round_parts(sign, max(product_exponent, addend_exponent) + top - 124, mantissa);
    let finite = select(rounded, vec2(0u, product_sign & c.y), top < 0);

    let larger_factor = max(size(a), size(b));
    let product_is_infinite = larger_factor == INFINITY;
    let invalid = (larger_factor > INFINITY) | is_nan(c)
        | (product_is_infinite & (product_is_zero | (opposed & (size(c) == INFINITY))));
    let infinite = select(c, vec2(0u, product_sign | INFINITY), product_is_infinite);
    return select(select(finite, infinite, product_is_infinite | (size(c) == INFINITY)), NAN, invalid);
}

fn chain(a: vec2u, b: vec2u, sum: vec2u) -> vec2u {
    return mul_add(a, b, sum);
}

fn add(a: vec2u, b: vec2u) -> vec2u {
    let large = select(a, b, unsigned_less(magnitude(a), magnitude(b)));
    let small = a ^ b ^ large;
    let opposed = (a.y ^ b.y) >= SIGN;
    let x = parts(large);
    let y = parts(small);
    let aligned = sticky(y.mantissa, x.exponent - y.exponent + 1);
    let sum = int_add(shift_right(x.mantissa, 1u), select(aligned, int_sub(vec2(0u), aligned), opposed));
    let zeros = leading_zeros(sum) - 1u;
    let rounded = round_parts(large.y & SIGN, x.exponent + 1 - i32(zeros), shift_left(sum, zeros));
    let finite = select(rounded, vec2(0u, a.y & b.y & SIGN), is_zero(sum));
    return select(finite, select(large, NAN, opposed & (size(small) == INFINITY)), size(large) >= INFINITY);
}

fn sub(a: vec2u, b: vec2u) -> vec2u {
    return add(a, negated(b));
}

fn mul(a: vec2u, b: vec2u) -> vec2u {
    let sign = (a.y ^ b.y) & SIGN;
    let x = parts(a);
    let y = parts(b);
    let product = long_product(x.mantissa, y.mantissa);
    let carry = product.w >> 29u;
    let mantissa = shift_left(product.zw, 2u - carry) | vec2(u32(!is_zero(product.xy)), 0u);
    let rounded = round_parts(sign, x.exponent + y.exponent - 1023 + i32(carry), mantissa);
    let larger = max(size(a), size(b));
    let unbounded = select(vec2(0u, sign | larger), NAN, product.w == 0u);
    return select(select(rounded, vec2(0u, sign), product.w == 0u), unbounded, larger >= INFINITY);
}

fn div(a: vec2u, b: vec2u) -> vec2u {
    return integer_div(a, b);
}

fn square_root(a: vec2u) -> vec2u {
    return integer_sqrt(a);
}
