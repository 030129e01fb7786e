// `floats.wgsl` for words of four bytes if QUADS, and otherwise of two `i16`.

const NOTHING = 0u;

fn chain4(a: u32, b: vec4u, sums: vec4u) -> vec4u {
    if QUADS {
        return sums + bitcast<vec4u>(vec4(quads(a, b.x), quads(a, b.y), quads(a, b.z), quads(a, b.w)));
    }
    let low = (bitcast<i32>(a << 16u) >> 16u) * (bitcast<vec4i>(b << vec4(16u)) >> vec4(16u));
    let high = (bitcast<i32>(a) >> 16u) * (bitcast<vec4i>(b) >> vec4(16u));
    return sums + bitcast<vec4u>(low) + bitcast<vec4u>(high);
}

// WGSL has no product of unsigned and signed bytes, so 128 is taken from each of `a` and made up for.
fn quads(a: u32, b: u32) -> i32 {
    return dot4I8Packed(a ^ 0x80808080u, b) - dot4I8Packed(0x80808080u, b);
}

fn add4(a: vec4u, b: vec4u) -> vec4u {
    return a + b;
}
