//! Changes of shape, and copies of parts.

use std::ops::Range;

use samebits::{Pad, PadMode, TensorOps, TypedTensor};

use super::{Term, Terms};
use crate::array::{Held, map_tensor, with_common_layout};
use crate::error::{Result, require};
use crate::limits;

impl<'a> Terms<'a> {
    pub fn concat(&'a self, parts: &[Term<'a>], axis: usize) -> Term<'a> {
        self.attempt(|| {
            require!(!parts.is_empty(), "it has nothing to join");
            let arrays: Vec<_> =
                parts.iter().map(|part| part.held_like(parts[0]).array()).collect::<Result<_>>()?;
            let first = arrays[0].shape();
            for shape in arrays.iter().map(|array| array.shape()) {
                let agrees = shape.len() == first.len()
                    && axis < shape.len()
                    && (0..shape.len()).all(|other| other == axis || shape[other] == first[other]);
                require!(
                    agrees,
                    "shapes {first:?} and {shape:?} cannot be joined along axis {axis}"
                );
            }
            limits::ELEMENTS.check(arrays.iter().map(|array| array.len() as u128).sum())?;
            let arrays = with_common_layout(self.backend, &arrays.iter().collect::<Vec<_>>())?;
            let storage_axis = arrays[0].storage_axis(axis);
            Ok(arrays[0].with_data(map_tensor!(&arrays[0].data, |_first| {
                let tensors = arrays.iter().map(|array| array.data.typed());
                self.backend.concatenate(&tensors.collect::<Result<Vec<_>>>()?, storage_axis)?
            })))
        })
    }

    /// Joined along a new axis.
    pub fn stack(&'a self, parts: &[Term<'a>], axis: usize) -> Term<'a> {
        self.concat(&parts.iter().map(|part| part.unsqueeze(axis)).collect::<Vec<_>>(), axis)
    }
}

