// Depthwise convolution of bytes: out[row, c] = finished(Σ_tap (lhs[row, tap, c] - z) × rhs[tap, c]).
//
// An invocation computes four channels of ROWS rows. A packed dot product with one weight's byte alone takes
// that channel's product without unpacking. As in `byte_dot.wgsl`, the sum is Σ (a - 128) b - Σ (z - 128) b.

const ROWS = 4u;

// `count` bytes, of at most four.
fn pixel_word(address: u32, count: u32) -> u32 {
    if RUN > 1u {
        return lhs(address / 4u);
    }
    let at = address + min(vec4(0u, 1u, 2u, 3u), vec4(count - 1u));
    return pack4xU8(vec4(lhs_byte(at.x), lhs_byte(at.y), lhs_byte(at.z), lhs_byte(at.w)));
}

fn products(word: u32, weights: vec4u) -> vec4i {
    let a = word ^ SIGN_BITS;
    return vec4(dot4I8Packed(a, weights.x), dot4I8Packed(a, weights.y), dot4I8Packed(a, weights.z), dot4I8Packed(a, weights.w));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = (p.columns + 3u) / 4u;
    let top = index / vectors * ROWS;
    if top >= p.rows {
        return;
    }
    let channel = 4u * (index % vectors);
    let count = p.columns - channel;
    var origins: array<vec4u, ROWS>;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        origins[row] = row_point(min(top + row, p.rows - 1u)) + vec4(0u, 0u, 0u, channel);
    }

    var sums: array<vec4i, ROWS>;
    var zeros = vec4(0);
    for (var first = 0u; first < p.depth; first += TAPS) {
        for (var tap = 0u; tap < TAPS; tap++) { // unrolled
            let weights = rhs4(rhs_row(first + tap) + channel, count) << vec4(0u, 8u, 16u, 24u);
            zeros += products(zero_word(), weights);
            for (var row = 0u; row < ROWS; row++) { // unrolled
                let element = origins[row] + depth_point(first + tap);
                let inside = is_inside(element);
                let word = pixel_word(select(channel, element.w, inside), count);
                sums[row] += products(select(zero_word(), word, inside), weights);
            }
        }
    }

    let factors = factors_from(channel, count);
    var values: array<vec4u, ROWS>;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        values[row] = finished(out_row(min(top + row, p.rows - 1u)) + channel, count, sums[row] - zeros, factors);
    }
    for (var row = 0u; row < ROWS; row++) { // unrolled
        if top + row < p.rows {
            store4(out_row(top + row) + channel, count, values[row]);
        }
    }
}
