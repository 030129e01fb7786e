// A formula with folds along its rows. A team of 32 invocations for each chunk takes a row through
// the folds in turn, and works out the terms again each time rather than keep them.
//
// Written from the formula: `learn(fold, value)`, which sets the row's values, and `result`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let team = CHUNKS * LANES;
    let row = group_index(group) * (THREADS / team) + thread / team;
    let len = select(0u, p.row_len, row < p.rows);
    let member = thread % team;
    let lane = member % LANES;
    let start = min(member / LANES * CHUNK, len);

    for (var fold = 0u; fold < FOLDS; fold++) { // unrolled
        running[thread] = fold_lane(fold, lane, row * len + start, min(len - start, CHUNK), 1u);
        fold_halves(fold, thread, lane, LANES, 1u);
        if CHUNKS > 1u {
            fold_halves(fold, thread, select(CHUNKS, member / LANES, lane == 0u), CHUNKS, LANES);
        }
        learn(fold, running[thread - member]);
        workgroupBarrier();
    }

    for (var at = member; at < select(len, min(len, 1u), RESULT_PER_ROW); at += team) {
        store(select(row * len + at, row, RESULT_PER_ROW), result(row * len + at));
    }
}
