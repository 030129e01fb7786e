//! Comparing outputs across the backends under test, and tests of the comparisons themselves.

use samebits::Tensor;
pub use samebits_testing::compare::*;

use crate::backends;
use crate::table::{Case, Value};

/// Every backend gives these bits.
pub fn same_bits_everywhere(case: &Case, expected: &[Value]) -> Verdict {
    backends::check_all(case, |found| same_bits(found, expected))
}

/// The same for tests that go through the whole table: see [`backends::bulk`].
pub fn same_bits_in_bulk(case: &Case, expected: &[Value]) -> Verdict {
    backends::check_bulk(case, |found| same_bits(found, expected))
}

fn one(value: f32) -> Vec<Value> {
    vec![Tensor::scalar(value).into()]
}

#[test]
fn no_tolerance_lets_nan_or_infinity_pass_for_a_number() {
    let loose = Tolerance { relative: 1e9, of_largest: 1e9 };
    let values = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1.0];
    for (i, found) in values.into_iter().enumerate() {
        for (j, expected) in values.into_iter().enumerate() {
            assert_eq!(close(Ok(one(found)), &one(expected), loose).is_ok(), i == j);
            assert_eq!(same_bits(Ok(one(found)), &one(expected)).is_ok(), i == j);
        }
    }
}

#[test]
fn a_tolerance_allows_what_it_says_and_no_more() {
    let expected = [tensor(&[3], &[1.0, -100.0, f32::INFINITY]).into()];
    let passes = |first, relative, of_largest| {
        let found = vec![tensor(&[3], &[first, -100.0, f32::INFINITY]).into()];
        close(Ok(found), &expected, Tolerance { relative, of_largest }).is_ok()
    };
    assert!(passes(1.09, 0.1, 0.0) && !passes(1.11, 0.1, 0.0));
    assert!(passes(0.1, 0.0, 0.01) && !passes(-0.1, 0.0, 0.01));
    assert!(!passes(1.0f32.next_up(), 0.0, 0.0));
}

#[test]
fn comparing_bits_sees_zeros_shapes_and_missing_outputs_but_not_nan_payloads() {
    assert!(same_bits(Ok(one(0.0)), &one(-0.0)).is_err());
    assert!(same_bits(Ok(vec![ones(&[1]).into()]), &one(1.0)).is_err());
    assert!(same_bits(Ok(Vec::new()), &one(1.0)).is_err());
    assert!(same_bits(Ok(one(-f32::NAN)), &one(f32::NAN)).is_ok());
}

#[test]
#[should_panic = "2 of 3 cases failed"]
fn refusals_and_panics_both_fail_a_list_of_cases() {
    check_each(0..3, |case| match case {
        0 => Err("refused".into()),
        1 => panic!("on purpose"),
        _ => Ok(()),
    });
}
