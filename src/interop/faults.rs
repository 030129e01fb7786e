//! The errors of reading and writing files.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::KernelError;

/// A fault in what a file holds, or would hold.
pub(crate) fn bad_data(reason: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.into())
}

pub(crate) fn file_error(
    action: &'static str,
    path: Option<&Path>,
    error: io::Error,
) -> KernelError {
    let kind = error.kind();
    let reason = error.to_string();
    KernelError::File { action, path: path.map(Path::to_owned), kind, reason }
}
