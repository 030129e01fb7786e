// Gives each of a chunk's lanes the fold of them all, through workgroup memory.

fn fold_lanes(fold: u32, thread: u32, value: u32) -> u32 {
    running[thread] = value;
    fold_halves(fold, thread, thread % LANES, LANES, 1u);
    let total = running[thread - thread % LANES];
    workgroupBarrier();
    return total;
}
