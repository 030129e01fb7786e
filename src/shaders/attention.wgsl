// Attention in one dispatch: out = (e · v) / sum(e), where e = exp(s - max(s)) and s = (q · k) × scale + bias.
//
// A workgroup of DOWN × 16 invocations takes TILE_ROWS queries of one head, and 64 columns of the values. It goes
// through the keys 64 at a time, in rounds. The defined order needs each row's exact maximum before any
// exponential, so the first `p.scans` rounds find that, and the others compute the scores again and blend the
// values. With 64 keys or fewer, one round does both.
//
// An invocation has ROWS queries. Of a round's scores it has the keys x, x + 16, x + 32 and x + 48, so it owns
// lanes x and x + 16 of each row's sum. Of the blend it has four columns. The queries stay in workgroup memory,
// and the keys and values pass through it in slices of 16 lines, as a GEMM's right operand does.
//
// A dispatch runs the rounds `first..end`. If there are several, `progress` keeps each invocation's state.

const TILE_ROWS = DOWN * ROWS;
// Lines are padded by four words, to avoid bank conflicts.
const PITCH = TILE_ROWS + 4u;
const SLICE_PITCH = 68u;
const SLICE_LEN = 16u * SLICE_PITCH;
// The rounds in a K block of the blend, and in a chunk of the sum.
const CHAIN_ROUNDS = 4u;
const CHUNK_ROUNDS = 16u;

// [column][query]
var<workgroup> queries: array<u32, DEPTH * PITCH>;
// [key][query]. Between rounds, [query][x] of a value that the 16 invocations of a row combine.
var<workgroup> weights: array<u32, 64u * PITCH>;
// One half is filled while the other is multiplied.
var<workgroup> slices: array<u32, 2u * SLICE_LEN>;

var<private> keys_next: array<vec4u, LOADS>;
var<private> values_next: array<vec4u, LOADS>;

// Loads 16 columns of 64 keys. Places 4x to 4x + 3 of a line take the keys of invocation x.
fn load_keys(thread: u32, base: u32, block: u32, slice: u32) {
    for (var load = 0u; load < LOADS; load++) { // unrolled
        let place = (thread + load * THREADS) / 4u;
        let own = min(64u * block + place / 4u + 16u * (place % 4u), p.keys - 1u);
        let column = 16u * slice + 4u * (thread % 4u);
        let first = min(column, (p.depth - 1u) / 4u * 4u);
        let values = key4(base + own * p.key_pitch + first, p.depth - first);
        keys_next[load] = select(vec4(0u), values, column + vec4(0u, 1u, 2u, 3u) < vec4(p.depth));
    }
}

// Loads 64 columns of 16 values. Past the last key the products are +0 × -0, which change no sum.
fn load_values(thread: u32, base: u32, first_key: u32, column: u32) {
    for (var load = 0u; load < LOADS; load++) { // unrolled
        let own = first_key + (thread + load * THREADS) / 16u;
        let values = value4(base + min(own, p.keys - 1u) * p.value_pitch + column, p.width - column);
        values_next[load] = select(vec4(ADD_IDENTITY), values, own < p.keys);
    }
}

fn staged_line(half: u32, line: u32, x: u32) -> vec4u {
    let at = half * SLICE_LEN + line * SLICE_PITCH + 4u * x;
    return vec4(slices[at], slices[at + 1u], slices[at + 2u], slices[at + 3u]);
}

// Adds `terms` by a halving tree.
fn tree_sum(terms: ptr<function, array<u32, CHUNKS>>) -> u32 {
    for (var half = CHUNKS / 2u; half > 0u; half /= 2u) {
        for (var index = 0u; index < half; index++) {
            terms[index] = add(terms[index], terms[index + half]);
        }
    }
    return terms[0];
}

fn keep(at: ptr<function, u32>, value: u32) {
    atomicStore(&progress_buffer[*at], value);
    *at += 1u;
}

