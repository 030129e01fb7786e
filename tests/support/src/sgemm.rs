//! The `matrixmultiply` crate: an oracle for our bits, and a baseline for our speed.
#![allow(unsafe_code)]

use samebits::Tensor;

/// Overwrites `product` with `lhs × rhs`.
pub fn sgemm(lhs: &Tensor, rhs: &Tensor, product: &mut [f32]) {
    let (&[m, k], &[rhs_rows, n]) = (lhs.shape(), rhs.shape()) else {
        panic!("both operands are matrices");
    };
    assert!(k == rhs_rows && product.len() == m * n);
    let (a, b, c) = (lhs.data().as_ptr(), rhs.data().as_ptr(), product.as_mut_ptr());
    let (a_row, b_row) = (k as isize, n as isize);
    // SAFETY: the three buffers are dense and row-major with the extents checked above, and
    // `product` is borrowed mutably, so it overlaps neither operand.
    unsafe { matrixmultiply::sgemm(m, k, n, 1.0, a, a_row, 1, b, b_row, 1, 0.0, c, b_row, 1) }
}
