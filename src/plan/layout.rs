//! Where the elements of an array lie in a buffer, and the primitive that moves them.

use smallvec::SmallVec;

use crate::tensor::{Shape, Width};

/// One axis of a [`Layout`]. The stride counts elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub len: usize,
    pub stride: isize,
}

impl Axis {
    pub const UNIT: Self = Self { len: 1, stride: 0 };
}

/// Maps row-major positions to addresses: `offset + Σ coordinate × stride`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub offset: usize,
    pub axes: SmallVec<[Axis; 6]>,
}

impl Layout {
    pub fn new(offset: usize, axes: impl IntoIterator<Item = Axis>) -> Self {
        Self { offset, axes: axes.into_iter().collect() }
    }

    pub fn contiguous(shape: &[usize]) -> Self {
        let mut layout = Self::new(0, shape.iter().map(|&len| Axis { len, stride: 0 }));
        let mut stride = 1;
        for axis in layout.axes.iter_mut().rev() {
            axis.stride = stride;
            stride *= axis.len as isize;
        }
        layout
    }

    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// The number of positions.
    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The address of the element at row-major `position`.
    pub fn address(&self, mut position: usize) -> usize {
        let Some((outermost, inner)) = self.axes.split_first() else { return self.offset };
        let mut distance = 0;
        for axis in inner.iter().rev() {
            distance += (position % axis.len) as isize * axis.stride;
            position /= axis.len;
        }
        self.offset.wrapping_add_signed(distance + position as isize * outermost.stride)
    }

    /// Stretched to `shape` by NumPy's rule. The caller has checked that it can be.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let added = shape.len() - self.axes.len();
        let own = std::iter::repeat_n(&Axis::UNIT, added).chain(&self.axes);
        let axes = own.zip(shape).map(|(axis, &len)| {
            assert!(axis.len == len || axis.len == 1, "{self:?} does not stretch to {shape:?}");
            Axis { len, stride: if axis.len == 1 { 0 } else { axis.stride } }
        });
        Self::new(self.offset, axes)
    }

    /// Axis `i` of the result is axis `order[i]` of this.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self::new(self.offset, order.iter().map(|&axis| self.axes[axis]))
    }

    /// `len` entries of `axis`, `step` apart from `start`.
    pub fn sliced(mut self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let stride = self.axes[axis].stride;
        self.offset = self.offset.wrapping_add_signed(start as isize * stride);
        // A lone entry's step may be of any size, and is never taken.
        self.axes[axis] = Axis { len, stride: if len > 1 { stride * step } else { stride } };
        self
    }

    /// Where its elements lie if its addresses are positions of `view`, and strides can still say
    /// that. An axis may become several.
    pub fn through(&self, view: &Self) -> Option<Self> {
        let places = Self::contiguous(&view.shape()).axes;
        // The highest coordinate reached along each of the view's axes. None may carry into the next.
        let coordinate = |place: &Axis| self.offset / place.stride as usize % place.len;
        let mut reached: Shape = places.iter().map(coordinate).collect();
        let mut result = Self::new(view.address(self.offset), []);
        for &Axis { mut len, stride } in &self.axes {
            let outermost = result.axes.len();
            let mut stride = usize::try_from(stride).ok()?;
            if len <= 1 || stride == 0 {
                result.axes.push(Axis { len, stride: 0 });
                continue;
            }
            while len > 1 {
                let axis = places.iter().position(|place| place.stride as usize <= stride)?;
                let unit = places[axis].stride as usize;
                let room = places[axis].len;
                let step = stride / unit;
                let taken = if (len - 1) * step < room { len } else { room / step };
                reached[axis] += taken.checked_sub(1)? * step;
                let wraps_evenly = taken == len || (taken * step == room && len % taken == 0);
                if stride % unit != 0 || !wraps_evenly || taken == 1 || reached[axis] >= room {
                    return None;
                }
                let part = Axis { len: taken, stride: step as isize * view.axes[axis].stride };
                result.axes.insert(outermost, part);
                len /= taken;
                stride *= taken;
            }
        }
        Some(result)
    }

    /// The same mapping with as few axes as can express it, and at least one.
    pub fn coalesced(mut self) -> Self {
        Self::coalesce_together(&mut [&mut self]);
        self
    }

    /// Merges the axes that can be merged in all of `layouts`, which have one shape.
    pub fn coalesce_together(layouts: &mut [&mut Self]) {
        let mut kept = 0;
        for index in 0..layouts.first().map_or(0, |layout| layout.axes.len()) {
            if layouts[0].axes[index].len == 1 {
                continue;
            }
            let continues = |layout: &&mut Self| {
                let axis = layout.axes[index];
                layout.axes[kept - 1].stride == axis.stride * axis.len as isize
            };
            let merge = kept > 0 && layouts.iter().all(continues);
            kept += usize::from(!merge);
            for layout in layouts.iter_mut() {
                let Axis { len, stride } = layout.axes[index];
                let outer = if merge { layout.axes[kept - 1].len } else { 1 };
                layout.axes[kept - 1] = Axis { len: outer * len, stride };
            }
        }
        for layout in layouts {
            layout.axes.truncate(kept);
            if kept == 0 {
                layout.axes.push(Axis { len: 1, stride: 1 });
            }
        }
    }

    /// The layout of its elements' equal parts, `count` of each, which lie along a new last axis.
    pub fn in_parts(&self, count: usize) -> Self {
        let axes =
            self.axes.iter().map(|axis| Axis { stride: axis.stride * count as isize, ..*axis });
        Self::new(self.offset * count, axes.chain([Axis { len: count, stride: 1 }]))
    }

    /// Whether every address is a multiple of `unit`.
    pub fn is_aligned(&self, unit: usize) -> bool {
        self.offset.is_multiple_of(unit)
            && self.axes.iter().all(|axis| axis.len <= 1 || axis.stride % unit as isize == 0)
    }

    /// The last axis of a coalesced layout.
    pub fn innermost(&self) -> Axis {
        self.axes[self.axes.len() - 1]
    }
}

/// Strided copies: region `i` moves elements of input `i` into the result. The regions cover the
/// result, and later ones overwrite earlier ones.
#[derive(Clone, Debug)]
pub struct StridedCopy {
    pub regions: Vec<Region>,
    pub len: usize,
    pub width: Width,
}

impl StridedCopy {
    /// From each region's source and destination. Wide elements are copied as their words.
    pub fn new<'a>(
        regions: impl Iterator<Item = [&'a Layout; 2]>,
        len: usize,
        width: Width,
    ) -> Self {
        let words = width.words();
        let regions =
            regions.map(|[from, to]| Region::new(from.in_parts(words), to.in_parts(words)));
        let width = if width.is_wide() { Width::Bits32 } else { width };
        Self { regions: regions.collect(), len: len * words, width }
    }
}

/// Two layouts of one shape, coalesced together. `to` names no address twice.
#[derive(Clone, Debug)]
pub struct Region {
    pub from: Layout,
    pub to: Layout,
}

impl Region {
    pub fn new(mut from: Layout, mut to: Layout) -> Self {
        Layout::coalesce_together(&mut [&mut from, &mut to]);
        Self { from, to }
    }
}
