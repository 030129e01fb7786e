// Scatter: out[o, d, i] = initial[o, d, i], updated by source[o, r, i] for each entry (r, tap) of
// the table whose index is d. An invocation owns one output, and applies its contributions
// `first..end` in the order of the sorted table, so there are no float atomics.
//
// The first pass has a slot for each destination. Later ones have a slot for each WINDOW of the
// table: a destination that still has contributions in a window also owns that window's first pair.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    if index >= p.len {
        return;
    }
    let lane = index % p.inner;
    let slot = index / p.inner % p.slots;
    let outer = index / p.inner / p.slots;
    let table = outer % p.tables;
    var destination = slot;
    if p.first > 0u {
        destination = pair(table, slot * WINDOW).x;
    }
    let start = count_below(table, 0u, table_len(), destination, false) + p.first;
    let output = (outer * p.destinations + destination) * p.inner + lane;

    var sum = opt_barrier(0u);
    if p.first > 0u {
        if destination >= SIGN || start / WINDOW != slot {
            return;
        }
        sum = out(output);
    } else if CONTINUES {
        sum = initial(output);
    }
    for (var at = start; at < min(start + WINDOW, table_len()); at++) {
        let next = pair(table, at);
        if next.x != destination {
            break;
        }
        let value = source((outer * p.rows + next.y / p.taps) * p.inner + lane);
        if WEIGHTED {
            sum = chain(value, weights(given_address(table, next.y)), sum);
        } else {
            sum = update(sum, value);
        }
    }
    store(output, sum);
}
