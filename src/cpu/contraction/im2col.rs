//! Implicit im2col: finding the elements of a convolution's A in the image, without copying them out.
//!
//! ```text
//! A[position, (tap, channel)] = image[position + tap, channel], or 0 in the padding
//! ```
//!
//! An address is the sum of a position's part and a tap's, so [`Points`] steps through either without
//! dividing. A [`ColumnRun`] is a stretch of a row of A that is contiguous in the image, and a
//! [`PositionRun`] a stretch of a column that is evenly spaced.

use std::ops::Range;

use super::zeros;
use crate::cpu::simd::Lane;
use crate::plan::{Layout, Patches};

/// A window's position or one of its taps. A position plus a tap is a pixel of the input.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub coordinates: [isize; 3],
    pub address: isize,
    /// For a position: none of its taps is in the padding.
    pub inside: bool,
}

impl Point {
    #[inline(always)]
    pub fn at(patches: &Patches, image: usize, [z, y, x]: [isize; 3], inside: bool) -> Self {
        let [depth, height, width] = patches.axes.map(|axis| axis.input as isize);
        // Points far out in the padding may wrap; they are never read.
        let row = (image as isize * depth + z).wrapping_mul(height).wrapping_add(y);
        let address = row.wrapping_mul(width).wrapping_add(x).wrapping_mul(patches.pitch as isize);
        Self { coordinates: [z, y, x], address, inside }
    }

    /// Whether `self + other` lies within the input along `axis`.
    #[inline(always)]
    pub fn meets(&self, other: &Self, patches: &Patches, axis: usize) -> bool {
        (self.coordinates[axis] + other.coordinates[axis]).cast_unsigned()
            < patches.axes[axis].input
    }
}

/// The window positions from some index on, or the taps.
pub struct Points<'a> {
    patches: &'a Patches,
    /// Along each axis: how many points there are, the first coordinate, and the step.
    grid: [(usize, isize, isize); 3],
    taps: bool,
    /// The address of the first image.
    base: usize,
    /// The index of the next point that starts a row, and how many come before it.
    index: usize,
    left_in_row: usize,
    /// The last point. Its `inside` speaks of the outer two axes only.
    point: Point,
}

impl<'a> Points<'a> {
    pub fn positions(patches: &'a Patches, batch_offset: usize, index: usize) -> Self {
        let grid = patches.axes.map(|axis| (axis.output, axis.start, axis.stride as isize));
        let base = patches.offset + batch_offset;
        Self { patches, grid, taps: false, base, index, left_in_row: 0, point: Point::default() }
    }

