// Depthwise convolution: out[row, c] = epilogue(Σ_k lhs[row, k, c] × rhs[k, c]), where k is a tap.
// The channels c are the columns. An invocation computes four channels of one row, in blocks of KC
// taps.
//
// With SPLIT_K, an invocation sums one block only, and `split_k.wgsl` adds the blocks afterwards.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let line = index / (p.padded_columns / 4u);
    if line / p.rows >= p.matrices {
        return;
    }
    let row = line % p.rows;
    let channel = 4u * index - line * p.padded_columns;
    let count = p.columns - channel;
    let origin = row_point(row) + vec4(0u, 0u, 0u, channel);
    let address = out_row(row) + channel;
    let first = p.first + line / p.rows;

    var total = vec4(opt_barrier(ADD_IDENTITY));
    if CARRIES {
        total = carried_sums(address, count);
    }
    for (var block = first; block < select(p.end, first + 1u, SPLIT_K); block++) {
        var sums = vec4(opt_barrier(0u));
        for (var k = block * KC; k < min((block + 1u) * KC, p.depth); k++) {
            let element = origin + depth_point(k);
            let weights = rhs4(rhs_row(k) + channel, count);
            var values = vec4(opt_barrier(0u));
            if is_inside(element) {
                values = lhs4(element.w, count);
            }
            sums = chain_each(values, weights, sums);
        }
        total = add4(total, sums);
    }
    if SPLIT_K {
        store4(4u * index, 4u, total);
    } else {
        store_sums(address, channel, count, total);
    }
}
