//! The `QuantizedOps` trait: the signature and documentation of each operation on codes.

use half::{bf16, f16};

use super::{Backend, TensorOps};
use crate::error::Result;
use crate::ops::conv::{ConvOptions, ConvTransposeOptions};
use crate::ops::quantized::conv::Direction;
use crate::ops::quantized::matmul::{self, MatmulOperand};
use crate::ops::quantized::{self, calibrate, conv, layout};
use crate::tensor::{IndexTensor, QuantParams, QuantScheme, QuantizedTensor, Tensor, TypedTensor};

/// Operations on [`QuantizedTensor`]s, which every [`Backend`] has, `dyn Backend` included.
///
/// Those that move elements keep the codes, and give what they would on the dequantized values. Where
/// a block would be split, the result has smaller blocks and more scales.
pub trait QuantizedOps: Backend {
    /// Parameters that span the least and the greatest value in each block, and zero. A block of zeros gets
    /// a scale of 1. A value that is not finite is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-1.0, 2.0])?;
    /// let params = CpuBackend.calibrate(&x, &QuantScheme::affine(QuantType::U2))?;
    /// assert_eq!(params.scales().data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "MinMaxObserver")]
    fn calibrate(&self, input: &Tensor, scheme: &QuantScheme) -> Result<QuantParams> {
        calibrate::min_max(self.executor().begin("calibrate"), input, scheme)
    }

    /// `round(x / scale) + zero_point`, with ties to even, held to the range of the codes. NaN becomes the
    /// zero point.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([3], vec![0.25, 0.75, 1000.0])?;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 10)?;
    /// assert_eq!(CpuBackend.quantize(&x, &params)?.try_bytes()?, [10, 12, 255]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("quantize_per_tensor", "quantize_per_channel", "QuantizeLinear"))]
    fn quantize(&self, input: &Tensor, params: &QuantParams) -> Result<QuantizedTensor> {
        quantized::quantize(self.executor().begin("quantize"), input, params)
    }