fn resume(at: ptr<function, u32>) -> u32 {
    *at += 1u;
    return progress(*at - 1u);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = group_index(group);
    let head = tile / p.tiles_across / p.tiles_down;
    if head >= p.heads {
        return;
    }
    let top = tile / p.tiles_across % p.tiles_down * TILE_ROWS;
    let left = tile % p.tiles_across * 64u;
    let y = thread / 8u % DOWN;
    let x = thread % 8u + thread / 8u / DOWN * 8u;
    let key_base = key_head(head);
    let value_base = value_head(head);
    let loaded_column = min(left + 4u * (thread % 16u), (p.width - 1u) / 4u * 4u);

    var queries_loaded: array<vec4u, QUERY_LOADS>;
    for (var load = 0u; load < QUERY_LOADS; load++) { // unrolled
        let slot = thread + load * THREADS;
        let column = slot / TILE_ROWS * 4u;
        let first = min(column, (p.depth - 1u) / 4u * 4u);
        let address = query_head(head) + min(top + slot % TILE_ROWS, p.queries - 1u) * p.query_pitch + first;
        queries_loaded[load] = select(vec4(ADD_IDENTITY), query4(address, p.depth - first), column + vec4(0u, 1u, 2u, 3u) < vec4(p.depth));
    }
    load_keys(thread, key_base, p.first % p.blocks, 0u);
    for (var load = 0u; load < QUERY_LOADS; load++) { // unrolled
        let slot = thread + load * THREADS;
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            queries[(slot / TILE_ROWS * 4u + lane) * PITCH + slot % TILE_ROWS] = queries_loaded[load][lane];
        }
    }

    var sums: array<vec4u, ROWS>;
    var totals: array<vec4u, ROWS>;
    // Each row's maximum, and its two lanes.
    var rows: array<vec3u, ROWS>;
    // For the query with this invocation's number: the sum of each chunk.
    var chunks: array<u32, CHUNKS>;
    var at = (tile * THREADS + thread) * STATE_WORDS;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        sums[row] = vec4(opt_barrier(0u));
        totals[row] = vec4(opt_barrier(ADD_IDENTITY));
        rows[row] = vec3(NEGATIVE_INFINITY, opt_barrier(0u), opt_barrier(0u));
    }
    if IN_PASSES && p.first > 0u {
        for (var row = 0u; row < ROWS; row++) { // unrolled
            sums[row] = vec4(resume(&at), resume(&at), resume(&at), resume(&at));
            totals[row] = vec4(resume(&at), resume(&at), resume(&at), resume(&at));
            rows[row] = vec3(resume(&at), resume(&at), resume(&at));
        }
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            chunks[chunk] = resume(&at);
        }
    }

    var half = 0u;
    for (var turn = p.first; turn < p.end; turn++) {
        let block = turn % p.blocks;
        var scores: array<vec4u, ROWS>;
        for (var row = 0u; row < ROWS; row++) { // unrolled
            scores[row] = vec4(opt_barrier(0u));
        }
        for (var slice = 0u; slice < p.slices; slice++) {
            for (var load = 0u; load < LOADS; load++) { // unrolled
                let place = half * SLICE_LEN + 4u * (thread % 4u) * SLICE_PITCH + (thread + load * THREADS) / 4u;
                for (var lane = 0u; lane < 4u; lane++) { // unrolled
                    slices[place + lane * SLICE_PITCH] = keys_next[load][lane];
                }
            }
            workgroupBarrier();
            let is_last = slice + 1u == p.slices;
            load_keys(thread, key_base, select(block, (turn + 1u) % p.blocks, is_last), select(slice + 1u, 0u, is_last));
            for (var line = 0u; line < 16u; line++) { // unrolled
                let columns = staged_line(half, line, x);
                for (var row = 0u; row < ROWS; row++) { // unrolled
                    scores[row] = chain4(queries[(16u * slice + line) * PITCH + y * ROWS + row], columns, scores[row]);
                }
            }
            half ^= 1u;
        }
        for (var row = 0u; row < ROWS; row++) { // unrolled
            let biases = bias_head(head) + min(top + y * ROWS + row, p.queries - 1u) * p.bias_pitch;
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                let own = 64u * block + x + 16u * lane;
                var score = mul(opt_barrier(scores[row][lane]), p.scale);
                if BIASED {
                    score = add(score, bias(biases + min(own, p.keys - 1u) * p.bias_step));
                }
                scores[row][lane] = select(NEGATIVE_INFINITY, score, own < p.keys);
            }
        }

        if turn < p.blocks {
            for (var row = 0u; row < ROWS; row++) { // unrolled
                let own = scores[row];
                rows[row].x = maximum(rows[row].x, maximum(maximum(own.x, own.y), maximum(own.z, own.w)));
            }
        }
        if turn + 1u == p.blocks {
            for (var row = 0u; row < ROWS; row++) { // unrolled
                weights[x * PITCH + y * ROWS + row] = rows[row].x;
            }
            workgroupBarrier();
            for (var other = 0u; other < 16u; other++) {
                for (var row = 0u; row < ROWS; row++) { // unrolled
                    rows[row].x = maximum(rows[row].x, weights[other * PITCH + y * ROWS + row]);
                }
            }
            for (var row = 0u; row < ROWS; row++) { // unrolled
                rows[row].x = opt_barrier(select(rows[row].x, 0u, (rows[row].x & MAGNITUDE) == INFINITY));
            }
            workgroupBarrier();
        }
        if turn < p.scans {
            continue;
        }

        load_values(thread, value_base, 64u * block, loaded_column);
        for (var row = 0u; row < ROWS; row++) { // unrolled
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                let weight = exponential(sub(scores[row][lane], rows[row].x), 0u);
                weights[(x + 16u * lane) * PITCH + y * ROWS + row] = weight;
                rows[row][1u + lane % 2u] = add(rows[row][1u + lane % 2u], weight);
            }
        }
        for (var slice = 0u; slice < min(4u, (p.keys - 64u * block + 15u) / 16u); slice++) {
            for (var load = 0u; load < LOADS; load++) { // unrolled
                let slot = thread + load * THREADS;
                for (var lane = 0u; lane < 4u; lane++) { // unrolled
                    slices[half * SLICE_LEN + slot / 16u * SLICE_PITCH + 4u * (slot % 16u) + lane] = values_next[load][lane];
                }
            }
            workgroupBarrier();
            load_values(thread, value_base, 64u * block + 16u * slice + 16u, loaded_column);
            for (var line = 0u; line < 16u; line++) { // unrolled
                let columns = staged_line(half, line, x);
                for (var row = 0u; row < ROWS; row++) { // unrolled
                    sums[row] = chain4(weights[(16u * slice + line) * PITCH + y * ROWS + row], columns, sums[row]);
                }
            }
            half ^= 1u;
        }

        let ends = block + 1u == p.blocks;
        if ends || block % CHAIN_ROUNDS == CHAIN_ROUNDS - 1u {
            for (var row = 0u; row < ROWS; row++) { // unrolled
                totals[row] = add4(totals[row], sums[row]);
                sums[row] = vec4(opt_barrier(0u));
            }
        }
        if ends || block % CHUNK_ROUNDS == CHUNK_ROUNDS - 1u {
            workgroupBarrier();
            for (var row = 0u; row < ROWS; row++) { // unrolled
                weights[x * PITCH + y * ROWS + row] = add(rows[row].y, rows[row].z);
                rows[row] = vec3(rows[row].x, opt_barrier(0u), opt_barrier(0u));
            }
            workgroupBarrier();
            if thread < TILE_ROWS {
                var lanes: array<vec4u, 4>;
                for (var quad = 0u; quad < 4u; quad++) { // unrolled
                    let first = 4u * quad * PITCH + thread;
                    lanes[quad] = vec4(weights[first], weights[first + PITCH], weights[first + 2u * PITCH], weights[first + 3u * PITCH]);
                }
                let four = add4(add4(lanes[0], lanes[2]), add4(lanes[1], lanes[3]));
                chunks[block / CHUNK_ROUNDS % CHUNKS] = add(add(four.x, four.z), add(four.y, four.w));
            }
        }
    }

    if IN_PASSES && p.last == 0u {
        at = (tile * THREADS + thread) * STATE_WORDS;
        for (var row = 0u; row < ROWS; row++) { // unrolled
            for (var lane = 0u; lane < 11u; lane++) {
                keep(&at, select(select(sums[row][lane % 4u], totals[row][lane % 4u], lane >= 4u), rows[row][lane % 4u % 3u], lane >= 8u));
            }
        }
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            keep(&at, chunks[chunk]);
        }
        return;
    }
    if thread < TILE_ROWS {
        weights[thread] = tree_sum(&chunks);
    }
    workgroupBarrier();
    let column = left + 4u * x;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        let own = top + y * ROWS + row;
        if own < p.queries && column < p.width {
            let sum = weights[y * ROWS + row];
            var means = vec4(0u);
            if select(sum != 0u, sum - 1u < INFINITY - 1u, FALLS_BACK) {
                for (var lane = 0u; lane < 4u; lane++) { // unrolled
                    means[lane] = div(totals[row][lane], sum);
                }
            } else {
                let address = fallback_head(head) + own * p.fallback_pitch + column * p.fallback_step;
                means = fallback_strided4(address, p.width - column, p.fallback_step);
            }
            store4(out_head(head) + own * p.out_pitch + column, p.width - column, means);
        }
    }
}
