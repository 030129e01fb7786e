//! Packing quantized integers along K into the 32-bit words that a contraction multiplies.

use half::f16;

use super::{centred, decoded};
use crate::error::Result;
use crate::ops::pad::{Pad, PadMode, pad};
use crate::ops::{Expr, Operation, View};
use crate::plan::DotKind;
use crate::tensor::{Element, QuantType, Tensor, TypedTensor, Width};

/// Codes whose zero points do not change along `axis`, which is summed.
#[derive(Clone)]
pub(super) struct Codes {
    pub packed: View,
    pub code_type: QuantType,
    pub axis: usize,
    pub zero_point: Option<View>,
}

/// Codes with neighbours along the summed axis joined into words, and zeros after the last.
pub(super) struct Words {
    pub words: Tensor,
    /// What each lane holds in addition to `code - zero_point`, if anything. The caller subtracts
    /// its effect from the sums.
    pub offset: Option<Expr>,
}

impl Codes {
    /// Each code less its zero point, for a part of `packed`.
    pub fn centred(&self, packed: View) -> Expr {
        centred(decoded(packed, self.code_type), self.zero_point.clone())
    }

    /// Packs the codes as the left operand of a GEMM if `is_left`, and otherwise as the right.
    pub fn words(&self, op: Operation, dot: DotKind, is_left: bool) -> Result<Words> {
        let words = match dot {
            DotKind::F32 => {
                op.map(&self.packed.shape(), &self.centred(self.packed.clone()).to_float())
            }
            DotKind::I16x2 => self.joined::<f16>(op, false, |packed| self.centred(packed) & 0xffff),
            DotKind::F64 | DotKind::I64 => unreachable!("codes are multiplied in words"),
            DotKind::U8I8x4 => return self.quads(op, is_left),
        };
        Ok(Words { words: words?, offset: None })
    }

    /// Four codes to a word. `code - zero_point` may not fit a byte, so a lane holds the code
    /// itself, shifted to be unsigned on the left and signed on the right.
    fn quads(&self, op: Operation, is_left: bool) -> Result<Words> {
        let shift = match self.code_type {
            code_type if is_left => -code_type.least(),
            QuantType::U8 => -128,
            _ => 0,
        };
        let is_byte = self.packed.width == Width::Bits8;
        let is_signed = self.code_type.least() < 0;
        let words = self.joined::<u8>(op, is_byte && shift == 0, |packed| match shift {
            0 if is_signed && !is_byte => decoded(packed, self.code_type) & 0xff,
            0 => packed.into(),
            _ => Expr::from(packed) ^ shift.abs(),
        })?;
        let offset = match (self.zero_point.clone(), shift) {
            (None, 0) => None,
            (None, _) => Some(shift.into()),
            (Some(point), 0) => Some(point.into()),
            (Some(point), _) => Some(Expr::from(point).int_add(shift)),
        };
        Ok(Words { words, offset })
    }

    /// Packs fields of `T`'s width, and nothing else of `T` matters. `field` gives each one's bits.
    /// `as_packed` says that those are the stored bits, unconverted.
    fn joined<T: Element + Default>(
        &self,
        op: Operation,
        as_packed: bool,
        field: impl Fn(View) -> Expr,
    ) -> Result<Tensor> {
        let axis = self.axis;
        let per_word = 32 / T::WIDTH.bits();
        let mut shape = self.packed.shape();
        let codes_shape = shape.clone();
        let depth = shape[axis];
        shape[axis] = depth.div_ceil(per_word);
        let is_last = shape[axis + 1..].iter().all(|&len| len == 1);
        let interleave = |view: View, field: &dyn Fn(View) -> Expr| {
            let split = view.split(axis, [shape[axis], per_word]);
            let field = |index: usize| field(split.clone().at(axis + 1, index));
            let shifted =
                (1..per_word).map(|index| field(index).int_mul(1 << (index * T::WIDTH.bits())));
            op.map(&shape, &shifted.fold(field(0), |word, field| word | field))
        };
        let missing = shape[axis] * per_word - depth;
        if missing == 0 && !is_last {
            return interleave(self.packed.clone(), &field);
        }

        let mut words: TypedTensor<T> = match self.packed.as_tensor(&codes_shape) {
            Some(codes) if as_packed => codes,
            _ => op.map(&codes_shape, &field(self.packed.clone()))?,
        };
        if missing > 0 {
            let mut padding = vec![Pad::default(); shape.len()];
            padding[axis].high = missing as isize;
            words = pad(op, &words, &padding, PadMode::Constant(T::default()))?;
        }
        match is_last {
            true => Ok(Tensor::from_storage(&shape, words.storage().clone())),
            false => interleave((&words).into(), &Expr::from),
        }
    }
}
