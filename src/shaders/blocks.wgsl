// Adds up, in order, the blocks of a contraction that were summed side by side.

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let place = 4u * (group_index(group) * THREADS + thread);
    let block_len = p.batches * p.rows * p.padded_columns;
    if place >= block_len {
        return;
    }
    let line = place / p.padded_columns;
    let column = place % p.padded_columns;
    let out_base = out_batch(line / p.rows);
    let address = out_base + out_row(line % p.rows) + column;

    var total = carried_sums(address, p.columns - column);
    for (var block = 0u; block < p.end - p.first; block++) {
        total = add4(total, partial4(block * block_len + place, 4u));
    }
    store_sums(address, out_base % p.channels + column, p.columns - column, total);
}
