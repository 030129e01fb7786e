//! Printing tensors.

use std::fmt;

use super::{Element, TypedTensor};

/// Tensors up to this size print whole.
const WHOLE: usize = 1000;
/// How many entries a larger tensor shows at each end of an axis.
const EDGE: usize = 3;

/// Nested rows, as NumPy prints them. Width and precision apply to each value.
impl<T: Element> fmt::Display for TypedTensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_data() {
            Ok([]) => write!(f, "[] of shape {:?}", self.shape()),
            Ok(values) => write_axis(f, self.shape(), values, 1, values.len() > WHOLE),
            Err(error) => write!(f, "<no values: {error}>"),
        }
    }
}

fn write_axis<T: Element>(
    f: &mut fmt::Formatter<'_>,
    shape: &[usize],
    values: &[T],
    indent: usize,
    abridge: bool,
) -> fmt::Result {
    let Some((&len, inner)) = shape.split_first() else { return fmt::Display::fmt(&values[0], f) };
    let separator = if inner.is_empty() { ", ".into() } else { format!(",\n{:indent$}", "") };
    let hidden = if abridge && len > 2 * EDGE { EDGE..len - EDGE } else { len..len };
    let step = values.len() / len;
    f.write_str("[")?;
    for index in (0..hidden.start).chain(hidden.end..len) {
        if index > 0 {
            f.write_str(&separator)?;
        }
        if index == hidden.end {
            write!(f, "...{separator}")?;
        }
        write_axis(f, inner, &values[index * step..][..step], indent + 1, abridge)?;
    }
    f.write_str("]")
}

impl<T: Element> fmt::Debug for TypedTensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tensor");
        fields.field("shape", &self.shape());
        match self.try_data() {
            Ok(values) if values.len() <= WHOLE => fields.field("data", &values).finish(),
            Ok(values) => fields.field("first", &&values[..2 * EDGE]).finish_non_exhaustive(),
            Err(error) => fields.field("error", &error).finish(),
        }
    }
}
