// Pooling: out[pixel, c] = the maximum, its index (ARG_MAX) or the mean (AVERAGE) of source[tap, c]
// over the pixel's window. ROUTE, for a max pool's gradient, sums the taps whose index names this
// pixel. BYTES takes the largest of unsigned bytes.
//
// An invocation computes four channels of one output, over taps `first..end` of its window. Later
// passes continue from the result of the one before.

// First coordinate, count and divisor.
fn span(index: u32) -> vec3u {
    return vec3(spans(3u * index), spans(3u * index + 1u), spans(3u * index + 2u));
}

fn pixel_number(at: vec3u) -> u32 {
    return (at.x * p.input_y + at.y) * p.input_x + at.z;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let own = group_index(group) * THREADS + thread;
    let vectors = (p.channels + 3u) / 4u;
    let pixel = own / vectors;
    if pixel >= p.pixels {
        return;
    }
    let channel = 4u * (own % vectors);
    let count = p.channels - channel;
    let output = pixel * p.channels + channel;
    let row = pixel / p.outputs_x;
    let slice = row / p.outputs_y;
    let z = span(slice % p.outputs_z);
    let y = span(p.outputs_z + row % p.outputs_y);
    let x = span(p.outputs_z + p.outputs_y + pixel % p.outputs_x);
    let origin = vec3(z.x, y.x, x.x);
    let outputs = p.outputs_z * p.outputs_y * p.outputs_x;
    let base = pixel / outputs * p.input_z * p.input_y * p.input_x * p.channels + channel;
    let taps = z.y * y.y * x.y;

    var values = vec4(opt_barrier(select(NEGATIVE_INFINITY, 0u, AVERAGE || ROUTE || BYTES)));
    var best = vec4(select(pixel_number(origin), ~0u, taps == 0u));
    var tap = vec3(0u);
    if p.first > 0u {
        if p.first >= taps && !AVERAGE {
            return;
        }
        values = out4(output, count);
        if ARG_MAX {
            best = values;
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                values[lane] = source(base + best[lane] * p.channels + min(lane, count - 1u));
            }
        }
        let rows = p.first / max(x.y, 1u);
        tap = vec3(rows / max(y.y, 1u), rows % max(y.y, 1u), p.first - rows * x.y);
    }
    for (var index = p.first; index < min(p.end, taps); index++) {
        let at = pixel_number(origin + tap * vec3(p.step_z, p.step_y, p.step_x));
        let next = source4(base + at * p.channels, count);
        let routes = indices4(base + at * p.channels, count);
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            if BYTES {
                values[lane] = max(values[lane], next[lane]);
            } else if AVERAGE || ROUTE {
                if AVERAGE || routes[lane] == pixel % outputs {
                    values[lane] = add(values[lane], next[lane]);
                }
            } else if !is_nan(values[lane]) & (is_nan(next[lane]) | (rank(values[lane]) < rank(next[lane]))) {
                values[lane] = next[lane];
                best[lane] = at;
            }
        }
        tap.z++;
        if tap.z == x.y {
            tap = select(vec3(tap.x, tap.y + 1u, 0u), vec3(tap.x + 1u, 0u, 0u), tap.y + 1u == y.y);
        }
    }
    if AVERAGE && p.last != 0u {
        let divisor = mul(mul(to_float(z.z), to_float(y.z)), to_float(x.z));
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            values[lane] = div(values[lane], divisor);
        }
    }
    store4(output, count, select(values, best, ARG_MAX));
}
