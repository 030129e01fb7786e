// Depthwise convolution with a small window: out[y, x, c] = epilogue(Σ_ij in[y + i, x + j, c] ×
// rhs[i, j, c]), before strides and padding.
//
// An invocation computes four channels of WIDTH neighbouring outputs. For each kernel row it loads
// the REACH pixels under them into registers once, and slides the taps over those.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = p.padded_columns / 4u;
    let tiles_across = (p.output_x + WIDTH - 1u) / WIDTH;
    let left = index / vectors % tiles_across * WIDTH;
    let row = index / vectors / tiles_across * p.output_x + left;
    if row >= p.rows {
        return;
    }
    let channel = 4u * (index % vectors);
    let count = p.columns - channel;
    let origin = position_point(row);

    var sums: array<vec4u, WIDTH>;
    for (var output = 0u; output < WIDTH; output++) { // unrolled
        sums[output] = vec4(opt_barrier(0u));
    }
    // A large window's rows stay a loop. Written out, they take longer to fetch than to run.
    for (var y = 0u; y < select(TAPS_DOWN, opt_barrier(TAPS_DOWN), TAPS_DOWN > 3u); y++) {
        var pixels: array<vec4u, REACH>;
        for (var x = 0u; x < REACH; x++) { // unrolled
            let element = origin + point(0u, vec3(0u, y * p.dilation_y, x), channel);
            // A tap in the padding loads from a valid address and discards the value: behind
            // branches, the loads would run one after another.
            let inside = is_inside(element);
            pixels[x] = select(vec4(opt_barrier(0u)), lhs4(select(channel, element.w, inside), count), inside);
        }
        for (var x = 0u; x < TAPS_ACROSS; x++) { // unrolled
            let weights = rhs4(rhs_row(y * TAPS_ACROSS + x) + channel, count);
            for (var output = 0u; output < WIDTH; output++) { // unrolled
                sums[output] = chain_each(pixels[output * STRIDE + x], weights, sums[output]);
            }
        }
    }
    for (var output = 0u; output < WIDTH; output++) { // unrolled
        let address = out_row(min(row + output, p.rows - 1u)) + channel;
        sums[output] = finished(channel, count, sums[output], residuals_at(address, count));
    }
    for (var output = 0u; output < WIDTH; output++) { // unrolled
        if left + output < p.output_x {
            store4(out_row(row + output) + channel, count, sums[output]);
        }
    }
}
