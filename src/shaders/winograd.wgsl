// One of Winograd's three transforms: target = T × square × Tᵀ, with T in `table`. An invocation
// computes four columns (channels) of one element of one item's square.
//
// An item is an input channel of the kernel, or else square number `first + item`. Transformed
// squares lie as [element, item, column]. FROM_PIXELS reads the input instead, and TO_PIXELS writes
// the result.

const THREADS = 256u;

// The image, and the row and column of the square's first output.
fn corner(item: u32) -> vec3u {
    let square = p.first + item;
    let line = square / p.squares_x;
    return vec3(line / p.squares_y, line % p.squares_y * p.step, square % p.squares_x * p.step);
}

fn element(item: u32, y: u32, x: u32, column: u32) -> vec4u {
    var row = (y * p.source_side + x) * p.items + item;
    if FROM_PIXELS {
        let at = corner(item) + vec3(0u, p.start_y + y, p.start_x + x);
        if at.y >= p.input_y || at.z >= p.input_x {
            return vec4(opt_barrier(0u));
        }
        row = (at.x * p.input_y + at.y) * p.input_x + at.z;
    }
    return source4(p.source_offset + row * p.source_pitch + column, p.columns - column);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = group_index(group) * THREADS + thread;
    let vectors = (p.columns + 3u) / 4u;
    let column = 4u * (index % vectors);
    let row = index / vectors;
    let item = row % p.items;
    let down = row / p.items / p.target_side;
    let across = row / p.items % p.target_side;
    if down >= p.target_side {
        return;
    }
    var total = vec4(opt_barrier(0u));
    for (var x = 0u; x < p.source_side; x++) {
        let weight = table(across * TABLE_PITCH + x);
        if (weight & MAGNITUDE) == 0u {
            continue;
        }
        var sums = vec4(opt_barrier(0u));
        for (var y = 0u; y < p.source_side; y++) {
            let factor = table(down * TABLE_PITCH + y);
            if (factor & MAGNITUDE) != 0u {
                sums = chain4(factor, element(item, y, x, column), sums);
            }
        }
        total = chain4(weight, sums, total);
    }
    if !TO_PIXELS {
        store4(row * p.columns + column, p.columns - column, total);
        return;
    }
    let at = corner(item) + vec3(0u, down, across);
    if at.y < p.output_y && at.z < p.output_x {
        store_sums(out_row((at.x * p.output_y + at.y) * p.output_x + at.z) + column, column, p.columns - column, total);
    }
}
