// Resampling a frame, as `plan/resample.rs` defines it. An invocation makes one pixel, with a channel
// in each lane. An area takes its taps `first..end`, and later passes continue from `carried`.

fn lanes_of(word: u32) -> vec4u {
    return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
}

// The levels of the frame's pixel that is nearest to this place.
fn levels(row: u32, column: u32) -> vec4u {
    let y = vec4(min(row, p.frame_height - 1u)) >> vec4(p.row_shift_00, p.row_shift_01, p.row_shift_02, p.row_shift_03);
    let x = vec4(min(column, p.frame_width - 1u)) >> vec4(p.column_shift_00, p.column_shift_01, p.column_shift_02, p.column_shift_03);
    let at = vec4(p.start_00, p.start_01, p.start_02, p.start_03)
        + y * vec4(p.row_stride_00, p.row_stride_01, p.row_stride_02, p.row_stride_03)
        + x * vec4(p.column_stride_00, p.column_stride_01, p.column_stride_02, p.column_stride_03);
    let bytes = vec4(plane_00(at.x), plane_01(at.y), plane_02(at.z), plane_03(at.w));
    if !CONVERTS {
        return bytes;
    }
    let sums = max(bytes.x, p.floor) * vec4(p.a_00, p.a_01, p.a_02, p.a_03)
        + bytes.y * vec4(p.b_00, p.b_01, p.b_02, p.b_03)
        + bytes.z * vec4(p.c_00, p.c_01, p.c_02, p.c_03)
        + vec4(p.d_00, p.d_01, p.d_02, p.d_03);
    return vec4u(clamp(bitcast<vec4i>(sums) >> vec4(COLOUR_BITS), vec4(0), vec4(255)));
}

fn levels_or_fill(y: u32, x: u32) -> vec4u {
    let row = y >> POINT_BITS;
    let column = x >> POINT_BITS;
    return select(lanes_of(p.fill), levels(row, column), row < p.frame_height && column < p.frame_width);
}

fn around_point(y: u32, x: u32) -> vec4u {
    let one = 1u << POINT_BITS;
    let down = y % one;
    let across = x % one;
    var sums = vec4(one * one / 2u) + levels_or_fill(y, x) * (one - down) * (one - across);
    if !NEAREST {
        sums += levels_or_fill(y, x + one) * (one - down) * across
            + (levels_or_fill(y + one, x) * (one - across) + levels_or_fill(y + one, x + one) * across) * down;
    }
    return sums >> vec4(2u * POINT_BITS);
}

// A pixel's taps along one axis, and the weights of the first, the last and each between them.
struct Taps {
    first: u32,
    last: u32,
    head: u32,
    tail: u32,
    between: u32,
}

fn taps_at(image: u32, axis: u32, place: u32) -> Taps {
    let pitch = max(p.height, p.width);
    let at = (2u * image + axis) * TAP_FIELDS * pitch + place;
    return Taps(table(at), table(at + pitch), table(at + 2u * pitch), table(at + 3u * pitch), table(at + 4u * pitch));
}

fn weight(taps: Taps, tap: u32) -> u32 {
    return select(select(taps.between, taps.tail, tap == taps.last), taps.head, tap == taps.first);
}

fn total(taps: Taps) -> u32 {
    return max(taps.head + taps.tail + taps.between * (max(taps.last - taps.first, 1u) - 1u), 1u);
}

fn blended(down: Taps, across: Taps) -> vec4u {
    let corner = levels(down.first, across.first);
    if NEAREST {
        return corner;
    }
    let upper = corner * across.head + levels(down.first, across.last) * across.tail;
    let lower = levels(down.last, across.first) * across.head + levels(down.last, across.last) * across.tail;
    if LINEAR {
        return (upper / 16u * down.head / 65536u + lower / 16u * down.tail / 65536u + 2u) / 4u;
    }
    return (upper * down.head + lower * down.tail + 32768u) / 65536u;
}

fn averaged(pixel: u32, down: Taps, across: Taps) -> vec4u {
    var line = vec4(0u);
    var sums = vec4(128u * total(down));
    if p.first > 0u {
        line = carried4(8u * pixel, 4u);
        sums = carried4(8u * pixel + 4u, 4u);
    }
    let columns = across.last - across.first + 1u;
    for (var tap = p.first; tap < min(p.end, columns * (down.last - down.first + 1u)); tap++) {
        let y = down.first + tap / columns;
        let x = across.first + tap % columns;
        line += levels(y, x) * weight(across, x);
        if x == across.last {
            sums += (line * 256u + total(across) / 2u) / total(across) * weight(down, y);
            line = vec4(0u);
        }
    }
    if p.last == 0u {
        for (var lane = 0u; lane < 4u; lane++) {
            store(8u * pixel + lane, line[lane]);
            store(8u * pixel + 4u + lane, sums[lane]);
        }
    }
    return sums / total(down) / 256u;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pixel = group_index(group) * THREADS + thread;
    if pixel >= p.pixels {
        return;
    }
    let line = pixel / p.width;
    let x = pixel % p.width;
    var result = lanes_of(p.fill);
    if POINTS {
        result = around_point(table(2u * line * p.width + x), table((2u * line + 1u) * p.width + x));
    } else {
        let down = taps_at(line / p.height, 0u, line % p.height);
        let across = taps_at(line / p.height, 1u, x);
        if (down.first | across.first) < SIGN {
            if AREA {
                result = averaged(pixel, down, across);
            } else {
                result = blended(down, across);
            }
        }
    }
    if p.last == 0u {
        return;
    }
    for (var channel = 0u; channel < p.channels; channel++) {
        let level = result[channel] & 255u;
        store(pixel * p.channels + channel, select(level, floats(256u * channel + level), NORMALISES));
    }
}
