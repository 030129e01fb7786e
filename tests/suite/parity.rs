//! Every backend gives the bits of the scalar reference.

use std::collections::BTreeSet;

use crate::compare::{Verdict, check_each, same_bits_in_bulk};
use crate::reference::{ReferenceBackend, fma};
use crate::table::{self, Case};
use crate::{golden, sweeps};

pub fn check(case: &Case) -> Verdict {
    let expected =
        table::run(&ReferenceBackend, case).map_err(|error| format!("reference: {error}"))?;
    same_bits_in_bulk(case, &expected)
}

#[test]
fn golden_cases_match_the_reference() {
    check_each(golden::cases(), check);
}

#[test]
fn sizes_around_every_edge_match_the_reference() {
    check_each(sweeps::ordinary(), check);
}

#[test]
fn nans_infinities_and_signed_zeros_match_the_reference() {
    check_each(sweeps::special(), check);
}

#[test]
fn subnormals_match_the_reference() {
    check_each(sweeps::subnormal(), check);
}

#[test]
fn the_sweeps_and_the_golden_files_have_the_same_operations() {
    let swept: BTreeSet<_> = sweeps::ordinary().into_iter().map(|case| case.op).collect();
    let golden: BTreeSet<_> = golden::cases().map(|case| case.op).collect();
    let in_only_one: Vec<_> = swept.symmetric_difference(&golden).collect();
    assert!(in_only_one.is_empty(), "{in_only_one:?}");
}

#[test]
fn the_reference_fma_rounds_once() {
    let [a, b, c] = [0x9700_0800, 0x1cff_f001, 0x0001_0002].map(f32::from_bits);
    assert_eq!(fma(a, b, c).to_bits(), 0x0001_0001);
}
