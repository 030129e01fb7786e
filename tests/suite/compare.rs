//! Comparing outputs, and reporting every case that fails.

use std::fmt::Debug;
use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};

use samebits::{CpuBackend, Tensor};

use crate::backends;
use crate::table::{self, Case, Outcome, Value};

/// Nothing, or what is wrong.
pub type Verdict = Result<(), String>;

/// An element may be off by `relative × |expected| + of_largest × max |expected|`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub relative: f64,
    pub of_largest: f64,
}

/// Compares as numbers. NaN matches only NaN and an infinity only itself, at any tolerance.
pub fn close(found: Outcome, expected: &[Value], tolerance: Tolerance) -> Verdict {
    each_output(found, expected, |found, expected| {
        let finite = expected.iter().filter(|x| x.is_finite());
        let floor = tolerance.of_largest * finite.fold(0.0, |largest, x| x.abs().max(largest));
        each_element(found, expected, |found, expected| match expected.is_finite() {
            true => (found - expected).abs() <= tolerance.relative * expected.abs() + floor,
            false => identical(found, expected),
        })
    })
}

/// Compares bits, counting all NaNs as one value.
pub fn same_bits(found: Outcome, expected: &[Value]) -> Verdict {
    each_output(found, expected, |found, expected| each_element(found, expected, identical))
}

/// Every backend gives these bits.
pub fn same_bits_everywhere(case: &Case, expected: &[Value]) -> Verdict {
    backends::check_all(case, |found| same_bits(found, expected))
}

/// The same for tests that go through the whole table: see [`backends::bulk`].
pub fn same_bits_in_bulk(case: &Case, expected: &[Value]) -> Verdict {
    backends::check_bulk(case, |found| same_bits(found, expected))
}

/// The outputs of a case that is meant to be valid.
pub fn on_cpu(case: &Case) -> Vec<Value> {
    table::run(&CpuBackend, case).unwrap_or_else(|error| panic!("{case:?}: {error}"))
}

fn identical(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn each_output(
    found: Outcome,
    expected: &[Value],
    check: impl Fn(&[f64], &[f64]) -> Verdict,
) -> Verdict {
    let found = found.map_err(|error| error.to_string())?;
    let kinds = |values: &[Value]| -> Vec<_> {
        values.iter().map(|value| (discriminant(value), value.shape().to_vec())).collect()
    };
    if kinds(&found) != kinds(expected) {
        return Err(format!("types and shapes are {:?}, not {:?}", kinds(&found), kinds(expected)));
    }
    let differing =
        found.iter().zip(expected).enumerate().filter(|(_, (a, b))| a.bytes() != b.bytes());
    for (index, (found, expected)) in differing {
        check(&found.numbers(), &expected.numbers())
            .map_err(|why| format!("output {index} of shape {:?}: {why}", found.shape()))?;
    }
    Ok(())
}

fn each_element(found: &[f64], expected: &[f64], matches: impl Fn(f64, f64) -> bool) -> Verdict {
    let mut wrong = (0..expected.len()).filter(|&i| !matches(found[i], expected[i]));
    let Some(first) = wrong.next() else { return Ok(()) };
    let (found, expected, more) = (found[first] as f32, expected[first] as f32, wrong.count());
    Err(format!("element {first} is {found:e}, not {expected:e}; {more} more differ"))
}

/// Checks all the cases, and then fails with a list of those that were refused or panicked.
#[track_caller]
pub fn check_each<T: Debug>(
    cases: impl IntoIterator<Item = T>,
    mut check: impl FnMut(&T) -> Verdict,
) {
    const SHOWN: usize = 25;
    let (mut count, mut failures) = (0, Vec::new());
    for case in cases {
        count += 1;
        let verdict = catch_unwind(AssertUnwindSafe(|| check(&case)));
        if let Err(why) = verdict.unwrap_or_else(|_| Err("panicked".into())) {
            failures.push(format!("{case:?}\n    {why}"));
        }
    }
    assert!(count > 0, "there was nothing to check");
    let shown = failures[..failures.len().min(SHOWN)].join("\n");
    assert!(failures.is_empty(), "{} of {count} cases failed:\n{shown}", failures.len());
}

/// A tensor written out in a test.
pub fn tensor(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec()).unwrap()
}

pub fn ones(shape: &[usize]) -> Tensor {
    Tensor::ones(shape).unwrap()
}

#[cfg(test)]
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
