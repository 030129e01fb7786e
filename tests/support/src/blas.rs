//! The `matrixmultiply` crate: an oracle for our bits, and a baseline for our speed.
#![allow(unsafe_code)]

use matrixmultiply::CGemmOption::Standard;
use samebits::{Complex, Element, TypedTensor};

/// An element type that `matrixmultiply` has a GEMM for.
pub trait Blas: Element {
    /// Overwrites `product` with `lhs × rhs`.
    fn gemm(lhs: &TypedTensor<Self>, rhs: &TypedTensor<Self>, product: &mut [Self]);
}

macro_rules! blas {
    ($($type:ty: $function:ident($($option:expr),*) with $one:expr, $zero:expr;)*) => {$(
        impl Blas for $type {
            fn gemm(lhs: &TypedTensor<Self>, rhs: &TypedTensor<Self>, product: &mut [Self]) {
                let (&[m, k], &[rhs_rows, n]) = (lhs.shape(), rhs.shape()) else {
                    panic!("both operands are matrices");
                };
                assert!(k == rhs_rows && product.len() == m * n);
                let a = lhs.data().as_ptr().cast();
                let b = rhs.data().as_ptr().cast();
                let c = product.as_mut_ptr().cast();
                let [a_row, b_row] = [k as isize, n as isize];
                // SAFETY: the three buffers are dense and row-major with the extents checked above, and
                // `product` is borrowed mutably, so it overlaps neither operand. A `Complex` has the
                // layout of an array of its two parts.
                unsafe {
                    matrixmultiply::$function(
                        $($option,)* m, k, n, $one, a, a_row, 1, b, b_row, 1, $zero, c, b_row, 1,
                    );
                }
            }
        }
    )*};
}

blas! {
    f32: sgemm() with 1.0, 0.0;
    f64: dgemm() with 1.0, 0.0;
    Complex<f32>: cgemm(Standard, Standard) with [1.0, 0.0], [0.0; 2];
    Complex<f64>: zgemm(Standard, Standard) with [1.0, 0.0], [0.0; 2];
}
