// Strided copies, with an invocation for each element. `source.rs` writes `copy`, which finds the region that a
// position is in, and moves that element.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    copy(group_index(group) * THREADS + thread);
}
