// What becomes of four neighbouring codes: `others` are added if ADDS, and they go through `table` if
// LOOKS_UP. `trace.rs` writes `added` from its one definition.

fn recoded(given: vec4u, others: vec4u) -> vec4u {
    var codes = given;
    for (var lane = 0u; lane < 4u; lane++) { // unrolled
        if ADDS {
            codes[lane] = added(codes[lane], others[lane]);
        }
        if LOOKS_UP {
            codes[lane] = table(codes[lane]);
        }
    }
    return codes;
}
