//! The whole case table in emulated mode, an operation at a time. A software adapter then compiles
//! each shader once, while it is still in the driver's small cache.

use samebits::{CpuBackend, GpuBackend, GpuMode, GpuOptions};

use super::backends;
use crate::compare::{check_each, same_bits};
use crate::errors::mutations::with_one_size_made_zero;
use crate::table::{self, Case, Value};
use crate::{golden, sweeps};

/// A device compiles on one thread, so the table is shared among several.
fn gives_the_cpu_s_bits(is_mine: impl Fn(&Case) -> bool) {
    if backends().is_empty() {
        return;
    }
    let gpu = GpuBackend::with_options(&GpuOptions::new().mode(GpuMode::Emulated)).unwrap();
    let made =
        [sweeps::ordinary(), sweeps::special(), sweeps::subnormal(), with_one_size_made_zero()];
    let mut cases: Vec<_> = golden::cases().chain(made.concat()).filter(is_mine).collect();
    cases.sort_by(|a, b| a.op.cmp(&b.op));
    check_each(cases, |case| match (table::run(&gpu, case), table::run(&CpuBackend, case)) {
        (found, Ok(expected)) => same_bits(found, &expected),
        (Err(found), Err(expected)) if found == expected => Ok(()),
        (found, Err(expected)) => Err(format!("{:?}, not: {expected}", found.err())),
    });
    assert_eq!(gpu.cpu_fallbacks(), 0, "work went to the CPU");
}

fn is_wide(case: &Case) -> bool {
    let is_wide = |value: &Value| {
        matches!(value, Value::F64(_) | Value::I64(_) | Value::C64(_) | Value::C128(_))
    };
    case.inputs.values().any(is_wide)
}

fn contracts(case: &Case) -> bool {
    ["conv", "matmul", "linear", "attention"].iter().any(|word| case.op.contains(word))
}

#[test]
fn contractions_give_the_cpu_s_bits() {
    gives_the_cpu_s_bits(|case| contracts(case) && !is_wide(case));
}

#[test]
fn all_other_operations_give_the_cpu_s_bits() {
    gives_the_cpu_s_bits(|case| !contracts(case) && !is_wide(case));
}

#[test]
fn wide_elements_give_the_cpu_s_bits() {
    gives_the_cpu_s_bits(is_wide);
}
