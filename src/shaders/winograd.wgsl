// One of Winograd's three transforms: target = T × square × Tᵀ, with T in `table`. An invocation computes four
// columns (channels) of one item's square, and so loads each of its elements once.
//
// An item is an input channel of the kernel, or else square number `first + item`. Transformed
// squares lie as [element, item, column]. FROM_PIXELS reads the input instead, and TO_PIXELS writes
// the result.

// The image, and the row and column of the square's first output.
fn corner(item: u32) -> vec3u {
    let square = p.first + item;
    let line = square / p.squares_x;
    return vec3(line / p.squares_y, line % p.squares_y * p.step, square % p.squares_x * p.step);
}

fn element(item: u32, y: u32, x: u32, column: u32) -> vec4u {
    var row = (y * SOURCE_SIDE + x) * p.items + item;
    var inside = true;
    if FROM_PIXELS {
        let at = corner(item) + vec3(0u, p.start_y + y, p.start_x + x);
        inside = (at.y < p.input_y) & (at.z < p.input_x);
        row = select(0u, (at.x * p.input_y + at.y) * p.input_x + at.z, inside);
    }
    return select(vec4(opt_barrier(0u)), source4(p.source_offset + row * p.source_pitch + column, p.columns - column), inside);
}

// Whether an entry of T is not zero. The flags are in two words, of three rows each.
fn counts(row: u32, column: u32) -> bool {
    return ((select(p.upper_entries, p.lower_entries, row >= 3u) >> (row % 3u * TABLE_PITCH + column)) & 1u) != 0u;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = (p.columns + 3u) / 4u;
    let column = 4u * (index % vectors);
    let count = p.columns - column;
    let item = index / vectors;
    if item >= p.items {
        return;
    }
    var totals: array<vec4u, TABLE_PITCH * TABLE_PITCH>;
    for (var place = 0u; place < TARGET_SIDE * TARGET_SIDE; place++) { // unrolled
        totals[place] = vec4(opt_barrier(0u));
    }
    for (var x = 0u; x < SOURCE_SIDE; x++) { // unrolled
        var values: array<vec4u, TABLE_PITCH>;
        for (var y = 0u; y < SOURCE_SIDE; y++) { // unrolled
            values[y] = element(item, y, x, column);
        }
        for (var down = 0u; down < TARGET_SIDE; down++) { // unrolled
            var sums = vec4(opt_barrier(0u));
            for (var y = 0u; y < SOURCE_SIDE; y++) { // unrolled
                if counts(down, y) {
                    sums = chain4(table(down * TABLE_PITCH + y), values[y], sums);
                }
            }
            for (var across = 0u; across < TARGET_SIDE; across++) { // unrolled
                if counts(across, x) {
                    let place = down * TARGET_SIDE + across;
                    totals[place] = chain4(table(across * TABLE_PITCH + x), sums, totals[place]);
                }
            }
        }
    }
    for (var place = 0u; place < TARGET_SIDE * TARGET_SIDE; place++) { // unrolled
        let at = corner(item) + vec3(0u, place / TARGET_SIDE, place % TARGET_SIDE);
        if !TO_PIXELS {
            store4((place * p.items + item) * p.columns + column, count, totals[place]);
        } else if at.y < p.output_y && at.z < p.output_x {
            store_sums(out_row((at.x * p.output_y + at.y) * p.output_x + at.z) + column, column, count, totals[place]);
        }
    }
}
