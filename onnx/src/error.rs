//! The crate's one error type.

use std::io;
use std::path::PathBuf;

use samebits::KernelError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model did not load or run. Each prints its whole cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[doc(alias = "OrtStatus")]
pub enum Error {
    /// A model, a weight file or a tensor file could not be read.
    #[error("cannot read {}: {cause}", .path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said, or with the kind `InvalidData` what is wrong with the content.
        cause: io::Error,
    },
    /// The model breaks the ONNX specification, or uses a part of it that is not supported.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong.
        reason: String,
    },
    /// The model needs operators that are not implemented.
    #[error("unsupported operators: {}", .names.join(", "))]
    #[non_exhaustive]
    UnsupportedOperators {
        /// Each of them, once.
        names: Vec<String>,
    },
    /// Something is larger than a stated limit.
    #[error("{found} {what}: the limit is {limit}")]
    #[non_exhaustive]
    Limit {
        /// What was counted.
        what: &'static str,
        /// How many there are.
        found: u128,
        /// How many there may be.
        limit: usize,
    },
    /// An input is missing, unknown, or of the wrong type or shape.
    #[error("input {name:?}: {reason}")]
    #[non_exhaustive]
    Input {
        /// The input's name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A node or a weight is at fault.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    At {
        /// Its kind and name, such as `Conv "stem"`.
        place: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
    /// The run's [`CancelToken`](crate::CancelToken) was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// [`Model::verify`](crate::Model::verify) found backends whose results differ.
    #[error("{reason}")]
    #[non_exhaustive]
    Disagreement {
        /// Which they are, and the first step at which each differs.
        reason: String,
    },
    /// A kernel refused its arguments, or a backend failed.
    #[error(transparent)]
    Kernel(#[from] KernelError),
}

impl Error {
    pub(crate) fn at(self, place: impl ToString) -> Self {
        match self {
            Self::Cancelled => self,
            _ => Self::At { place: place.to_string(), cause: self.into() },
        }
    }
}

/// An [`Error::Invalid`] with this message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Error::Invalid { reason: format!($($message)*) } };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::invalid!($($message)*)),
        }
    };
}

pub(crate) use {invalid, require};
