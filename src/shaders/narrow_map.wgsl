// Elementwise formula with packed results: out[i] = the low BITS bits of result(i). An invocation
// fills one word, with zeros past the end.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    if index >= p.words {
        return;
    }
    let first = index * (32u / BITS);
    var word = 0u;
    for (var at = 0u; at < min(32u / BITS, p.len - first); at++) {
        word |= (low_word(result(first + at)) & (0xffffffffu >> (32u - BITS))) << (at * BITS);
    }
    store(index, word);
}
