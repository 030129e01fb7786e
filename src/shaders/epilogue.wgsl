// Taking up to four neighbouring sums of a contraction through its epilogue to the result.
//
// A dispatch adds K blocks `first..end`. Later dispatches go on from the result of the one before, and
// the last applies the epilogue. `trace.rs` writes `epilogue` and `residuals_at` from the plan's steps.

// What the first block of this dispatch is added to.
fn carried_sums(address: u32, count: u32) -> vec4u {
    if p.first > 0u {
        return out4(address, count);
    }
    return vec4(pin(NOTHING));
}

// The values to store for `count` sums from `channel` on.
fn finished(channel: u32, count: u32, sums: vec4u, residuals: vec4u) -> vec4u {
    if p.last == 0u {
        return sums;
    }
    return epilogue(channel, count, vec4(pin(sums.x), pin(sums.y), pin(sums.z), pin(sums.w)), residuals);
}

// Drivers never move a load ahead of a store. So a shader with several results calls `finished` on all
// of them first, and not this.
fn store_sums(address: u32, channel: u32, count: u32, sums: vec4u) {
    store4(address, count, finished(channel, count, sums, residuals_at(address, count)));
}
