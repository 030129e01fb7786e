// A float GEMM's arithmetic: sum = fma(a, b, sum) within a block of K, and `add` between blocks.

// -0, because x + -0 is x for every x, even -0.
const ADD_IDENTITY = SIGN;

// sums[i] = fma(a, b[i], sums[i])
fn chain4(a: u32, b: vec4u, sums: vec4u) -> vec4u {
    return vec4(chain(a, b.x, sums.x), chain(a, b.y, sums.y), chain(a, b.z, sums.z), chain(a, b.w, sums.w));
}

fn add4(a: vec4u, b: vec4u) -> vec4u {
    return vec4(add(a.x, b.x), add(a.y, b.y), add(a.z, b.z), add(a.w, b.w));
}

// sums[i] = fma(a[i], b[i], sums[i])
fn chain_each(a: vec4u, b: vec4u, sums: vec4u) -> vec4u {
    return vec4(chain(a.x, b.x, sums.x), chain(a.y, b.y, sums.y), chain(a.z, b.z, sums.z), chain(a.w, b.w, sums.w));
}

// An invocation's (x, y) in a grid that is `down` high, an even number. A warp of 32 takes a patch of 4 × 8, the shape that reads the least
// workgroup memory. Bit 0 of its lane goes to y and bit 1 to x, because a vector load from workgroup memory takes half as
// long where lanes that differ in one of those bits have the same address.
fn place_in_grid(thread: u32, down: u32, across: u32) -> vec2u {
    let width = min(across, 8u);
    let x = thread / 2u % width + thread / width / down * width;
    return vec2(x, thread % 2u + thread / width % down / 2u * 2u);
}
