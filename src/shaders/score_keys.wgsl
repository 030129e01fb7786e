// Keys that sort scores best first: NaN has 0, and a score that does not count has the greatest.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let at = group_index(group) * THREADS + thread;
    if at >= p.len {
        return;
    }
    let score = scores(at);
    let key = select(INFINITY + 1u - bitcast<u32>(rank(score)), 0u, is_nan(score));
    store(at, select(0xffffffffu, key, p.has_threshold == 0u || less(p.threshold, score)));
}
