// Attention in one dispatch: out = (e · v) / sum(e), where e = exp(s - max(s)) and s = (q · k) × scale + bias.
//
// A workgroup of DOWN × 16 invocations takes TILE_ROWS queries of one head, and 64 columns of the values. The
// defined order needs each row's exact maximum before any exponential, so it goes through the keys twice, in blocks
// of 64: first to find the maxima, and then to blend the values. The second time, a block's scores are
// - still in registers, if there is just ONE_BLOCK;
// - read back from `scratch`, if each invocation SPILLS its own there;
// - or else computed again.
//
// An invocation has ROWS queries. Of a block's scores it has the keys x, x + 16, x + 32 and x + 48, so it owns
// lanes x and x + 16 of each row's sum. Of the blend it has four columns. The operands of both products pass
// through workgroup memory in slices of 16 lines, as a GEMM's do. Keeping the queries there would leave room for a
// third as many workgroups.
//
// A round is one block of either loop, and a dispatch runs the rounds `first..end`. If there are several
// dispatches, `scratch` keeps each invocation's state between them.

const TILE_ROWS = DOWN * ROWS;
// Lines are padded by four words, to avoid bank conflicts.
const PITCH = TILE_ROWS + 4u;
const SLICE_PITCH = 68u;
// The slices in a K block of the blend, and in a chunk of the sum.
const CHAIN_SLICES = 16u;
const CHUNK_SLICES = 64u;

// Double buffers: one half is filled while the other is multiplied. A half of `weights` is [column][query] of the
// queries, [key][query] of the exponentials, or [x][query] of a value that the 16 invocations of a row combine.
var<workgroup> weights: array<u32, 32u * PITCH>;
var<workgroup> slices: array<u32, 32u * SLICE_PITCH>;
var<private> half: u32;

// The next slice of the queries, and of the keys or the values.
var<private> queries_next: array<vec4u, QUADS>;
var<private> next: array<vec4u, LOADS>;
// A block's scores, as [slice][row / 4].
var<private> scores: array<vec4u, ROWS>;

// Loads 16 columns of the queries and of 64 keys. Places 4x to 4x + 3 of a line take the keys of invocation x.
fn load_factors(thread: u32, head: u32, top: u32, block: u32, slice: u32) {
    let column = min(16u * slice + 4u * (thread % 4u), (p.depth - 1u) / 4u * 4u);
    for (var load = 0u; load < QUADS; load++) { // unrolled
        let own = min(top + (thread + load * THREADS) / 4u, p.queries - 1u);
        queries_next[load] = query4(query_head(head) + own * p.query_pitch + column, p.depth - column);
    }
    for (var load = 0u; load < LOADS; load++) { // unrolled
        let place = (thread + load * THREADS) / 4u;
        let own = min(64u * block + place / 4u + 16u * (place % 4u), p.keys - 1u);
        next[load] = key4(key_head(head) + own * p.key_pitch + column, p.depth - column);
    }
}

// Past the last column the products are -0 × +0, which change no sum.
fn store_factors(thread: u32, slice: u32) {
    for (var lane = 0u; lane < 4u; lane++) { // unrolled
        let line = 4u * (thread % 4u) + lane;
        let is_present = p.depth % 16u == 0u || 16u * slice + line < p.depth;
        for (var load = 0u; load < QUADS; load++) { // unrolled
            let value = select(ADD_IDENTITY, queries_next[load][lane], is_present);
            weights[(16u * half + line) * PITCH + (thread + load * THREADS) / 4u] = value;
        }
        for (var load = 0u; load < LOADS; load++) { // unrolled
            let value = select(0u, next[load][lane], is_present);
            slices[(16u * half + line) * SLICE_PITCH + (thread + load * THREADS) / 4u] = value;
        }
    }
}

// Loads 64 columns of 16 values.
fn load_values(thread: u32, base: u32, slice: u32, column: u32) {
    for (var load = 0u; load < LOADS; load++) { // unrolled
        let own = 16u * slice + (thread + load * THREADS) / 16u;
        next[load] = value4(base + min(own, p.keys - 1u) * p.value_pitch + column, p.width - column);
    }
}

// Adds the products of the slices that have just been stored to `sums`. The next ones' loads come before this, since
// after its barrier the compiler would move them down among the products.
fn multiply(x: u32, y: u32, sums: ptr<function, array<vec4u, ROWS>>) {
    workgroupBarrier();
    for (var line = 0u; line < 16u; line++) { // unrolled
        let at = (16u * half + line) * SLICE_PITCH + 4u * x;
        let columns = vec4(slices[at], slices[at + 1u], slices[at + 2u], slices[at + 3u]);
        for (var row = 0u; row < ROWS; row++) { // unrolled
            sums[row] = chain4(weights[(16u * half + line) * PITCH + y * ROWS + row], columns, sums[row]);
        }
    }
    half ^= 1u;
}

