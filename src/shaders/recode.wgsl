// out[i] = recoded(source[i]), with four codes to an invocation.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let address = 4u * (group_index(group) * THREADS + thread);
    if address < p.len {
        store4(address, 4u, recoded(source4(address, 4u), residual4(address, 4u)));
    }
}
