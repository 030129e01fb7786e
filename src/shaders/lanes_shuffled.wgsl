// All-reduce over a chunk's 32 lanes, by a butterfly of subgroup shuffles. Every reduction
// commutes, so each lane gets the bits that the halving tree gives lane 0.

fn reduce_across_lanes(reduction: u32, thread: u32, value: Value) -> Value {
    var total = value;
    for (var level = 0u; level < 5u; level++) { // unrolled
        total = combine(reduction, total, subgroupShuffleXor(total, (LANES / 2u) >> level));
    }
    return total;
}

// A subgroup's lanes need not be consecutive invocations, so each is numbered by its place in its subgroup.
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    over_rows(group, subgroup * LANES + lane);
}
