// GEMM of bytes on cooperative matrices: out[m, n] = finished(Σ_k (lhs[m, k] - z) × rhs[k, n]).
//
// The units multiply `f16` and add in `f32`, in an order of their own. Every value here is a whole number,
// and a sum of EXACT products stays under 2²⁴, so no step rounds. Longer sums are added as integers.
//
// A workgroup has WARPS_DOWN × WARPS_ACROSS subgroups of 32, each with DOWN × ACROSS matrices of 16 × 16. K is
// staged STEP at a time. A matrix's elements can be reached only through memory, so `finished_sums`
// takes one row of each subgroup's matrices at a time, and each invocation reads four columns of a few rows.

const EXACT = 512u;
const INVOCATIONS = 32u * WARPS_DOWN * WARPS_ACROSS;
const TILE_ROWS = 16u * WARPS_DOWN * DOWN;
const TILE_COLUMNS = 16u * WARPS_ACROSS * ACROSS;
// The loads of sixteen bytes in a staged line. Lines are sixteen bytes longer, to avoid bank conflicts.
const PARTS = STEP / 16u;
const PITCH = 4u * PARTS + 2u;
const VECTORS = TILE_COLUMNS / 4u;
const SUMS_PITCH = VECTORS + 1u;

var<workgroup> staged: array<vec4<f16>, (TILE_ROWS + TILE_COLUMNS) * PITCH>;
var<workgroup> finished_sums: array<vec4f, 16u * WARPS_DOWN * SUMS_PITCH>;

// Stages sixteen bytes less `zero`. The `f16` with the bits 0x6400 + b is 1024 + b.
fn stage(line: u32, part: u32, bytes: vec4u, zero: u32) {
    let offset = bitcast<vec2<f16>>((0x6400u + zero) * 0x10001u);
    for (var word = 0u; word < 4u; word++) { // unrolled
        // Both operands swap the middle two of every four k, which saves a shift and changes no sum.
        let even = bitcast<vec2<f16>>((bytes[word] & 0x00ff00ffu) | 0x64006400u);
        let odd = bitcast<vec2<f16>>(((bytes[word] >> 8u) & 0x00ff00ffu) | 0x64006400u);
        staged[line * PITCH + 4u * part + word] = vec4(even - offset, odd - offset);
    }
}

