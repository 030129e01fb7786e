//! Cutting a convolution's positions into regions, within each of which the same taps lie in the padding.
//!
//! A 3×3 window has nine: the corners, the edges and the interior. To the GEMM a region is a matrix whose rows all
//! read the image at the same offsets, and whose other columns are zeros.

use std::ops::Range;

use super::im2col::Point;
use crate::plan::{Patches, WindowAxis};

/// A box of positions, and the part of it that lies in a task's rows.
pub struct Region {
    /// The images, and the outputs along each axis.
    sides: [Range<usize>; 4],
    /// Numbered row-major within the box.
    pub rows: Range<usize>,
}

/// Consecutive positions along a line.
#[derive(Clone, Copy, Default)]
pub struct Line {
    /// The first one's number among all positions, and its address in the image, which may be in the padding.
    pub index: usize,
    pub address: isize,
    pub len: usize,
}

/// The runs of outputs along `axis` whose windows have the same taps in the padding.
fn bands(axis: WindowAxis) -> impl Iterator<Item = Range<usize>> {
    let spacing = axis.dilation.abs();
    let reach = (axis.kernel as isize - 1) * spacing;
    let mut start = 0;
    std::iter::from_fn(move || {
        (start < axis.output).then(|| {
            let leftmost = axis.origin(start) - if axis.dilation < 0 { reach } else { 0 };
            // How far the window moves before its next tap reaches `edge`.
            let distance = |edge: isize| match edge.saturating_sub(leftmost) {
                _ if axis.kernel == 0 => usize::MAX,
                ..=0 => usize::MAX,
                gap if gap > reach => (gap - reach) as usize,
                gap => ((gap - 1) % spacing + 1) as usize,
            };
            let distance = distance(0).min(distance(axis.input as isize));
            let steps = if axis.stride > 1 { distance.div_ceil(axis.stride) } else { distance };
            let first = start;
            start += steps.min(axis.output - start);
            first..start
        })
    })
}

/// The image and the output coordinates of position `index` in a grid of `sizes`, whose first is not needed.
fn unravel(mut index: usize, sizes: [usize; 4]) -> [usize; 4] {
    let mut digits = [0; 4];
    for (digit, size) in digits.iter_mut().zip(sizes).skip(1).rev() {
        if index < size {
            *digit = std::mem::take(&mut index);
        } else {
            (*digit, index) = (index % size, index / size);
        }
    }
    digits[0] = index;
    digits
}

fn sizes(patches: &Patches) -> [usize; 4] {
    let [z, y, x] = patches.axes.map(|axis| axis.output);
    [patches.images, z, y, x]
}

/// The regions that make up `positions`.
pub fn regions(patches: &Patches, positions: Range<usize>) -> impl Iterator<Item = Region> {
    let ends = [positions.start, positions.end].map(|index| unravel(index, sizes(patches)));
    let ([depth, height, width], images) = (patches.axes, patches.images);
    let region = move |sides| {
        let [start, end] = ends.map(|position| count_before(&sides, position));
        Some(Region { sides, rows: start..end }).filter(|region| !region.rows.is_empty())
    };
    // A large window has very many regions, so whole bands of lines are ruled out first.
    let lines = bands(depth).flat_map(move |z| {
        bands(height).filter_map(move |y| region([0..images, z.clone(), y, 0..width.output]))
    });
    lines.flat_map(move |Region { sides: [images, z, y, _], .. }| {
        bands(width).filter_map(move |x| region([images.clone(), z.clone(), y.clone(), x]))
    })
}

/// How many positions of a box come before `position`.
fn count_before(sides: &[Range<usize>; 4], position: [usize; 4]) -> usize {
    let mut count = 0;
    let mut is_within = true;
    for (side, at) in sides.iter().zip(position) {
        count *= side.len();
        if is_within {
            count += at.clamp(side.start, side.end) - side.start;
        }
        is_within &= side.contains(&at);
    }
    count
}

impl Region {
    /// A position that has the region's taps in the padding, and the address 0.
    pub fn sample(&self, patches: &Patches) -> Point {
        let coordinates =
            [0, 1, 2].map(|axis| patches.axes[axis].origin(self.sides[axis + 1].start));
        Point { coordinates, address: 0, inside: false }
    }

    /// The lines from its first row on. The last may go past its rows.
    #[inline(always)]
    pub fn lines(&self, patches: &Patches, batch_offset: usize) -> impl FnMut() -> Line {
        let sides = &self.sides;
        let mut at = unravel(self.rows.start, sides.each_ref().map(Range::len));
        at.iter_mut().zip(sides).for_each(|(at, side)| *at += side.start);
        let sizes = sizes(patches);
        move || {
            let origin = [0, 1, 2].map(|axis| patches.axes[axis].origin(at[axis + 1]));
            let address = Point::at(patches, at[0], origin, false).address;
            let line = Line {
                index: at.iter().zip(sizes).fold(0, |outer, (at, size)| outer * size + at),
                address: address.wrapping_add_unsigned(patches.offset + batch_offset),
                len: sides[3].end - at[3],
            };
            at[3] = sides[3].start;
            for axis in [2, 1, 0] {
                at[axis] += 1;
                if at[axis] < sides[axis].end {
                    break;
                }
                at[axis] = sides[axis].start;
            }
            line
        }
    }
}
