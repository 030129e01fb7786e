//! Strided views of memory that the caller owns.

use std::fmt;

use super::access::Extent;
use super::loan::{self, Strided};
use super::{Axis, Layout};
use crate::error::{KernelError, Result};
use crate::tensor::{Element, Shape, TypedTensor, count_of, expect_count};

/// Elements of a slice, under a shape, strides and an offset that are checked once.
///
/// A view is an input of [`Workspace::run`](crate::Workspace::run) through `into`, and a tensor for
/// any operation through [`lend`](Self::lend). Either way it gives the bits of its copy.
///
/// ```
/// use samebits::{Backend, CpuBackend, TensorView};
///
/// // Two rows of two, three apart, from the last up.
/// let memory = [1.0, 2.0, 0.0, 3.0, 4.0];
/// let view = TensorView::strided(&memory, [2, 2], [-3, 1], 3)?;
/// assert_eq!(view.lend(|x| CpuBackend.neg(x)).data(), [-3.0, -4.0, -1.0, -2.0]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone)]
#[doc(alias("as_strided", "ArrayView"))]
pub struct TensorView<'a, T: Element> {
    /// From its first address to its last. So a crop that moves keeps its layout.
    values: &'a [T],
    shape: Shape,
    layout: Layout,
    coalesced: Layout,
}

impl<'a, T: Element> TensorView<'a, T> {
    /// All of `values`, in row-major order.
    pub fn new(values: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        count_of::<T>("TensorView::new", shape.as_ref())?;
        expect_count("TensorView::new", shape.as_ref(), values.len())?;
        Self::checked("TensorView::new", values, Layout::contiguous(shape.as_ref()))
    }

    /// The element at `index` is `values[offset + Σ index × stride]`. A stride counts elements, and may
    /// be negative or 0. It is an error if an element lies outside `values`.
    pub fn strided(
        values: &'a [T],
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
        offset: usize,
    ) -> Result<Self> {
        const OPERATION: &str = "TensorView::strided";
        let (shape, strides) = (shape.as_ref(), strides.as_ref());
        if strides.len() != shape.len() {
            let expected = format_args!("one for each axis of {shape:?}");
            return Err(KernelError::invalid(
                OPERATION,
                "strides",
                expected,
                format_args!("{strides:?}"),
            ));
        }
        let axes = shape.iter().zip(strides).map(|(&len, &stride)| Axis { len, stride });
        Self::checked(OPERATION, values, Layout::new(offset, axes))
    }

    fn checked(operation: &'static str, values: &'a [T], mut layout: Layout) -> Result<Self> {
        let shape = layout.shape();
        let count = count_of::<T>(operation, &shape)?;
        let extent @ Extent { start, end } = Extent::of(&layout);
        if !extent.is_within(values.len()) {
            let expected = format_args!("elements within the slice's {}", values.len());
            let found = format_args!("shape {shape:?} over {start}..{end}");
            return Err(KernelError::invalid(operation, "strides", expected, found));
        }
        if count == 0 {
            layout = Layout::contiguous(&shape);
        }
        layout.offset -= start as usize;
        // The stride of a lone entry is never taken, and so has not been checked.
        layout.axes.iter_mut().filter(|axis| axis.len == 1).for_each(|axis| axis.stride = 0);
        let values = &values[start as usize..end as usize];
        Ok(Self { values, shape, coalesced: layout.clone().coalesced(), layout })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The same elements stretched to `shape`, by NumPy's rule.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        const OPERATION: &str = "TensorView::broadcast";
        let shape = shape.as_ref();
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        if shape.len() < self.shape.len() || !pairs.all(|(own, len)| *own == 1 || own == len) {
            let expected = format_args!("one that {:?} stretches to", self.shape);
            return Err(KernelError::invalid(
                OPERATION,
                "shape",
                expected,
                format_args!("{shape:?}"),
            ));
        }
        Self::checked(OPERATION, self.values, self.layout.broadcast(shape))
    }

    /// Calls `body` with a tensor that reads these elements where they lie. It can be reshaped, whatever
    /// the strides, and given to any operation, pipeline or ONNX session.
    ///
    /// The elements are copied only for a kernel that cannot follow the strides, by
    /// [`data`](TypedTensor::data), or if a clone of the tensor outlives the call.
    pub fn lend<R>(&self, body: impl FnOnce(&TypedTensor<T>) -> R) -> R {
        loan::lend(self.as_strided(), |storage| {
            body(&TypedTensor::from_storage(&self.shape, storage.clone()))
        })
    }

    /// A copy of the elements.
    pub fn to_tensor(&self) -> Result<TypedTensor<T>> {
        Ok(TypedTensor::from_storage(&self.shape, self.as_strided().to_storage()?))
    }

    pub(super) fn as_strided(&self) -> Strided<'_> {
        Strided {
            bytes: bytemuck::cast_slice(self.values),
            width: T::WIDTH,
            layout: &self.coalesced,
        }
    }
}

impl<T: Element> fmt::Debug for TensorView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let strides: Vec<_> = self.layout.axes.iter().map(|axis| axis.stride).collect();
        f.debug_struct("TensorView")
            .field("shape", &self.shape)
            .field("strides", &strides)
            .finish_non_exhaustive()
    }
}