impl Term<'_> {
    pub fn reshape(self, shape: &[usize]) -> Self {
        self.map(|backend, x| x.reshaped(backend, shape))
    }

    pub fn flatten(self) -> Self {
        self.compose(|shape| Ok(self.reshape(&[shape.iter().product()])))
    }

    pub fn unsqueeze(self, axis: usize) -> Self {
        self.compose(|shape| {
            require!(axis <= shape.len(), "shape {shape:?} has no place for an axis {axis}");
            Ok(self.reshape(&[&shape[..axis], &[1], &shape[axis..]].concat()))
        })
    }

    /// Without these axes, which are of length 1.
    pub fn squeeze(self, axes: &[usize]) -> Self {
        self.compose(|shape| {
            let kept = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]);
            Ok(self.reshape(&kept.collect::<Vec<_>>()))
        })
    }

    /// With `count` more axes of length 1 at the end, so that it broadcasts along earlier ones.
    pub fn with_trailing(self, count: usize) -> Self {
        self.compose(|shape| Ok(self.reshape(&[shape, &vec![1; count]].concat())))
    }

    /// Axis `i` of the result is axis `permutation[i]` of this.
    pub fn transpose(self, permutation: &[usize]) -> Self {
        self.map(|_, x| {
            require!(
                permutation.len() == x.rank(),
                "expected {} axes, found shape {:?}",
                permutation.len(),
                x.shape()
            );
            Ok(x.transposed(permutation))
        })
    }

    pub fn move_axis(self, from: usize, to: usize) -> Self {
        self.compose(|shape| {
            require!(from.max(to) < shape.len(), "shape {shape:?} has no axis {}", from.max(to));
            let mut permutation: Vec<_> = (0..shape.len()).filter(|&axis| axis != from).collect();
            permutation.insert(to, from);
            Ok(self.transpose(&permutation))
        })
    }

    /// With its last two axes swapped.
    pub fn swap_last(self) -> Self {
        self.compose(|shape| Ok(self.move_axis(shape.len().max(2) - 1, shape.len().max(2) - 2)))
    }

    pub fn contiguous(self) -> Self {
        self.map(|backend, x| x.contiguous(backend))
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        self.map(|backend, x| x.broadcast_to(backend, shape))
    }

    /// Each of `parts` is an axis, a range of it, and the step within that.
    pub fn slice(self, parts: &[(usize, Range<usize>, usize)]) -> Self {
        self.map(|backend, x| {
            let stored = x.data.shape();
            let mut starts = vec![0; x.rank()];
            let mut limits = stored.to_vec();
            let mut steps = vec![1; x.rank()];
            for (axis, range, step) in parts {
                require!(*axis < x.rank(), "shape {:?} has no axis {axis}", x.shape());
                let storage_axis = x.storage_axis(*axis);
                starts[storage_axis] = range.start;
                limits[storage_axis] = range.end;
                steps[storage_axis] = *step;
            }
            if limits == stored
                && starts.iter().all(|&start| start == 0)
                && steps.iter().all(|&step| step == 1)
            {
                return Ok(x);
            }
            Ok(x.with_data(
                map_tensor!(&x.data, |tensor| backend.slice(tensor, &starts, &limits, &steps)?)
            ))
        })
    }

    pub fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        self.slice(&[(axis, range, 1)])
    }

    /// Some rows along its last axis but one, or all of it if that axis broadcasts.
    pub fn rows(self, range: Range<usize>) -> Self {
        self.compose(|shape| match *shape {
            [.., rows, _] if rows != 1 => Ok(self.narrow(shape.len() - 2, range)),
            _ => Ok(self),
        })
    }

    /// One entry of an axis, without the axis.
    pub fn at(self, axis: usize, index: usize) -> Self {
        self.narrow(axis, index..index + 1).squeeze(&[axis])
    }

    pub fn reverse(self, axes: &[usize]) -> Self {
        if axes.is_empty() {
            return self;
        }
        self.map(|backend, x| {
            let storage_axes: Vec<_> = axes.iter().map(|&axis| x.storage_axis(axis)).collect();
            Ok(x.with_data(map_tensor!(&x.data, |tensor| backend.reverse(tensor, &storage_axes)?)))
        })
    }

    /// `sides` has the amounts for each axis. A constant is one value that the host can read.
    pub fn pad(self, sides: &[Pad], mode: PadMode<Self>) -> Self {
        fn typed<T: Held>(mode: PadMode<Term>, like: Term) -> Result<PadMode<T>> {
            Ok(match mode {
                PadMode::Constant(value) => {
                    let value = value.held_like(like).array()?;
                    let tensor: &TypedTensor<T> = value.data.typed()?;
                    PadMode::Constant(tensor.reshape([])?.try_data()?[0])
                }
                PadMode::Reflect => PadMode::Reflect,
                PadMode::Edge => PadMode::Edge,
                _ => PadMode::Wrap,
            })
        }
        self.map(|backend, x| {
            let sides = x.in_storage_order(sides);
            Ok(x.with_data(map_tensor!(&x.data, |tensor| backend.pad(
                tensor,
                &sides,
                typed(mode, self)?
            )?)))
        })
    }

    /// Pads one axis with `value`. A negative amount crops.
    pub fn pad_axis(self, axis: usize, before: isize, after: isize, value: f64) -> Self {
        if before == 0 && after == 0 {
            return self;
        }
        self.compose(|shape| {
            let side = |other| if other == axis { Pad::new(before, after) } else { Pad::default() };
            let sides: Vec<_> = (0..shape.len()).map(side).collect();
            Ok(self.pad(&sides, PadMode::Constant(self.terms.number(value, self.data_type()))))
        })
    }

    /// Each entry of an axis `times` times in a row.
    pub fn repeat_each(self, axis: usize, times: usize) -> Self {
        self.compose(|shape| {
            let (outer, inner) = shape.split_at(axis + 1);
            let mut merged = shape.to_vec();
            merged[axis] = shape[axis].saturating_mul(times);
            Ok(self
                .unsqueeze(axis + 1)
                .broadcast(&[outer, &[times], inner].concat())
                .reshape(&merged))
        })
    }
}
