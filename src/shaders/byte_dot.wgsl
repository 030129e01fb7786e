// GEMM of bytes by packed dot products: out[m, n] = finished(Σ_k (lhs[m, k] - z) × rhs[k, n]).
//
// A workgroup of 8 × 16 invocations computes a tile of 64 × 64, and stages 32 values of K at a time. WGSL
// multiplies signed bytes only with signed ones, so the sum is Σ (a - 128) b - Σ (z - 128) b.

const SIDE = 64u;
const ROWS = 8u;

// [part of the slice][row], and [part][column % 4][column / 4], which neighbours read without conflicts.
var<workgroup> lhs_tile: array<vec4u, 2u * SIDE>;
var<workgroup> rhs_tile: array<vec4u, 2u * SIDE>;

fn dot16(a: vec4u, b: vec4u) -> i32 {
    return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

fn dot_each(a: vec4u, b: array<vec4u, 4>) -> vec4i {
    return vec4(dot16(a, b[0]), dot16(a, b[1]), dot16(a, b[2]), dot16(a, b[3]));
}

@compute @workgroup_size(2u * SIDE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = group_index(group);
    let batch = tile / p.tiles_across / p.tiles_down;
    if batch >= p.batches {
        return;
    }
    let top = tile / p.tiles_across % p.tiles_down * SIDE;
    let left = tile % p.tiles_across * SIDE;
    let line = thread / 2u;
    let own_part = thread % 2u;
    let own_row = row_point(min(top + line, p.rows - 1u)) + vec4(0u, 0u, 0u, lhs_batch(batch));
    let y = thread / 16u;
    let x = thread % 16u;

    var sums: array<vec4i, ROWS>;
    var zeros = vec4(0);
    var lhs_next = patch_bytes(own_row, p.first + 16u * own_part);
    var rhs_next = weight_bytes(batch, left + line, p.first + 16u * own_part);
    for (var k = p.first; k < p.end; k += 32u) {
        lhs_tile[own_part * SIDE + line] = lhs_next ^ vec4(SIGN_BITS);
        rhs_tile[own_part * SIDE + line % 4u * 16u + line / 4u] = rhs_next;
        lhs_next = patch_bytes(own_row, k + 32u + 16u * own_part);
        rhs_next = weight_bytes(batch, left + line, k + 32u + 16u * own_part);
        workgroupBarrier();
        for (var part = 0u; part < 2u; part++) { // unrolled
            let first = part * SIDE + x;
            let b = array(rhs_tile[first], rhs_tile[first + 16u], rhs_tile[first + 32u], rhs_tile[first + 48u]);
            zeros += dot_each(vec4(zero_word() ^ SIGN_BITS), b);
            for (var row = 0u; row < ROWS; row++) { // unrolled
                sums[row] += dot_each(lhs_tile[part * SIDE + y * ROWS + row], b);
            }
        }
        workgroupBarrier();
    }

    let column = left + 4u * x;
    if column >= p.columns {
        return;
    }
    let count = p.columns - column;
    let out_base = out_batch(batch) + column;
    let factors = factors_from(out_base % p.channels, count);
    var values: array<vec4u, ROWS>;
    for (var row = 0u; row < ROWS; row++) { // unrolled
        let address = out_base + out_row(min(top + y * ROWS + row, p.rows - 1u));
        values[row] = finished(address, count, sums[row] - zeros, factors);
    }
    for (var row = 0u; row < ROWS; row++) { // unrolled
        if top + y * ROWS + row < p.rows {
            store4(out_base + out_row(top + y * ROWS + row), count, values[row]);
        }
    }
}
