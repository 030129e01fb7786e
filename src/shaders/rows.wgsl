// A formula with reductions along its rows, such as softmax: out[r, j] = f(x[r, j], reductions of
// row r).
//
// A row has a team of 32 invocations for each chunk of 1,024. The team runs the reductions in turn.
// It recomputes the terms for each, and keeps only the last one's terms in registers. Where a workgroup has
// half as many teams as a row has chunks, each takes two TURNS, whose chunks the halving tree joins first.
//
// `trace.rs` generates `result(position)`, and `set_row_values(reduction, value)`, which stores a
// finished reduction and the per-row values that follow from it.

fn over_rows(group: vec3u, thread: u32) {
    let team = CHUNKS * LANES;
    let own_row = group_index(group) * (THREADS / team) + thread / team;
    // Loads are clamped, and not skipped, so that they are all in flight together.
    let row = min(own_row, p.rows - 1u);
    let member = thread % team;
    let first = member / LANES * CHUNK + member % LANES;
    var terms: array<Value, TURNS * LANES>;

    for (var reduction = 0u; reduction < REDUCTIONS; reduction++) { // unrolled
        var value: Value;
        for (var turn = 0u; turn < TURNS; turn++) { // unrolled
            var lane = identity(reduction);
            for (var step = 0u; step < ROUNDS; step++) { // unrolled
                let at = first + turn * CHUNKS * CHUNK + step * LANES;
                terms[turn * LANES + step] = term(reduction, row * p.row_len + min(at, p.row_len - 1u));
                lane = select(lane, combine(reduction, lane, terms[turn * LANES + step]), at < p.row_len);
            }
            lane = reduce_across_lanes(reduction, thread, lane);
            if TURNS == 1u || turn == 0u {
                value = lane;
            } else {
                value = combine(reduction, value, lane);
            }
        }
        if CHUNKS > 1u {
            running[thread] = value;
            tree_reduce(reduction, thread, select(CHUNKS, member / LANES, member % LANES == 0u), CHUNKS, LANES);
            value = running[thread - member];
            workgroupBarrier();
        }
        set_row_values(reduction, value);
    }

    if own_row == row && RESULT_PER_ROW && member == 0u {
        store(row, result(row * p.row_len));
    }
    if own_row == row && !RESULT_PER_ROW {
        // No load moves ahead of a store, so the stores wait for BATCH results.
        for (var batch = 0u; batch < TURNS * BATCHES; batch++) { // unrolled
            let start = first + batch / BATCHES * CHUNKS * CHUNK + batch % BATCHES * BATCH * LANES;
            var values: array<Value, BATCH>;
            for (var step = 0u; step < BATCH; step++) { // unrolled
                last_term = terms[batch * BATCH + step];
                values[step] = result(row * p.row_len + min(start + step * LANES, p.row_len - 1u));
            }
            for (var step = 0u; step < BATCH; step++) { // unrolled
                if start + step * LANES < p.row_len {
                    store(row * p.row_len + start + step * LANES, values[step]);
                }
            }
        }
    }
}
