//! Changing a plan's strides, so that it reads a view's source in place of the view's copy.

use super::loan::Strided;
use super::{Attention, Axis, Gather, Gemm, Layout, Patches, Plan, Region};
use crate::tensor::Width;

impl Plan {
    /// The plan that gives the same result when its input number `input` is `view`'s bytes, if its
    /// kernel can follow those strides.
    pub fn reading_through(&self, input: usize, view: Strided) -> Option<Self> {
        // A wide element may be read as its parts.
        let in_units = |unit: Width| {
            let parts = Some(view.width.bits() / unit.bits()).filter(|&parts| parts > 0)?;
            Some(view.layout.in_parts(parts).coalesced())
        };
        let mut plan = self.clone();
        match &mut plan {
            Self::StridedCopy(copy) => {
                copy.regions[input] = copy.regions[input].through(&in_units(copy.width)?)?;
            }
            Self::Contraction(plan)
                if input < 2 && !plan.winograd && plan.dot.width() == view.width =>
            {
                let [gemm] = &mut *plan.gemms else { return None };
                gemm.read_through(input, view.layout)?;
            }
            Self::Attention(plan) if view.width == Width::Bits32 => {
                plan.read_through(input, view.layout)?
            }
            Self::Gather(gather) if input == 0 => {
                gather.read_through(&in_units(gather.width())?)?
            }
            Self::Resample(plan)
                if input < plan.table_input() && i32::try_from(view.bytes.len()).is_ok() =>
            {
                for channel in plan.channels.iter_mut().filter(|channel| channel.input == input) {
                    channel.layout = same_axes(&channel.layout, &in_units(Width::Bits8)?)?;
                }
            }
            other => {
                for operand in &mut other.formula_mut()?.operands {
                    if let Some((_, width)) = operand.input.filter(|&(own, _)| own == input) {
                        operand.layout = through(&operand.layout, &in_units(width)?)?.coalesced();
                    }
                }
            }
        }
        Some(plan)
    }
}

/// [`Layout::through`], which needs a position to start from.
fn through(layout: &Layout, view: &Layout) -> Option<Layout> {
    Some(layout).filter(|layout| layout.count() > 0)?.through(view)
}

/// [`through`], if that splits no axis.
fn same_axes(layout: &Layout, view: &Layout) -> Option<Layout> {
    through(layout, view).filter(|new| new.axes.len() == layout.axes.len())
}

impl Region {
    pub fn through(&self, view: &Layout) -> Option<Self> {
        let from = through(&self.from, view)?;
        // The axes of `from` may have been split, and those of `to` are split to match.
        Some(Self::new(from.clone(), Layout::contiguous(&from.shape()).through(&self.to)?))
    }
}

impl Attention {
    pub fn read_through(&mut self, input: usize, view: &Layout) -> Option<()> {
        let operand = self.operands.get_mut(input)?;
        *operand = with_dense_rows(operand, view)?;
        Some(())
    }

    /// Stores its result as a copy of it through `view` would be.
    pub fn write_through(&mut self, view: &Layout) -> Option<()> {
        let mut order: Vec<_> = (0..view.axes.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(view.axes[axis].stride));
        let is_permutation =
            view.permuted(&order).coalesced() == Layout::contiguous(&[self.out.count()]);
        let places = Layout::contiguous(&view.shape()).permuted(&order);
        self.out = with_dense_rows(&self.out, &places).filter(|_| is_permutation)?;
        Some(())
    }
}

fn with_dense_rows(layout: &Layout, view: &Layout) -> Option<Layout> {
    same_axes(layout, view).filter(|new| new.axes[3].stride >= 0 && new.axes[4].stride == 1)
}

impl Gather {
    fn read_through(&mut self, view: &Layout) -> Option<()> {
        let old = same_axes(&self.source(), view)?;
        let [outer, rows, inner] = *old.axes else { return None };
        (inner.stride == 1 || inner.len == 1).then_some(())?;
        self.source_offset = old.offset;
        self.source_outer_stride = outer.stride.try_into().ok()?;
        self.source_row_stride = rows.stride.try_into().ok()?;
        Some(())
    }
}

impl Gemm {
    /// Changes the strides of the left operand or the right one, if its rows or its columns stay dense.
    pub fn read_through(&mut self, operand: usize, view: &Layout) -> Option<()> {
        let entries: Vec<_> = self.batch_axes(operand).collect();
        let Self { batch, lhs, transposed, rhs, columns, .. } = self;
        let (offset, matrix) = match operand {
            0 if lhs.is_plain() => {
                let pixels = Axis { len: lhs.positions(), stride: lhs.pitch as isize };
                (lhs.offset, [pixels, Axis { len: lhs.channels, stride: 1 }])
            }
            1 if rhs.axes.len() == 1 => (rhs.offset, [rhs.axes[0], *columns]),
            _ => return None,
        };
        let old = Layout::new(offset, entries.into_iter().chain(matrix));
        let new = same_axes(&old, view).filter(|_| columns.len > 1)?;
        let [ref entries @ .., down, across] = *new.axes else { return None };
        if new.axes.iter().any(|axis| axis.stride < 0) {
            return None;
        }
        match (operand, down.stride, across.stride) {
            (0, _, 1) => (lhs.offset, lhs.pitch) = (new.offset, down.stride as usize),
            // A convolution's lines of positions must stay as its result has them.
            (0, 1, _) if self.out.axes.len() == 1 => {
                *lhs = Patches::matrix(new.offset, across, down.len);
                *transposed = !*transposed;
            }
            (1, _, 1) | (1, 1, _) => (*rhs, *columns) = (Layout::new(new.offset, [down]), across),
            _ => return None,
        }
        for (axis, entry) in batch.iter_mut().zip(entries) {
            axis.strides[operand] = entry.stride as usize;
        }
        Some(())
    }
}
