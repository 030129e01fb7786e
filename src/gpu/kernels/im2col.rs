//! What `im2col.wgsl` needs of a launch, and which loads a GEMM's addresses allow.

use crate::gpu::launch::Launch;
use crate::plan::{Axis, Gemm, Layout, WindowAxis};

/// The number of spatial axes that im2col has to unravel. A 1-D window shares the 2-D shader.
pub fn real_axes(gemm: &Gemm) -> usize {
    match gemm.lhs.axes {
        _ if gemm.lhs.is_plain() => 0,
        [WindowAxis::UNIT, ..] => 2,
        _ => 3,
    }
}

/// For a shader that unravels at least `least_axes` axes.
pub fn declare(launch: &mut Launch, gemm: &Gemm, least_axes: usize) {
    let patches = &gemm.lhs;
    let axes = patches.axes;
    let real_axes = if launch.is_emulated() { 3 } else { real_axes(gemm).max(least_axes) };
    launch
        .flag("TRANSPOSED", gemm.transposed)
        .constant("AXES", real_axes)
        .parameter("depth", gemm.depth())
        .parameter("lhs_offset", patches.offset)
        .parameter("pitch", patches.pitch)
        .parameter("patch_channels", patches.channels.max(1))
        .axes("input", if real_axes == 0 { [1; 3] } else { axes.map(|axis| axis.input) })
        .axes("output", axes.map(|axis| axis.output))
        .axes("kernel", axes.map(|axis| axis.kernel.max(1)))
        .axes("stride", axes.map(|axis| axis.stride))
        .axes("dilation", axes.map(|axis| axis.dilation.cast_unsigned()))
        .axes("start", axes.map(|axis| axis.start.cast_unsigned()));
}

/// The addresses at which the left operand's pixels start, as far as their alignment goes.
pub fn pixels(gemm: &Gemm) -> Layout {
    Layout::new(gemm.lhs.offset, [Axis { len: 2, stride: gemm.lhs.pitch as isize }])
}

/// The offsets of the batch entries in the left operand (0), the right one (1) or the result (2). A depthwise
/// kernel has none, since it takes the entries for the columns of one matrix.
pub fn batch(gemm: &Gemm, buffer: usize, is_depthwise: bool) -> Layout {
    Layout::new(0, gemm.batch_axes(buffer).filter(|_| !is_depthwise)).coalesced()
}
