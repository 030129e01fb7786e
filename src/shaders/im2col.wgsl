// Implicit im2col: the address of element (row, k) of a GEMM's left operand, which is never built.
//
//   row = (image, output z, y, x)      k = (kernel z, y, x, channel)
//   lhs[row, k] = input[image, start + output × stride + kernel × dilation, channel], or 0 outside
//
// TRANSPOSED swaps the roles of row and k, for weight gradients. A plain matrix has AXES = 0.
//
// A point is (z, y, x, address), in wrapping arithmetic. An element's point is the sum of one for
// the output position and one for the tap, so a kernel works out each row's point only once.

// The length of a block of K. It is part of the definition of the result, not a tuning choice.
const KC = 256u;

fn point(image: u32, at: vec3u, channel: u32) -> vec4u {
    let pixel = ((image * p.input_z + at.x) * p.input_y + at.y) * p.input_x + at.z;
    return vec4(at, pixel * p.pitch + channel);
}

// Splits `index` into (outer, z, y, x) over a grid of `size`. Only the last AXES axes are divided
// by.
fn unravel(index: u32, size: vec3u) -> vec4u {
    let row = select(index, index / size.z, AXES > 0u);
    let slice = select(row, row / size.y, AXES > 1u);
    let outer = select(slice, slice / size.x, AXES > 2u);
    let coordinates = vec3(slice, row, index) - vec3(outer, slice, row) * size;
    return vec4(outer, select(vec3(0u), coordinates, vec3(AXES) > vec3(2u, 1u, 0u)));
}

fn position_point(index: u32) -> vec4u {
    let at = unravel(index, vec3(p.output_z, p.output_y, p.output_x));
    let stride = vec3(p.stride_z, p.stride_y, p.stride_x);
    return point(at.x, vec3(p.start_z, p.start_y, p.start_x) + at.yzw * stride, p.lhs_offset);
}

fn tap_point(index: u32) -> vec4u {
    if AXES == 0u {
        return vec4(0u, 0u, 0u, index);
    }
    let tap = index / p.patch_channels;
    let at = unravel(tap, vec3(p.kernel_z, p.kernel_y, p.kernel_x));
    return point(0u, at.yzw * vec3(p.dilation_z, p.dilation_y, p.dilation_x), index - tap * p.patch_channels);
}

fn row_point(row: u32) -> vec4u {
    if TRANSPOSED {
        return tap_point(row);
    }
    return position_point(row);
}

fn depth_point(k: u32) -> vec4u {
    if TRANSPOSED {
        return position_point(k);
    }
    return tap_point(k);
}

// Whether an element is in the input rather than the padding. A negative coordinate wraps to a
// large one, so one comparison tests both ends.
fn is_inside(element: vec4u) -> bool {
    return (AXES < 3u || element.x < p.input_z) & (AXES < 2u || element.y < p.input_y)
        & (AXES < 1u || element.z < p.input_x);
}
