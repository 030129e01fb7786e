// All-reduce over a chunk's 32 lanes, through workgroup memory.

fn reduce_across_lanes(reduction: u32, thread: u32, value: Value) -> Value {
    running[thread] = value;
    tree_reduce(reduction, thread, thread % LANES, LANES, 1u);
    let total = running[thread - thread % LANES];
    workgroupBarrier();
    return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    over_rows(group, thread);
}
