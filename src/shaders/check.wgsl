// Range check: out[i] = source[i] if it is in `least..least + count`, with an invocation for each
// i. The first bad position goes to `fault`. A bad value becomes `least`, so that later steps stay
// within their buffers.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = group_index(group) * THREADS + thread;
    if position >= p.len {
        return;
    }
    let given = source(position);
    let value = select(given, to_int(given), FLOAT);
    let valid = value - p.least < p.count && (!FLOAT || equal(to_float(value), given));
    if !valid {
        atomicMin(&fault_buffer[0], position);
    }
    store(position, select(p.least, value, valid));
}
