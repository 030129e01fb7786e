//! Saving. The `safetensors` crate's own writer puts the metadata in an order that varies by run.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde_json::to_string as json;

use super::{DTYPES, LONGEST_HEADER, encoding, subject};
use crate::error::{KernelError, Result};
use crate::interop::file::{StoredType, bad_data, file_error, replace_file};
use crate::tensor::{Element, Storage, TypedTensor};

const METADATA_KEY: &str = "__metadata__";

/// Collects tensors for a safetensors file, without copying them. Needs the `safetensors` feature.
///
/// The same tensors and metadata give the same bytes, in whatever order they were added.
///
/// ```
/// use samebits::{IndexTensor, SafetensorsReader, SafetensorsWriter, StoredType, Tensor};
///
/// let mut file = SafetensorsWriter::new();
/// file.add("step", &IndexTensor::scalar(600))?;
/// file.add_as("weight", &Tensor::ones([2, 3])?, StoredType::BF16)?;
/// file.set_metadata("format", "pt");
/// let bytes = file.to_bytes()?; // Or: file.save("model.safetensors")?
/// assert_eq!(SafetensorsReader::from_bytes(&bytes)?.read::<f32>("weight")?.data(), [1.0; 6]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Default)]
pub struct SafetensorsWriter {
    tensors: BTreeMap<String, Entry>,
    metadata: BTreeMap<String, String>,
}

#[derive(Clone)]
struct Entry {
    shape: Vec<usize>,
    values: Arc<Storage>,
    held: StoredType,
    stored: StoredType,
    /// The format's name for `stored`.
    dtype: Dtype,
}

impl SafetensorsWriter {
    /// With no tensors and no metadata.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tensor in its own type. A name that is taken is an error, and so is `Complex<f64>`,
    /// which the format lacks: [`add_as`](Self::add_as) can round it to `complex64`.
    pub fn add<T: Element>(&mut self, name: &str, tensor: &TypedTensor<T>) -> Result<()> {
        self.add_as(name, tensor, StoredType::of::<T>())
    }

    /// Adds a tensor that is to be converted as [`StoredType`] describes. A value that does not
    /// fit is an error when the file is written.
    pub fn add_as<T: Element>(
        &mut self,
        name: &str,
        tensor: &TypedTensor<T>,
        stored_type: StoredType,
    ) -> Result<()> {
        const NAME: &str = "SafetensorsWriter::add";
        tensor.storage().host()?;
        stored_type.expect_kind_of::<T>(NAME)?;
        let Some(&(_, dtype)) = DTYPES.iter().find(|(known, _)| *known == stored_type) else {
            let expected = "a type that safetensors has, such as complex64";
            return Err(KernelError::invalid(NAME, "stored_type", expected, stored_type));
        };
        if name == METADATA_KEY || self.tensors.contains_key(name) {
            let expected = format_args!("one that is neither taken nor `{METADATA_KEY}`");
            return Err(KernelError::invalid(NAME, "name", expected, format_args!("`{name}`")));
        }
        let shape = tensor.shape().to_vec();
        let values = tensor.storage().clone();
        let entry =
            Entry { shape, values, held: StoredType::of::<T>(), stored: stored_type, dtype };
        self.tensors.insert(name.to_owned(), entry);
        Ok(())
    }

    /// Sets one of the header's text entries.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// Writes the file. After a failure, an old file at `path` is as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace_file(path.as_ref(), &|out| self.write(out))
    }

    /// What [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map_err(|error| file_error("write", None, error))?;
        Ok(bytes)
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // The `safetensors` crate's order: wide types first, which keeps every tensor aligned.
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, entry)| Reverse(entry.dtype));

        let header = self.header(&tensors)?;
        let len = header.len() as u64;
        if len > LONGEST_HEADER {
            let reason = format!("its header needs {len} bytes; the limit is {LONGEST_HEADER}");
            return Err(bad_data(reason));
        }
        out.write_all(&len.to_le_bytes())?;
        out.write_all(&header)?;
        for (name, Entry { shape, values, held, stored, .. }) in tensors {
            let values = values.host().map_err(io::Error::other)?.bytes();
            encoding(*stored).write(out, *held, values, shape, &subject(name))?;
        }
        Ok(())
    }

    fn header(&self, tensors: &[(&String, &Entry)]) -> serde_json::Result<Vec<u8>> {
        let mut members = Vec::new();
        if !self.metadata.is_empty() {
            members.push(format!("{}:{}", json(METADATA_KEY)?, json(&self.metadata)?));
        }
        let mut start = 0;
        for (name, entry) in tensors {
            let end = start + entry.shape.iter().product::<usize>() * entry.stored.size();
            let dtype = entry.dtype;
            let shape = entry.shape.clone();
            let info = TensorInfo { dtype, shape, data_offsets: (start, end) };
            members.push(format!("{}:{}", json(name)?, json(&info)?));
            start = end;
        }
        let mut header = format!("{{{}}}", members.join(",")).into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        Ok(header)
    }
}

impl fmt::Debug for SafetensorsWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SafetensorsWriter")
            .field("tensors", &self.tensors.keys())
            .field("metadata", &self.metadata)
            .finish()
    }
}
