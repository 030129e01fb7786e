//! Moving values between a tensor and a file, a piece at a time, so that they are held only once.

use std::io::{self, Write};
use std::iter;

use super::convert::{Rounding, convert};
use super::stored_type::StoredType;
use super::{FileReader, bad_data};
use crate::error::{KernelError, Result};
use crate::tensor::{Buffer, Element, Storage, TypedTensor, Width, count_of};

/// A piece stays in cache between being read and being converted.
const PIECE_BYTES: usize = 1 << 16;

/// How a tensor's values lie in a file.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub stored_type: StoredType,
    pub big_endian: bool,
    pub column_major: bool,
}

impl Encoding {
    /// The tensor at `offset`, which the caller has found to lie within `source`. Errors call it
    /// `subject`.
    pub fn read<T: Element>(
        self,
        source: &FileReader,
        offset: u64,
        shape: &[usize],
        subject: &str,
        rounding: Rounding,
    ) -> Result<TypedTensor<T>> {
        let stored = self.stored_type;
        let held = StoredType::of::<T>();
        if stored.category() != held.category() {
            let fitting = stored.fitting_tensors();
            let reason = format!("{subject} is {stored}, not {held}; read it as {fitting}");
            return Err(source.error(bad_data(reason)));
        }
        let len = count_of::<T>("read", shape).map_err(|_| {
            source.error(bad_data(format!("{subject} has shape {shape:?}, which is too large")))
        })?;
        let mut buffer = match T::WIDTH {
            // In this form the values can leave the tensor without a copy.
            Width::Bits8 => Buffer::from_bytes(
                bytemuck::allocation::try_zeroed_vec(len)
                    .map_err(|()| KernelError::OutOfMemory { bytes: len })?,
            ),
            _ => Buffer::zeroed(len * held.size())?,
        };

        let values = buffer.bytes_mut();
        let size = size_of::<T>();
        let mut places = column_major_places(shape);
        let mut raw = Vec::new();
        let mut staged = Vec::new();
        let piece_len = self.piece_len(held);
        for first in (0..len).step_by(piece_len) {
            let count = piece_len.min(len - first);
            raw.resize(count * stored.size(), 0);
            let start = offset + first as u64 * stored.size() as u64;
            source.read_at(start, &mut raw).map_err(|error| source.error(error))?;
            self.swap_unless_native(&mut raw);
            let piece = if self.column_major {
                staged.resize(count * size, 0);
                &mut staged
            } else {
                &mut values[first * size..][..count * size]
            };
            convert(stored, &raw, held, piece, rounding)
                .map_err(|value| source.error(misfit(subject, &value, stored, held, rounding)))?;
            for (value, place) in staged.chunks_exact(size).zip(&mut places) {
                values[place * size..][..size].copy_from_slice(value);
            }
        }
        Ok(TypedTensor::from_storage(shape, Storage::on_host(buffer)))
    }

    /// Writes row-major `values` of type `held`, which is of the stored type's kind.
    pub fn write(
        self,
        out: &mut dyn Write,
        held: StoredType,
        values: &[u8],
        shape: &[usize],
        subject: &str,
    ) -> io::Result<()> {
        let stored = self.stored_type;
        let size = held.size();
        let mut places = column_major_places(shape);
        let mut raw = Vec::new();
        let mut staged = Vec::new();
        for mut piece in values.chunks(self.piece_len(held) * size) {
            let count = piece.len() / size;
            if self.column_major {
                staged.clear();
                for place in places.by_ref().take(count) {
                    staged.extend_from_slice(&values[place * size..][..size]);
                }
                piece = &staged;
            }
            raw.resize(count * stored.size(), 0);
            convert(held, piece, stored, &mut raw, Rounding::Nearest)
                .map_err(|value| misfit(subject, &value, held, stored, Rounding::Nearest))?;
            self.swap_unless_native(&mut raw);
            out.write_all(&raw)?;
        }
        Ok(())
    }

    /// In values.
    fn piece_len(self, held: StoredType) -> usize {
        PIECE_BYTES / held.size().max(self.stored_type.size())
    }

    /// A complex number's real part comes first in either byte order.
    fn swap_unless_native(self, raw: &mut [u8]) {
        if self.big_endian != cfg!(target_endian = "big") {
            raw.chunks_exact_mut(self.stored_type.part().size()).for_each(<[u8]>::reverse);
        }
    }
}

fn misfit(
    subject: &str,
    value: &str,
    from: StoredType,
    to: StoredType,
    rounding: Rounding,
) -> io::Error {
    let exactly = if rounding == Rounding::Refused { " exactly" } else { "" };
    bad_data(format!(
        "{subject} holds {value}, which does not fit {to}{exactly}; its type is {from}"
    ))
}

/// The row-major index of each element, with the first axis running fastest.
fn column_major_places(shape: &[usize]) -> impl Iterator<Item = usize> {
    struct Axis {
        len: usize,
        stride: usize,
        index: usize,
    }
    let mut axes = Vec::new();
    let mut stride = 1;
    for &len in shape.iter().rev().filter(|&&len| len > 1) {
        axes.push(Axis { len, stride, index: 0 });
        stride *= len;
    }
    let mut next = 0;
    iter::repeat_with(move || {
        let place = next;
        for axis in axes.iter_mut().rev() {
            axis.index += 1;
            next += axis.stride;
            if axis.index < axis.len {
                break;
            }
            axis.index = 0;
            next -= axis.len * axis.stride;
        }
        place
    })
}
