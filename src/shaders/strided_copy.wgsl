// Strided copy: out[target_address(i)] = source[source_address(i)], with an invocation for each i.

const THREADS = 256u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let position = group_index(group) * THREADS + thread;
    if position < p.len {
        store(target_address(position), source(source_address(position)));
    }
}
