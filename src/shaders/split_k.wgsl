// The second dispatch of split-K: out[m, n] = epilogue(Σ_block partial[block, m, n]).
//
// `partial` is [block, batch, row, padded column], from `contraction.wgsl` or `depthwise.wgsl`. An
// invocation takes four columns, and adds their blocks in ascending order, as the unsplit kernels
// do.
//
// This file is a fragment. `gpu/shader.rs` lists the files that are joined to it, and `gpu/source.rs`
// generates the parameters `p`, the constants and the accessors that `gpu/kernels/contraction.rs` declares.
// It also writes out each loop that is marked "unrolled". Floats travel as their `u32` bits.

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
    let blocks = p.end - p.first;
    for (var first = 0u; first < blocks; first += BLOCKS_PER_LOAD) {
        // Loads past the end are clamped, and not skipped, so that they are all in flight together.
        for (var step = 0u; step < BLOCKS_PER_LOAD; step++) { // unrolled
            let sums = partial4(p.partial_start + min(first + step, blocks - 1u) * block_len + place, 4u);
            total = select(total, add4(total, sums), first + step < blocks);
        }
    }
    store_sums(address, out_base % p.channels + column, p.columns - column, total);
}