@compute @workgroup_size(INVOCATIONS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) warp: u32,
) {
    let tile = group_index(group);
    let batch = tile / p.tiles_across / p.tiles_down;
    if batch >= p.batches {
        return;
    }
    let top = tile / p.tiles_across % p.tiles_down * TILE_ROWS;
    let left = tile % p.tiles_across * TILE_COLUMNS;
    let warp_y = warp / WARPS_ACROSS;
    let warp_x = warp % WARPS_ACROSS;
    let part = thread % PARTS;
    let first_line = thread / PARTS;
    let lines_apart = INVOCATIONS / PARTS;

    var rows: array<vec4u, LHS_LOADS>;
    var lhs_next: array<vec4u, LHS_LOADS>;
    var rhs_next: array<vec4u, RHS_LOADS>;
    for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
        let row = min(top + first_line + load * lines_apart, p.rows - 1u);
        rows[load] = row_point(row) + vec4(0u, 0u, 0u, lhs_batch(batch));
        lhs_next[load] = patch_bytes(rows[load], p.first + 16u * part);
    }
    for (var load = 0u; load < RHS_LOADS; load++) { // unrolled
        rhs_next[load] = weight_bytes(batch, left + first_line + load * lines_apart, p.first + 16u * part);
    }

    // A short K would leave nothing to hide the epilogue's loads behind, so they go first.
    let column = left + 4u * (thread % VECTORS);
    let loaded_column = min(column, (p.columns - 1u) / 4u * 4u);
    let count = p.columns - loaded_column;
    let out_base = out_batch(batch) + loaded_column;
    let factors = factors_from(out_base % p.channels, count);
    let rows_apart = INVOCATIONS / VECTORS;
    var others: array<u32, DOWN * READS>;
    for (var index = 0u; index < DOWN * READS; index++) { // unrolled
        let row = min(top + thread / VECTORS + index * rows_apart, p.rows - 1u);
        others[index] = opt_barrier(pack4xU8(residual4(out_base + out_row(row), count)));
    }

    var sums: array<coop_mat16x16<f32, C>, DOWN * ACROSS>;
    var totals: array<vec4i, DOWN * READS>;
    for (var block = 0u; block < BLOCKS; block++) {
        for (var index = 0u; index < DOWN * ACROSS; index++) { // unrolled
            sums[index] = coop_mat16x16<f32, C>();
        }
        let start = p.first + block * EXACT;
        for (var k = start; k < min(start + EXACT, p.end); k += STEP) {
            for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
                stage(first_line + load * lines_apart, part, lhs_next[load], p.zero_point);
            }
            for (var load = 0u; load < RHS_LOADS; load++) { // unrolled
                let column = first_line + load * lines_apart;
                if TILE_COLUMNS * PARTS >= INVOCATIONS || column < TILE_COLUMNS {
                    stage(TILE_ROWS + column, part, rhs_next[load] ^ vec4(SIGN_BITS), 128u);
                }
            }
            workgroupBarrier();
            if k + STEP < p.end {
                for (var load = 0u; load < LHS_LOADS; load++) { // unrolled
                    lhs_next[load] = patch_bytes(rows[load], k + STEP + 16u * part);
                }
                for (var load = 0u; load < RHS_LOADS; load++) { // unrolled
                    rhs_next[load] = weight_bytes(batch, left + first_line + load * lines_apart, k + STEP + 16u * part);
                }
            }
            for (var slice = 0u; slice < SLICES; slice++) { // unrolled
                var b: array<coop_mat16x16<f16, B>, ACROSS>;
                for (var x = 0u; x < ACROSS; x++) { // unrolled
                    let line = TILE_ROWS + 16u * (warp_x * ACROSS + x);
                    b[x] = coopLoad<coop_mat16x16<f16, B>>(&staged[line * PITCH + 4u * slice], PITCH);
                }
                for (var y = 0u; y < DOWN; y++) { // unrolled
                    let line = 16u * (y * WARPS_DOWN + warp_y);
                    let a = coopLoadT<coop_mat16x16<f16, A>>(&staged[line * PITCH + 4u * slice], PITCH);
                    for (var x = 0u; x < ACROSS; x++) { // unrolled
                        sums[y * ACROSS + x] = coopMultiplyAdd(a, b[x], sums[y * ACROSS + x]);
                    }
                }
            }
            workgroupBarrier();
        }
        for (var y = 0u; y < DOWN; y++) { // unrolled
            for (var x = 0u; x < ACROSS; x++) { // unrolled
                coopStoreT(sums[y * ACROSS + x], &finished_sums[16u * warp_y * SUMS_PITCH + 4u * (warp_x * ACROSS + x)], SUMS_PITCH);
            }
            workgroupBarrier();
            for (var read = 0u; read < READS; read++) { // unrolled
                let slot = thread + read * INVOCATIONS;
                totals[y * READS + read] += vec4i(finished_sums[slot / VECTORS * SUMS_PITCH + slot % VECTORS]);
            }
            workgroupBarrier();
        }
    }

    if column >= p.columns {
        return;
    }
    for (var y = 0u; y < DOWN; y++) { // unrolled
        let first_row = top + thread / VECTORS + y * READS * rows_apart;
        var values: array<vec4u, READS>;
        for (var read = 0u; read < READS; read++) { // unrolled
            let address = out_base + out_row(min(first_row + read * rows_apart, p.rows - 1u));
            values[read] = finished_with(address, count, totals[y * READS + read], factors, unpack4xU8(others[y * READS + read]));
        }
        for (var read = 0u; read < READS; read++) { // unrolled
            if first_row + read * rows_apart < p.rows {
                store4(out_base + out_row(first_row + read * rows_apart), count, values[read]);
            }
        }
    }
}
