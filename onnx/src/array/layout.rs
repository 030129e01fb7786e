//! Carrying layouts through the graph. A transposition only renames axes, and data moves when an
//! operator needs another order. No operator's bits depend on the order that it is given.

use samebits::{Backend, TensorOps};

use super::{Array, map_tensor};
use crate::error::{Result, require};
use crate::limits;

/// The inverse permutation: the position of each axis in `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut storage_axes = vec![0; order.len()];
    for (storage_axis, &axis) in order.iter().enumerate() {
        storage_axes[axis] = storage_axis;
    }
    storage_axes
}

/// The kernels' order for `[N, C, spatial…]`.
pub fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

pub fn broadcast_shape(first: &[usize], second: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if first.len() >= second.len() { (first, second) } else { (second, first) };
    let mut shape = long.to_vec();
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        require!(
            *len == other || *len == 1 || other == 1,
            "shapes {first:?} and {second:?} do not broadcast"
        );
        *len = if *len == 1 { other } else { *len };
    }
    limits::ELEMENTS.check_shape(&shape)?;
    Ok(shape)
}

/// Gives the arrays one rank and one storage order, for an elementwise operator. The order is that
/// of the array that would cost most to transpose, so that only the cheaper ones are copied.
pub fn with_common_layout(backend: &dyn Backend, arrays: &[&Array]) -> Result<Vec<Array>> {
    let rank = arrays.iter().map(|array| array.rank()).max().unwrap_or(0);
    let arrays: Vec<_> = arrays.iter().map(|array| array.with_rank(rank)).collect::<Result<_>>()?;
    let cost = |array: &&Array| (!array.is_constant, array.len(), !array.order.is_sorted());
    let Some(lead) = arrays.iter().max_by_key(cost) else { return Ok(arrays) };
    // A constant column is stored with its axis of length 1 first, which must not transpose a whole mask.
    let shape = lead.shape();
    let is_plain =
        lead.is_constant && lead.order.iter().filter(|&&axis| shape[axis] != 1).is_sorted();
    let order = if is_plain { (0..rank).collect() } else { lead.order.clone() };
    arrays.iter().map(|array| array.with_order(backend, &order)).collect()
}

impl Array {
    /// The storage axis that holds logical `axis`.
    pub fn storage_axis(&self, axis: usize) -> usize {
        inverse(&self.order)[axis]
    }

    /// Permutes a list with an entry for each logical axis into storage order.
    pub fn in_storage_order<T: Copy>(&self, entries: &[T]) -> Vec<T> {
        self.order.iter().map(|&axis| entries[axis]).collect()
    }

    /// Axis `i` of the result is axis `permutation[i]` of this.
    pub fn transposed(&self, permutation: &[usize]) -> Self {
        Self { order: self.in_storage_order(&inverse(permutation)), ..self.clone() }
    }

    /// With its last two axes swapped.
    pub fn matrix_transposed(&self) -> Self {
        let mut permutation: Vec<_> = (0..self.rank()).collect();
        permutation.swap(self.rank() - 2, self.rank() - 1);
        self.transposed(&permutation)
    }

    /// The same logical array, stored in `order`. It is not copied if only axes of length 1 move.
    pub fn with_order(&self, backend: &dyn Backend, order: &[usize]) -> Result<Self> {
        let storage_axes = inverse(&self.order);
        let stored = self.data.shape();
        let sources: Vec<_> = order.iter().map(|&axis| storage_axes[axis]).collect();
        let data = match sources.iter().filter(|&&source| stored[source] != 1).is_sorted() {
            true => self
                .data
                .reshape(&sources.iter().map(|&source| stored[source]).collect::<Vec<_>>())?,
            false => map_tensor!(&self.data, |tensor| backend.permute(tensor, &sources)?),
        };
        Ok(Self { data, order: order.into(), bytes: None, ..*self })
    }

    /// The same array, stored in its logical order.
    pub fn contiguous(&self, backend: &dyn Backend) -> Result<Self> {
        self.with_order(backend, &(0..self.rank()).collect::<Vec<_>>())
    }

