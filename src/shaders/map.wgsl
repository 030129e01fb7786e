// Elementwise formula: out[i] = result(i), where `trace.rs` generates `result`. An invocation
// computes EACH positions, THREADS apart, so that accesses coalesce.

const EACH = 4u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = group_index(group) * THREADS * EACH + thread;
    // All loads come before the first store, so that they are in flight together.
    var values: array<Value, EACH>;
    for (var step = 0u; step < EACH; step++) { // unrolled
        values[step] = result(min(first + step * THREADS, p.len - 1u));
    }
    for (var step = 0u; step < EACH; step++) { // unrolled
        if first + step * THREADS < p.len {
            store(first + step * THREADS, values[step]);
        }
    }
}
