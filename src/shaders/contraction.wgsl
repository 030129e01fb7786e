// Tiled GEMM: out[m, n] = epilogue(Σ_k lhs[m, k] × rhs[k, n]), for each matrix of a batch. `lhs` is
// the implicit im2col matrix of `im2col.wgsl`. M, N and K are `p.rows`, `p.columns` and `p.depth`.
//
// Blocking, from the outside in (`gpu/kernels/tiles.rs` picks the sizes):
// - A workgroup of DOWN × ACROSS invocations computes a tile of TILE_ROWS × 4·TILE_VECTORS outputs.
// - K is cut into blocks of KC. Each block is one `fma` chain from +0, in `sums`. The blocks are
//   added in ascending order, in `totals`.
// - A block is cut into slices of STEP. Both operands' slices are staged in workgroup memory,
//   double-buffered, and the next ones are loaded into registers while these are multiplied.
// - An invocation keeps ROWS × 4·VECTORS accumulators in registers, and adds one outer product to
//   them for each k.
//
// With SPLIT_K, a workgroup sums just one block of its tile into a scratch buffer, and
// `split_k.wgsl` adds the blocks in ascending order. Those are the same chains and the same
// additions, and each chain always belongs to one invocation. So neither the tile nor split-K
// changes a bit.
//
// This file is a fragment. `gpu/shader.rs` lists the files that are joined to it, and `gpu/source.rs`
// generates the parameters `p`, the constants and the accessors that `gpu/kernels/contraction.rs` declares.
// It also writes out each loop that is marked "unrolled". Floats travel as their `u32` bits.

const TILE_ROWS = DOWN * ROWS;
const TILE_VECTORS = ACROSS * VECTORS;
// A slice is loaded in groups of four along K.
const GROUPS = STEP / 4u;
// A staged slice has a line for each k. The left one's lines are padded by four words, to avoid
// bank conflicts when it is stored.
const LHS_PITCH = TILE_ROWS + 4u;
const LHS_LEN = STEP * LHS_PITCH;
const RHS_LEN = STEP * TILE_VECTORS;

// The double buffers: one half is filled while the other is multiplied.
var<workgroup> lhs_tiles: array<u32, 2u * LHS_LEN>;
var<workgroup> rhs_tiles: array<vec4u, 2u * RHS_LEN>;

// The im2col point of each row that this invocation loads, and the prefetched slices.
var<private> lhs_rows: array<vec4u, LHS_LOADS>;
var<private> lhs_next: array<vec4u, LHS_LOADS>;
var<private> rhs_next: array<vec4u, RHS_LOADS>;

// The (row, k) within the slice at which load number `load` of an invocation starts. A load covers
// four consecutive k or, with FOUR_ROWS, four rows. Neighbouring invocations read neighbouring
// memory, so that loads coalesce.
fn lhs_slot(thread: u32, load: u32) -> vec2u {
    if FOUR_ROWS {
        let first = 4u * (thread + load * THREADS);
        return vec2(first % TILE_ROWS, first / TILE_ROWS);
    }
    let rows = THREADS / GROUPS;
    let slot = select(vec2(thread / GROUPS, thread % GROUPS), vec2(thread % rows, thread / rows), TRANSPOSED);
    return vec2(slot.x + load * rows, 4u * slot.y);
}

// Loads the slices at `k` from global memory into `lhs_next` and `rhs_next`. Past the end of K the
// products are -0 × +0, which change no sum.
fn load_slices(thread: u32, k: u32, rhs_base: u32, first_column: u32) {
    for (var lane = 0u; lane < LHS_PIECES; lane++) { // unrolled
        for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
            let own = k + lhs_slot(thread, load).y + lane;
            let present = own < p.depth;
            let element = lhs_rows[load] + depth_point(own);
            var values = vec4(select(ADD_IDENTITY, 0u, present));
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
        if (row < p.depth) & (column < p.columns) & (RHS_LEN % THREADS == 0u || slot < RHS_LEN) {
            let address = rhs_base + rhs_row(row) + column * p.column_stride;
            rhs_next[load] = rhs_strided4(address, p.columns - column, p.column_stride);
        }
    }
}

// Stores the prefetched slices in one half of the double buffers.
fn store_slices(thread: u32, half: u32) {
    for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
        let slot = lhs_slot(thread, load);
        for (var lane = 0u; lane < 4u; lane++) { // unrolled
            let place = slot.y * LHS_PITCH + slot.x + lane * select(LHS_PITCH, 1u, FOUR_ROWS);
            lhs_tiles[half * LHS_LEN + place] = lhs_next[load][lane];
        }
    }
    for (var load = 0u; load < RHS_LOADS; load++) { // unrolled
        // A narrow tile's slice has fewer vectors than there are invocations.
        if RHS_LEN % THREADS == 0u || thread + load * THREADS < RHS_LEN {
            rhs_tiles[half * RHS_LEN + thread + load * THREADS] = rhs_next[load];
        }
    }
}

