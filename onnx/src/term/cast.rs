//! Changes of element type.

use samebits::{TensorOps, bf16, f16};

use super::Term;
use crate::array::{Array, map_tensor, with_tensor};
use crate::data_type::DataType::{self, Bfloat16, Float16, Float32, Float64, Int64, Uint64};

const TWO_TO_63: f64 = (1_u64 << 63) as f64;

impl Term<'_> {
    /// As ONNX's `Cast`, except that a 16-bit float keeps the precision of the `f32` that holds it.
    pub fn cast(self, to: DataType) -> Self {
        match self.data_type() {
            from if from == to => self,
            Uint64 if to.is_float() => {
                // The bit that halving drops still decides a tie.
                let bits = self.retyped(Int64);
                bits.less(0).select((self.halved() | (bits & 1)).cast(to) * 2.0, bits.cast(to))
            }
            from if from.is_float() && to == Uint64 => {
                let high = (self - TWO_TO_63).cast(Int64) ^ i64::MIN;
                self.less(TWO_TO_63).select(self.cast(Int64), high).retyped(to)
            }
            _ => {
                let held = self.map(|backend, x| {
                    let like = Array::integer(0, to).data;
                    let data =
                        with_tensor!(&x.data, |from| map_tensor!(like, |_to| backend.cast(from)));
                    Ok(x.with_data(data).with_type(to))
                });
                held.wrapped()
            }
        }
    }

    /// With the precision of its type: the 16-bit floats are otherwise computed in `f32`.
    pub fn rounded(self) -> Self {
        self.map(|backend, x| {
            Ok(match x.data_type {
                Float16 => x.with_data(backend.cast::<f16, f32>(&backend.cast(&x.floats()?))),
                Bfloat16 => x.with_data(backend.cast::<bf16, f32>(&backend.cast(&x.floats()?))),
                _ => x,
            })
        })
    }

    /// Widened to be held as `other` is, if both are floats or both integers. It is never narrowed.
    pub(super) fn held_like(self, other: Self) -> Self {
        let from = self.data_type();
        let to = other.data_type();
        let widens = from.is_float() && to == Float64
            || from.is_integer() && !from.exceeds_i32() && to.exceeds_i32();
        if widens { self.cast(to) } else { self }
    }

    /// In the narrowest float type that holds it. An integer that `f64` lacks fails the run.
    pub fn to_float(self) -> Self {
        match self.data_type() {
            data_type if data_type.is_float() => self,
            data_type if data_type.fits_f32() => self.cast(Float32),
            _ => self.exactly_as(Float64),
        }
    }

    /// These integers as floats. One that would be rounded fails the run.
    pub fn exactly_as(self, to: DataType) -> Self {
        let from = self.data_type();
        let floats = self.cast(to);
        if from.bits() >= to.bits() {
            floats.cast(from).not_equal(self).forbid(format!(
                "it computes in {to}, which does not hold one of its {from} values"
            ));
        }
        floats
    }
}