// Fills `scores` for a block whose first slice has been loaded, and loads that of the block after it.
fn score(thread: u32, x: u32, y: u32, head: u32, top: u32, block: u32) {
    var sums: array<vec4u, ROWS>;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        sums[row] = vec4(opt_barrier(0u));
    }
    for (var slice = 0u; slice < p.slices; slice++) {
        store_factors(thread, slice);
        let is_last = slice + 1u == p.slices;
        load_factors(thread, head, top, block + u32(is_last), select(slice + 1u, 0u, is_last));
        multiply(x, y, &sums);
    }
    for (var row = 0u; row < ROWS; row++) { // unrolled
        let biases = bias_head(head) + min(top + y * ROWS + row, p.queries - 1u) * p.bias_pitch;
        for (var slice = 0u; slice < 4u; slice++) { // unrolled
            let own = 64u * block + x + 16u * slice;
            var value = mul(opt_barrier(sums[row][slice]), p.scale);
            if BIASED {
                value = add(value, bias(biases + min(own, p.keys - 1u) * p.bias_step));
            }
            scores[slice * QUADS + row / 4u][row % 4u] = select(NEGATIVE_INFINITY, value, own < p.keys);
        }
    }
}

// Adds `terms` by a halving tree.
fn tree_sum(terms: ptr<function, array<u32, CHUNKS>>) -> u32 {
    for (var width = CHUNKS / 2u; width > 0u; width /= 2u) {
        for (var index = 0u; index < width; index++) {
            terms[index] = add(terms[index], terms[index + width]);
        }
    }
    return terms[0];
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
    let x = place_in_grid(thread, DOWN, 16u).x;
    let y = place_in_grid(thread, DOWN, 16u).y;
    let value_base = value_head(head);
    let loaded_column = min(left + 4u * (thread % 16u), (p.width - 1u) / 4u * 4u);
    // This invocation's vectors in `scratch` start here, and are THREADS apart.
    let slot = tile % p.slots * p.slot_len * THREADS + thread;

    var sums: array<vec4u, ROWS>;
    var totals: array<vec4u, ROWS>;
    // Each row's maximum, the lane of its sum that the next slice adds to, and its other lane.
    var rows: array<vec3u, ROWS>;
    // For the query with this invocation's number: the sum of each chunk.
    var chunks: array<u32, CHUNKS>;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        sums[row] = vec4(opt_barrier(0u));
        totals[row] = vec4(opt_barrier(ADD_IDENTITY));
        rows[row] = vec3(NEGATIVE_INFINITY, opt_barrier(0u), opt_barrier(0u));
    }
    if IN_PASSES && p.first > 0u {
        for (var row = 0u; row < ROWS; row++) { // unrolled
            sums[row] = scratch_buffer[slot + 3u * row * THREADS];
            totals[row] = scratch_buffer[slot + (3u * row + 1u) * THREADS];
            rows[row] = scratch_buffer[slot + (3u * row + 2u) * THREADS].xyz;
        }
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            chunks[chunk] = scratch_buffer[slot + (3u * ROWS + chunk) * THREADS].x;
        }
    }

    // Of a row's scores, the greatest as a signed integer is the maximum unless all are negative, and then the least as an
    // unsigned one is. That may pass over a NaN, whose own exponential spoils the row in any case.
    var extremes: array<vec2u, ROWS>;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        extremes[row] = vec2(rows[row].x);
    }
    load_factors(thread, head, top, p.first, 0u);
    for (var block = p.first; block < min(p.end, p.blocks); block++) {
        score(thread, x, y, head, top, block);
        for (var index = 0u; index < ROWS; index++) { // unrolled
            if SPILLS {
                scratch_buffer[slot + (block * ROWS + index) * THREADS] = scores[index];
            }
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                let row = index % QUADS * 4u + lane;
                let own = scores[index][lane];
                extremes[row] = vec2(u32(max(i32(extremes[row].x), i32(own))), min(extremes[row].y, own));
            }
        }
    }
    for (var row = 0u; row < ROWS; row++) { // unrolled
        rows[row].x = select(extremes[row].x, extremes[row].y, extremes[row].x >= SIGN);
    }
    if p.first < p.blocks && p.end >= p.blocks {
        for (var row = 0u; row < ROWS; row++) { // unrolled
            weights[(16u * half + x) * PITCH + y * ROWS + row] = rows[row].x;
        }
        workgroupBarrier();
        for (var other = 0u; other < 16u; other++) {
            for (var row = 0u; row < ROWS; row++) { // unrolled
                rows[row].x = maximum(rows[row].x, weights[(16u * half + other) * PITCH + y * ROWS + row]);
            }
        }
        for (var row = 0u; row < ROWS; row++) { // unrolled
            rows[row].x = opt_barrier(select(rows[row].x, 0u, (rows[row].x & MAGNITUDE) == INFINITY));
        }
        half ^= 1u;
    }

    let key_slices = (p.keys + 15u) / 16u;
    let start = 4u * (max(p.first, p.blocks) - p.blocks);
    let end = min(4u * (max(p.end, p.blocks) - p.blocks), key_slices);
    if SPILLS || ONE_BLOCK {
        load_values(thread, value_base, 0u, loaded_column);
    }
    for (var quad = 0u; quad < QUADS; quad++) { // unrolled
        if SPILLS {
            scores[quad] = scratch_buffer[slot + quad * THREADS];
        }
    }
    for (var slice = start; slice < end; slice++) {
        if !(SPILLS || ONE_BLOCK) && slice % 4u == 0u {
            load_factors(thread, head, top, slice / 4u, 0u);
            score(thread, x, y, head, top, slice / 4u);
            load_values(thread, value_base, slice, loaded_column);
        }
        for (var row = 0u; row < ROWS; row++) { // unrolled
            let weight = exponential(sub(scores[row / 4u][row % 4u], rows[row].x), 0u);
            weights[(16u * half + x) * PITCH + y * ROWS + row] = weight;
            rows[row] = vec3(rows[row].x, rows[row].z, add(rows[row].y, weight));
        }
        for (var load = 0u; load < LOADS; load++) { // unrolled
            let place = thread + load * THREADS;
            // Past the last key the products are +0 × -0, which change no sum.
            let values = select(vec4(ADD_IDENTITY), next[load], 16u * slice + place / 16u < p.keys);
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                slices[(16u * half + place / 16u) * SLICE_PITCH + 4u * (place % 16u) + lane] = values[lane];
            }
        }
        load_values(thread, value_base, slice + 1u, loaded_column);
        // The next slice's scores move to the front, so that the register indices stay constant.
        for (var index = 0u; index < 3u * QUADS; index++) { // unrolled
            if !SPILLS {
                scores[index] = scores[index + QUADS];
            } else if index < QUADS {
                scores[index] = scratch_buffer[slot + (min(slice + 1u, end - 1u) * QUADS + index) * THREADS];
            }
        }
        multiply(x, y, &sums);

        let ends = slice + 1u == key_slices;
        if ends || slice % CHAIN_SLICES == CHAIN_SLICES - 1u {
            for (var row = 0u; row < ROWS; row++) { // unrolled
                totals[row] = add4(totals[row], sums[row]);
                sums[row] = vec4(opt_barrier(0u));
            }
        }
        if ends || slice % CHUNK_SLICES == CHUNK_SLICES - 1u {
            for (var row = 0u; row < ROWS; row++) { // unrolled
                weights[(16u * half + x) * PITCH + y * ROWS + row] = add(rows[row].y, rows[row].z);
                rows[row] = vec3(rows[row].x, opt_barrier(0u), opt_barrier(0u));
            }
            workgroupBarrier();
            if thread < TILE_ROWS {
                var lanes: array<vec4u, 4>;
                for (var quad = 0u; quad < 4u; quad++) { // unrolled
                    let first = (16u * half + 4u * quad) * PITCH + thread;
                    lanes[quad] = vec4(weights[first], weights[first + PITCH], weights[first + 2u * PITCH], weights[first + 3u * PITCH]);
                }
                let four = add4(add4(lanes[0], lanes[2]), add4(lanes[1], lanes[3]));
                chunks[slice / CHUNK_SLICES % CHUNKS] = add(add(four.x, four.z), add(four.y, four.w));
            }
            half ^= 1u;
        }
    }

    if IN_PASSES && p.last == 0u {
        for (var row = 0u; row < ROWS; row++) { // unrolled
            scratch_buffer[slot + 3u * row * THREADS] = sums[row];
            scratch_buffer[slot + (3u * row + 1u) * THREADS] = totals[row];
            scratch_buffer[slot + (3u * row + 2u) * THREADS] = vec4(rows[row], 0u);
        }
        for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            scratch_buffer[slot + (3u * ROWS + chunk) * THREADS] = vec4(chunks[chunk]);
        }
        return;
    }
    if thread < TILE_ROWS {
        weights[16u * half * PITCH + thread] = tree_sum(&chunks);
    }
    workgroupBarrier();
    let column = left + 4u * x;
    // A loop, whose rows move to the front: written out, its divisions would take longer to fetch than to run.
    for (var row = 0u; row < opt_barrier(ROWS); row++) {
        let own = top + y * ROWS + row;
        if own < p.queries && column < p.width {
            let sum = weights[16u * half * PITCH + y * ROWS + row];
            var means = vec4(0u);
            if select(sum != 0u, sum - 1u < INFINITY - 1u, FALLS_BACK) {
                means = div4(totals[0], vec4(sum));
            } else {
                let address = fallback_head(head) + own * p.fallback_pitch + column * p.fallback_step;
                means = fallback_strided4(address, p.width - column, p.fallback_step);
            }
            store4(out_head(head) + own * p.out_pitch + column, p.width - column, means);
        }
        for (var index = 0u; index < ROWS; index++) { // unrolled
            totals[index] = totals[min(index + 1u, ROWS - 1u)];
        }
    }
}
