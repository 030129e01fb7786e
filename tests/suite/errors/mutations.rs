//! Every golden case with one argument bent out of shape. Some of these are still valid, so the
//! demand is a well-formed error or the reference's bits, and never a panic.

use samebits::{CpuBackend, KernelError};
use serde_json::Value as Json;

use crate::backends;
use crate::compare::{Verdict, check_each};
use crate::table::{self, Case};
use crate::{golden, parity};

/// Wrapping arithmetic turns these into small numbers. None leads to a size that could be allocated.
const EXTREME: [usize; 5] =
    [0, usize::MAX, usize::MAX / 2, usize::MAX / 2 + 1, usize::MAX / 16 + 1];

fn refused_or_right(case: &Case) -> Verdict {
    let Err(error) = table::run(&CpuBackend, case) else { return parity::check(case) };
    // Pictures and codes are checked before they reach the operation.
    let builders = ["Pixels::", "Frame::", "QuantParams::", "pack_codes"];
    let is_named = |name: &str| {
        name == case.op
            || case.options.get("function").is_some_and(|function| function == name)
            || (name == "fft" && case.options.contains_key("then"))
            || builders.iter().any(|&start| name.starts_with(start))
    };
    let well_formed = match &error {
        KernelError::InvalidArgument { operation, argument, expected, found } => {
            is_named(operation) && !argument.is_empty() && !found.is_empty() && expected != found
        }
        KernelError::TooLarge { operation, .. } => is_named(operation),
        other => matches!(other, KernelError::OutOfMemory { .. }),
    };
    if !well_formed {
        return Err(format!("a misleading error: {error}"));
    }
    backends::check_bulk(case, |found| {
        found.err().map(drop).ok_or(format!("accepted, despite: {error}"))
    })
}

fn other_shapes(shape: &[usize]) -> Vec<Vec<usize>> {
    let mut shapes = vec![vec![], [shape, &[1]].concat(), [&[1], shape].concat()];
    for axis in 0..shape.len() {
        let (before, after) = (&shape[..axis], &shape[axis + 1..]);
        shapes.extend(
            [&[][..], &[0], &[1], &[shape[axis] + 1]].map(|size| [before, size, after].concat()),
        );
    }
    shapes
}

/// The option with each of its whole numbers replaced in turn.
fn other_options(option: &Json) -> Vec<Json> {
    match option {
        Json::Number(number) if number.is_u64() => EXTREME.map(Json::from).into(),
        Json::Array(items) => {
            let replaced = |index, item| {
                let mut copy = option.clone();
                copy[index] = item;
                copy
            };
            let each = items.iter().enumerate();
            each.flat_map(|(index, item)| {
                other_options(item).into_iter().map(move |item| replaced(index, item))
            })
            .collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn inputs_of_other_shapes() {
    let mut mutants = Vec::new();
    for case in golden::cases() {
        for (name, input) in &case.inputs {
            let len: usize = input.shape().iter().product();
            for shape in other_shapes(input.shape()).iter().filter(|_| len > 0) {
                mutants.push(case.clone().with(name, input.rearranged(shape, |index| index % len)));
            }
        }
    }
    check_each(mutants, refused_or_right);
}

/// Operands can agree on an empty axis only if they all get it at once.
pub fn with_one_size_made_zero() -> Vec<Case> {
    let mut mutants = Vec::new();
    for case in golden::cases() {
        let sizes = case.inputs.values().flat_map(|input| input.shape());
        for emptied in sizes.collect::<std::collections::BTreeSet<_>>() {
            let mut mutant = case.clone();
            for input in mutant.inputs.values_mut() {
                let shape: Vec<_> = input
                    .shape()
                    .iter()
                    .map(|size| if size == emptied { 0 } else { *size })
                    .collect();
                *input = input.rearranged(&shape, |index| index);
            }
            mutants.push(mutant);
        }
    }
    mutants
}

#[test]
fn one_size_made_zero_in_every_input() {
    check_each(with_one_size_made_zero(), refused_or_right);
}

#[test]
fn extreme_options() {
    let mut mutants = Vec::new();
    for case in golden::cases() {
        for (name, option) in &case.options {
            mutants.extend(
                other_options(option).into_iter().map(|other| case.clone().set(name, other)),
            );
        }
    }
    check_each(mutants, refused_or_right);
}

/// A huge stride brings the output of a hugely padded or dilated window back to a small size.
#[test]
fn extreme_windows() {
    let mut mutants = Vec::new();
    let names =
        ["conv/defaults", "conv/depthwise", "conv/pointwise", "max_pool/padded", "avg_pool/padded"];
    let sizes = [1, 1 << 28, usize::MAX / 2 + 1, usize::MAX];
    for case in names.map(golden::case) {
        for padding in sizes.map(Json::from).into_iter().chain(["same_upper".into()]) {
            // The pair that is left out is valid, and its output takes gigabytes.
            for stride in sizes.into_iter().filter(|&stride| stride > 1 || padding != 1 << 28) {
                for dilation in sizes {
                    let window = case.clone().set("stride", stride).set("dilation", dilation);
                    let window = window.set("padding", padding.clone());
                    mutants.extend([window.clone().set("ceil_mode", true), window]);
                }
            }
        }
    }
    check_each(mutants, refused_or_right);
}
