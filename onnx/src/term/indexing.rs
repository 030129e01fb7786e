//! Gathers and scatters. A negative index counts from the end, and one out of range is an error.

use samebits::{CpuBackend, CumsumOptions, IndexDimensions, IndexTensor, ScatterMode, TensorOps};

use super::{Term, Terms};
use crate::array::{Array, map_numbers, map_tensor};
use crate::data_type::DataType::{Bool, Int32};
use crate::error::{Result, require};
use crate::limits;

impl Term<'_> {
    /// These integers as the kernels take them, in logical order. One beyond `i32` stays out of range.
    pub fn to_indices(self) -> Result<IndexTensor> {
        let data_type = self.data_type();
        require!(data_type.is_integer(), "indices must be integers, not {data_type}");
        let least = if data_type.is_unsigned() { 0 } else { i64::from(i32::MIN) };
        let narrow =
            if data_type.exceeds_i32() { self.clamp(least, i64::from(i32::MAX)) } else { self };
        narrow.cast(Int32).contiguous().array()?.data.typed().cloned()
    }

    /// With the axis's length added to each negative index. `lens` has a length for each component of an
    /// index vector, or one length for all indices.
    fn normalized_indices(self, lens: &[usize]) -> Result<IndexTensor> {
        let array = self.array()?;
        // Constants stay on the host, where the kernels check them while compiling.
        let terms = Terms::new(if array.is_folded() { &CpuBackend } else { self.terms.backend });
        let normalized = || {
            let indices = terms.of_indices(terms.of(&array).to_indices()?);
            let shape = if lens.len() == 1 { vec![] } else { vec![lens.len()] };
            let wrapped = indices + terms.table(&shape, Int32, |axis| lens[axis] as i32);
            // An index below `-len` is left as it is, so that the kernel's error quotes it.
            (indices.less(0) & wrapped.greater_equal(0)).select(wrapped, indices).to_indices()
        };
        Ok(terms.finish(normalized())?.0)
    }

    /// `numpy.take`.
    pub fn take(self, axis: usize, indices: Self) -> Self {
        self.map(|backend, x| {
            let shape = x.shape();
            require!(axis < shape.len(), "shape {shape:?} has no axis {axis}");
            let result = [&shape[..axis], &indices.shape()?, &shape[axis + 1..]].concat();
            limits::ELEMENTS.check_shape(&result)?;
            let list = indices.normalized_indices(&[shape[axis]])?;
            let list = list.reshape([list.len()])?;
            let taken = map_tensor!(&x.data, |tensor| backend.index_select(
                tensor,
                x.storage_axis(axis),
                &list
            )?);
            x.with_data(taken).reshaped(backend, &result)
        })
    }

    /// For `take_along` and `scatter_along`: the part of `self` that `indices` cover, and the dimension numbers.
    fn along(self, axis: usize, indices: Self) -> Result<(Self, IndexDimensions)> {
        let own = self.shape()?;
        let wanted = indices.shape()?;
        let others = || (0..own.len()).filter(|&other| other != axis);
        let fits = wanted.len() == own.len() && others().all(|other| wanted[other] <= own[other]);
        require!(fits, "indices of shape {wanted:?} do not suit data of shape {own:?}");
        let covered: Vec<_> = others().map(|other| (other, 0..wanted[other], 1)).collect();
        let dimensions = IndexDimensions::new()
            .collapsed_axes([axis])
            .indexed_axes([axis])
            .index_vector_axis(own.len());
        Ok((
            self.slice(&covered),
            others().fold(dimensions, |dimensions, other| dimensions.batch(other, other)),
        ))
    }

    /// `torch.gather`.
    pub fn take_along(self, axis: usize, indices: Self) -> Self {
        self.compose(|shape| {
            let (covered, dimensions) = self.along(axis, indices)?;
            let places = indices.normalized_indices(&[shape[axis]])?;
            Ok(covered.gather(&places, &dimensions, shape.len(), places.shape()))
        })
    }

    /// A slice has one entry of each of the first `taken` axes, and the whole of the others.
    fn gather(
        self,
        indices: &IndexTensor,
        dimensions: &IndexDimensions,
        taken: usize,
        result: &[usize],
    ) -> Self {
        self.compose(|shape| {
            if limits::ELEMENTS.check_shape(result)? == 0 {
                return Ok(self.terms.filled(result, 0.0, self.data_type()));
            }
            let sizes = [&vec![1; taken], &shape[taken..]].concat();
            Ok(self.contiguous().map(|backend, x| {
                let data = map_tensor!(&x.data, |tensor| backend
                    .gather(tensor, indices, dimensions, &sizes)?);
                Ok(Array::new(data, x.data_type))
            }))
        })
    }

    /// For `gather_nd` and `scatter_nd`: the index vectors, their dimension numbers, and how many leading
    /// axes of `shape` are batch axes or indexed.
    fn index_vectors(
        self,
        shape: &[usize],
        batch: usize,
    ) -> Result<(IndexTensor, IndexDimensions, usize)> {
        let wanted = self.shape()?;
        let taken = batch.saturating_add(wanted.last().copied().unwrap_or(0));
        let fits = batch < wanted.len() && taken <= shape.len();
        require!(fits, "indices of shape {wanted:?} do not suit data of shape {shape:?}");
        let indexed: Vec<_> = (batch..taken).collect();
        let leading = wanted.len() - 1;
        let windows: Vec<_> = (leading..leading + shape.len() - taken).collect();
        let dimensions = IndexDimensions::new()
            .window_axes(windows)
            .collapsed_axes(&*indexed)
            .indexed_axes(indexed);
        let dimensions =
            (0..batch).fold(dimensions, |dimensions, axis| dimensions.batch(axis, axis));
        Ok((self.normalized_indices(&shape[batch..taken])?, dimensions, taken))
    }

    pub fn gather_nd(self, indices: Self, batch: usize) -> Self {
        self.compose(|shape| {
            let (vectors, dimensions, taken) = indices.index_vectors(shape, batch)?;
            let result = [&vectors.shape()[..vectors.rank() - 1], &shape[taken..]].concat();
            Ok(self.gather(&vectors, &dimensions, taken, &result))
        })
    }

    fn scatter(
        self,
        indices: &IndexTensor,
        updates: Self,
        dimensions: &IndexDimensions,
        mode: ScatterMode,
    ) -> Self {
        if self.data_type() == Bool {
            return self
                .cast(Int32)
                .scatter(indices, updates.cast(Int32), dimensions, mode)
                .cast(Bool);
        }
        let compares = matches!(mode, ScatterMode::Max | ScatterMode::Min);
        let ordered = |term: Self| if compares { term.signed_order() } else { term };
        let scattered = ordered(self).contiguous().map(|backend, x| {
            let updates = ordered(updates.held_like(self)).contiguous().array()?;
            if updates.len() == 0 {
                return Ok(x);
            }
            Ok(x.with_data(map_numbers!(&x.data, |x| backend.scatter(
                x,
                indices,
                updates.data.typed()?,
                dimensions,
                mode
            )?)))
        });
        ordered(scattered).wrapped()
    }

    pub fn scatter_nd(self, indices: Self, updates: Self, mode: ScatterMode) -> Self {
        self.compose(|shape| {
            let (vectors, dimensions, _) = indices.index_vectors(shape, 0)?;
            Ok(self.scatter(&vectors, updates, &dimensions, mode))
        })
    }

    /// `torch.scatter`.
    pub fn scatter_along(
        self,
        axis: usize,
        indices: Self,
        updates: Self,
        mode: ScatterMode,
    ) -> Self {
        self.compose(|shape| {
            let (covered, dimensions) = self.along(axis, indices)?;
            let places = indices.normalized_indices(&[shape[axis]])?;
            let mut result = covered.scatter(&places, updates, &dimensions, mode);
            // What the indices do not cover is joined back on, an axis at a time.
            let mut reach = covered.shape()?;
            for other in (0..shape.len()).filter(|&other| other != axis) {
                if reach[other] < shape[other] {
                    let range =
                        |at: usize| if at == other { reach[at]..shape[at] } else { 0..reach[at] };
                    let rest: Vec<_> = (0..shape.len()).map(|at| (at, range(at), 1)).collect();
                    result = self.terms.concat(&[result, self.slice(&rest)], other);
                    reach[other] = shape[other];
                }
            }
            Ok(result)
        })
    }

    /// The places of the true ones among these flags, in row-major order, as `int32`. The host reads
    /// their number, so this cannot be recorded.
    pub fn true_places(self) -> Self {
        let flags = self.flatten();
        flags.compose(|shape| {
            let ones = flags.cast(Int32);
            let count = ones.sum(&[0]).array()?.read_longs()?[0];
            let running = |term: Self| term.cumsum(0, &CumsumOptions::new().exclusive(true));
            let places = running(self.terms.filled(shape, 1.0, Int32));
            // The false ones go to slots of their own, after the others.
            let before = running(ones);
            let slots = flags.select(before, places - before + count);
            let sorted = places.scatter_along(0, slots, places, ScatterMode::Replace);
            Ok(sorted.narrow(0, 0..count as usize))
        })
    }
}
