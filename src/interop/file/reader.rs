//! The bytes of a file whose true length is known, so that a header's claims can be checked.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Content, bad_data, file_error};
use crate::error::{KernelError, Result};

pub struct FileReader<'a> {
    path: Option<PathBuf>,
    bytes: Bytes<'a>,
    len: u64,
}

enum Bytes<'a> {
    OnDisk(Mutex<File>),
    InMemory(Cow<'a, [u8]>),
}

impl<'a> FileReader<'a> {
    pub fn open(path: &Path, format: Content) -> Result<Self> {
        let open = || {
            if path.is_dir() {
                return Err(io::Error::new(ErrorKind::IsADirectory, "it is a directory"));
            }
            let mut file = File::open(path)?;
            let mut start = Vec::new();
            (&file).take(Content::TELLING_BYTES as u64).read_to_end(&mut start)?;
            format.expect(&start)?;
            let metadata = file.metadata()?;
            if metadata.is_file() {
                return Ok((metadata.len(), Bytes::OnDisk(file.into())));
            }
            // A pipe tells its length only by ending.
            file.read_to_end(&mut start)?;
            Ok((start.len() as u64, Bytes::InMemory(start.into())))
        };
        let (len, bytes) = open().map_err(|error| file_error("read", Some(path), error))?;
        Ok(Self { path: Some(path.to_owned()), bytes, len })
    }

    pub fn from_bytes(bytes: &'a [u8], format: Content) -> Result<Self> {
        let start = &bytes[..bytes.len().min(Content::TELLING_BYTES)];
        format.expect(start).map_err(|error| file_error("read", None, error))?;
        Ok(Self { path: None, len: bytes.len() as u64, bytes: Bytes::InMemory(bytes.into()) })
    }

    pub fn error(&self, error: io::Error) -> KernelError {
        file_error("read", self.path.as_deref(), error)
    }

    /// Part of a header. Nothing is allocated unless the file has that much and `limit` allows it.
    pub fn header_bytes(&self, offset: u64, len: u64, limit: u64) -> io::Result<Vec<u8>> {
        let end = u128::from(offset) + u128::from(len);
        if end > self.len.into() {
            return Err(self.truncated("its header needs", end));
        }
        if len > limit {
            return Err(bad_data(format!("its header has {len} bytes; the limit is {limit}")));
        }
        let mut bytes = vec![0; len as usize];
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Fails unless the file ends where its header says.
    pub fn expect_len(&self, claimed: u128) -> io::Result<()> {
        match claimed.cmp(&self.len.into()) {
            Ordering::Equal => Ok(()),
            Ordering::Greater => Err(self.truncated("its header describes", claimed)),
            Ordering::Less => Err(bad_data(format!(
                "it is damaged, or more was appended to it: its header describes {claimed} bytes, \
                 and the file has {}",
                self.len
            ))),
        }
    }

    fn truncated(&self, claim: &str, claimed: u128) -> io::Error {
        let len = self.len;
        bad_data(format!(
            "it is truncated or damaged: {claim} {claimed} bytes, and the file has {len}"
        ))
    }

    /// Fills `out` from a range that is within the file's length.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        match &self.bytes {
            Bytes::InMemory(bytes) => (&bytes[offset as usize..]).read_exact(out),
            Bytes::OnDisk(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(out).map_err(|error| match error.kind() {
                    ErrorKind::UnexpectedEof => bad_data("it was truncated after it was opened"),
                    _ => error,
                })
            }
        }
    }
}

impl fmt::Debug for FileReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, len, .. } = self;
        f.debug_struct("FileReader").field("path", path).field("len", len).finish_non_exhaustive()
    }
}
