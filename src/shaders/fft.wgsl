// One pass of an FFT along the middle axis of [outer, len, inner]: it joins each RADIX neighbouring
// transforms of length `span`. An invocation computes one butterfly.
//
// The first pass reads the input in digit-reversed order, and the last scales the result. Between passes
// the values are complex. `trace.rs` generates `twiddled` and `butterfly`, which take pairs of real and
// imaginary parts.

// The input that belongs in `slot`. `p.radices` has four bits for each pass, the first lowest.
fn digit_reversed(slot: u32) -> u32 {
    var index = 0u;
    var rest = slot;
    for (var radices = p.radices; radices != 0u; radices >>= 4u) {
        index = index * (radices & 15u) + rest % (radices & 15u);
        rest /= radices & 15u;
    }
    return index;
}

fn value_at(outer: u32, slot: u32, column: u32) -> array<Value, 2> {
    let index = select(slot, digit_reversed(slot), p.span == 1u);
    let is_mirrored = index >= p.source_entries;
    let entry = select(index, p.len - index, is_mirrored);
    let address = ((outer * p.source_entries + entry) * p.inner + column) * p.source_parts;
    let is_real = p.source_parts == 1u || (p.hermitian != 0u && (index == 0u || 2u * index == p.len));
    let imaginary = select(source(address + p.source_parts - 1u), opt_barrier(Value()), is_real);
    let is_conjugated = is_mirrored != (p.inverse != 0u && p.span == 1u);
    return array<Value, 2>(source(address), select(imaginary, negated(imaginary), is_conjugated));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    if index >= p.butterflies {
        return;
    }
    let each = p.len / RADIX;
    let column = index % p.inner;
    let outer = index / p.inner / each;
    let offset = index / p.inner % each % p.span;
    let first = (index / p.inner % each - offset) * RADIX + offset;

    var values: array<Value, 2u * RADIX>;
    var own_roots: array<Value, 2u * RADIX>;
    for (var k = 0u; k < RADIX; k++) { // unrolled
        var value = value_at(outer, first + k * p.span, column);
        if k > 0u && p.span > 1u {
            let at = 2u * k * offset * (each / p.span);
            value = twiddled(value, array<Value, 2>(roots(at), roots(at + 1u)));
        }
        values[2u * k] = value[0];
        values[2u * k + 1u] = value[1];
        own_roots[2u * k] = roots(2u * k * each);
        own_roots[2u * k + 1u] = roots(2u * k * each + 1u);
    }
    values = butterfly(values, own_roots);

    let is_last = p.span == each;
    for (var at = 0u; at < 2u * RADIX; at++) { // unrolled
        let slot = first + at / 2u * p.span;
        var part = values[at];
        if is_last {
            part = mul(select(part, negated(part), at % 2u == 1u && p.inverse != 0u), scale());
        }
        if slot < p.out_entries && at % 2u < p.out_parts {
            store(((outer * p.out_entries + slot) * p.inner + column) * p.out_parts + at % 2u, part);
        }
    }
}
