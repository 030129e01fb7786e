// What the reduction shaders share. The order is fixed: element i of a chunk of 1,024 goes to lane
// i mod 32, and the lanes are then combined by a halving tree. Each invocation is one lane.
//
// A formula's reductions are numbered. `trace.rs` generates `term(reduction, position)`,
// `identity(reduction)` and `combine(reduction, a, b)`.

const LANES = 32u;
const CHUNK = 1024u;

var<workgroup> running: array<Value, THREADS>;

// Reduces `count` entries of `running`, `stride` apart, by a halving tree. This invocation's entry
// is number `index` of them. The result is left in the first.
fn tree_reduce(reduction: u32, thread: u32, index: u32, count: u32, stride: u32) {
    for (var half = count / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if index < half {
            running[thread] = combine(reduction, running[thread], running[thread + half * stride]);
        }
    }
    workgroupBarrier();
}
