//! Giving `i32` results the meaning of ONNX's other integer types.

use samebits::{Comparison, CpuBackend, IndexTensor, Tensor, TensorOps};

use super::Call;
use crate::array::{Array, broadcast_shape};
use crate::data_type::DataType;
use crate::error::Result;
use crate::limits;

impl Call<'_> {
    /// Whether arithmetic on `array` is done in 64 bits on the host.
    pub(super) fn is_long(&self, array: &Array) -> bool {
        self.is_on_host && array.data_type.is_wide()
    }

    /// A result that has wrapped at 32 bits, as one of `data_type`. A narrower type wraps further. For
    /// a wider one, wrapping is an error, which shows as a gulf from the same result worked out in floats.
    pub(super) fn fitted(
        &self,
        result: IndexTensor,
        data_type: DataType,
        estimate: impl FnOnce() -> Result<Tensor>,
    ) -> Result<IndexTensor> {
        let on = self.backend;
        if data_type.is_wide() {
            let gulf = on.abs(&on.sub(&estimate()?, &on.cast(&result))?);
            self.forbid_unheld(
                &on.compare(&gulf, &Tensor::scalar((1 << 30) as f32), Comparison::Greater)?,
                data_type,
            )?;
        }
        self.wrapped(result, data_type)
    }

    /// Integers that are right as `i32`, as ones of `data_type`.
    pub(super) fn wrapped(&self, values: IndexTensor, data_type: DataType) -> Result<IndexTensor> {
        let (on, range) = (self.backend, data_type.range());
        if data_type.bits() >= 32 {
            if data_type.is_unsigned() {
                self.forbid_unheld(
                    &on.compare(&values, &IndexTensor::scalar(0), Comparison::Less)?,
                    data_type,
                )?;
            }
            return Ok(values);
        }
        let [least, count] = [*range.start(), 1 << data_type.bits()].map(IndexTensor::scalar);
        let near = on.int_add(&on.remainder(&on.int_sub(&values, &least)?, &count)?, &count)?;
        Ok(on.int_add(&on.remainder(&near, &count)?, &least)?)
    }

    pub(super) fn forbid_unheld(
        &self,
        faults: &samebits::MaskTensor,
        data_type: DataType,
    ) -> Result<()> {
        self.forbid(
            faults,
            format!("a result does not fit int32, in which {data_type} data is held"),
        )
    }
}

/// Two integer constants, stretched to one shape and read.
pub fn pairs(lhs: &Array, rhs: &Array) -> Result<(Vec<usize>, impl Iterator<Item = (i64, i64)>)> {
    let shape = broadcast_shape(&lhs.shape(), &rhs.shape())?;
    limits::HOST_LIST.check_shape(&shape)?;
    let [lhs, rhs] = [lhs, rhs].map(|array| array.expanded(&CpuBackend, &shape)?.read_longs());
    Ok((shape, lhs?.into_iter().zip(rhs?)))
}
