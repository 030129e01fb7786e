// What the contractions of bytes share: reading the im2col matrix, and storing sums as codes or as they are.
//
// `lhs` is bound as words. RUN is how many bytes of a patch can be loaded at once: 16, 4 or 1. A dispatch
// sums some of K, and `carried` has the sums of the dispatches before it, if there were any.

const SIGN_BITS = 0x80808080u;

fn zero_word() -> u32 {
    return p.zero_point * 0x01010101u;
}

fn lhs_byte(address: u32) -> u32 {
    return (lhs(address / 4u) >> (address % 4u * 8u)) & 0xffu;
}

// Sixteen bytes of a row from `k`. The padding, and what lies past K, is the zero point. Such a load is
// made from address 0 and dropped, so that all loads are in flight together.
fn patch_bytes(row: vec4u, k: u32) -> vec4u {
    var words = vec4(0u);
    for (var piece = 0u; piece < PIECES; piece++) { // unrolled
        let element = row + depth_point(k + piece * RUN);
        let present = (k + piece * RUN < p.depth) & is_inside(element);
        let address = select(0u, element.w, present);
        if RUN == 16u {
            words = select(vec4(zero_word()), lhs4(address / 4u, 4u), present);
        } else if RUN == 4u {
            words[piece % 4u] = select(zero_word(), lhs(address / 4u), present);
        } else {
            words[piece / 4u] |= select(p.zero_point, lhs_byte(address), present) << (piece % 4u * 8u);
        }
    }
    return words;
}

// Sixteen weights of a column from `k`, as `byte_pack.wgsl` lays them out.
fn weight_bytes(batch: u32, column: u32, k: u32) -> vec4u {
    let line = batch * p.columns + min(column, p.columns - 1u);
    return rhs4(line * p.line_words + min(k / 4u, p.line_words - 4u), 4u);
}

// The epilogue's operands for four columns.
struct Factors {
    offsets: vec4u,
    scales: vec4u,
    biases: vec4u,
}

fn factors_from(channel: u32, count: u32) -> Factors {
    return Factors(
        per_channel4(channel, count),
        per_channel4(p.channels + channel, count),
        per_channel4(2u * p.channels + channel, count),
    );
}

// What to store for `count` sums at `address`.
fn finished(address: u32, count: u32, sums: vec4i, factors: Factors) -> vec4u {
    return finished_with(address, count, sums, factors, residual4(address, count));
}

// The same, with the residual's codes already loaded.
fn finished_with(address: u32, count: u32, sums: vec4i, factors: Factors, others: vec4u) -> vec4u {
    var values = bitcast<vec4u>(sums) + carried4(address, count);
    if !REQUANTIZES {
        return values;
    }
    for (var lane = 0u; lane < 4u; lane++) { // unrolled
        values[lane] = requantized(values[lane] + factors.offsets[lane], factors.scales[lane], factors.biases[lane]);
    }
    return recoded(values, others);
}
