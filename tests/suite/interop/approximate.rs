//! Tensors under the `approx` crate's traits.

use approx::{abs_diff_eq, relative_eq, ulps_eq};
use samebits::{Complex, Tensor, TypedTensor};

use super::failed_tensor;
use crate::compare::{ones, tensor};

#[test]
fn every_element_must_be_within_the_tolerance() {
    let exact = tensor(&[2], &[1.0, 1024.0]);
    let off = tensor(&[2], &[1.0, 1025.0]);
    assert!(abs_diff_eq!(exact, off, epsilon = 1.0) && !abs_diff_eq!(exact, off, epsilon = 0.9));
    assert!(relative_eq!(exact, off, max_relative = 1e-3));
    assert!(!relative_eq!(exact, off, max_relative = 9e-4));
    // Above 1,024, floats are 2⁻¹³ apart.
    assert!(ulps_eq!(exact, off, max_ulps = 8192) && !ulps_eq!(exact, off, max_ulps = 8191));
}

#[test]
fn the_default_tolerances_are_those_of_the_element_type() {
    let single = [1.0, 1.0 + f32::EPSILON].map(Tensor::scalar);
    let double = single.each_ref().map(|x| TypedTensor::scalar(f64::from(x.data()[0])));
    assert!(abs_diff_eq!(single[0], single[1]) && !abs_diff_eq!(double[0], double[1]));
    assert!(relative_eq!(single[0], single[1]) && !relative_eq!(double[0], double[1]));
    assert!(ulps_eq!(single[0], single[1]) && !ulps_eq!(double[0], double[1]));
}

#[test]
fn both_parts_of_a_complex_number_count() {
    let [exact, off] = [2.0, 2.5].map(|im| TypedTensor::scalar(Complex::new(1.0_f64, im)));
    assert!(abs_diff_eq!(exact, off, epsilon = 0.5) && !abs_diff_eq!(exact, off, epsilon = 0.4));
    assert!(relative_eq!(exact, off, max_relative = 0.3) && !relative_eq!(exact, off));
    assert!(ulps_eq!(exact, exact) && !ulps_eq!(exact, off));
}

#[test]
fn other_shapes_nans_and_errors_match_nothing() {
    let (failed, _) = failed_tensor();
    for [lhs, rhs] in [
        [ones(&[2, 3]), ones(&[3, 2])],
        [ones(&[0, 2]), ones(&[0])],
        [Tensor::scalar(f32::NAN), Tensor::scalar(f32::NAN)],
        [failed.clone(), failed.clone()],
        [ones(&[]), failed],
    ] {
        assert!(!abs_diff_eq!(lhs, rhs, epsilon = 1e9), "{lhs:?} {rhs:?}");
        assert!(!relative_eq!(lhs, rhs, epsilon = 1e9), "{lhs:?} {rhs:?}");
        assert!(!ulps_eq!(lhs, rhs, epsilon = 1e9), "{lhs:?} {rhs:?}");
    }
}
