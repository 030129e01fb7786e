//! The `TensorOps` trait: the signature and documentation of the tensor algebra.

use num_complex::Complex;

use super::Backend;
use crate::error::Result;
use crate::ops::dot::{self, DotDimensions};
use crate::ops::fft::{self, FftNorm};
use crate::ops::function::{self, BinaryOp, UnaryOp};
use crate::ops::indexing::{self, IndexDimensions, ScatterMode};
use crate::ops::number::{self, Comparison, by_type};
use crate::ops::pad::{self, Pad, PadMode};
use crate::ops::reduce::{self, Extreme};
use crate::ops::sequence::{self, CumsumOptions};
use crate::ops::structure::{self, Triangle};
use crate::ops::{cast, complex};
use crate::plan::{Op, ReduceOp};
use crate::tensor::{Element, Float, IndexTensor, MaskTensor, Number, Scalar, Tensor, TypedTensor};

/// Tensor algebra, which every [`Backend`] has, `dyn Backend` included. A method that takes a [`Tensor`] or an
/// [`IndexTensor`] has a form for every [`Scalar`]: [`unary`](Self::unary), [`binary`](Self::binary),
/// [`mean`](Self::mean) or [`dot`](Self::dot). So have the arithmetic and the functions of [`Backend`] itself.
pub trait TensorOps: Backend {
    /// Axis `i` of the result is axis `order[i]` of the input.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.permute(&Tensor::ones([2, 3, 4])?, &[2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("transpose", "Transpose"))]
    fn permute<T: Element>(
        &self,
        input: &TypedTensor<T>,
        order: &[usize],
    ) -> Result<TypedTensor<T>> {
        structure::permute(self.executor().begin("permute"), input, order)
    }

    /// Joins tensors, whose other axes agree, along `axis`.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::zeros([2, 1])?;
    /// let b = Tensor::ones([2, 1])?;
    /// assert_eq!(CpuBackend.concatenate(&[&a, &b], 1)?.data(), [0.0, 1.0, 0.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("cat", "concat", "Concat"))]
    fn concatenate<T: Element>(
        &self,
        inputs: &[&TypedTensor<T>],
        axis: usize,
    ) -> Result<TypedTensor<T>> {
        structure::concatenate(self.executor().begin("concatenate"), inputs, axis)
    }

    /// Along each axis, every `stride`th entry from `start` up to but not including `limit`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([5], vec![0, 1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.slice(&x, &[1], &[5], &[2])?.data(), [1, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "narrow")]
    fn slice<T: Element>(
        &self,
        input: &TypedTensor<T>,
        starts: &[usize],
        limits: &[usize],
        strides: &[usize],
    ) -> Result<TypedTensor<T>> {
        structure::slice(self.executor().begin("slice"), input, [starts, limits, strides])
    }

