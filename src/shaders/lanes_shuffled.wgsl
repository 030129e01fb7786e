// Gives each of a chunk's lanes the fold of them all, where they are one subgroup. Shuffles only move
// values, and every fold commutes, so each lane takes the steps that halving gives lane 0.

fn fold_lanes(fold: u32, thread: u32, value: u32) -> u32 {
    var total = value;
    for (var level = 0u; level < 5u; level++) { // unrolled
        total = combine(fold, total, subgroupShuffleXor(total, (LANES / 2u) >> level));
    }
    return total;
}
