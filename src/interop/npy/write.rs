//! Saving.

use std::io::{self, Write};
use std::path::Path;

use super::SUBJECT;
use super::header::{Header, MOST_AXES};
use crate::error::{KernelError, Result};
use crate::interop::file::{Encoding, StoredType, file_error, replace_file};
use crate::tensor::{Element, TypedTensor};

/// How to save a `.npy` file. The defaults are what `numpy.save` does on a little-endian machine.
///
/// ```
/// use samebits::{NpyOptions, StoredType};
///
/// let options = NpyOptions::new().stored_type(StoredType::F16).fortran_order(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NpyOptions {
    /// A type of the tensor's kind. By default, the tensor's own.
    pub stored_type: Option<StoredType>,
    /// Whether the most significant byte comes first in each value, or each part of a complex one.
    pub big_endian: bool,
    /// Whether the first axis runs fastest in the file.
    pub fortran_order: bool,
    /// The format's version, 1 to 3. By default 1, which every reader knows.
    pub version: u8,
}

impl Default for NpyOptions {
    fn default() -> Self {
        Self { stored_type: None, big_endian: false, fortran_order: false, version: 1 }
    }
}

impl NpyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Converted to this type.
    #[must_use]
    pub fn stored_type(self, stored_type: StoredType) -> Self {
        Self { stored_type: Some(stored_type), ..self }
    }

    /// Big-endian, or little-endian.
    #[must_use]
    pub fn big_endian(self, big_endian: bool) -> Self {
        Self { big_endian, ..self }
    }

    /// Column-major, or row-major.
    #[must_use]
    pub fn fortran_order(self, fortran_order: bool) -> Self {
        Self { fortran_order, ..self }
    }

    /// In this version of the format.
    #[must_use]
    pub fn version(self, version: u8) -> Self {
        Self { version, ..self }
    }
}

/// With the `npy` feature.
impl<T: Element> TypedTensor<T> {
    /// Writes the `.npy` file that NumPy would. After a failure, an old file at `path` is as it was.
    ///
    /// ```no_run
    /// samebits::Tensor::ones([2, 3])?.save_npy("ones.npy", &samebits::NpyOptions::new())?;
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn save_npy(&self, path: impl AsRef<Path>, options: &NpyOptions) -> Result<()> {
        replace_file(path.as_ref(), &self.npy_writer("save_npy", options)?)
    }

    /// What [`save_npy`](Self::save_npy) writes.
    ///
    /// ```
    /// use samebits::{NpyOptions, NpyReader, Tensor};
    ///
    /// let bytes = Tensor::ones([2, 3])?.to_npy_bytes(&NpyOptions::new())?;
    /// assert_eq!(NpyReader::from_bytes(&bytes)?.shape(), [2, 3]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn to_npy_bytes(&self, options: &NpyOptions) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.npy_writer("to_npy_bytes", options)?(&mut bytes)
            .map_err(|error| file_error("write", None, error))?;
        Ok(bytes)
    }

    /// Checks the arguments, before anything is written.
    fn npy_writer(
        &self,
        operation: &'static str,
        options: &NpyOptions,
    ) -> Result<impl Fn(&mut dyn Write) -> io::Result<()>> {
        let values = bytemuck::cast_slice(self.try_data()?);
        let NpyOptions { stored_type, big_endian, fortran_order, version } = *options;
        let held = StoredType::of::<T>();
        let stored_type = stored_type.unwrap_or(held);
        stored_type.expect_kind_of::<T>(operation)?;
        if !(1..=3).contains(&version) {
            return Err(KernelError::invalid(operation, "version", "1, 2 or 3", version));
        }
        if self.rank() > MOST_AXES {
            let expected = format_args!("at most {MOST_AXES} axes");
            return Err(KernelError::invalid(operation, "self", expected, self.rank()));
        }

        // Where both orders give the same bytes, NumPy calls the array row-major.
        let long_axes = self.shape().iter().filter(|&&len| len > 1).count();
        let column_major = fortran_order && long_axes > 1 && !self.is_empty();
        let encoding = Encoding { stored_type, big_endian, column_major };
        let header = Header { encoding, shape: self.shape().to_vec() }.to_bytes(version);
        let header = header.ok_or_else(|| {
            KernelError::invalid(operation, "stored_type", "a type that NumPy has", stored_type)
        })?;
        Ok(move |out: &mut dyn Write| {
            out.write_all(&header)?;
            encoding.write(out, held, values, self.shape(), SUBJECT)
        })
    }
}
