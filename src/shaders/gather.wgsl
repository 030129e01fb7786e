// Gather: out[o, r, i] = Σ_tap weights[tap, r] × source[o, indices[tap, r], i], or a copy if there
// are no weights. A negative index is skipped.
//
// An invocation computes one output, over taps `first..end`. Later passes continue from the sums
// that the one before left in `carried`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let output = group_index(group) * THREADS + thread;
    if output >= p.len {
        return;
    }
    let row = output / p.inner;
    let base = p.source_offset + row / p.rows * p.source_outer_stride + output % p.inner;

    var sum = opt_barrier(select(0u, 1u << (FRACTION_BITS - 1u), FIXED_POINT));
    if p.first > 0u {
        sum = carried(output);
    }
    for (var tap = p.first; tap < p.end; tap++) {
        let entry = tap * p.tap_stride + row % p.tap_stride;
        let index = indices(entry);
        if index < SIGN {
            let value = source(base + index * p.source_row_stride);
            if FIXED_POINT {
                sum += value * weights(entry);
            } else if WEIGHTED {
                sum = chain(value, weights(entry), sum);
            } else {
                sum = value;
            }
        }
    }
    if FIXED_POINT && p.last != 0u {
        sum = u32(clamp(i32(sum) >> FRACTION_BITS, 0, 255));
    }
    store(output, sum);
}
