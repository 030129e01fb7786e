// A GEMM's epilogue: out = steps(sums), for up to four neighbouring columns.
//
// A dispatch adds the blocks `first..end` of K. Later dispatches continue from the result of the
// one before, and the last applies the epilogue. `trace.rs` writes `epilogue` and `residuals_at`
// from the plan's steps.

// What the first block of this dispatch is added to.
fn carried_sums(address: u32, count: u32) -> vec4u {
    if p.first > 0u {
        return out4(address, count);
    }
    return vec4(opt_barrier(ADD_IDENTITY));
}

// The values to store for `count` sums from `channel` on.
fn finished(channel: u32, count: u32, sums: vec4u, residuals: vec4u) -> vec4u {
    if p.last == 0u {
        return sums;
    }
    return epilogue(channel, count, vec4(opt_barrier(sums.x), opt_barrier(sums.y), opt_barrier(sums.z), opt_barrier(sums.w)), residuals);
}

// Finishes and stores one vector. For several, call `finished` on all before storing any: drivers will
// not move a load above a store.
fn store_sums(address: u32, channel: u32, count: u32, sums: vec4u) {
    store4(address, count, finished(channel, count, sums, residuals_at(address, count)));
}
