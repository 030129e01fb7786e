// How a contraction of floats multiplies and adds.

// Adding it changes no sum: -0.
const NOTHING = SIGN;

// Steps of four chains that share a factor.
fn chain4(a: u32, b: vec4u, sums: vec4u) -> vec4u {
    return vec4(chain(a, b.x, sums.x), chain(a, b.y, sums.y), chain(a, b.z, sums.z), chain(a, b.w, sums.w));
}

fn add4(a: vec4u, b: vec4u) -> vec4u {
    return vec4(add(a.x, b.x), add(a.y, b.y), add(a.z, b.z), add(a.w, b.w));
}

// Steps of four chains that share nothing.
fn chain_each(a: vec4u, b: vec4u, sums: vec4u) -> vec4u {
    return vec4(chain(a.x, b.x, sums.x), chain(a.y, b.y, sums.y), chain(a.z, b.z, sums.z), chain(a.w, b.w, sums.w));
}
