//! The named inputs and outputs of a graph, and the check of what a caller gives for them.

use std::fmt;

use crate::error::{KernelError, Result};
use crate::tensor::{DType, Element, Shape};

/// An input or an output of a [`Graph`](super::Graph). It prints as `"image": f32 [1, 224, 224, 3]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub(super) name: String,
    pub(super) shape: Shape,
    pub(super) dtype: DType,
}

impl Port {
    /// The name that it was declared with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether its elements are `T`.
    pub fn holds<T: Element>(&self) -> bool {
        self.dtype == T::DTYPE
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn bytes(&self) -> usize {
        self.dtype.width().bytes(self.len())
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {} {:?}", self.name, self.dtype.name(), self.shape)
    }
}

/// Checks buffers against their ports. Each is a type, a shape if it has one, and a size in bytes.
pub(super) fn expect_fitting<'a>(
    operation: &'static str,
    argument: &'static str,
    ports: &[Port],
    buffers: impl ExactSizeIterator<Item = (DType, Option<&'a [usize]>, usize)>,
) -> Result<()> {
    if buffers.len() != ports.len() {
        let names: Vec<_> = ports.iter().map(Port::name).collect();
        let expected = format_args!("{}, for {names:?}", ports.len());
        return Err(KernelError::invalid(operation, argument, expected, buffers.len()));
    }
    for (port, (dtype, shape, bytes)) in ports.iter().zip(buffers) {
        if dtype != port.dtype || shape.map_or(bytes != port.bytes(), |shape| shape != port.shape())
        {
            let found = match shape {
                Some(shape) => format!("{} {shape:?}", dtype.name()),
                None => format!("a slice of {} {}", bytes / dtype.width().bytes(1), dtype.name()),
            };
            return Err(KernelError::invalid(operation, argument, port, found));
        }
    }
    Ok(())
}
