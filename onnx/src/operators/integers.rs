//! Giving `i32` results the meaning of ONNX's other integer types.

use samebits::{Comparison, CpuBackend, IndexTensor, Tensor, TensorOps};

use super::Call;
use crate::array::{Array, broadcast_shape};
use crate::data_type::DataType;
use crate::error::Result;
use crate::limits;

impl Call<'_> {
    /// Whether arithmetic on `array` is done in 64 bits on the host.
    pub(super) fn computes_in_i64(&self, array: &Array) -> bool {
        self.is_on_host && array.data_type.exceeds_i32()
    }

    /// Gives a result of wrapping `i32` arithmetic the overflow behaviour of `data_type`.
    ///
    /// A narrower type wraps further. A wider type would not have wrapped, so the run must fail if
    /// `result` did. Wrapping moves it by a multiple of 2³², which shows against `estimate`: the
    /// same computation in floats.
    pub(super) fn handle_overflow(
        &self,
        result: IndexTensor,
        data_type: DataType,
        estimate: impl FnOnce() -> Result<Tensor>,
    ) -> Result<IndexTensor> {
        let backend = self.backend;
        if data_type.exceeds_i32() {
            let distance = backend.abs(&backend.sub(&estimate()?, &backend.cast(&result))?);
            self.fail_if_overflowed(
                &backend.compare(
                    &distance,
                    &Tensor::scalar((1 << 30) as f32),
                    Comparison::Greater,
                )?,
                data_type,
            )?;
        }
        self.wrapped(result, data_type)
    }

    /// Wraps exact `i32` values to the range of `data_type`. An unsigned type of 32 bits or more would
    /// wrap a negative value to one that `i32` cannot hold, so there the run fails.
    pub(super) fn wrapped(&self, values: IndexTensor, data_type: DataType) -> Result<IndexTensor> {
        let backend = self.backend;
        let range = data_type.range();
        if data_type.bits() >= 32 {
            if data_type.is_unsigned() {
                self.fail_if_overflowed(
                    &backend.compare(&values, &IndexTensor::scalar(0), Comparison::Less)?,
                    data_type,
                )?;
            }
            return Ok(values);
        }
        let [least, modulus] = [*range.start(), 1 << data_type.bits()].map(IndexTensor::scalar);
        // A remainder has its dividend's sign, so the first is made positive and reduced again.
        let positive = backend
            .int_add(&backend.remainder(&backend.int_sub(&values, &least)?, &modulus)?, &modulus)?;
        Ok(backend.int_add(&backend.remainder(&positive, &modulus)?, &least)?)
    }

    pub(super) fn fail_if_overflowed(
        &self,
        faults: &samebits::MaskTensor,
        data_type: DataType,
    ) -> Result<()> {
        self.fail_if(
            faults,
            format!("a result does not fit int32, in which {data_type} data is held"),
        )
    }
}

/// Two integer constants, broadcast to one shape and read on the host.
pub fn pairs(lhs: &Array, rhs: &Array) -> Result<(Vec<usize>, impl Iterator<Item = (i64, i64)>)> {
    let shape = broadcast_shape(&lhs.shape(), &rhs.shape())?;
    limits::HOST_LIST.check_shape(&shape)?;
    let [lhs, rhs] = [lhs, rhs].map(|array| array.broadcast_to(&CpuBackend, &shape)?.read_longs());
    Ok((shape, lhs?.into_iter().zip(rhs?)))
}