    pub fn taps(patches: &'a Patches, index: usize) -> Self {
        let grid = patches.axes.map(|axis| (axis.kernel, 0, axis.dilation));
        Self { patches, grid, taps: true, base: 0, index, left_in_row: 0, point: Point::default() }
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Point {
        if self.left_in_row == 0 {
            self.start_row();
        } else {
            self.step_along(1);
        }
        self.left_in_row -= 1;
        let inside = self.point.inside & self.patches.axes[2].is_inside(self.point.coordinates[2]);
        Point { inside, ..self.point }
    }

    /// How many of the next positions lie along the current line with no tap in the padding to either side.
    #[inline(always)]
    fn inside_along_line(&self) -> usize {
        let across = &self.patches.axes[2];
        let x = self.point.coordinates[2] + self.grid[2].2;
        if self.left_in_row == 0 || !across.is_inside(x) {
            return 0;
        }
        let rightmost = x + ((across.kernel as isize - 1) * across.dilation).max(0);
        let room = across.input - 1 - rightmost as usize;
        self.left_in_row.min(1 + if across.stride > 1 { room / across.stride } else { room })
    }

    /// Passes over up to `most` points of the current row, and returns how many.
    #[inline(always)]
    pub fn skip_in_row(&mut self, most: usize) -> usize {
        let count = most.min(self.left_in_row);
        self.step_along(count);
        self.left_in_row -= count;
        count
    }

    #[inline(always)]
    fn step_along(&mut self, count: usize) {
        let step = self.grid[2].2 * count as isize;
        self.point.coordinates[2] += step;
        self.point.address =
            self.point.address.wrapping_add(step.wrapping_mul(self.patches.pitch as isize));
    }

    /// The only place that divides.
    fn start_row(&mut self) {
        let mut outer = self.index;
        let mut digits = [0; 3];
        for (digit, (count, ..)) in
            digits.iter_mut().zip(self.grid).rev().filter(|(_, axis)| axis.0 > 1)
        {
            *digit = outer % count;
            outer /= count;
        }
        let [z, y, x] =
            [0, 1, 2].map(|axis| self.grid[axis].1 + digits[axis] as isize * self.grid[axis].2);
        let inside =
            !self.taps && self.patches.axes[0].is_inside(z) && self.patches.axes[1].is_inside(y);
        self.point = Point::at(self.patches, outer, [z, y, x], inside);
        self.point.address = self.point.address.wrapping_add_unsigned(self.base);
        self.left_in_row = self.grid[2].0 - digits[2];
        self.index += self.left_in_row;
    }
}

/// Consecutive positions along a line, which have the same taps in the padding.
#[derive(Clone, Copy)]
pub struct PositionRun {
    pub first: Point,
    /// The number of its first position.
    pub index: usize,
    pub len: usize,
}

/// A value for each position of a run, `step` apart.
#[derive(Clone, Copy)]
pub struct Strided<T = f32> {
    pub start: *const T,
    pub step: usize,
}

impl<T: Lane> Strided<T> {
    #[inline(always)]
    pub fn padding() -> Self {
        Self { start: zeros().as_ptr(), step: 0 }
    }

    /// Checked to reach `width` values at each of `len` places.
    #[inline(always)]
    pub fn new(values: &[T], step: usize, len: usize, width: usize) -> Self {
        Self { start: values[..(len - 1) * step + width].as_ptr(), step }
    }
}

/// The runs that make up `positions`.
pub fn position_runs(
    patches: &Patches,
    offset: usize,
    positions: Range<usize>,
) -> impl Iterator<Item = PositionRun> {
    let across = patches.axes[2];
    let mut index = positions.start;
    let mut points = Points::positions(patches, offset, index);
    std::iter::from_fn(move || {
        (index < positions.end).then(|| {
            let first = points.advance();
            let further = match across.is_inside(first.coordinates[2]) {
                true => points.inside_along_line(),
                false => 0,
            };
            let len = 1 + points.skip_in_row(further.min(positions.end - index - 1));
            index += len;
            PositionRun { first, index: index - len, len }
        })
    })
}

impl PositionRun {
    /// `channels` of the pixels that `tap` reads.
    #[inline(always)]
    pub fn pixels<T: Lane>(
        &self,
        patches: &Patches,
        input: &[T],
        tap: &Point,
        channels: Range<usize>,
    ) -> Strided<T> {
        if !self.first.inside && !(0..3).all(|axis| self.first.meets(tap, patches, axis)) {
            return Strided::padding();
        }
        let start = self.first.address.wrapping_add(tap.address) as usize + channels.start;
        Strided::new(
            &input[start..],
            patches.axes[2].stride * patches.pitch,
            self.len,
            channels.len(),
        )
    }
}

/// The addresses of a coalesced layout from some position on.
pub struct Addresses<'a> {
    layout: &'a Layout,
    position: usize,
    address: usize,
    left_in_run: usize,
}

impl<'a> Addresses<'a> {
    pub fn new(layout: &'a Layout, position: usize) -> Self {
        Self { layout, position, address: 0, left_in_run: 0 }
    }

    #[inline(always)]
    pub fn advance(&mut self) -> usize {
        let run = self.layout.innermost();
        if self.left_in_run == 0 {
            self.address = self.layout.address(self.position);
            self.left_in_run = run.len - self.position % run.len;
        } else {
            self.address = self.address.wrapping_add_signed(run.stride);
        }
        self.position += 1;
        self.left_in_run -= 1;
        self.address
    }

