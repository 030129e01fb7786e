// One output of a pool for each invocation, over taps `first..end` of its window. Later passes go on
// from the result of the one before.

const THREADS = 256u;

// First coordinate, count and divisor.
fn span(index: u32) -> vec3u {
    return vec3(spans(3u * index), spans(3u * index + 1u), spans(3u * index + 2u));
}

fn pixel_number(at: vec3u) -> u32 {
    return (at.x * p.input_y + at.y) * p.input_x + at.z;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let output = group_index(group) * THREADS + thread;
    if output >= p.len {
        return;
    }
    let pixel = output / p.channels;
    let row = pixel / p.outputs_x;
    let slice = row / p.outputs_y;
    let z = span(slice % p.outputs_z);
    let y = span(p.outputs_z + row % p.outputs_y);
    let x = span(p.outputs_z + p.outputs_y + pixel % p.outputs_x);
    let origin = vec3(z.x, y.x, x.x);
    let outputs = p.outputs_z * p.outputs_y * p.outputs_x;
    let base = pixel / outputs * p.input_z * p.input_y * p.input_x * p.channels + output % p.channels;
    let taps = z.y * y.y * x.y;

    var value = pin(select(SIGN | INFINITY, 0u, AVERAGE || ROUTE));
    var best = select(pixel_number(origin), ~0u, taps == 0u);
    var tap = vec3(0u);
    if p.first > 0u {
        if p.first >= taps && !AVERAGE {
            return;
        }
        value = out(output);
        if ARG_MAX {
            best = value;
            value = source(base + best * p.channels);
        }
        let rows = p.first / max(x.y, 1u);
        tap = vec3(rows / max(y.y, 1u), rows % max(y.y, 1u), p.first - rows * x.y);
    }
    for (var index = p.first; index < min(p.end, taps); index++) {
        let at = pixel_number(origin + tap * vec3(p.step_z, p.step_y, p.step_x));
        let next = source(base + at * p.channels);
        if AVERAGE || ROUTE {
            if AVERAGE || indices(base + at * p.channels) == pixel % outputs {
                value = add(value, next);
            }
        } else if less(value, next) | (is_nan(next) & !is_nan(value)) {
            value = next;
            best = at;
        }
        tap.z++;
        if tap.z == x.y {
            tap = select(vec3(tap.x, tap.y + 1u, 0u), vec3(tap.x + 1u, 0u, 0u), tap.y + 1u == y.y);
        }
    }
    if AVERAGE && p.last != 0u {
        value = div(value, mul(mul(to_float(z.z), to_float(y.z)), to_float(x.z)));
    }
    store(output, select(value, best, ARG_MAX));
}
