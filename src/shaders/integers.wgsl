// An integer GEMM's arithmetic, in place of `floats.wgsl`: sum += dot(a, b), wrapping. A word holds
// four bytes if QUADS (`u8` on the left, `i8` on the right), and otherwise two `i16`.

const ADD_IDENTITY = 0u;

fn chain4(a: u32, b: vec4u, sums: vec4u) -> vec4u {
    if QUADS {
        return sums + bitcast<vec4u>(vec4(quads(a, b.x), quads(a, b.y), quads(a, b.z), quads(a, b.w)));
    }
    let low = (bitcast<i32>(a << 16u) >> 16u) * (bitcast<vec4i>(b << vec4(16u)) >> vec4(16u));
    let high = (bitcast<i32>(a) >> 16u) * (bitcast<vec4i>(b) >> vec4(16u));
    return sums + bitcast<vec4u>(low) + bitcast<vec4u>(high);
}

// WGSL has no dot product of unsigned with signed bytes, so this is (a - 128)·b + 128·b.
fn quads(a: u32, b: u32) -> i32 {
    return dot4I8Packed(a ^ 0x80808080u, b) - dot4I8Packed(0x80808080u, b);
}

fn add4(a: vec4u, b: vec4u) -> vec4u {
    return a + b;
}