    /// Takes as many as `addresses` has room for, and adds `offset` to each.
    #[inline(always)]
    pub fn fill(&mut self, mut addresses: &mut [usize], offset: usize) {
        let stride = self.layout.innermost().stride;
        while !addresses.is_empty() {
            let first = self.advance() + offset;
            let run;
            (run, addresses) = addresses.split_at_mut(addresses.len().min(1 + self.left_in_run));
            for (index, address) in run.iter_mut().enumerate() {
                *address = first.wrapping_add_signed(index as isize * stride);
            }
            self.skip(run.len() - 1);
        }
    }

    /// Passes over `count` addresses of the current run.
    #[inline(always)]
    pub fn skip(&mut self, count: usize) {
        let distance = count as isize * self.layout.innermost().stride;
        self.address = self.address.wrapping_add_signed(distance);
        self.position += count;
        self.left_in_run -= count;
    }
}

/// Consecutive columns of a patch that are also consecutive in the input: part of one tap's
/// channels or, where pixels follow without a gap, of a whole kernel row.
#[derive(Clone, Copy)]
pub struct ColumnRun {
    tap: Point,
    channel: usize,
    /// How many taps beyond the first it reaches.
    reach: isize,
    pub len: usize,
}

/// The runs that make up `columns` of every patch.
pub fn column_runs(patches: &Patches, columns: Range<usize>) -> impl Iterator<Item = ColumnRun> {
    let width = patches.axes[2];
    let channels = patches.channels;
    let gapless = width.dilation == 1 && patches.pitch == channels;
    let longest = if gapless { width.kernel * channels } else { channels };
    let mut column = columns.start;
    std::iter::from_fn(move || {
        (column < columns.end).then(|| {
            let tap = Points::taps(patches, column / channels).advance();
            let channel = column % channels;
            let len = (longest - column % longest).min(columns.end - column);
            column += len;
            ColumnRun { tap, channel, reach: ((channel + len - 1) / channels) as isize, len }
        })
    })
}

impl ColumnRun {
    /// Where this run of the patch at `position` begins, if that is not in the padding.
    #[inline(always)]
    pub fn start(&self, position: &Point) -> isize {
        position.address.wrapping_add(self.tap.address).wrapping_add_unsigned(self.channel)
    }

    /// The part of this run of the patch at `position` that is not in the padding.
    #[inline(always)]
    pub fn present(&self, patches: &Patches, position: &Point) -> Range<usize> {
        if position.inside {
            return 0..self.len;
        }
        let x = position.coordinates[2] + self.tap.coordinates[2];
        let width = patches.axes[2].input as isize;
        let row_exists =
            position.meets(&self.tap, patches, 0) && position.meets(&self.tap, patches, 1);
        if !row_exists || x + self.reach < 0 || x >= width {
            return 0..0;
        }
        if x >= 0 && x + self.reach < width {
            return 0..self.len;
        }
        let edge = |taps: isize| taps * patches.channels as isize - self.channel as isize;
        edge(-x).max(0) as usize..(edge(width - x) as usize).min(self.len)
    }

    /// This run of the patch at `position`. Only one that straddles the input's edge is copied, to
    /// `spare`, which has the run's length. That is at most a K block.
    #[inline(always)]
    pub fn values<'a, T: Lane>(
        &self,
        patches: &Patches,
        input: &'a [T],
        position: &Point,
        spare: &'a mut [T],
    ) -> &'a [T] {
        let present = self.present(patches, position);
        if present.is_empty() {
            return &zeros()[..self.len];
        }
        let values = &input[(self.start(position) + present.start as isize) as usize..];
        if present.len() == self.len {
            return &values[..self.len];
        }
        spare.fill(T::default());
        spare[present.clone()].copy_from_slice(&values[..present.len()]);
        spare
    }
}
