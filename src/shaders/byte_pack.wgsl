// Lays out a right operand of bytes as [batch, column, K], with zeros after K. An invocation fills a word.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    if index >= p.words {
        return;
    }
    // Neighbouring invocations read neighbouring columns.
    let column = index % p.columns;
    let place = index / p.columns % p.line_words;
    let batch = index / p.columns / p.line_words;
    var word = 0u;
    for (var at = 0u; at < 4u; at++) {
        if 4u * place + at < p.depth {
            word |= rhs(rhs_batch(batch) + rhs_row(4u * place + at) + column * p.column_stride) << (8u * at);
        }
    }
    store((batch * p.columns + column) * p.line_words + place, word);
}
