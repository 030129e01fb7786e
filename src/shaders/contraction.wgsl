// A tile of a contraction for each workgroup: DOWN × ACROSS invocations, each with ROWS rows of
// VECTORS groups of four columns in its registers.
//
// With SPLIT, a workgroup sums one block only, and `blocks.wgsl` adds the blocks up afterwards.

const THREADS = DOWN * ACROSS;
const TILE_ROWS = DOWN * ROWS;
const TILE_VECTORS = ACROSS * VECTORS;
// Products are taken STEP at a time, in groups of four.
const GROUPS = STEP / 4u;
// Both tiles have a line for each `k`. The left's spare vector spreads its stores over the banks.
const LHS_PITCH = TILE_ROWS + 4u;
const LHS_LEN = STEP * LHS_PITCH;
const RHS_LEN = STEP * TILE_VECTORS;

// Two steps of each operand: one is filled while the other is multiplied.
var<workgroup> lhs_tiles: array<u32, 2u * LHS_LEN>;
var<workgroup> rhs_tiles: array<vec4u, 2u * RHS_LEN>;

var<private> lhs_rows: array<vec4u, LHS_LOADS>;
var<private> lhs_next: array<vec4u, LHS_LOADS>;
var<private> rhs_next: array<vec4u, RHS_LOADS>;

// The row and the `k` at which an invocation's load starts. It has four of `k`, or else FOUR_ROWS.
// Neighbours load neighbouring memory.
fn lhs_slot(thread: u32, load: u32) -> vec2u {
    if FOUR_ROWS {
        let first = 4u * (thread + load * THREADS);
        return vec2(first % TILE_ROWS, first / TILE_ROWS);
    }
    let rows = THREADS / GROUPS;
    let slot = select(vec2(thread / GROUPS, thread % GROUPS), vec2(thread % rows, thread / rows), TRANSPOSED);
    return vec2(slot.x + load * rows, 4u * slot.y);
}

// Starts loading the step at `k`. Past the end, products are -0 × +0, which change no sum.
fn fetch(thread: u32, k: u32, rhs_base: u32, first_column: u32) {
    for (var lane = 0u; lane < LHS_PIECES; lane++) { // unrolled
        for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
            let own = k + lhs_slot(thread, load).y + lane;
            let present = own < p.depth;
            let element = lhs_rows[load] + depth_point(own);
            var values = vec4(select(NOTHING, 0u, present));
            if present & is_inside(element) {
                values = lhs4(element.w, 4u / LHS_PIECES);
            }
            if LHS_PIECES == 1u {
                lhs_next[load] = values;
            } else {
                lhs_next[load][lane] = values.x;
            }
        }
    }
    for (var load = 0u; load < RHS_LOADS; load++) { // unrolled
        let slot = thread + load * THREADS;
        let row = k + slot / TILE_VECTORS;
        let column = first_column + 4u * (slot % TILE_VECTORS);
        rhs_next[load] = vec4(0u);
        if (row < p.depth) & (column < p.columns) {
            let address = rhs_base + rhs_row(row) + column * p.column_stride;
            rhs_next[load] = rhs_strided4(address, p.columns - column, p.column_stride);
        }
    }
}

fn share(thread: u32, side: u32) {
    for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
        let slot = lhs_slot(thread, load);
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            let place = slot.y * LHS_PITCH + slot.x + lane * select(LHS_PITCH, 1u, FOUR_ROWS);
            lhs_tiles[side * LHS_LEN + place] = lhs_next[load][lane];
        }
    }
    for (var load = 0u; load < RHS_LOADS; load++) { // unrolled
        rhs_tiles[side * RHS_LEN + thread + load * THREADS] = rhs_next[load];
    }
    workgroupBarrier();
}

