//! The crates' errors as the exceptions of `samebits/errors.py`.

use std::io::ErrorKind;

use pyo3::exceptions::PyMemoryError;
use pyo3::{PyErr, import_exception};
use samebits::KernelError;
use samebits_onnx::Error;

import_exception!(samebits.errors, Disagreement);
import_exception!(samebits.errors, EPFail);
import_exception!(samebits.errors, Fail);
import_exception!(samebits.errors, InvalidArgument);
import_exception!(samebits.errors, InvalidGraph);
import_exception!(samebits.errors, InvalidProtobuf);
import_exception!(samebits.errors, NoSuchFile);
import_exception!(samebits.errors, NotImplemented);

/// An exception that `?` makes of any of the three kinds of error.
pub struct Raised(pub PyErr);

pub type Result<T> = std::result::Result<T, Raised>;

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        raised.0
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<KernelError> for Raised {
    fn from(error: KernelError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        raised(&error, InvalidArgument::new_err)
    }
}

/// Before there are inputs, what is invalid is the model.
pub fn while_loading(error: Error) -> Raised {
    raised(&error, InvalidGraph::new_err)
}

fn raised(error: &Error, invalid: fn(String) -> PyErr) -> Raised {
    let mut root = error;
    while let Error::At { cause, .. } = root {
        root = cause;
    }
    let exception = match root {
        Error::File { cause, .. } => match cause.kind() {
            ErrorKind::NotFound => NoSuchFile::new_err,
            ErrorKind::InvalidData => InvalidProtobuf::new_err,
            _ => Fail::new_err,
        },
        Error::Invalid { .. } | Error::Limit { .. } | Error::Input { .. } => invalid,
        Error::UnsupportedOperators { .. } => NotImplemented::new_err,
        Error::Disagreement { .. } => Disagreement::new_err,
        Error::Kernel(error) => match error {
            KernelError::File { kind: ErrorKind::NotFound, .. } => NoSuchFile::new_err,
            KernelError::File { kind: ErrorKind::InvalidData, .. }
            | KernelError::InvalidArgument { .. }
            | KernelError::TooLarge { .. } => invalid,
            KernelError::OutOfMemory { .. } | KernelError::OutOfDeviceMemory { .. } => {
                PyMemoryError::new_err
            }
            KernelError::NoGradient { .. } => NotImplemented::new_err,
            KernelError::NoAdapter
            | KernelError::DeviceLost { .. }
            | KernelError::Device { .. } => EPFail::new_err,
            _ => Fail::new_err,
        },
        _ => Fail::new_err,
    };
    Raised(exception(error.to_string()))
}
