// Passes indices on as integers, and leaves the first bad position in `fault`.

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = group_index(group) * THREADS + thread;
    if position >= p.len {
        return;
    }
    let given = source(position);
    let index = select(given, to_int(given), FLOAT);
    let valid = index < p.bound && (!FLOAT || equal(to_float(index), given));
    if !valid {
        atomicMin(&fault_buffer[0], position);
    }
    store(position, select(0u, index, valid));
}
