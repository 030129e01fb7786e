//! Comparing outputs, and reporting every case that fails.

use std::fmt::Debug;
use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};

use samebits::{CpuBackend, Tensor};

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
    let found = found[first];
    let expected = expected[first];
    let more = wrong.count();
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