    /// The same array, stored with `axes` innermost. The others keep their storage order.
    pub fn with_innermost(&self, backend: &dyn Backend, axes: &[usize]) -> Result<Self> {
        let others = self.order.iter().filter(|axis| !axes.contains(axis));
        self.with_order(backend, &others.chain(axes).copied().collect::<Vec<_>>())
    }

    /// With leading axes of length 1 added, as broadcasting adds them.
    pub fn with_rank(&self, rank: usize) -> Result<Self> {
        require!(
            self.rank() <= rank,
            "expected at most {rank} axes, found shape {:?}",
            self.shape()
        );
        let added = rank - self.rank();
        let order = (0..added).chain(self.order.iter().map(|axis| axis + added)).collect();
        let data = self.data.reshape(&[&vec![1; added], self.data.shape()].concat())?;
        Ok(Self { data, order, bytes: None, ..*self })
    }

    /// Broadcasts to exactly `shape`.
    pub fn broadcast_to(&self, backend: &dyn Backend, shape: &[usize]) -> Result<Self> {
        let array = self.with_rank(shape.len())?;
        let own = self.shape();
        require!(
            broadcast_shape(&own, shape)? == shape,
            "shape {own:?} does not stretch to {shape:?}"
        );
        let stored = array.in_storage_order(shape);
        let axes: Vec<_> = (0..shape.len()).collect();
        if stored == array.data.shape() {
            return Ok(array);
        }
        Ok(array
            .with_data(map_tensor!(&array.data, |tensor| backend
                .broadcast_in_dim(tensor, &stored, &axes)?)))
    }

    /// Reshapes the logical array. It is copied only if axes that merge are not adjacent and in
    /// order in storage.
    pub fn reshaped(&self, backend: &dyn Backend, shape: &[usize]) -> Result<Self> {
        let own = self.shape();
        require!(
            limits::ELEMENTS.check_shape(shape)? == self.len(),
            "shape {own:?} cannot be reshaped to {shape:?}"
        );
        let (from, order) = match self.len() {
            0 => (self.order.clone(), (0..shape.len()).collect()),
            _ => self.orders_to_reshape(&own, shape),
        };
        let stored: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
        Ok(Self {
            data: self.with_order(backend, &from)?.data.reshape(&stored)?,
            order,
            bytes: None,
            ..*self
        })
    }

    /// A storage order for the `old` shape and one for the `new`, such that both store the same
    /// elements in the same sequence. The first stays as near to the present order as it can.
    fn orders_to_reshape(&self, old: &[usize], new: &[usize]) -> (Vec<usize>, Vec<usize>) {
        /// Consecutive old axes and consecutive new ones that span the same elements.
        #[derive(Default)]
        struct AxisGroup {
            old_axes: Vec<usize>,
            new_axes: Vec<usize>,
        }

        // Axes of length 1 can be stored anywhere, so they go first.
        let unit_axes_and_others = |shape: &[usize]| -> (Vec<_>, Vec<_>) {
            (0..shape.len()).partition(|&axis| shape[axis] == 1)
        };
        let (mut old_order, old_axes) = unit_axes_and_others(old);
        let (mut new_order, new_axes) = unit_axes_and_others(new);

        // A group ends wherever the old and the new lengths have reached the same product.
        let mut groups = Vec::new();
        let mut group = AxisGroup::default();
        let mut new_axes = new_axes.into_iter();
        let mut old_product = 1;
        let mut new_product = 1;
        for axis in old_axes {
            group.old_axes.push(axis);
            old_product *= old[axis];
            while new_product < old_product
                && let Some(axis) = new_axes.next()
            {
                group.new_axes.push(axis);
                new_product *= new[axis];
            }
            if old_product == new_product {
                groups.push(std::mem::take(&mut group));
            }
        }

        // Whole groups can be stored in any order, so they keep the one that they have.
        groups
            .sort_by_key(|group| group.old_axes.iter().map(|&axis| self.storage_axis(axis)).max());
        for group in groups {
            old_order.extend(group.old_axes);
            new_order.extend(group.new_axes);
        }
        (old_order, new_order)
    }
}
