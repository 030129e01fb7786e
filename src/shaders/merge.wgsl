// One round of a merge sort: each pair finds its place by searching the neighbouring run of `width`.
// A width of 0 makes the pairs from the indices.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let table = index / table_len();
    if table >= p.tables {
        return;
    }
    var at = index % table_len();
    var own: vec2u;
    if p.width == 0u {
        own = vec2(sorted(given_address(table, at)), at);
    } else {
        own = pair(table, at);
        let run = at / p.width;
        let other = min((run ^ 1u) * p.width, table_len());
        // Equal destinations of the left run come first.
        let before = count_below(table, other, min(other + p.width, table_len()), own.x, run % 2u == 1u);
        at += before - run % 2u * p.width;
    }
    store(2u * (table * table_len() + at), own.x);
    store(2u * (table * table_len() + at) + 1u, own.y);
}