// The row of the tile for an invocation's accumulator row. They come in runs of four, so that one
// vector load from workgroup memory serves a run.
fn tile_row(y: u32, row: u32) -> u32 {
    let run = min(ROWS, 4u);
    return run * (y + row / run * DOWN) + row % run;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = group_index(group);
    // With SPLIT_K, each block of each batch entry counts as a matrix: block × batches + batch.
    let matrix = tile / p.tiles_across / p.tiles_down;
    if matrix >= p.matrices {
        return;
    }
    let batch = matrix % p.batches;
    let top = tile / p.tiles_across % p.tiles_down * TILE_ROWS;
    let left = tile % p.tiles_across * TILE_VECTORS * 4u;
    let start = (p.first + matrix / p.batches) * KC;
    let end = min(select(p.end * KC, start + KC, SPLIT_K), p.depth);
    let x = place_in_grid(thread, DOWN, ACROSS).x;
    let y = place_in_grid(thread, DOWN, ACROSS).y;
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
        sums[index] = vec4(opt_barrier(0u));
        totals[index] = vec4(opt_barrier(ADD_IDENTITY));
        if CARRIES && row < p.rows && column < p.columns {
            totals[index] = carried_sums(out_base + out_row(row) + column, p.columns - column);
        }
    }

    load_slices(thread, start, rhs_base, left);
    var half = 0u;
    // The main loop: over blocks of K, their slices, and each k of a slice.
    for (var block = start; block < end; block += KC) {
        for (var k = block; k < min(block + KC, end); k += STEP) {
            store_slices(thread, half);
            // Prefetches the next slices, even after the last: behind a branch, the loads would not
            // overlap the products. After the barrier, the compiler would move them down among those.
            load_slices(thread, k + STEP, rhs_base, left);
            workgroupBarrier();
            for (var line = 0u; line < STEP; line++) { // unrolled
                let factors = half * LHS_LEN + line * LHS_PITCH;
                for (var vector = 0u; vector < VECTORS; vector++) { // unrolled
                    let columns = rhs_tiles[half * RHS_LEN + line * TILE_VECTORS + x + vector * ACROSS];
                    for (var row = 0u; row < ROWS; row++) { // unrolled
                        let factor = lhs_tiles[factors + tile_row(y, row)];
                        sums[row * VECTORS + vector] = chain4(factor, columns, sums[row * VECTORS + vector]);
                    }
                }
            }
            half ^= 1u;
        }
        if SEVERAL_BLOCKS {
            for (var index = 0u; index < ROWS * VECTORS; index++) { // unrolled
                totals[index] = add4(totals[index], sums[index]);
                sums[index] = vec4(opt_barrier(0u));
            }
        }
    }

    // The epilogue. Addresses past the edges are clamped rather than skipped, so that all loads are
    // in flight together.
    let last_column = p.padded_columns - 4u;
    var residuals: array<vec4u, ROWS * VECTORS>;
    for (var index = 0u; index < ROWS * VECTORS; index++) { // unrolled
        let row = min(top + tile_row(y, index / VECTORS), p.rows - 1u);
        let column = min(left + 4u * (x + index % VECTORS * ACROSS), last_column);
        sums[index] = select(sums[index], totals[index], SEVERAL_BLOCKS);
        residuals[index] = residuals_at(out_base + out_row(row) + column, p.columns - column);
    }
    // Finishes two rows in each round, then shifts the remaining rows down so that the register
    // indices stay constant. The barrier on the bound stops the compiler from unrolling: the code
    // would outgrow the instruction cache and take seconds to compile.
    let first_channel = out_base % p.channels;
    for (var first = 0u; first < opt_barrier(ROWS); first += 2u) {
        for (var index = 0u; index < 2u * VECTORS; index++) { // unrolled
            let column = min(left + 4u * (x + index % VECTORS * ACROSS), last_column);
            sums[index] = finished(first_channel + column, p.columns - column, sums[index], residuals[index]);
        }
        for (var index = 0u; index < 2u * VECTORS; index++) { // unrolled
            let row = top + tile_row(y, first + index / VECTORS);
            let column = left + 4u * (x + index % VECTORS * ACROSS);
            if row < p.rows && column < p.columns {
                if SPLIT_K {
                    store4(p.partial_start + (matrix * p.rows + row) * p.padded_columns + column, 4u, sums[index]);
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