    /// `(code - zero_point) × scale`
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.dequantize(&x)?.data(), [0.5, 1.0, 1.5, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "DequantizeLinear")]
    fn dequantize(&self, input: &QuantizedTensor) -> Result<Tensor> {
        quantized::dequantize(self.executor().begin("dequantize"), input)
    }

    /// [`dequantize`](Self::dequantize) and a [`cast`](TensorOps::cast) to [`f16`](struct@f16), in one pass.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2], &[1, 3], &params)?;
    /// assert_eq!(CpuBackend.dequantize_to_f16(&x)?.data(), [0.5, 1.5].map(f16::from_f32));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dequantize_to_f16(&self, input: &QuantizedTensor) -> Result<TypedTensor<f16>> {
        quantized::dequantize_to_f16(self.executor().begin("dequantize_to_f16"), input)
    }

    /// [`dequantize`](Self::dequantize) and a [`cast`](TensorOps::cast) to [`bf16`], in one pass.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2], &[1, 3], &params)?;
    /// assert_eq!(CpuBackend.dequantize_to_bf16(&x)?.data(), [0.5, 1.5].map(bf16::from_f32));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dequantize_to_bf16(&self, input: &QuantizedTensor) -> Result<TypedTensor<bf16>> {
        quantized::dequantize_to_bf16(self.executor().begin("dequantize_to_bf16"), input)
    }

    /// [`dequantize`](Self::dequantize), then [`quantize`](Self::quantize) with other parameters.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// let coarse = QuantParams::per_tensor(QuantType::U8, 1.0, 0)?;
    /// assert_eq!(CpuBackend.requantize(&x, &coarse)?.try_bytes()?, [0, 1, 2, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn requantize(&self, input: &QuantizedTensor, params: &QuantParams) -> Result<QuantizedTensor> {
        let op = self.executor().begin("requantize");
        quantized::quantize(op, &quantized::dequantize(op, input)?, params)
    }

    /// Packs codes. One that the type lacks is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let codes = IndexTensor::from_vec([2], vec![1, -1])?;
    /// let params = QuantParams::per_tensor(QuantType::I4, 1.0, 0)?;
    /// assert_eq!(CpuBackend.pack_codes(&codes, &params)?.try_bytes()?, [0xf1]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn pack_codes(&self, codes: &IndexTensor, params: &QuantParams) -> Result<QuantizedTensor> {
        quantized::pack(self.executor().begin("pack_codes"), codes, params)
    }

    /// The codes, as integers.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.unpack_codes(&x)?.data(), [1, 2, 3, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn unpack_codes(&self, input: &QuantizedTensor) -> Result<IndexTensor> {
        quantized::unpack(self.executor().begin("unpack_codes"), input)
    }

    /// [`upload`](TensorOps::upload) of the codes and the parameters.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_upload(&x)?, x);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_upload(&self, tensor: &QuantizedTensor) -> Result<QuantizedTensor> {
        tensor.with_parts(
            |part| self.upload(part),
            |part| self.upload(part),
            |part| self.upload(part),
        )
    }

    /// [`download`](TensorOps::download) of the codes and the parameters.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_download(&x)?, x);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "cpu")]
    fn quantized_download(&self, tensor: &QuantizedTensor) -> Result<QuantizedTensor> {
        tensor.with_parts(
            |part| self.download(part),
            |part| self.download(part),
            |part| self.download(part),
        )
    }

    /// The same codes under another shape, without a copy of them.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_reshape(&x, &[4])?.shape(), [4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_reshape(
        &self,
        input: &QuantizedTensor,
        shape: &[usize],
    ) -> Result<QuantizedTensor> {
        layout::reshape(self.executor().begin("quantized_reshape"), input, shape)
    }

    /// Stretched to `shape` by NumPy's rule.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_expand(&x, &[3, 2, 2])?.len(), 12);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_expand(
        &self,
        input: &QuantizedTensor,
        shape: &[usize],
    ) -> Result<QuantizedTensor> {
        layout::expand(self.executor().begin("quantized_expand"), input, shape)
    }

    /// With two axes swapped.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_swap_axes(&x, 0, 1)?.try_bytes()?, [1, 3, 2, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "transpose")]
    fn quantized_swap_axes(
        &self,
        input: &QuantizedTensor,
        first: usize,
        second: usize,
    ) -> Result<QuantizedTensor> {
        layout::swap_axes(self.executor().begin("quantized_swap_axes"), input, first, second)
    }

    /// As [`permute`](TensorOps::permute).
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_permute(&x, &[1, 0])?.try_bytes()?, [1, 3, 2, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_permute(
        &self,
        input: &QuantizedTensor,
        order: &[usize],
    ) -> Result<QuantizedTensor> {
        layout::permute(self.executor().begin("quantized_permute"), input, order)
    }

    /// As [`reverse`](TensorOps::reverse).
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_flip(&x, &[1])?.try_bytes()?, [2, 1, 4, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_flip(&self, input: &QuantizedTensor, axes: &[usize]) -> Result<QuantizedTensor> {
        layout::flip(self.executor().begin("quantized_flip"), input, axes)
    }

    /// As [`index_select`](TensorOps::index_select), with indices of rank 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// let rows = IndexTensor::from_vec([2], vec![1, 1])?;
    /// assert_eq!(CpuBackend.quantized_select(&x, 0, &rows)?.try_bytes()?, [3, 4, 3, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "index_select")]
    fn quantized_select(
        &self,
        input: &QuantizedTensor,
        axis: usize,
        indices: &IndexTensor,
    ) -> Result<QuantizedTensor> {
        layout::select(self.executor().begin("quantized_select"), input, axis, indices)
    }

    /// As [`slice`](TensorOps::slice).
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_slice(&x, &[0, 1], &[2, 2], &[1, 1])?.try_bytes()?, [2, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_slice(
        &self,
        input: &QuantizedTensor,
        starts: &[usize],
        limits: &[usize],
        strides: &[usize],
    ) -> Result<QuantizedTensor> {
        layout::slice(
            self.executor().begin("quantized_slice"),
            input,
            [starts, limits, strides],
            &[],
        )
    }

    /// [`quantized_slice`](Self::quantized_slice) with strides of either sign. A negative one walks
    /// down from `limit - 1` and goes no lower than `start`, as in `ndarray`'s `s![start..limit;-2]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([5], &[0, 1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_slice_signed(&x, &[1], &[5], &[-2])?.try_bytes()?, [4, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_slice_signed(
        &self,
        input: &QuantizedTensor,
        starts: &[usize],
        limits: &[usize],
        strides: &[isize],
    ) -> Result<QuantizedTensor> {
        let op = self.executor().begin("quantized_slice_signed");
        layout::signed_slice(op, input, [starts, limits], strides)
    }

    /// `[batch…, M, K] × [batch…, K, N]` of the codes less their zero points, exactly, as ONNX's
    /// `MatMulInteger`. Batch axes broadcast. A `K` whose sums could leave `i32` is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.integer_matmul(&x, &x)?.data(), [7, 10, 15, 22]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("_int_mm", "MatMulInteger"))]
    fn integer_matmul(&self, lhs: &QuantizedTensor, rhs: &QuantizedTensor) -> Result<IndexTensor> {
        matmul::exact(self.executor().begin("integer_matmul"), lhs, rhs)
    }

    /// `[batch…, M, K] × [batch…, K, N]`, where each operand is a `&Tensor` or a `&QuantizedTensor`.
    ///
    /// Codes by codes are summed exactly as far as both scales last along `K`, and those sums are scaled and
    /// added in order. With a float operand the bits are those of dequantizing the other first.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 0)?;
    /// let x = QuantizedTensor::from_bytes([2, 2], &[1, 2, 3, 4], &params)?;
    /// assert_eq!(CpuBackend.quantized_matmul(&x, &x)?.data(), [1.75, 2.5, 3.75, 5.5]);
    /// assert_eq!(CpuBackend.quantized_matmul(&Tensor::ones([1, 2])?, &x)?.data(), [2.0, 3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "QLinearMatMul")]
    fn quantized_matmul<'a>(
        &self,
        lhs: impl Into<MatmulOperand<'a>>,
        rhs: impl Into<MatmulOperand<'a>>,
    ) -> Result<Tensor> {
        matmul::scaled(self.executor().begin("quantized_matmul"), lhs.into(), rhs.into())
    }

    /// [`conv`](Backend::conv) of the codes less their zero points, exactly, as ONNX's `ConvInteger`.
    /// Parameters may change along any axis but the spatial ones.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 1)?;
    /// let image = QuantizedTensor::from_bytes([1, 3, 1], &[2, 3, 4], &params)?;
    /// let kernel = QuantizedTensor::from_bytes([2, 1, 1], &[2, 3], &params)?;
    /// assert_eq!(CpuBackend.integer_conv(&image, &kernel, &ConvOptions::new())?.data(), [5, 8]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "ConvInteger")]
    fn integer_conv(
        &self,
        input: &QuantizedTensor,
        kernel: &QuantizedTensor,
        options: &ConvOptions,
    ) -> Result<IndexTensor> {
        conv::exact(self.executor().begin("integer_conv"), input, kernel, options)
    }

    /// The sums of [`integer_conv`](Self::integer_conv), scaled as in
    /// [`quantized_matmul`](Self::quantized_matmul), plus the bias.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 1)?;
    /// let image = QuantizedTensor::from_bytes([1, 3, 1], &[2, 3, 4], &params)?;
    /// let kernel = QuantizedTensor::from_bytes([2, 1, 1], &[2, 3], &params)?;
    /// assert_eq!(CpuBackend.quantized_conv(&image, &kernel, None, &ConvOptions::new())?.data(), [1.25, 2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "QLinearConv")]
    fn quantized_conv(
        &self,
        input: &QuantizedTensor,
        kernel: &QuantizedTensor,
        bias: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        let op = self.executor().begin("quantized_conv");
        conv::scaled(op, input, kernel, bias, Direction::Forward(options))
    }

    /// [`conv_transpose`](Backend::conv_transpose) of codes, summed and scaled as in
    /// [`quantized_conv`](Self::quantized_conv).
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 1)?;
    /// let image = QuantizedTensor::from_bytes([1, 2, 1], &[2, 3], &params)?;
    /// let kernel = QuantizedTensor::from_bytes([2, 1, 1], &[2, 3], &params)?;
    /// let y = CpuBackend.quantized_conv_transpose(&image, &kernel, None, &ConvTransposeOptions::new())?;
    /// assert_eq!(y.data(), [0.25, 1.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_conv_transpose(
        &self,
        input: &QuantizedTensor,
        kernel: &QuantizedTensor,
        bias: Option<&Tensor>,
        options: &ConvTransposeOptions,
    ) -> Result<Tensor> {
        let op = self.executor().begin("quantized_conv_transpose");
        conv::scaled(op, input, kernel, bias, Direction::Transposed(options))
    }

    /// [`quantized_conv`](Self::quantized_conv) of each channel alone, with a kernel `[spatial…, C, M]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let params = QuantParams::per_tensor(QuantType::U8, 0.5, 1)?;
    /// let image = QuantizedTensor::from_bytes([1, 3, 1], &[2, 3, 4], &params)?;
    /// let kernel = QuantizedTensor::from_bytes([2, 1, 1], &[2, 3], &params)?;
    /// let y = CpuBackend.quantized_depthwise_conv(&image, &kernel, None, &ConvOptions::new().padding(1))?;
    /// assert_eq!(y.data(), [0.5, 1.25, 2.0, 0.75]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn quantized_depthwise_conv(
        &self,
        input: &QuantizedTensor,
        kernel: &QuantizedTensor,
        bias: Option<&Tensor>,
        options: &ConvOptions,
    ) -> Result<Tensor> {
        conv::depthwise(
            self.executor().begin("quantized_depthwise_conv"),
            input,
            kernel,
            bias,
            options,
        )
    }
}

impl<B: Backend + ?Sized> QuantizedOps for B {}