// An invocation's rows come in fours, which one load from the tile fetches.
fn tile_row(y: u32, row: u32) -> u32 {
    let run = min(ROWS, 4u);
    return run * (y + row / run * DOWN) + row % run;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = group_index(group);
    let matrix = tile / p.tiles_across / p.tiles_down;
    if matrix >= p.matrices {
        return;
    }
    let batch = matrix % p.batches;
    let top = tile / p.tiles_across % p.tiles_down * TILE_ROWS;
    let left = tile % p.tiles_across * TILE_VECTORS * 4u;
    let start = (p.first + matrix / p.batches) * KC;
    let end = min(select(p.end * KC, start + KC, SPLIT), p.depth);
    // Thirty-two neighbours cover four rows of eight, which reads the least workgroup memory.
    let side_by_side = min(ACROSS, 8u);
    let y = thread / side_by_side % DOWN;
    let x = thread % side_by_side + thread / side_by_side / DOWN * side_by_side;
    let rhs_base = rhs_batch(batch);
    let out_base = out_batch(batch);

    for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
        let row = min(top + lhs_slot(thread, load).x, p.rows - select(1u, 4u, FOUR_ROWS));
        lhs_rows[load] = row_point(row) + vec4(0u, 0u, 0u, lhs_batch(batch));
    }
    var sums: array<vec4u, ROWS * VECTORS>;
    var totals: array<vec4u, ROWS * VECTORS>;
    for (var index = 0u; index < ROWS * VECTORS; index++) { // unrolled
        let row = top + tile_row(y, index / VECTORS);
        let column = left + 4u * (x + index % VECTORS * ACROSS);
        sums[index] = vec4(pin(0u));
        totals[index] = vec4(pin(NOTHING));
        if CARRIES && row < p.rows && column < p.columns {
            totals[index] = carried_sums(out_base + out_row(row) + column, p.columns - column);
        }
    }

    fetch(thread, start, rhs_base, left);
    var side = 0u;
    for (var block = start; block < end; block += KC) {
        for (var k = block; k < min(block + KC, end); k += STEP) {
            share(thread, side);
            // Even after the last step: behind a branch, the loads would not overlap the products.
            fetch(thread, k + STEP, rhs_base, left);
            for (var line = 0u; line < STEP; line++) { // unrolled
                let factors = side * LHS_LEN + line * LHS_PITCH;
                for (var vector = 0u; vector < VECTORS; vector++) { // unrolled
                    let columns = rhs_tiles[side * RHS_LEN + line * TILE_VECTORS + x + vector * ACROSS];
                    for (var row = 0u; row < ROWS; row++) { // unrolled
                        let factor = lhs_tiles[factors + tile_row(y, row)];
                        sums[row * VECTORS + vector] = chain4(factor, columns, sums[row * VECTORS + vector]);
                    }
                }
            }
            side ^= 1u;
        }
        if SEVERAL_BLOCKS {
            for (var index = 0u; index < ROWS * VECTORS; index++) { // unrolled
                totals[index] = add4(totals[index], sums[index]);
                sums[index] = vec4(pin(0u));
            }
        }
    }

    // Places past the edges are clamped, and not skipped, so that all loads are in flight together.
    let last_column = p.padded_columns - 4u;
    var residuals: array<vec4u, ROWS * VECTORS>;
    for (var index = 0u; index < ROWS * VECTORS; index++) { // unrolled
        let row = min(top + tile_row(y, index / VECTORS), p.rows - 1u);
        let column = min(left + 4u * (x + index % VECTORS * ACROSS), last_column);
        sums[index] = select(sums[index], totals[index], SEVERAL_BLOCKS);
        residuals[index] = residuals_at(out_base + out_row(row) + column, p.columns - column);
    }
    // A real loop, which moves the next rows down each time: written out, the epilogue would outgrow
    // the instruction cache and take seconds to compile.
    let first_channel = out_base % p.channels;
    for (var first = 0u; first < pin(ROWS); first += 2u) {
        for (var index = 0u; index < 2u * VECTORS; index++) { // unrolled
            let column = min(left + 4u * (x + index % VECTORS * ACROSS), last_column);
            sums[index] = finished(first_channel + column, p.columns - column, sums[index], residuals[index]);
        }
        for (var index = 0u; index < 2u * VECTORS; index++) { // unrolled
            let row = top + tile_row(y, first + index / VECTORS);
            let column = left + 4u * (x + index % VECTORS * ACROSS);
            if row < p.rows && column < p.columns {
                if SPLIT {
                    store4((matrix * p.rows + row) * p.padded_columns + column, 4u, sums[index]);
                } else {
                    store4(out_base + out_row(row) + column, p.columns - column, sums[index]);
                }
            }
        }
        for (var index = 0u; index < ROWS * VECTORS; index++) { // unrolled
            let next = min(index + 2u * VECTORS, ROWS * VECTORS - 1u);
            sums[index] = sums[next];
            residuals[index] = residuals[next];
        }
    }
}
