//! Comparing and hashing tensors by their bits.

use std::fmt;

use sha2::{Digest as _, Sha256};

use super::{Element, TypedTensor, or_panic};
use crate::error::Result;

/// The SHA-256 of a tensor's shape and values. It prints as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The hash itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T: Element> TypedTensor<T> {
    /// SHA-256 of the rank and the axis lengths as little-endian `u64`, then the values in
    /// row-major order, little-endian, with every NaN written as `0x7fc00000` (`0x7e00` in `f16`,
    /// `0x7fc0` in `bf16`, `0x7ff8000000000000` in `f64`). A complex value is its real part and then its
    /// imaginary one. For `f32`, in NumPy:
    ///
    /// ```python
    /// def digest(x):
    ///     x = np.asarray(x, "<f4")
    ///     bits = np.where(np.isnan(x), 0x7FC00000, x.view("<u4")).astype("<u4")
    ///     header = np.array([x.ndim, *x.shape], "<u8")
    ///     return hashlib.sha256(header.tobytes() + bits.tobytes()).hexdigest()
    /// ```
    ///
    /// ```
    /// let digest = samebits::Tensor::from_vec([2], vec![1.0, f32::NAN])?.digest();
    /// assert!(digest.to_string().starts_with("be6faae9199eb962"));
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    ///
    /// # Panics
    /// If the tensor holds an error. [`try_digest`](Self::try_digest) returns it.
    #[track_caller]
    pub fn digest(&self) -> Digest {
        or_panic(self.try_digest())
    }

    /// The [`digest`](Self::digest), or the error that the tensor holds.
    pub fn try_digest(&self) -> Result<Digest> {
        let mut hash = Sha256::new();
        for &len in std::iter::once(&self.rank()).chain(self.shape()) {
            hash.update((len as u64).to_le_bytes());
        }
        let mut block = [0; 4096];
        let width = size_of::<T>();
        for values in self.try_data()?.chunks(block.len() / width) {
            for (bytes, value) in block.chunks_exact_mut(width).zip(values) {
                bytes.copy_from_slice(&value.canonical_bits().to_le_bytes()[..width]);
            }
            hash.update(&block[..size_of_val(values)]);
        }
        Ok(Digest(hash.finalize().into()))
    }

    /// Whether both tensors have the same shape and bits. All NaNs count as one value; +0 and -0
    /// differ. A tensor that holds an error matches nothing.
    ///
    /// ```
    /// use samebits::Tensor;
    ///
    /// assert!(Tensor::scalar(f32::NAN).same_bits(&Tensor::scalar(-f32::NAN)));
    /// assert!(!Tensor::scalar(0.0).same_bits(&Tensor::scalar(-0.0)));
    /// ```
    pub fn same_bits(&self, other: &Self) -> bool {
        let (Ok(ours), Ok(theirs)) = (self.try_data(), other.try_data()) else { return false };
        self.shape() == other.shape()
            && ours.iter().zip(theirs).all(|(a, b)| a.canonical_bits() == b.canonical_bits())
    }
}
