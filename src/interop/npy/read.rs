//! Loading.

use std::path::Path;

use super::SUBJECT;
use super::header::Header;
use crate::error::Result;
use crate::interop::file::{Content, FileReader, Rounding, StoredType};
use crate::tensor::{Element, TypedTensor};

/// An open `.npy` file, whose type and shape can be seen before its values are read. Needs the
/// `npy` feature.
///
/// ```no_run
/// use samebits::{NpyReader, StoredType, Tensor};
///
/// let file = NpyReader::open("input.npy")?;
/// let input: Tensor = file.read()?;
/// if file.stored_type() != StoredType::F32 {
///     eprintln!("{} was converted to float32", file.stored_type());
/// }
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Debug)]
pub struct NpyReader<'a> {
    source: FileReader<'a>,
    header: Header,
    values_offset: u64,
}

impl<'a> NpyReader<'a> {
    /// Reads the header, and checks it against the file's length.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(FileReader::open(path.as_ref(), Content::Npy)?, None)
    }

    /// As [`open`](Self::open), for a file's content.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::new(FileReader::from_bytes(bytes, Content::Npy)?, None)
    }

    fn new(source: FileReader<'a>, wanted: Option<StoredType>) -> Result<Self> {
        let (header, values_offset) =
            Header::read(&source, wanted).map_err(|error| source.error(error))?;
        Ok(Self { source, header, values_offset })
    }

    /// The type of the values in the file.
    pub fn stored_type(&self) -> StoredType {
        self.header.encoding.stored_type
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The values, converted as [`StoredType`] describes.
    pub fn read<T: Element>(&self) -> Result<TypedTensor<T>> {
        self.read_with(Rounding::Nearest)
    }

    /// As [`read`](Self::read), but a value that would be rounded is an error.
    ///
    /// ```
    /// use samebits::{NpyOptions, NpyReader, TypedTensor};
    ///
    /// let bytes = TypedTensor::scalar(0.1_f64).to_npy_bytes(&NpyOptions::new())?;
    /// let file = NpyReader::from_bytes(&bytes)?;
    /// assert_eq!(file.read_lossless::<f64>()?.data(), [0.1]);
    /// assert!(file.read_lossless::<f32>().is_err());
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn read_lossless<T: Element>(&self) -> Result<TypedTensor<T>> {
        self.read_with(Rounding::Refused)
    }

    fn read_with<T: Element>(&self, rounding: Rounding) -> Result<TypedTensor<T>> {
        self.header.encoding.read(&self.source, self.values_offset, self.shape(), SUBJECT, rounding)
    }
}

/// With the `npy` feature.
impl<T: Element> TypedTensor<T> {
    /// The array in a `.npy` file, converted as [`StoredType`] describes. [`NpyReader`] also tells
    /// what the file's type was.
    ///
    /// ```no_run
    /// let labels = samebits::IndexTensor::load_npy("labels.npy")?;
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self> {
        let source = FileReader::open(path.as_ref(), Content::Npy)?;
        NpyReader::new(source, Some(StoredType::of::<T>()))?.read()
    }
}
