//! Tensors: a shape and shared storage.

mod buffer;
mod digest;
mod display;
mod dtype;
mod element;
mod quantized;
mod scheme;
mod storage;

use std::marker::PhantomData;
use std::sync::Arc;

pub use buffer::{Buffer, release_buffers};
pub use digest::Digest;
pub use dtype::{DType, Width};
pub use element::{Element, Float, Number, Scalar, Stored};
pub use quantized::QuantizedTensor;
pub use scheme::{Granularity, QuantParams, QuantScheme, QuantType, WHOLE_AXIS, grid_shape};
pub use storage::{Remote, Storage};

use crate::error::{KernelError, Result};

/// The lengths of a tensor's axes.
pub type Shape = smallvec::SmallVec<[usize; 6]>;

/// A row-major array of `f32`. Its methods are listed under [`TypedTensor`] too.
///
/// ```
/// use samebits::Tensor;
///
/// let matrix = Tensor::from_vec([2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// assert_eq!(matrix.shape(), [2, 3]);
/// assert_eq!(matrix.reshape([6])?.data()[4], 5.0);
/// # Ok::<(), samebits::KernelError>(())
/// ```
pub type Tensor = TypedTensor<f32>;
/// A row-major array of `i32`: indices and labels.
pub type IndexTensor = TypedTensor<i32>;
/// A row-major array of `u8`: pixels.
pub type ByteTensor = TypedTensor<u8>;
/// A row-major array of `bool`.
pub type MaskTensor = TypedTensor<bool>;

/// A row-major array of any [`Element`]. Use it through [`Tensor`] and its sibling aliases.
///
/// Cloning shares the values; the first write to a shared tensor copies them.
///
/// An operation that returns a plain tensor cannot return an error, so it returns a tensor that
/// holds the error in place of values. The next call that returns a `Result` reports it.
#[derive(Clone)]
pub struct TypedTensor<T: Element> {
    shape: Shape,
    storage: Arc<Storage>,
    element: PhantomData<T>,
}

/// The number of elements in `shape`, if its strides in bytes fit an `isize`.
pub fn element_count(operation: &'static str, shape: &[usize]) -> Result<usize> {
    count_of::<f32>(operation, shape)
}

/// [`element_count`], for elements that may be wider than `f32`.
pub fn count_of<T>(operation: &'static str, shape: &[usize]) -> Result<usize> {
    // Empty axes count as 1 here, so that no product of the other axes can overflow later.
    let span = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len.max(1)));
    match span {
        Some(span) if span <= isize::MAX as usize / size_of::<T>().max(4) => {
            Ok(shape.iter().product())
        }
        _ => Err(KernelError::TooLarge { operation, shape: shape.to_vec() }),
    }
}

pub fn expect_count(operation: &'static str, shape: &[usize], count: usize) -> Result<()> {
    let holds = element_count(operation, shape)?;
    if holds == count {
        return Ok(());
    }
    let found = format_args!("{shape:?}, which holds {holds}");
    Err(KernelError::invalid(operation, "shape", format_args!("{count} elements"), found))
}

impl<T: Element> TypedTensor<T> {
    /// Takes `values`, in row-major order, without copying them.
    pub fn from_vec(shape: impl AsRef<[usize]>, values: Vec<T>) -> Result<Self> {
        let shape = shape.as_ref();
        count_of::<T>("from_vec", shape)?;
        expect_count("from_vec", shape, values.len())?;
        Ok(Self::from_storage(shape, Storage::on_host(T::into_buffer(values))))
    }

    /// A tensor of zeros.
    pub fn zeros(shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        let buffer = Buffer::zeroed(count_of::<T>("zeros", shape)? * size_of::<T>())?;
        Ok(Self::from_storage(shape, Storage::on_host(buffer)))
    }

    /// A tensor of ones.
    pub fn ones(shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::repeat("ones", shape.as_ref(), T::ONE)
    }

    /// A tensor with `value` in every place.
    pub fn filled(shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        Self::repeat("filled", shape.as_ref(), value)
    }

    fn repeat(operation: &'static str, shape: &[usize], value: T) -> Result<Self> {
        let mut buffer = Buffer::reused(count_of::<T>(operation, shape)? * size_of::<T>())?;
        // What a reused buffer holds need not be valid for `T`, so it is written as plain bits.
        match *bytemuck::bytes_of(&value) {
            [a, b, c, d] => buffer.bytes_mut().as_chunks_mut().0.fill([a, b, c, d]),
            [a, b] => buffer.bytes_mut().as_chunks_mut().0.fill([a, b]),
            [byte] => buffer.bytes_mut().fill(byte),
            ref bytes => buffer
                .bytes_mut()
                .chunks_exact_mut(size_of::<T>())
                .for_each(|place| place.copy_from_slice(bytes)),
        }
        Ok(Self::from_storage(shape, Storage::on_host(buffer)))
    }