    /// The magnitude. That of `i32::MIN` is itself.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.abs(&IndexTensor::scalar(-3)).data(), [3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn abs<T: Number>(&self, input: &TypedTensor<T>) -> TypedTensor<T> {
        number::unary(self.executor().begin("abs"), by_type::<T, _>(Op::Abs, Op::IntAbs), input)
    }

    /// -1 below zero and 1 above. Zeros and NaN pass. For a complex number, `z / |z|`, or 0.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.sign(&Tensor::scalar(-0.2)).data(), [-1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sign<T: Scalar>(&self, input: &TypedTensor<T>) -> TypedTensor<T> {
        number::sign(self.executor().begin("sign"), input)
    }

    /// A function of each element. It is an error if the function has no meaning for `T`.
    ///
    /// ```
    /// # use samebits::*;
    /// let roots = CpuBackend.unary(UnaryOp::Sqrt, &TypedTensor::scalar(Complex::new(-4.0_f64, 0.0)))?;
    /// assert_eq!(roots.data(), [Complex::new(0.0, 2.0)]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn unary<T: Scalar>(
        &self,
        function: UnaryOp,
        input: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        function::unary(self.executor().begin(function.name()), function, input)
    }

    /// Arithmetic on each pair of elements, with broadcasting. It is an error if the function has no meaning
    /// for `T`. Operands of two types do not compile: [`cast`](Self::cast) one first.
    ///
    /// ```
    /// # use samebits::*;
    /// let sum = CpuBackend.binary(BinaryOp::Add, &TypedTensor::scalar(1_i64 << 53), &TypedTensor::scalar(1))?;
    /// assert_eq!(sum.data(), [(1 << 53) + 1]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn binary<T: Scalar>(
        &self,
        function: BinaryOp,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        function::binary(self.executor().begin(function.name()), function, lhs, rhs)
    }

    /// The complex numbers with these parts, which broadcast.
    ///
    /// ```
    /// # use samebits::*;
    /// let z = CpuBackend.complex(&Tensor::scalar(3.0), &Tensor::scalar(4.0))?;
    /// assert_eq!(z.data(), [Complex::new(3.0, 4.0)]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn complex<T: Float>(
        &self,
        real: &TypedTensor<T>,
        imag: &TypedTensor<T>,
    ) -> Result<TypedTensor<Complex<T>>> {
        complex::joined(self.executor().begin("complex"), real, imag)
    }

    /// The real parts.
    ///
    /// ```
    /// # use samebits::*;
    /// let z = TypedTensor::scalar(Complex::new(3.0_f32, 4.0));
    /// assert_eq!(CpuBackend.real(&z).data(), [3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn real<T: Float>(&self, input: &TypedTensor<Complex<T>>) -> TypedTensor<T> {
        complex::part(self.executor().begin("real"), input, 0)
    }

    /// The imaginary parts.
    ///
    /// ```
    /// # use samebits::*;
    /// let z = TypedTensor::scalar(Complex::new(3.0_f32, 4.0));
    /// assert_eq!(CpuBackend.imag(&z).data(), [4.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn imag<T: Float>(&self, input: &TypedTensor<Complex<T>>) -> TypedTensor<T> {
        complex::part(self.executor().begin("imag"), input, 1)
    }

    /// The magnitudes, with no overflow or underflow on the way.
    ///
    /// ```
    /// # use samebits::*;
    /// let z = TypedTensor::scalar(Complex::new(3.0_f32, 4.0));
    /// assert_eq!(CpuBackend.complex_abs(&z).data(), [5.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("hypot"))]
    fn complex_abs<T: Float>(&self, input: &TypedTensor<Complex<T>>) -> TypedTensor<T> {
        complex::abs(self.executor().begin("complex_abs"), input)
    }

    /// The complex conjugate, which for a real number is itself.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.conj(&Tensor::scalar(2.0)).data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn conj<T: Scalar>(&self, input: &TypedTensor<T>) -> TypedTensor<T> {
        complex::conj(self.executor().begin("conj"), input)
    }

    /// Down to a whole number.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.floor(&Tensor::scalar(-1.5)).data(), [-2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn floor(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("floor"), Op::Floor, input)
    }

    /// Up to a whole number.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.ceil(&Tensor::scalar(-1.5)).data(), [-1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn ceil(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("ceil"), Op::Ceil, input)
    }

    /// To the nearest whole number, ties to even.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.round(&Tensor::scalar(2.5)).data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn round(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("round"), Op::Round, input)
    }

    /// The sine, within 2 ULP however large the angle is.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.sin(&Tensor::scalar(0.0)).data(), [0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn sin(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("sin"), Op::Sin, input)
    }

    /// The cosine, within 2 ULP however large the angle is.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.cos(&Tensor::scalar(0.0)).data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn cos(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("cos"), Op::Cos, input)
    }

    /// `1 / sqrt(x)`, within 2 ULP.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.rsqrt(&Tensor::scalar(4.0)).data(), [0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn rsqrt(&self, input: &Tensor) -> Tensor {
        number::unary(self.executor().begin("rsqrt"), Op::Rsqrt, input)
    }

    /// `lhs` to the power `rhs`, with broadcasting, within 4 ULP. Zeros, infinities and negative bases
    /// follow C's `pow`. A result that would be subnormal is zero.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::scalar(-3.0);
    /// let b = Tensor::scalar(3.0);
    /// assert_eq!(CpuBackend.pow(&a, &b)?.data(), [-27.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn pow(&self, lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
        number::binary(self.executor().begin("pow"), Op::Pow, lhs, rhs)
    }

    /// With `new` in place of each value that equals `old`. Unlike a [`select`](Self::select) it reads its
    /// input once, so a pipeline can make it a step of the epilogue before it.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![f32::INFINITY, 1.0])?;
    /// assert_eq!(CpuBackend.substitute(&x, f32::INFINITY, 0.0).data(), [0.0, 1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn substitute<T: Float>(&self, input: &TypedTensor<T>, old: T, new: T) -> TypedTensor<T> {
        number::substitute(self.executor().begin("substitute"), input, old, new)
    }

    /// `input * factor + addend`, rounded once. They broadcast.
    ///
    /// ```
    /// # use samebits::*;
    /// let [x, factor, addend] = [2.0, 3.0, 1.0].map(Tensor::scalar);
    /// assert_eq!(CpuBackend.mul_add(&x, &factor, &addend)?.data(), [7.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("fma", "addcmul"))]
    fn mul_add<T: Float>(
        &self,
        input: &TypedTensor<T>,
        factor: &TypedTensor<T>,
        addend: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        number::mul_add(self.executor().begin("mul_add"), [input, factor, addend])
    }

    /// Rust's `%`, with broadcasting: exact, and of the sign of `lhs`. An integer `rhs` of 0 is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::scalar(-7.5);
    /// let b = Tensor::scalar(2.0);
    /// assert_eq!(CpuBackend.remainder(&a, &b)?.data(), [-1.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("fmod", "Mod"))]
    fn remainder<T: Number>(
        &self,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        number::remainder(self.executor().begin("remainder"), lhs, rhs)
    }

    /// The larger, with broadcasting: NaN if either is, and +0 over -0.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = IndexTensor::scalar(2);
    /// let b = IndexTensor::scalar(5);
    /// assert_eq!(CpuBackend.maximum(&a, &b)?.data(), [5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Max")]
    fn maximum<T: Number>(
        &self,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        number::binary(
            self.executor().begin("maximum"),
            by_type::<T, _>(Op::Maximum, Op::IntMaximum),
            lhs,
            rhs,
        )
    }

    /// The smaller, with broadcasting: NaN if either is, and -0 under +0.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = IndexTensor::scalar(2);
    /// let b = IndexTensor::scalar(5);
    /// assert_eq!(CpuBackend.minimum(&a, &b)?.data(), [2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Min")]
    fn minimum<T: Number>(
        &self,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        number::binary(
            self.executor().begin("minimum"),
            by_type::<T, _>(Op::Minimum, Op::IntMinimum),
            lhs,
            rhs,
        )
    }

    /// `minimum(maximum(input, min), max)`. The bounds broadcast to the input's shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let min = Tensor::scalar(0.0);
    /// let max = Tensor::scalar(1.0);
    /// assert_eq!(CpuBackend.clamp(&Tensor::scalar(1.5), &min, &max)?.data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("clip", "Clip"))]
    fn clamp<T: Number>(
        &self,
        input: &TypedTensor<T>,
        min: &TypedTensor<T>,
        max: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        number::clamp(self.executor().begin("clamp"), input, [min, max])
    }

    /// The wrapping sum, with broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = IndexTensor::scalar(7);
    /// let b = IndexTensor::scalar(2);
    /// assert_eq!(CpuBackend.int_add(&a, &b)?.data(), [9]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Add")]
    fn int_add(&self, lhs: &IndexTensor, rhs: &IndexTensor) -> Result<IndexTensor> {
        number::binary(self.executor().begin("int_add"), Op::IntAdd, lhs, rhs)
    }

    /// The wrapping difference, with broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = IndexTensor::scalar(7);
    /// let b = IndexTensor::scalar(2);
    /// assert_eq!(CpuBackend.int_sub(&a, &b)?.data(), [5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Sub")]
    fn int_sub(&self, lhs: &IndexTensor, rhs: &IndexTensor) -> Result<IndexTensor> {
        number::binary(self.executor().begin("int_sub"), Op::IntSub, lhs, rhs)
    }

    /// The wrapping product, with broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = IndexTensor::scalar(7);
    /// let b = IndexTensor::scalar(2);
    /// assert_eq!(CpuBackend.int_mul(&a, &b)?.data(), [14]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Mul")]
    fn int_mul(&self, lhs: &IndexTensor, rhs: &IndexTensor) -> Result<IndexTensor> {
        number::binary(self.executor().begin("int_mul"), Op::IntMul, lhs, rhs)
    }

    /// The wrapping quotient, towards zero, with broadcasting. A divisor of 0 is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = IndexTensor::scalar(-7);
    /// let b = IndexTensor::scalar(2);
    /// assert_eq!(CpuBackend.int_div(&a, &b)?.data(), [-3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Div")]
    fn int_div(&self, lhs: &IndexTensor, rhs: &IndexTensor) -> Result<IndexTensor> {
        number::int_div(self.executor().begin("int_div"), lhs, rhs)
    }

    /// The wrapping negation.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.int_neg(&IndexTensor::scalar(7)).data(), [-7]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Neg")]
    fn int_neg(&self, input: &IndexTensor) -> IndexTensor {
        number::int_neg(self.executor().begin("int_neg"), input)
    }

    /// Where the relation holds, with broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::scalar(1.0);
    /// let b = Tensor::scalar(2.0);
    /// assert_eq!(CpuBackend.compare(&a, &b, Comparison::Less)?.data(), [true]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias(
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "Equal",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual"
    ))]
    fn compare<T: Scalar>(
        &self,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
        comparison: Comparison,
    ) -> Result<MaskTensor> {
        number::compare(self.executor().begin("compare"), lhs, rhs, comparison)
    }

    /// `on_true` where the condition holds and `on_false` elsewhere, with all three broadcast.
    ///
    /// ```
    /// # use samebits::*;
    /// let mask = MaskTensor::from_vec([2], vec![true, false])?;
    /// let a = IndexTensor::scalar(1);
    /// let b = IndexTensor::scalar(2);
    /// assert_eq!(CpuBackend.select(&mask, &a, &b)?.data(), [1, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("where", "Where"))]
    fn select<T: Element>(
        &self,
        condition: &MaskTensor,
        on_true: &TypedTensor<T>,
        on_false: &TypedTensor<T>,
    ) -> Result<TypedTensor<T>> {
        number::select(self.executor().begin("select"), condition, on_true, on_false)
    }

    /// Where both hold, with broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = MaskTensor::scalar(true);
    /// let b = MaskTensor::scalar(false);
    /// assert_eq!(CpuBackend.logical_and(&a, &b)?.data(), [false]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "And")]
    fn logical_and(&self, lhs: &MaskTensor, rhs: &MaskTensor) -> Result<MaskTensor> {
        number::binary(self.executor().begin("logical_and"), Op::And, lhs, rhs)
    }

    /// Where either holds, with broadcasting.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = MaskTensor::scalar(true);
    /// let b = MaskTensor::scalar(false);
    /// assert_eq!(CpuBackend.logical_or(&a, &b)?.data(), [true]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Or")]
    fn logical_or(&self, lhs: &MaskTensor, rhs: &MaskTensor) -> Result<MaskTensor> {
        number::binary(self.executor().begin("logical_or"), Op::Or, lhs, rhs)
    }

    /// Where the input does not hold.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.logical_not(&MaskTensor::scalar(true)).data(), [false]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Not")]
    fn logical_not(&self, input: &MaskTensor) -> MaskTensor {
        number::not(self.executor().begin("logical_not"), input)
    }

    /// To another element type, as Rust's `as` does it: a float is cut towards zero and saturates, NaN
    /// becomes 0, and an integer wraps into a narrower one. The 16-bit floats are rounded from `f32`, ties to
    /// even. All but zero is `true`. A complex number gives a real type its real part.
    ///
    /// ```
    /// # use samebits::*;
    /// let bytes: ByteTensor = CpuBackend.cast(&Tensor::from_vec([2], vec![2.9, 300.0])?);
    /// assert_eq!(bytes.data(), [2, 255]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "to")]
    fn cast<T: Element, U: Element>(&self, input: &TypedTensor<T>) -> TypedTensor<U> {
        cast::cast(self.executor().begin("cast"), input)
    }

    /// The same bits as another type of the same size, with no copy. Only a `bool` can become a `bool`.
    ///
    /// ```
    /// # use samebits::*;
    /// let bits: IndexTensor = CpuBackend.bitcast(&Tensor::scalar(1.0))?;
    /// assert_eq!(bits.data(), [0x3f80_0000]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("BitCast", "bitcast_convert"))]
    fn bitcast<T: Element, U: Element>(&self, input: &TypedTensor<T>) -> Result<TypedTensor<U>> {
        cast::bitcast(self.executor().begin("bitcast"), input)
    }

    /// Repeated to `shape`. Axis `i` of the input becomes axis `axes[i]`, and has its length or 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2], vec![1, 2])?;
    /// assert_eq!(CpuBackend.broadcast_in_dim(&x, &[2, 2], &[0])?.data(), [1, 1, 2, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("expand", "broadcast_to", "Expand"))]
    fn broadcast_in_dim<T: Element>(
        &self,
        input: &TypedTensor<T>,
        shape: &[usize],
        axes: &[usize],
    ) -> Result<TypedTensor<T>> {
        structure::broadcast_in_dim(self.executor().begin("broadcast_in_dim"), input, shape, axes)
    }

    /// With each of `axes` taken from its end.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.reverse(&x, &[1])?.data(), [2, 1, 4, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "flip")]
    fn reverse<T: Element>(
        &self,
        input: &TypedTensor<T>,
        axes: &[usize],
    ) -> Result<TypedTensor<T>> {
        structure::reverse(self.executor().begin("reverse"), input, axes)
    }

    /// The diagonal of the matrices whose rows and columns are `axes`, as a new last axis in place of
    /// those. A positive `offset` is above the main diagonal.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.extract_diagonal(&x, [0, 1], 0)?.data(), [1, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "diagonal")]
    fn extract_diagonal<T: Element>(
        &self,
        input: &TypedTensor<T>,
        axes: [usize; 2],
        offset: isize,
    ) -> Result<TypedTensor<T>> {
        structure::extract_diagonal(self.executor().begin("extract_diagonal"), input, axes, offset)
    }

    /// The last axis as a diagonal of square matrices of zeros, whose rows and columns are the result's
    /// `axes`. [`extract_diagonal`](Self::extract_diagonal) undoes it.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2], vec![1, 2])?;
    /// assert_eq!(CpuBackend.embed_diagonal(&x, [0, 1], 0)?.data(), [1, 0, 0, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "diag_embed")]
    fn embed_diagonal<T: Element>(
        &self,
        input: &TypedTensor<T>,
        axes: [usize; 2],
        offset: isize,
    ) -> Result<TypedTensor<T>> {
        structure::embed_diagonal(self.executor().begin("embed_diagonal"), input, axes, offset)
    }

    /// With zeros in the last two axes where `column - row > offset`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.tril(&x, 0)?.data(), [1, 0, 3, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Trilu")]
    fn tril<T: Element>(&self, input: &TypedTensor<T>, offset: isize) -> Result<TypedTensor<T>> {
        structure::triangle(self.executor().begin("tril"), input, offset, Triangle::Lower)
    }

    /// With zeros in the last two axes where `column - row < offset`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.triu(&x, 0)?.data(), [1, 2, 0, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Trilu")]
    fn triu<T: Element>(&self, input: &TypedTensor<T>, offset: isize) -> Result<TypedTensor<T>> {
        structure::triangle(self.executor().begin("triu"), input, offset, Triangle::Upper)
    }

    /// With a [`Pad`] for each axis. What is cropped is not repeated, and padding may be longer than its axis.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// let padded = CpuBackend.pad(&x, &[Pad::new(2, -1)], PadMode::Reflect)?;
    /// assert_eq!(padded.data(), [2, 9, 5, 9, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn pad<T: Element>(
        &self,
        input: &TypedTensor<T>,
        padding: &[Pad],
        mode: PadMode<T>,
    ) -> Result<TypedTensor<T>> {
        pad::pad(self.executor().begin("pad"), input, padding, mode)
    }

    /// The sum over `axes`, which the result lacks. Their order does not matter.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.reduce_sum(&x, &[0])?.data(), [4, 6]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("sum", "ReduceSum"))]
    fn reduce_sum<T: Scalar>(
        &self,
        input: &TypedTensor<T>,
        axes: &[usize],
    ) -> Result<TypedTensor<T>> {
        reduce::reduce(
            self.executor().begin("reduce_sum"),
            input,
            axes,
            by_type::<T, _>(ReduceOp::Sum, ReduceOp::IntSum),
        )
    }

    /// [`reduce_sum`](Self::reduce_sum) over the count. That of nothing is NaN.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.reduce_mean(&Tensor::ones([2, 3])?, &[0, 1])?.data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "ReduceMean")]
    fn reduce_mean(&self, input: &Tensor, axes: &[usize]) -> Result<Tensor> {
        reduce::mean(self.executor().begin("reduce_mean"), input, axes)
    }

    /// [`reduce_mean`](Self::reduce_mean) for any float or complex type.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.mean(&TypedTensor::<f64>::ones([2, 3])?, &[0, 1])?.data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn mean<T: Scalar>(&self, input: &TypedTensor<T>, axes: &[usize]) -> Result<TypedTensor<T>> {
        reduce::mean(self.executor().begin("mean"), input, axes)
    }

    /// The product over `axes`, which the result lacks.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.reduce_prod(&x, &[0])?.data(), [3, 8]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("prod", "ReduceProd"))]
    fn reduce_prod<T: Scalar>(
        &self,
        input: &TypedTensor<T>,
        axes: &[usize],
    ) -> Result<TypedTensor<T>> {
        reduce::reduce(
            self.executor().begin("reduce_prod"),
            input,
            axes,
            by_type::<T, _>(ReduceOp::Product, ReduceOp::IntProduct),
        )
    }

    /// The [`maximum`](Self::maximum) over `axes`, which the result lacks. That of nothing is -∞ or `i32::MIN`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.reduce_max(&x, &[0])?.data(), [3, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("amax", "ReduceMax"))]
    fn reduce_max<T: Number>(
        &self,
        input: &TypedTensor<T>,
        axes: &[usize],
    ) -> Result<TypedTensor<T>> {
        reduce::reduce(
            self.executor().begin("reduce_max"),
            input,
            axes,
            Extreme::Largest.reduce_op::<T>(),
        )
    }

    /// The [`minimum`](Self::minimum) over `axes`, which the result lacks. That of nothing is ∞ or `i32::MAX`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// assert_eq!(CpuBackend.reduce_min(&x, &[0])?.data(), [1, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("amin", "ReduceMin"))]
    fn reduce_min<T: Number>(
        &self,
        input: &TypedTensor<T>,
        axes: &[usize],
    ) -> Result<TypedTensor<T>> {
        reduce::reduce(
            self.executor().begin("reduce_min"),
            input,
            axes,
            Extreme::Smallest.reduce_op::<T>(),
        )
    }

    /// The place of the first NaN, or else of the first largest value, along `axis`, which the result lacks.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// assert_eq!(CpuBackend.argmax(&x, 0)?.data(), [1]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn argmax<T: Number>(&self, input: &TypedTensor<T>, axis: usize) -> Result<IndexTensor> {
        reduce::place_of(self.executor().begin("argmax"), input, axis, Extreme::Largest)
    }

    /// The place of the first NaN, or else of the first smallest value, along `axis`, which the result lacks.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// assert_eq!(CpuBackend.argmin(&x, 0)?.data(), [2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn argmin<T: Number>(&self, input: &TypedTensor<T>, axis: usize) -> Result<IndexTensor> {
        reduce::place_of(self.executor().begin("argmin"), input, axis, Extreme::Smallest)
    }

    /// The `k` most extreme values along `axis`, the most extreme first, and their places. Equal values
    /// keep their order, and NaN counts as above everything.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// let (values, places) = CpuBackend.top_k(&x, 3, 0, Extreme::Largest)?;
    /// assert_eq!((values.data(), places.data()), (&[9, 9, 5][..], &[1, 3, 0][..]));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("topk", "TopK"))]
    fn top_k<T: Number>(
        &self,
        input: &TypedTensor<T>,
        k: usize,
        axis: usize,
        extreme: Extreme,
    ) -> Result<(TypedTensor<T>, IndexTensor)> {
        sequence::top_k(self.executor().begin("top_k"), input, k, axis, extreme)
    }

    /// The running sums along `axis`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// assert_eq!(CpuBackend.cumsum(&x, 0, &CumsumOptions::new())?.data(), [5, 14, 16, 25]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn cumsum<T: Scalar>(
        &self,
        input: &TypedTensor<T>,
        axis: usize,
        options: &CumsumOptions,
    ) -> Result<TypedTensor<T>> {
        sequence::cumsum(self.executor().begin("cumsum"), input, axis, options)
    }

    /// Sums of products over pairs of axes, with the bits of a matmul. The result has the batch axes,
    /// then the other axes of `lhs`, then those of `rhs`.
    ///
    /// ```
    /// # use samebits::*;
    /// let a = Tensor::ones([5, 2, 3])?;
    /// let b = Tensor::ones([3, 5, 4])?;
    /// let dimensions = DotDimensions::new().batch(0, 1).contracting(2, 0);
    /// assert_eq!(CpuBackend.dot_general(&a, &b, &dimensions)?.shape(), [5, 2, 4]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "tensordot")]
    fn dot_general(
        &self,
        lhs: &Tensor,
        rhs: &Tensor,
        dimensions: &DotDimensions,
    ) -> Result<Tensor> {
        dot::dot_general(self.executor().begin("dot_general"), lhs, rhs, dimensions, [false; 2])
    }

    /// [`dot_general`](Self::dot_general) for any [`Scalar`]. Integers wrap.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = TypedTensor::from_vec([2], vec![1_i64 << 31, 3])?;
    /// let square = CpuBackend.dot(&x, &x, &DotDimensions::new().contracting(0, 0))?;
    /// assert_eq!(square.data(), [(1 << 62) + 9]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("matmul", "tensordot"))]
    fn dot<T: Scalar>(
        &self,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
        dimensions: &DotDimensions,
    ) -> Result<TypedTensor<T>> {
        dot::dot_general(self.executor().begin("dot"), lhs, rhs, dimensions, [false; 2])
    }

    /// [`dot`](Self::dot) of operands that may be conjugated first, with no copy made for that.
    ///
    /// ```
    /// # use samebits::*;
    /// let z = TypedTensor::scalar(Complex::new(3.0_f32, 4.0));
    /// let square = CpuBackend.dot_general_with_conj(&z, &z, &DotDimensions::new(), true, false)?;
    /// assert_eq!(square.data(), [Complex::new(25.0, 0.0)]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("vdot"))]
    fn dot_general_with_conj<T: Scalar>(
        &self,
        lhs: &TypedTensor<T>,
        rhs: &TypedTensor<T>,
        dimensions: &DotDimensions,
        conj_lhs: bool,
        conj_rhs: bool,
    ) -> Result<TypedTensor<T>> {
        let op = self.executor().begin("dot_general_with_conj");
        dot::dot_general(op, lhs, rhs, dimensions, [conj_lhs, conj_rhs])
    }

    /// The discrete Fourier transform along `axis`, of any length from 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let z = TypedTensor::<Complex<f64>>::ones([4])?;
    /// assert_eq!(CpuBackend.fft(&z, 0, FftNorm::Backward)?.data()[0], Complex::new(4.0, 0.0));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("DFT"))]
    fn fft<T: Float>(
        &self,
        input: &TypedTensor<Complex<T>>,
        axis: usize,
        norm: FftNorm,
    ) -> Result<TypedTensor<Complex<T>>> {
        fft::fft(self.executor().begin("fft"), input, axis, norm, false)
    }

    /// The inverse of [`fft`](Self::fft).
    ///
    /// ```
    /// # use samebits::*;
    /// let z = TypedTensor::<Complex<f64>>::ones([4])?;
    /// assert_eq!(CpuBackend.ifft(&z, 0, FftNorm::Backward)?.data()[0], Complex::new(1.0, 0.0));
    /// # Ok::<(), KernelError>(())
    /// ```
    fn ifft<T: Float>(
        &self,
        input: &TypedTensor<Complex<T>>,
        axis: usize,
        norm: FftNorm,
    ) -> Result<TypedTensor<Complex<T>>> {
        fft::fft(self.executor().begin("ifft"), input, axis, norm, true)
    }

    /// The first `len / 2 + 1` values of the [`fft`](Self::fft) of `len` real ones. The rest are their
    /// conjugates. For several axes, follow it with `fft` along the others.
    ///
    /// ```
    /// # use samebits::*;
    /// let rows = CpuBackend.rfft(&Tensor::ones([6, 8])?, 1, FftNorm::Backward)?;
    /// let planes = CpuBackend.fft(&rows, 0, FftNorm::Backward)?;
    /// assert_eq!((planes.shape(), planes.data()[0].re), (&[6, 5][..], 48.0));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("rfft2", "rfftn"))]
    fn rfft<T: Float>(
        &self,
        input: &TypedTensor<T>,
        axis: usize,
        norm: FftNorm,
    ) -> Result<TypedTensor<Complex<T>>> {
        fft::rfft(self.executor().begin("rfft"), input, axis, norm)
    }

    /// The `len` real values whose [`rfft`](Self::rfft) is `input`, which has `len / 2 + 1` along `axis`.
    /// The imaginary part of the first, and for an even `len` of the last, is ignored.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([4], vec![1.0, 2.0, 3.0, 4.0])?;
    /// let spectrum = CpuBackend.rfft(&x, 0, FftNorm::Ortho)?;
    /// assert_eq!(CpuBackend.irfft(&spectrum, 4, 0, FftNorm::Ortho)?, x);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn irfft<T: Float>(
        &self,
        input: &TypedTensor<Complex<T>>,
        len: usize,
        axis: usize,
        norm: FftNorm,
    ) -> Result<TypedTensor<T>> {
        fft::irfft(self.executor().begin("irfft"), input, len, axis, norm)
    }

    /// The entries of `axis` that `indices` name, with their axes in its place. An index that is negative
    /// or past the end is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// let indices = IndexTensor::from_vec([2], vec![2, 0])?;
    /// assert_eq!(CpuBackend.index_select(&x, 0, &indices)?.data(), [2, 5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "Gather")]
    fn index_select<T: Element>(
        &self,
        input: &TypedTensor<T>,
        axis: usize,
        indices: &IndexTensor,
    ) -> Result<TypedTensor<T>> {
        indexing::index_select(self.executor().begin("index_select"), input, axis, indices)
    }

    /// A window of `slice_sizes` at each index vector, as StableHLO's `gather`. A window that leaves the
    /// operand is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// let points = IndexTensor::from_vec([2, 2], vec![1, 0, 0, 1])?;
    /// let dimensions = IndexDimensions::new().collapsed_axes([0, 1]).indexed_axes([0, 1]);
    /// assert_eq!(CpuBackend.gather(&x, &points, &dimensions, &[1, 1])?.data(), [3, 2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("GatherND", "GatherElements"))]
    fn gather<T: Element>(
        &self,
        operand: &TypedTensor<T>,
        indices: &IndexTensor,
        dimensions: &IndexDimensions,
        slice_sizes: &[usize],
    ) -> Result<TypedTensor<T>> {
        indexing::gather(self.executor().begin("gather"), operand, indices, dimensions, slice_sizes)
    }

    /// The operand with a window of `updates` taken in at each index vector, as StableHLO's `scatter`, in
    /// the updates' row-major order. A window that leaves the operand is an error.
    ///
    /// ```
    /// # use samebits::*;
    /// let counts = Tensor::zeros([3])?;
    /// let ones = Tensor::ones([4])?;
    /// let bins = IndexTensor::from_vec([4, 1], vec![2, 0, 2, 2])?;
    /// let dimensions = IndexDimensions::new().collapsed_axes([0]).indexed_axes([0]);
    /// let counts = CpuBackend.scatter(&counts, &bins, &ones, &dimensions, ScatterMode::Add)?;
    /// assert_eq!(counts.data(), [1.0, 0.0, 3.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("scatter_add", "scatter_reduce", "index_put", "ScatterND", "ScatterElements"))]
    fn scatter<T: Scalar>(
        &self,
        operand: &TypedTensor<T>,
        indices: &IndexTensor,
        updates: &TypedTensor<T>,
        dimensions: &IndexDimensions,
        mode: ScatterMode,
    ) -> Result<TypedTensor<T>> {
        indexing::scatter(
            self.executor().begin("scatter"),
            operand,
            indices,
            updates,
            dimensions,
            mode,
        )
    }

    /// A window of `sizes` from `starts`, which has an entry for each axis. As in StableHLO, a window that
    /// would leave the operand is moved back inside.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// let starts = IndexTensor::from_vec([1], vec![3])?;
    /// assert_eq!(CpuBackend.dynamic_slice(&x, &starts, &[2])?.data(), [2, 9]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dynamic_slice<T: Element>(
        &self,
        operand: &TypedTensor<T>,
        starts: &IndexTensor,
        sizes: &[usize],
    ) -> Result<TypedTensor<T>> {
        indexing::dynamic_slice(self.executor().begin("dynamic_slice"), operand, starts, sizes)
    }

    /// The operand with `update` in the window that [`dynamic_slice`](Self::dynamic_slice) would read.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = IndexTensor::from_vec([4], vec![5, 9, 2, 9])?;
    /// let zeros = IndexTensor::zeros([2])?;
    /// let starts = IndexTensor::ones([1])?;
    /// assert_eq!(CpuBackend.dynamic_update_slice(&x, &zeros, &starts)?.data(), [5, 0, 0, 9]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dynamic_update_slice<T: Element>(
        &self,
        operand: &TypedTensor<T>,
        update: &TypedTensor<T>,
        starts: &IndexTensor,
    ) -> Result<TypedTensor<T>> {
        indexing::dynamic_update_slice(
            self.executor().begin("dynamic_update_slice"),
            operand,
            update,
            starts,
        )
    }

    /// Brings `tensor` to this backend's device now rather than at its first use, and returns it. One that
    /// is too large for a GPU to bind stays where it is.
    ///
    /// ```
    /// # use samebits::*;
    /// let weights = CpuBackend.upload(&Tensor::ones([8, 8])?)?;
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "cuda")]
    fn upload<T: Element>(&self, tensor: &TypedTensor<T>) -> Result<TypedTensor<T>> {
        self.executor().0.upload(tensor.storage()).map(|()| tensor.clone())
    }

    /// A copy of `tensor` that is on the host alone, and so holds no device memory.
    ///
    /// ```
    /// # use samebits::*;
    /// assert_eq!(CpuBackend.download(&Tensor::ones([1])?)?.data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "cpu")]
    fn download<T: Element>(&self, tensor: &TypedTensor<T>) -> Result<TypedTensor<T>> {
        Ok(tensor.copy_on_host()?.with_history_of(tensor))
    }

    /// Waits until all queued work is done. Only a GPU queues any.
    ///
    /// ```
    /// # use samebits::*;
    /// CpuBackend.synchronize()?;
    /// # Ok::<(), KernelError>(())
    /// ```
    fn synchronize(&self) -> Result<()> {
        self.executor().0.synchronize()
    }

    /// Gives a tensor's buffers back for later results to use, unless a clone shares them. Dropping does as
    /// much for a result, but frees a vector that came from [`from_vec`](TypedTensor::from_vec).
    ///
    /// ```
    /// # use samebits::*;
    /// CpuBackend.recycle(Tensor::from_vec([1 << 16], vec![0.5; 1 << 16])?);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn recycle<T: Element>(&self, tensor: TypedTensor<T>) {
        tensor.recycle();
    }
}

impl<B: Backend + ?Sized> TensorOps for B {}
