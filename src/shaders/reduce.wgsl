// One level of a reduction over the middle axis of [outer, len, inner]:
//   out[o, chunk, i] = the reduction of term(o, j, i) over the chunk's 1,024 values of j
//
// 32 invocations share an output, so a workgroup has eight outputs.

const OUTPUTS = THREADS / LANES;

// This lane's share of a chunk of `len` terms, `stride` apart from position `first`.
fn reduce_lane(reduction: u32, lane: u32, first: u32, len: u32, stride: u32) -> Value {
    var value = identity(reduction);
    for (var start = lane; start < len; start += BATCH * LANES) {
        // Loads are clamped, and not skipped, so that a batch of them are in flight together.
        for (var step = 0u; step < BATCH; step++) { // unrolled
            let at = start + step * LANES;
            let own = term(reduction, first + min(at, len - 1u) * stride);
            value = select(value, combine(reduction, value, own), at < len);
        }
    }
    return value;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    // Neighbouring invocations read neighbouring values, whichever axis those lie along.
    let lane = select(thread / OUTPUTS, thread % LANES, ALONG_ROWS);
    let output = group_index(group) * OUTPUTS + select(thread % OUTPUTS, thread / LANES, ALONG_ROWS);
    let chunk = output / p.inner;
    let start = chunk % p.chunks * CHUNK;
    let first = (chunk / p.chunks * p.len + start) * p.inner + output % p.inner;
    let len = select(0u, min(p.len - start, CHUNK), output < p.outputs);

    running[thread] = reduce_lane(0u, lane, first, len, p.inner);
    tree_reduce(0u, thread, lane, LANES, select(OUTPUTS, 1u, ALONG_ROWS));
    if lane == 0u && output < p.outputs {
        store(output, running[thread]);
    }
}
