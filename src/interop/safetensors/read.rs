//! Loading. The `safetensors` crate parses and checks the header; its own reader would need the
//! whole file in memory beside the tensors.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::{DTYPES, LONGEST_HEADER, encoding, subject};
use crate::error::Result;
use crate::interop::file::{Content, FileReader, Rounding, StoredType, bad_data};
use crate::tensor::{Element, TypedTensor};

/// An open safetensors file, from which tensors are read one at a time. Needs the `safetensors`
/// feature.
///
/// ```no_run
/// let file = samebits::SafetensorsReader::open("model.safetensors")?;
/// for name in file.names() {
///     println!("{name}: {} {:?}", file.stored_type(name)?, file.shape(name)?);
/// }
/// let weight: samebits::Tensor = file.read("conv1.weight")?;
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Debug)]
pub struct SafetensorsReader<'a> {
    source: FileReader<'a>,
    tensors: BTreeMap<String, TensorInfo>,
    metadata: BTreeMap<String, String>,
    values_offset: u64,
}

impl<'a> SafetensorsReader<'a> {
    /// Reads the header, and checks it against the file's length.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(FileReader::open(path.as_ref(), Content::Safetensors)?)
    }

    /// As [`open`](Self::open), for a file's content.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::new(FileReader::from_bytes(bytes, Content::Safetensors)?)
    }

    fn new(source: FileReader<'a>) -> Result<Self> {
        let (header, values_offset) = read_header(&source).map_err(|error| source.error(error))?;
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, info.clone()));
        let metadata = header.metadata().clone().into_iter().flatten().collect();
        Ok(Self { source, tensors: tensors.collect(), metadata, values_offset })
    }

    /// The tensors' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The header's text entries.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The type of a tensor's values in the file. One that cannot be read, such as an 8-bit float,
    /// is an error for that tensor alone.
    pub fn stored_type(&self, name: &str) -> Result<StoredType> {
        self.known_type(name, None)
    }

    /// An error names the type that is `wanted`, if there is one.
    fn known_type(&self, name: &str, wanted: Option<StoredType>) -> Result<StoredType> {
        let dtype = self.info(name)?.dtype;
        let known = DTYPES.iter().find(|(_, known)| *known == dtype);
        known.map(|&(stored_type, _)| stored_type).ok_or_else(|| {
            let wanted = wanted.map(|wanted| format!(" as {wanted}")).unwrap_or_default();
            let reason = format!("{} is {dtype}, which cannot be read{wanted}", subject(name));
            self.source.error(bad_data(reason))
        })
    }

    /// The length of each of a tensor's axes.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        Ok(&self.info(name)?.shape)
    }

    /// A tensor's values, converted as [`StoredType`] describes.
    pub fn read<T: Element>(&self, name: &str) -> Result<TypedTensor<T>> {
        self.read_with(name, Rounding::Nearest)
    }

    /// As [`read`](Self::read), but a value that would be rounded is an error.
    pub fn read_lossless<T: Element>(&self, name: &str) -> Result<TypedTensor<T>> {
        self.read_with(name, Rounding::Refused)
    }

    fn read_with<T: Element>(&self, name: &str, rounding: Rounding) -> Result<TypedTensor<T>> {
        let TensorInfo { shape, data_offsets: (start, _), .. } = self.info(name)?;
        let offset = self.values_offset + *start as u64;
        let stored_type = self.known_type(name, Some(StoredType::of::<T>()))?;
        encoding(stored_type).read(&self.source, offset, shape, &subject(name), rounding)
    }

    fn info(&self, name: &str) -> Result<&TensorInfo> {
        let missing = || self.source.error(bad_data(format!("it has no {}", subject(name))));
        self.tensors.get(name).ok_or_else(missing)
    }
}

/// The header and its size, if the values that it describes are just the rest of the file.
fn read_header(source: &FileReader) -> io::Result<(Metadata, u64)> {
    let mut len = [0; 8];
    source.read_at(0, &mut len)?;
    let len = u64::from_le_bytes(len);
    // Parsing checks that each tensor's range fits its shape, and that they leave no gap or overlap.
    let header: Metadata = serde_json::from_slice(&source.header_bytes(8, len, LONGEST_HEADER)?)
        .map_err(|error| bad_data(format!("its header is damaged: {error}")))?;
    source.expect_len(u128::from(8 + len) + header.data_len() as u128)?;
    Ok((header, 8 + len))
}
