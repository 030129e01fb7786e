//! A tensor's values under another layout, without a copy.

use std::sync::Arc;

use crate::plan::{Axis, Layout};
use crate::tensor::{Element, Shape, Storage, TypedTensor, Width};

#[derive(Clone)]
pub struct View {
    /// `None` stands for the bytes that the operation borrows from its caller.
    pub storage: Option<Arc<Storage>>,
    pub width: Width,
    pub layout: Layout,
}

impl<T: Element> From<&TypedTensor<T>> for View {
    fn from(tensor: &TypedTensor<T>) -> Self {
        Self::shaped(tensor, tensor.shape())
    }
}

impl View {
    /// The tensor's values under a shape of the same size.
    pub fn shaped<T: Element>(tensor: &TypedTensor<T>, shape: &[usize]) -> Self {
        Self {
            storage: Some(tensor.storage().clone()),
            width: T::WIDTH,
            layout: Layout::contiguous(shape),
        }
    }

    /// The tensor of `shape` that this reads whole and in order, if there is one.
    pub fn as_tensor<T: Element>(&self, shape: &[usize]) -> Option<TypedTensor<T>> {
        let storage = self.storage.as_ref()?;
        let is_whole = self.width == T::WIDTH
            && self.layout == Layout::contiguous(shape)
            && storage.size() == self.width.bytes(self.layout.count());
        is_whole.then(|| TypedTensor::from_storage(shape, storage.clone()))
    }

    /// A complex view's real and imaginary parts.
    pub fn parts(&self) -> [Self; 2] {
        let width = if self.width == Width::Bits128 { Width::Bits64 } else { Width::Bits32 };
        let parts = Self { storage: self.storage.clone(), width, layout: self.layout.in_parts(2) };
        [0, 1].map(|part| parts.clone().at(self.rank(), part))
    }

    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    pub fn rank(&self) -> usize {
        self.layout.axes.len()
    }

    pub fn len(&self, axis: usize) -> usize {
        self.layout.axes[axis].len
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        Self { layout: self.layout.broadcast(shape), ..self }
    }

    pub fn permuted(self, order: &[usize]) -> Self {
        Self { layout: self.layout.permuted(order), ..self }
    }

    /// `len` consecutive entries of `axis`.
    pub fn narrowed(self, axis: usize, start: usize, len: usize) -> Self {
        Self { layout: self.layout.sliced(axis, start, len, 1), ..self }
    }

    /// Entry `index` of `axis`, without that axis.
    pub fn at(self, axis: usize, index: usize) -> Self {
        let mut view = self.narrowed(axis, index, 1);
        view.layout.axes.remove(axis);
        view
    }

    /// With `axis` cut into two of these lengths, whose product is its own.
    pub fn split(mut self, axis: usize, [outer, inner]: [usize; 2]) -> Self {
        let stride = self.layout.axes[axis].stride;
        self.layout.axes[axis].len = inner;
        self.layout.axes.insert(axis, Axis { len: outer, stride: stride * inner as isize });
        self
    }

    /// With `axis` taken from its end.
    pub fn reversed(self, axis: usize) -> Self {
        let len = self.len(axis);
        Self { layout: self.layout.sliced(axis, len.saturating_sub(1), len, -1), ..self }
    }

    /// With the last two axes swapped.
    pub fn transposed(mut self) -> Self {
        let rank = self.rank();
        self.layout.axes.swap(rank - 2, rank - 1);
        self
    }
}
