//! Results that are strided copies of views, and the one gradient rule of them all.

use std::cmp::Reverse;

use super::pointwise::unbroadcast;
use super::{Operation, View};
use crate::error::Result;
use crate::plan::{Layout, Plan, StridedCopy};
use crate::tensor::{Element, Shape, TypedTensor, element_count};

impl Operation<'_> {
    /// A result of `shape`, made by copying each view to the places that its layout names. Only a
    /// constant's places may be overwritten by a later view.
    pub(super) fn strided_copy<T: Element>(
        self,
        shape: &[usize],
        pieces: &[(View, Layout)],
    ) -> Result<TypedTensor<T>> {
        let inputs: Vec<_> = pieces.iter().map(|(view, _)| view.storage.as_ref()).collect();
        let output = self.run(shape, &inputs, |len| {
            let regions = pieces.iter().map(|(view, to)| [&view.layout, to]);
            Ok(Plan::StridedCopy(StridedCopy::new(regions, len, T::WIDTH)))
        })?;
        Ok(self.with_rule(output, &inputs, |_| {
            let route = |(view, to): &(View, Layout)| {
                let bytes = view.storage.as_ref().map_or(0, |storage| storage.size());
                (view.layout.clone(), to.clone(), bytes / size_of::<T>())
            };
            let routes: Vec<_> = pieces.iter().map(route).collect();
            move |op, upstream, gradients| {
                routes.iter().enumerate().try_for_each(|(index, (from, to, len))| {
                    gradients.give(index, || copied_back(op, upstream, from, to, *len))
                })
            }
        }))
    }

    /// The view's values as a tensor.
    pub(super) fn copy<T: Element>(self, view: View) -> Result<TypedTensor<T>> {
        let shape = view.shape();
        element_count(self.name, &shape)?;
        self.strided_copy(&shape, &[(view, Layout::contiguous(&shape))])
    }

    /// Joins views, whose other axes agree, along `axis`.
    pub(super) fn join<T: Element>(self, parts: Vec<View>, axis: usize) -> Result<TypedTensor<T>> {
        let mut shape = parts[0].shape();
        shape[axis] = parts.iter().fold(0, |len, part| part.len(axis).saturating_add(len));
        element_count(self.name, &shape)?;
        let mut start = 0;
        let place = |part: View| {
            let to = Layout::contiguous(&shape).sliced(axis, start, part.len(axis), 1);
            start += part.len(axis);
            (part, to)
        };
        self.strided_copy(&shape, &parts.into_iter().map(place).collect::<Vec<_>>())
    }
}

/// The gradient of `len` values, of which those at `from` were copied to `to`.
fn copied_back<T: Element>(
    op: Operation,
    upstream: &TypedTensor<T>,
    from: &Layout,
    to: &Layout,
    len: usize,
) -> Result<TypedTensor<T>> {
    let zeros = View::from(&TypedTensor::<T>::zeros([])?).broadcast(&[len]);
    if from.count() == 0 {
        return op.copy(zeros);
    }
    let mut gradient = View { layout: to.clone(), ..upstream.into() };
    let mut places = from.clone();
    places.axes.iter_mut().filter(|axis| axis.stride == 0).for_each(|axis| axis.len = 1);
    if places != *from {
        let each = gradient.as_tensor(&to.shape()).map_or_else(|| op.copy::<T>(gradient), Ok)?;
        gradient = (&unbroadcast(op, &each, &places.shape())?).into();
    }
    // Copies are quickest when they write in order.
    for axis in (0..from.axes.len()).filter(|&axis| from.axes[axis].stride < 0) {
        let len = gradient.len(axis);
        gradient = gradient.reversed(axis);
        places = places.sliced(axis, len - 1, len, -1);
    }
    let mut order: Shape = (0..places.axes.len()).collect();
    order.sort_by_key(|&axis| Reverse(places.axes[axis].stride));
    let gradient = gradient.permuted(&order);
    if places.count() < len {
        let pieces = [(zeros, Layout::contiguous(&[len])), (gradient, places.permuted(&order))];
        return op.strided_copy(&[len], &pieces);
    }
    let flat = View { layout: gradient.layout.clone().coalesced(), ..gradient.clone() };
    flat.as_tensor(&[len]).map_or_else(|| op.copy(gradient), Ok)
}
