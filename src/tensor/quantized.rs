//! Tensors of packed integer codes.

use super::{Buffer, ByteTensor, IndexTensor, QuantParams, Shape, Storage, Tensor, element_count};
use crate::error::{KernelError, Result};

/// A row-major array of 8-, 4- or 2-bit codes, with the parameters that give them their values.
/// [`QuantizedOps`](crate::QuantizedOps) has its operations. Cloning shares the codes.
///
/// ```
/// use samebits::{CpuBackend, QuantParams, QuantType, QuantizedOps, QuantizedTensor};
///
/// let params = QuantParams::per_tensor(QuantType::I4, 0.5, 0)?;
/// let packed = QuantizedTensor::from_bytes([3], &[0xf1, 0x07], &params)?;
/// assert_eq!(CpuBackend.dequantize(&packed)?.data(), [0.5, -0.5, 3.5]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct QuantizedTensor {
    pub(crate) shape: Shape,
    pub(crate) bytes: ByteTensor,
    pub(crate) params: QuantParams,
}

impl QuantizedTensor {
    /// Copies codes that are packed as ONNX packs them: each byte fills from its low end, and rows are
    /// not padded. Spare bits in the last byte are ignored.
    pub fn from_bytes(
        shape: impl AsRef<[usize]>,
        bytes: &[u8],
        params: &QuantParams,
    ) -> Result<Self> {
        const NAME: &str = "QuantizedTensor::from_bytes";
        let shape = shape.as_ref();
        let width = params.code_type.width();
        let len = element_count(NAME, shape)?;
        params.block(NAME, shape)?;
        if bytes.len() != width.bytes(len) {
            let expected = format_args!(
                "{} bytes, for {:?} codes of shape {shape:?}",
                width.bytes(len),
                params.code_type
            );
            return Err(KernelError::invalid(NAME, "bytes", expected, bytes.len()));
        }
        let mut buffer = Buffer::copy_of(bytes)?;
        if let (Some(last), used @ 1..) =
            (buffer.bytes_mut().last_mut(), len % 8 * width.bits() % 8)
        {
            *last &= (1 << used) - 1;
        }
        let bytes = ByteTensor::from_storage(&[bytes.len()], Storage::on_host(buffer));
        Ok(Self { shape: shape.into(), bytes, params: params.clone() })
    }

    /// Takes a tensor's bytes for codes of 8 bits, wherever they are: on the host, on a GPU or in a
    /// recording. Nothing is copied.
    ///
    /// ```
    /// use samebits::{ByteTensor, CpuBackend, QuantParams, QuantType, QuantizedOps, QuantizedTensor};
    ///
    /// let bytes = ByteTensor::from_vec([2], vec![3, 255])?;
    /// let codes = QuantizedTensor::from_codes(&bytes, &QuantParams::per_tensor(QuantType::I8, 0.5, 0)?)?;
    /// assert_eq!(CpuBackend.dequantize(&codes)?.data(), [1.5, -0.5]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_codes(codes: &ByteTensor, params: &QuantParams) -> Result<Self> {
        const NAME: &str = "QuantizedTensor::from_codes";
        params.block(NAME, codes.shape())?;
        if params.code_type.bits() != 8 {
            let found = format_args!("{:?}", params.code_type);
            return Err(KernelError::invalid(NAME, "params", "codes of 8 bits", found));
        }
        let bytes = codes.reshape([codes.len()])?;
        Ok(Self { shape: codes.shape().into(), bytes, params: params.clone() })
    }

    /// The packed codes, as [`from_bytes`](Self::from_bytes) takes them. Those of a GPU result are
    /// waited for and downloaded, once.
    pub fn try_bytes(&self) -> Result<&[u8]> {
        self.bytes.try_data()
    }

    /// The scales and zero points.
    pub fn params(&self) -> &QuantParams {
        &self.params
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// With `bytes`, `scales` and `zero_points` applied to its parts.
    pub(crate) fn with_parts(
        &self,
        bytes: impl FnOnce(&ByteTensor) -> Result<ByteTensor>,
        scales: impl FnOnce(&Tensor) -> Result<Tensor>,
        zero_points: impl FnOnce(&IndexTensor) -> Result<IndexTensor>,
    ) -> Result<Self> {
        let params = QuantParams {
            scales: scales(&self.params.scales)?,
            zero_points: self.params.zero_points.as_ref().map(zero_points).transpose()?,
            ..self.params.clone()
        };
        Ok(Self { shape: self.shape.clone(), bytes: bytes(&self.bytes)?, params })
    }
}
