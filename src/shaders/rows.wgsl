// A formula with folds along its rows. A team of 32 invocations for each chunk takes a row through
// the folds in turn. It works out the terms again each time, and keeps only the last fold's.
//
// Written from the formula: `learn(fold, value)`, which sets the row's values, and `result`.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let team = CHUNKS * LANES;
    let own_row = group_index(group) * (THREADS / team) + thread / team;
    // Loads are clamped, and not skipped, so that they are all in flight together.
    let row = min(own_row, p.rows - 1u);
    let member = thread % team;
    let first = member / LANES * CHUNK + member % LANES;
    var terms: array<u32, CHUNK / LANES>;

    for (var fold = 0u; fold < FOLDS; fold++) { // unrolled
        var value = identity(fold);
        for (var turn = 0u; turn < ROUNDS; turn++) { // unrolled
            let at = first + turn * LANES;
            terms[turn] = term(fold, row * p.row_len + min(at, p.row_len - 1u));
            value = select(value, combine(fold, value, terms[turn]), at < p.row_len);
        }
        value = fold_lanes(fold, thread, value);
        if CHUNKS > 1u {
            running[thread] = value;
            fold_halves(fold, thread, select(CHUNKS, member / LANES, member % LANES == 0u), CHUNKS, LANES);
            value = running[thread - member];
            workgroupBarrier();
        }
        learn(fold, value);
    }

    if own_row == row && RESULT_PER_ROW && member == 0u {
        store(row, result(row * p.row_len));
    }
    if own_row == row && !RESULT_PER_ROW {
        // No load moves ahead of a store, so the stores wait for BATCH results.
        for (var batch = 0u; batch < BATCHES; batch++) { // unrolled
            var values: array<u32, BATCH>;
            for (var turn = 0u; turn < BATCH; turn++) { // unrolled
                let at = first + (batch * BATCH + turn) * LANES;
                last_term = terms[batch * BATCH + turn];
                values[turn] = result(row * p.row_len + min(at, p.row_len - 1u));
            }
            for (var turn = 0u; turn < BATCH; turn++) { // unrolled
                let at = first + (batch * BATCH + turn) * LANES;
                if at < p.row_len {
                    store(row * p.row_len + at, values[turn]);
                }
            }
        }
    }
}
