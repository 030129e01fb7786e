//! Comparing tensors within a tolerance, through the `approx` crate's traits.

use approx::{AbsDiffEq, RelativeEq, UlpsEq};

use crate::tensor::{Element, TypedTensor};

/// The values of both tensors, if they have values and one shape.
fn comparable<T: Element>([lhs, rhs]: [&TypedTensor<T>; 2]) -> Option<[&[T]; 2]> {
    if lhs.shape() != rhs.shape() {
        return None;
    }
    Some([lhs.try_data().ok()?, rhs.try_data().ok()?])
}

/// With the `approx` feature. The shapes must be equal and every pair of elements close. A NaN is close
/// to nothing, and neither is a tensor that holds an error.
///
/// ```
/// use samebits::Tensor;
///
/// approx::assert_abs_diff_eq!(Tensor::scalar(1.0), Tensor::scalar(1.001), epsilon = 0.01);
/// approx::assert_abs_diff_ne!(Tensor::scalar(1.0), Tensor::ones([1])?, epsilon = 0.01);
/// # Ok::<(), samebits::KernelError>(())
/// ```
impl<T: Element + AbsDiffEq<Epsilon: Clone>> AbsDiffEq for TypedTensor<T> {
    type Epsilon = T::Epsilon;

    fn default_epsilon() -> T::Epsilon {
        T::default_epsilon()
    }

    fn abs_diff_eq(&self, other: &Self, epsilon: T::Epsilon) -> bool {
        comparable([self, other]).is_some_and(|[lhs, rhs]| lhs.abs_diff_eq(rhs, epsilon))
    }
}

/// With the `approx` feature. Shapes, NaNs and errors count as for [`AbsDiffEq`].
impl<T: Element + RelativeEq<Epsilon: Clone>> RelativeEq for TypedTensor<T> {
    fn default_max_relative() -> T::Epsilon {
        T::default_max_relative()
    }

    fn relative_eq(&self, other: &Self, epsilon: T::Epsilon, max_relative: T::Epsilon) -> bool {
        comparable([self, other])
            .is_some_and(|[lhs, rhs]| lhs.relative_eq(rhs, epsilon, max_relative))
    }
}

/// With the `approx` feature. Shapes, NaNs and errors count as for [`AbsDiffEq`].
impl<T: Element + UlpsEq<Epsilon: Clone>> UlpsEq for TypedTensor<T> {
    fn default_max_ulps() -> u32 {
        T::default_max_ulps()
    }

    fn ulps_eq(&self, other: &Self, epsilon: T::Epsilon, max_ulps: u32) -> bool {
        comparable([self, other]).is_some_and(|[lhs, rhs]| lhs.ulps_eq(rhs, epsilon, max_ulps))
    }
}