    /// A tensor of shape `[]`.
    pub fn scalar(value: T) -> Self {
        Self::from_storage(&[], Storage::on_host(T::into_buffer(vec![value])))
    }

    /// The same values under another shape, without a copy.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        self.storage.check()?;
        count_of::<T>("reshape", shape)?;
        expect_count("reshape", shape, self.len())?;
        Ok(Self::from_storage(shape, self.storage.clone()))
    }

    /// Whether it is, or was computed from, a [`tracked`](Tensor::tracked) tensor.
    #[doc(alias = "requires_grad")]
    pub fn is_tracked(&self) -> bool {
        self.storage.is_tracked()
    }

    /// The same values as a constant, through which no gradient flows. Nothing is copied.
    #[doc(alias = "stop_gradient")]
    #[must_use]
    pub fn detach(&self) -> Self {
        Self::from_storage(&self.shape, self.storage.untracked().clone())
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The values in row-major order. Those of a GPU result are waited for and downloaded, once.
    ///
    /// # Panics
    /// If the tensor holds an error. [`try_data`](Self::try_data) returns it.
    #[track_caller]
    pub fn data(&self) -> &[T] {
        or_panic(self.try_data())
    }

    /// The values in row-major order, or the error that the tensor holds.
    pub fn try_data(&self) -> Result<&[T]> {
        Ok(T::view(self.storage.host()?.bytes()))
    }

    /// The values, for writing. Clones of this tensor keep the old ones.
    ///
    /// # Panics
    /// If the tensor holds an error. [`try_data_mut`](Self::try_data_mut) returns it.
    #[track_caller]
    pub fn data_mut(&mut self) -> &mut [T] {
        or_panic(self.try_data_mut())
    }

    /// The values, for writing, or the error that the tensor holds.
    pub fn try_data_mut(&mut self) -> Result<&mut [T]> {
        self.bytes_mut().map(T::view_mut)
    }

    /// The values as a vector. They are copied if another tensor shares them, or if they are the result of an
    /// operation and are not made of 32-bit numbers.
    ///
    /// # Panics
    /// If the tensor holds an error. [`try_into_vec`](Self::try_into_vec) returns it.
    #[track_caller]
    pub fn into_vec(self) -> Vec<T> {
        or_panic(self.try_into_vec())
    }

    /// The values as a vector, or the error that the tensor holds.
    pub fn try_into_vec(mut self) -> Result<Vec<T>> {
        Ok(T::from_buffer(std::mem::take(Storage::make_mut(&mut self.storage)?)))
    }

    /// The bytes, for writing values of `T`.
    pub(crate) fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        Ok(Storage::make_mut(&mut self.storage)?.bytes_mut())
    }

    pub(crate) fn from_storage(shape: &[usize], storage: Arc<Storage>) -> Self {
        Self { shape: shape.into(), storage, element: PhantomData }
    }

    /// A complex tensor's real and imaginary parts, along a new last axis.
    pub(crate) fn parts(&self) -> TypedTensor<T::Part> {
        TypedTensor::from_storage(&[self.shape(), &[2]].concat(), self.storage.clone())
    }

    /// The inverse of [`parts`](Self::parts).
    pub(crate) fn from_parts(parts: &TypedTensor<T::Part>) -> Self {
        Self::from_storage(&parts.shape[..parts.rank() - 1], parts.storage.clone())
    }

    /// The tensor in `result`, or one of `shape` that holds the error.
    pub(crate) fn carrying(shape: &[usize], result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self::from_storage(shape, Storage::failed(error)))
    }

    pub(crate) fn copy_on_host(&self) -> Result<Self> {
        let copy = Buffer::copy_of(self.storage.host()?.bytes())?;
        Ok(Self::from_storage(&self.shape, Storage::on_host(copy)))
    }

    /// For a copy of `original`.
    pub(crate) fn with_history_of(self, original: &Self) -> Self {
        Self { storage: self.storage.with_history_of(&original.storage), ..self }
    }

    /// Gives the host memory to the pool, unless another tensor shares it.
    pub(crate) fn recycle(self) {
        if let Some(buffer) = Arc::into_inner(self.storage).and_then(Storage::into_host) {
            buffer.recycle();
        }
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }
}

#[track_caller]
fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("the tensor has no values: {error}"),
    }
}

/// Compares as numbers do: NaN differs from itself and -0 equals +0. See
/// [`same_bits`](TypedTensor::same_bits) for the strict form.
impl<T: Element> PartialEq for TypedTensor<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && matches!((self.try_data(), other.try_data()), (Ok(a), Ok(b)) if a == b)
    }
}
