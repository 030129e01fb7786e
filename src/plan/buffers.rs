//! The caller's memory, as a replay reads and fills it.

use half::{bf16, f16};
use num_complex::Complex;

use super::{Input, Strided, TensorView};
use crate::error::Result;
use crate::tensor::{DType, Element, Shape, TypedTensor};

/// An input of [`Workspace::run`](crate::Workspace::run). It comes from a `&TypedTensor`, whose
/// shape is checked, from a `&TensorView`, or from a slice of its values in row-major order.
#[derive(Clone, Copy)]
pub struct InputBuffer<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: Option<&'a [usize]>,
    pub(crate) values: Input<'a>,
    /// For a view, where its elements lie among `values`.
    pub(crate) view: Option<Strided<'a>>,
}

impl<'a, T: Element> From<&'a TypedTensor<T>> for InputBuffer<'a> {
    fn from(tensor: &'a TypedTensor<T>) -> Self {
        Self {
            dtype: T::DTYPE,
            shape: Some(tensor.shape()),
            values: Input::Stored(tensor.storage()),
            view: None,
        }
    }
}

impl<'a, T: Element> From<&'a [T]> for InputBuffer<'a> {
    fn from(values: &'a [T]) -> Self {
        Self {
            dtype: T::DTYPE,
            shape: None,
            values: Input::Borrowed(bytemuck::cast_slice(values)),
            view: None,
        }
    }
}

impl<'a, T: Element> From<&'a TensorView<'_, T>> for InputBuffer<'a> {
    fn from(view: &'a TensorView<'_, T>) -> Self {
        let strided = view.as_strided();
        Self {
            dtype: T::DTYPE,
            shape: Some(view.shape()),
            values: Input::Borrowed(strided.bytes),
            view: Some(strided),
        }
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for InputBuffer<'a> {
    fn from(values: &'a Vec<T>) -> Self {
        values.as_slice().into()
    }
}

/// An output of [`Workspace::run`](crate::Workspace::run). It comes from a `&mut TypedTensor`, whose
/// shape is checked, or from a mutable slice of numbers. A tensor that shares its values is copied
/// first.
pub struct OutputBuffer<'a> {
    pub(crate) dtype: DType,
    pub(crate) shape: Option<Shape>,
    pub(crate) bytes: &'a mut [u8],
    /// Why a tensor has no bytes to write.
    pub(crate) usable: Result<()>,
}

impl<'a, T: Element> From<&'a mut TypedTensor<T>> for OutputBuffer<'a> {
    fn from(tensor: &'a mut TypedTensor<T>) -> Self {
        let shape = Some(tensor.shape().into());
        match tensor.bytes_mut() {
            Ok(bytes) => Self { dtype: T::DTYPE, shape, bytes, usable: Ok(()) },
            Err(error) => Self { dtype: T::DTYPE, shape, bytes: &mut [], usable: Err(error) },
        }
    }
}

impl<'a> OutputBuffer<'a> {
    /// As `into`, for a slice of any type but `bool`. It is the only way for a slice of `f64`.
    pub fn from_slice<T: Element + bytemuck::Pod>(values: &'a mut [T]) -> Self {
        Self {
            dtype: T::DTYPE,
            shape: None,
            bytes: bytemuck::cast_slice_mut(values),
            usable: Ok(()),
        }
    }
}

macro_rules! from_slices {
    ($($type:ty)*) => {$(
        impl<'a> From<&'a mut [$type]> for OutputBuffer<'a> {
            fn from(values: &'a mut [$type]) -> Self {
                Self::from_slice(values)
            }
        }

        impl<'a> From<&'a mut Vec<$type>> for OutputBuffer<'a> {
            fn from(values: &'a mut Vec<$type>) -> Self {
                values.as_mut_slice().into()
            }
        }
    )*};
}

// Not `f64`: a caller's `vec![0.0; len]` would then no longer be inferred as `f32`.
from_slices!(f32 i32 i64 u8 f16 bf16 Complex<f32> Complex<f64>);

macro_rules! debug_without_values {
    ($($type:ident)*) => {$(
        impl std::fmt::Debug for $type<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type)).field("type", &self.dtype.name()).field("shape", &self.shape).finish_non_exhaustive()
            }
        }
    )*};
}

debug_without_values!(InputBuffer OutputBuffer);
