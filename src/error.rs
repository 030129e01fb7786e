//! The crate's one error type.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub type Result<T, E = KernelError> = std::result::Result<T, E>;

/// Why an operation gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// An argument has the wrong shape or value.
    #[error("{operation}: bad `{argument}`: expected {expected}, found {found}")]
    InvalidArgument {
        /// The function or method that was called.
        operation: &'static str,
        /// The argument or option at fault.
        argument: &'static str,
        /// What would have been accepted.
        expected: String,
        /// What was given.
        found: String,
    },
    /// A shape has more elements than an address can count.
    #[error("{operation}: shape {shape:?} has more elements than memory can address")]
    TooLarge {
        /// The function or method that was called.
        operation: &'static str,
        /// The shape that was asked for, or that the result would have had.
        shape: Vec<usize>,
    },
    /// The host could not allocate a buffer.
    #[error("out of memory: cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The size of the allocation that failed.
        bytes: usize,
    },
    /// A tensor from a [`Recorder`](crate::Recorder) was read, or was given to another backend.
    #[error(
        "the result of `{operation}` is only being recorded, and has no values: make it an output, and run the compiled pipeline"
    )]
    OnlyRecorded {
        /// The method that made the tensor.
        operation: &'static str,
    },
    /// A gradient would have to pass through an operation that has no rule for it.
    #[error(
        "{operation} has no gradient rule for this call: `detach` its arguments, or give its result a `custom_gradient`"
    )]
    NoGradient {
        /// The method that was given a tracked tensor.
        operation: &'static str,
    },

    /// Another library has changed how the calling thread does floating-point arithmetic.
    #[error(
        "this thread {reason}, which would change results: another library has set its floating-point mode"
    )]
    FloatMode {
        /// What the thread does.
        reason: &'static str,
    },
    /// No graphics adapter was found.
    #[error("no GPU adapter was found: install a Vulkan, Metal or DirectX 12 driver")]
    NoAdapter,
    /// Native mode was demanded of an adapter that does not give the CPU's bits in it.
    #[error("{adapter} cannot run in native mode: {reason}")]
    NativeModeRefused {
        /// The adapter and its driver.
        adapter: String,
        /// What the self-check found.
        reason: String,
    },
    /// The GPU could not allocate a buffer, or that would pass the backend's memory limit.
    #[error("out of GPU memory: cannot allocate {bytes} bytes")]
    OutOfDeviceMemory {
        /// The size of the allocation that failed.
        bytes: usize,
    },
    /// The GPU stopped working. Results that had not been read are gone; open a new backend.
    #[error("the GPU device was lost: {reason}")]
    DeviceLost {
        /// What the driver said.
        reason: String,
    },
    /// The GPU or its driver failed in some other way.
    #[error("GPU failure: {reason}")]
    Device {
        /// What the driver said.
        reason: String,
    },
    /// The operating system would not start the threads.
    #[error("cannot start {threads} threads: {reason}")]
    ThreadPool {
        /// How many threads were asked for.
        threads: usize,
        /// What the system said.
        reason: String,
    },
    /// The caller stopped a [run](crate::Workspace::run_until).
    #[error("the run was cancelled")]
    Cancelled,
    /// A file could not be read or written, or does not hold what was asked for.
    #[error("cannot {action} {}: {reason}", file_name(.path.as_deref()))]
    #[non_exhaustive]
    File {
        /// `read` or `write`.
        action: &'static str,
        /// The file, unless it is bytes in memory.
        path: Option<PathBuf>,
        /// The system's class of error, or `InvalidData` if the fault is in the content.
        kind: ErrorKind,
        /// What is wrong.
        reason: String,
    },
}

fn file_name(path: Option<&Path>) -> impl Display {
    path.unwrap_or(Path::new("the bytes")).display()
}

impl KernelError {
    #[cold]
    pub(crate) fn invalid(
        operation: &'static str,
        argument: &'static str,
        expected: impl Display,
        found: impl Display,
    ) -> Self {
        let (expected, found) = (expected.to_string(), found.to_string());
        Self::InvalidArgument { operation, argument, expected, found }
    }

    /// With the blame moved from an inner step's name for an argument to the caller's.
    pub(crate) fn renaming(mut self, inner: &str, outer: &'static str) -> Self {
        if let Self::InvalidArgument { argument, .. } = &mut self
            && *argument == inner
        {
            *argument = outer;
        }
        self
    }
}

/// An empty vector with room for `len` items, or an error where `Vec::with_capacity` would abort.
pub fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let bytes = len.saturating_mul(size_of::<T>());
    vector.try_reserve_exact(len).map_err(|_| KernelError::OutOfMemory { bytes })?;
    Ok(vector)
}
