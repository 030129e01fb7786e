// Scatter: out[o, d, i] = initial[o, d, i], updated by source[o, r, i] for each entry (r, tap) of
// the table whose index is d. An invocation owns one output, and applies its contributions
// `first..end` in the order of the sorted table, so there are no float atomics. With two PARTS,
// the output is a complex product.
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
    let output = ((outer * p.destinations + destination) * p.inner + lane) * PARTS;

    var sum = opt_barrier(Value());
    var imaginary = sum;
    if p.first > 0u {
        if destination >= SIGN || start / WINDOW != slot {
            return;
        }
        sum = out(output);
        imaginary = out(output + PARTS - 1u);
    } else if CONTINUES {
        sum = initial(output);
        imaginary = initial(output + PARTS - 1u);
    }
    for (var at = start; at < min(start + WINDOW, table_len()); at++) {
        let next = pair(table, at);
        if next.x != destination {
            break;
        }
        let address = ((outer * p.rows + next.y / p.taps) * p.inner + lane) * PARTS;
        let value = source(address);
        if PARTS == 2u {
            let product = complex_product(array<Value, 2>(sum, imaginary), array<Value, 2>(value, source(address + 1u)));
            sum = product[0];
            imaginary = product[1];
        } else if WEIGHTED {
            sum = chain(value, weights(given_address(table, next.y)), sum);
        } else {
            sum = update(sum, value);
        }
    }
    store(output, sum);
    if PARTS == 2u {
        store(output + 1u, imaginary);
    }
}
