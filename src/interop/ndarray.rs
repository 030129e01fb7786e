//! Tensors to and from `ndarray`'s arrays.

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewMut, Axis, Data, Dimension};

use crate::error::{KernelError, Result, try_with_capacity};
use crate::plan::TensorView;
use crate::tensor::{Element, Shape, TypedTensor, count_of};

const SHAPE_FITS: &str = "a tensor's shape fits its values";

/// With the `ndarray` feature.
impl<T: Element> TypedTensor<T> {
    /// The values of an array or a view, in any memory order. Those of an owned row-major array
    /// are taken without a copy.
    ///
    /// ```
    /// let array = ndarray::array![[1.0, 2.0], [3.0, 4.0]];
    /// assert_eq!(samebits::Tensor::from_ndarray(array.t())?.data(), [1.0, 3.0, 2.0, 4.0]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_ndarray<S: Data<Elem = T>, D: Dimension>(array: ArrayBase<S, D>) -> Result<Self> {
        let shape = Shape::from_slice(array.shape());
        count_of::<T>("from_ndarray", &shape)?;
        let values = match array.try_into_owned_nocopy() {
            Ok(owned) if owned.is_standard_layout() => take_values(owned),
            Ok(owned) => copy_values(owned.view())?,
            Err(borrowed) => copy_values(borrowed.view())?,
        };
        Self::from_vec(shape, values)
    }

    /// An array with the values of [`try_into_vec`](Self::try_into_vec). `D` is `IxDyn`, or has
    /// the tensor's rank.
    ///
    /// ```
    /// let array: ndarray::Array2<i32> = samebits::IndexTensor::ones([2, 3])?.into_ndarray()?;
    /// assert_eq!(array.sum(), 6);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn into_ndarray<D: Dimension>(self) -> Result<Array<T, D>> {
        let dimension: D = self.dimension("into_ndarray")?;
        Ok(Array::from_shape_vec(dimension, self.try_into_vec()?).expect(SHAPE_FITS))
    }

    /// A view of the values, without a copy.
    ///
    /// ```
    /// let tensor = samebits::Tensor::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?;
    /// assert_eq!(tensor.as_ndarray::<ndarray::Ix2>()?[[1, 0]], 3.0);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn as_ndarray<D: Dimension>(&self) -> Result<ArrayView<'_, T, D>> {
        let dimension: D = self.dimension("as_ndarray")?;
        Ok(ArrayView::from_shape(dimension, self.try_data()?).expect(SHAPE_FITS))
    }

    /// A view for writing. Clones of this tensor keep the old values.
    ///
    /// ```
    /// let mut tensor = samebits::Tensor::zeros([2, 2])?;
    /// tensor.as_ndarray_mut::<ndarray::Ix2>()?.diag_mut().fill(1.0);
    /// assert_eq!(tensor.data(), [1.0, 0.0, 0.0, 1.0]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn as_ndarray_mut<D: Dimension>(&mut self) -> Result<ArrayViewMut<'_, T, D>> {
        let dimension: D = self.dimension("as_ndarray_mut")?;
        Ok(ArrayViewMut::from_shape(dimension, self.try_data_mut()?).expect(SHAPE_FITS))
    }

    fn dimension<D: Dimension>(&self, operation: &'static str) -> Result<D> {
        self.storage().check()?;
        let rank = D::NDIM.unwrap_or(self.rank());
        if rank != self.rank() {
            let expected = format!("rank {rank}");
            let found = format!("shape {:?}", self.shape());
            return Err(KernelError::invalid(operation, "self", expected, found));
        }
        let mut dimension = D::zeros(rank);
        self.shape().iter().enumerate().for_each(|(axis, &len)| dimension[axis] = len);
        Ok(dimension)
    }
}

/// With the `ndarray` feature.
impl<'a, T: Element> TensorView<'a, T> {
    /// A view whose elements have no gaps between them. It may be transposed, reversed or broadcast.
    ///
    /// ```
    /// let array = ndarray::array![[1.0_f32, 2.0], [3.0, 4.0]];
    /// let view = samebits::TensorView::from_ndarray(array.t())?;
    /// assert_eq!(view.lend(|x| x.neg()).data(), [-1.0, -3.0, -2.0, -4.0]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_ndarray<D: Dimension>(view: ArrayView<'a, T, D>) -> Result<Self> {
        Self::from_ndarray_slice(view.clone(), view)
    }

    /// A `slice` of `whole`, with any gaps. Kernels may read the gaps too, so `whole` must be lent with it.
    ///
    /// ```
    /// let array = ndarray::array![[1.0_f32, 2.0], [3.0, 4.0]];
    /// let view = samebits::TensorView::from_ndarray_slice(array.view(), array.column(1))?;
    /// assert_eq!(view.lend(|x| x.neg()).data(), [-2.0, -4.0]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_ndarray_slice(
        mut whole: ArrayView<'a, T, impl Dimension>,
        slice: ArrayView<'a, T, impl Dimension>,
    ) -> Result<Self> {
        const OPERATION: &str = "TensorView::from_ndarray_slice";
        if slice.is_empty() {
            return Self::new(&[], slice.shape());
        }
        for axis in (0..whole.ndim()).map(Axis) {
            if whole.stride_of(axis) == 0 && !whole.is_empty() {
                whole.collapse_axis(axis, 0);
            }
        }
        let values = whole.to_slice_memory_order().ok_or_else(|| {
            let expected = "an array without gaps, of which the view is a slice";
            KernelError::invalid(
                OPERATION,
                "whole",
                expected,
                format_args!("strides {:?}", whole.strides()),
            )
        })?;
        if !values.as_ptr_range().contains(&slice.as_ptr()) {
            return Err(KernelError::invalid(
                OPERATION,
                "slice",
                "a part of `whole`",
                "other memory",
            ));
        }
        let offset = (slice.as_ptr().addr() - values.as_ptr().addr()) / size_of::<T>();
        Self::strided(values, slice.shape(), slice.strides(), offset)
    }
}

fn take_values<T, D: Dimension>(row_major: Array<T, D>) -> Vec<T> {
    let len = row_major.len();
    let (mut values, offset) = row_major.into_raw_vec_and_offset();
    // An array that was sliced in place still owns what was cut off.
    if values.len() > len {
        values.drain(..offset.unwrap_or(0));
        values.truncate(len);
        values.shrink_to_fit();
    }
    values
}

fn copy_values<T: Copy, D: Dimension>(view: ArrayView<'_, T, D>) -> Result<Vec<T>> {
    let mut values = try_with_capacity(view.len())?;
    match view.as_slice() {
        Some(row_major) => values.extend_from_slice(row_major),
        None => view.iter().for_each(|&value| values.push(value)),
    }
    Ok(values)
}
