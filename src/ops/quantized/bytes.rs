//! Codes of any type as the bytes that a contraction multiplies: unsigned on the left, signed on the right.

use bytemuck::cast_slice;

use super::decoded;
use crate::error::Result;
use crate::ops::{Expr, Operation, View};
use crate::tensor::{ByteTensor, QuantType};

/// Codes whose zero points do not change along the axis that is summed.
pub(super) struct Codes {
    pub packed: View,
    pub code_type: QuantType,
    pub zero_point: Option<View>,
}

/// A byte for each code. `code - zero_point` may not fit one, so it holds that plus an offset.
pub(super) struct Bytes {
    pub bytes: ByteTensor,
    pub offset: Expr,
    /// The offset, if the host knows it to be the same everywhere.
    pub known_offset: Option<i32>,
}

impl Codes {
    pub fn unsigned(self, op: Operation) -> Result<Bytes> {
        let shift = -self.code_type.least();
        self.shifted(op, shift)
    }

    pub fn signed(self, op: Operation) -> Result<Bytes> {
        let shift = if self.code_type == QuantType::U8 { -128 } else { 0 };
        self.shifted(op, shift)
    }

    fn shifted(self, op: Operation, shift: i32) -> Result<Bytes> {
        let known_offset = self.zero_point.as_ref().map_or(Some(0), the_one_value);
        let shape = self.packed.shape();
        let byte = match shift {
            0 if self.code_type.bits() == 8 => self.packed.into(),
            0 => decoded(self.packed, self.code_type),
            _ => Expr::from(self.packed) ^ shift.abs(),
        };
        Ok(Bytes {
            bytes: op.stored(&shape, &byte)?,
            offset: self
                .zero_point
                .into_iter()
                .fold(shift.into(), |sum: Expr, point| sum.int_add(point)),
            known_offset: known_offset.map(|point| point + shift),
        })
    }
}

fn the_one_value(integers: &View) -> Option<i32> {
    let all: &[i32] = cast_slice(integers.storage.as_ref()?.already_on_host()?.bytes());
    let mut values = (0..integers.layout.count()).map(|index| all[integers.layout.address(index)]);
    values.next().filter(|&first| values.all(|value| value == first))
}
