// Folding in the fixed order: each invocation is one of a chunk's 32 lanes.
//
// Written from the formula: `term(fold, position)`, `identity(fold)` and `combine(fold, a, b)`.

const THREADS = 256u;
const LANES = 32u;
const CHUNK = 1024u;

var<workgroup> running: array<u32, THREADS>;

// Folds `count` entries of `running`, `stride` apart, by halving. This invocation's entry is number
// `index` of them. The result is left in the first.
fn fold_halves(fold: u32, thread: u32, index: u32, count: u32, stride: u32) {
    for (var half = count / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if index < half {
            running[thread] = combine(fold, running[thread], running[thread + half * stride]);
        }
    }
    workgroupBarrier();
}
