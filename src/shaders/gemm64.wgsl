// A GEMM of `f64` or `i64`: out[b, m, n] = Σ_k lhs[b, m, k] × rhs[b, k, n], in blocks of KC.
//
// A workgroup computes a SIDE × SIDE tile, an output to each invocation, and stages SIDE values of k at a
// time. A 64-bit multiply-add is slow enough that register tiles would gain little. A pass covers k in
// `first..end`, and continues the totals that the one before left in `out`.

const KC = 256u;

var<workgroup> staged_lhs: array<vec2u, SIDE * SIDE>;
var<workgroup> staged_rhs: array<vec2u, SIDE * SIDE>;

@compute @workgroup_size(SIDE * SIDE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let tile = group_index(group);
    let own_batch = tile / p.tiles_across / p.tiles_down;
    let own_row = tile / p.tiles_across % p.tiles_down * SIDE + thread / SIDE;
    let own_column = tile % p.tiles_across * SIDE + thread % SIDE;
    // Invocations past an edge still stage their share, from clamped addresses.
    let batch = min(own_batch, p.batches - 1u);
    let row = min(own_row, p.rows - 1u);
    let column = min(own_column, p.columns - 1u);
    let lhs_start = lhs_batch(batch) + row * p.lhs_row_stride;
    let rhs_start = rhs_batch(batch) + column * p.rhs_column_stride;
    let address = out_batch(batch) + out_row(row) + column;

    var total = vec2(0u);
    if p.first > 0u {
        total = out(address);
    }
    var sum = opt_barrier(vec2(0u));
    for (var start = p.first; start < p.end; start += SIDE) {
        staged_lhs[thread] = lhs(lhs_start + min(start + thread % SIDE, p.end - 1u) * p.lhs_depth_stride);
        staged_rhs[thread] = rhs(rhs_start + rhs_row(min(start + thread / SIDE, p.end - 1u)));
        workgroupBarrier();
        for (var k = 0u; k < min(SIDE, p.end - start); k++) {
            let a = staged_lhs[thread - thread % SIDE + k];
            let b = staged_rhs[k * SIDE + thread % SIDE];
            if INTEGER != 0u {
                sum = int_add(sum, int_mul(a, b));
            } else {
                sum = chain(a, b, sum);
            }
        }
        workgroupBarrier();
        if (start + SIDE) % KC == 0u || start + SIDE >= p.end {
            total = select(plus(total, opt_barrier(sum)), sum, start < KC);
            sum = opt_barrier(vec2(0u));
        }
    }
    if own_batch == batch && own_row == row && own_column == column {
        store(address, total);
    }
}
