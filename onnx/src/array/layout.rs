//! Carrying layouts through the graph. A transposition only renames axes, and data moves when an
//! operator needs another order. No operator's bits depend on the order that it is given.

use samebits::{Backend, TensorOps};

use super::{Array, moved};
use crate::error::{Result, require};
use crate::limits;

/// Where each axis comes in `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &axis)| places[axis] = place);
    places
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

/// The arrays with one rank and one order: that of the costliest to move.
pub fn aligned(backend: &dyn Backend, arrays: &[&Array]) -> Result<Vec<Array>> {
    let rank = arrays.iter().map(|array| array.rank()).max().unwrap_or(0);
    let arrays: Vec<_> = arrays.iter().map(|array| array.with_rank(rank)).collect::<Result<_>>()?;
    let cost = |array: &&Array| (!array.is_constant, array.len(), !array.order.is_sorted());
    let Some(lead) = arrays.iter().max_by_key(cost) else { return Ok(arrays) };
    arrays.iter().map(|array| array.arranged(backend, &lead.order)).collect()
}

impl Array {
    /// The data's axis that is the model's `axis`.
    pub fn place(&self, axis: usize) -> usize {
        inverse(&self.order)[axis]
    }

    /// A list with an entry for each of the model's axes, in the data's order.
    pub fn in_data_order<T: Copy>(&self, entries: &[T]) -> Vec<T> {
        self.order.iter().map(|&axis| entries[axis]).collect()
    }

    /// Axis `i` of the result is axis `permutation[i]` of this.
    pub fn transposed(&self, permutation: &[usize]) -> Self {
        Self { order: self.in_data_order(&inverse(permutation)), ..self.clone() }
    }

    /// With its last two axes swapped.
    pub fn swapped(&self) -> Self {
        let mut permutation: Vec<_> = (0..self.rank()).collect();
        permutation.swap(self.rank() - 2, self.rank() - 1);
        self.transposed(&permutation)
    }

    /// The same array, with its data in `order`.
    pub fn arranged(&self, backend: &dyn Backend, order: &[usize]) -> Result<Self> {
        let (places, stored) = (inverse(&self.order), self.data.shape());
        let sources: Vec<_> = order.iter().map(|&axis| places[axis]).collect();
        let data = match sources.iter().filter(|&&source| stored[source] != 1).is_sorted() {
            true => self
                .data
                .reshape(&sources.iter().map(|&source| stored[source]).collect::<Vec<_>>())?,
            false => moved!(&self.data, |tensor| backend.permute(tensor, &sources)?),
        };
        Ok(Self { data, order: order.into(), ..*self })
    }

    /// In the model's own order.
    pub fn plain(&self, backend: &dyn Backend) -> Result<Self> {
        self.arranged(backend, &(0..self.rank()).collect::<Vec<_>>())
    }

    /// With these axes innermost, and the others as they lie.
    pub fn ending_in(&self, backend: &dyn Backend, axes: &[usize]) -> Result<Self> {
        let others = self.order.iter().filter(|axis| !axes.contains(axis));
        self.arranged(backend, &others.chain(axes).copied().collect::<Vec<_>>())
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
        Ok(Self { data, order, ..*self })
    }

    /// Stretched to exactly `shape`.
    pub fn expanded(&self, backend: &dyn Backend, shape: &[usize]) -> Result<Self> {
        let (array, own) = (self.with_rank(shape.len())?, self.shape());
        require!(
            broadcast_shape(&own, shape)? == shape,
            "shape {own:?} does not stretch to {shape:?}"
        );
        let (stored, axes): (_, Vec<_>) = (array.in_data_order(shape), (0..shape.len()).collect());
        if stored == array.data.shape() {
            return Ok(array);
        }
        Ok(array.holding(
            moved!(&array.data, |tensor| backend.broadcast_in_dim(tensor, &stored, &axes)?)
        ))
    }

    /// Data moves only if axes that are merged do not lie together and in order.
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
        Ok(Self { data: self.arranged(backend, &from)?.data.reshape(&stored)?, order, ..*self })
    }

    /// Orders of the old axes and of the new ones in which the data is the same.
    fn orders_to_reshape(&self, old: &[usize], new: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let split = |shape: &[usize]| -> (Vec<_>, Vec<_>) {
            (0..shape.len()).partition(|&axis| shape[axis] == 1)
        };
        let ((mut from, old_axes), (mut to, new_axes)) = (split(old), split(new));
        // The shortest runs of old axes and of new ones that have the same size.
        let (mut runs, mut new_axes) = (Vec::new(), new_axes.into_iter());
        let (mut run, mut sizes) = ((Vec::new(), Vec::new()), (1, 1));
        for axis in old_axes {
            run.0.push(axis);
            sizes.0 *= old[axis];
            while sizes.1 < sizes.0
                && let Some(axis) = new_axes.next()
            {
                run.1.push(axis);
                sizes.1 *= new[axis];
            }
            if sizes.0 == sizes.1 {
                runs.push(std::mem::take(&mut run));
            }
        }
        runs.sort_by_key(|(axes, _)| axes.iter().map(|&axis| self.place(axis)).max());
        for (old_axes, new_axes) in runs {
            from.extend(old_axes);
            to.extend(new_axes);
        }
        (from, to)
    }
}
