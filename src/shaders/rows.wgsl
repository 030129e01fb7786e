// A formula with reductions along its rows, such as softmax: out[r, j] = f(x[r, j], reductions of
// row r).
//
// A row has a team of 32 invocations for each chunk of 1,024. The team runs the reductions in turn.
// It recomputes the terms for each, and keeps only the last one's terms in registers.
//
// `trace.rs` generates `result(position)`, and `set_row_values(reduction, value)`, which stores a
// finished reduction and the per-row values that follow from it.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let team = CHUNKS * LANES;
    let own_row = group_index(group) * (THREADS / team) + thread / team;
    // Loads are clamped, and not skipped, so that they are all in flight together.
    let row = min(own_row, p.rows - 1u);
    let member = thread % team;
    let first = member / LANES * CHUNK + member % LANES;
    var terms: array<Value, CHUNK / LANES>;

    for (var reduction = 0u; reduction < REDUCTIONS; reduction++) { // unrolled
        var value = identity(reduction);
        for (var turn = 0u; turn < ROUNDS; turn++) { // unrolled
            let at = first + turn * LANES;
            terms[turn] = term(reduction, row * p.row_len + min(at, p.row_len - 1u));
            value = select(value, combine(reduction, value, terms[turn]), at < p.row_len);
        }
        value = reduce_across_lanes(reduction, thread, value);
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
        for (var batch = 0u; batch < BATCHES; batch++) { // unrolled
            var values: array<Value, BATCH>;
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
