//! Folds over any axes, the places of extremes, and running sums.

use super::{NUMBERS, around, factors, of_type, shuffled};
use crate::table::{Case, Random, Value};

/// A shape with a long axis first, in the middle or last, and where that is.
fn with_axis(random: &mut Random, len: usize) -> (Vec<usize>, usize) {
    let others: &[usize] = if len > 2000 { &[1, 2, 3] } else { &[1, 3, 5, 17] };
    let mut shape: Vec<_> = (0..random.size(0..=2)).map(|_| random.pick(others)).collect();
    let axis = random.size(0..=shape.len());
    shape.insert(axis, len);
    (shape, axis)
}

/// Around the lanes, a chunk, and the longest row that is folded in one pass.
fn lengths() -> Vec<usize> {
    around(&[2, 32, 1024, 8192])
}

pub fn folds(random: &mut Random) -> Vec<Case> {
    let mut settings = Vec::new();
    for len in lengths() {
        let (shape, axis) = with_axis(random, len);
        settings.extend([(shape, vec![axis]), (vec![2, len], vec![1])]);
    }
    for chosen in 0..16 {
        let mut axes = shuffled(random, 4);
        axes.retain(|axis| chosen >> axis & 1 == 1);
        settings.push((vec![3, 5, 7, 11], axes));
    }
    let mut cases = Vec::new();
    for (shape, axes) in settings {
        for op in ["reduce_sum", "reduce_mean", "reduce_prod", "reduce_max", "reduce_min"] {
            let kind = if op == "reduce_mean" { "f32" } else { random.pick(&NUMBERS) };
            let draw = if op == "reduce_prod" { factors } else { of_type };
            cases.push(Case::new(op).with("input", draw(random, kind, &shape)).set("axes", &*axes));
        }
    }
    cases
}

/// Half the time with many ties.
fn ranked(random: &mut Random, shape: &[usize]) -> Value {
    match random.size(0..=3) {
        0 => random.whole_numbers(shape, 9).into(),
        1 => random.indices(shape, 9).into(),
        other => of_type(random, NUMBERS[other - 2], shape),
    }
}

pub fn extremes(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for len in [lengths(), around(&[64])].concat() {
        for op in ["argmax", "argmin"] {
            let (shape, axis) = with_axis(random, len);
            cases.push(Case::new(op).with("input", ranked(random, &shape)).set("axis", axis));
        }
        // The CPU thins its candidates out whenever it has 64, or twice as many as are wanted.
        for k in [1, random.size(31..=33).min(len), len / 2, len] {
            let (shape, axis) = with_axis(random, len);
            let case = Case::new("top_k").with("input", ranked(random, &shape)).set("axis", axis);
            cases.push(case.set("k", k).set("extreme", random.pick(&["largest", "smallest"])));
        }
    }
    cases
}

pub fn running_sums(random: &mut Random) -> Vec<Case> {
    let mut settings = Vec::new();
    // The CPU takes four chunks side by side, or up to 1,024 columns.
    for len in around(&[2, 1024, 2048, 5120]) {
        settings.extend([with_axis(random, len), (vec![random.size(3..=9), len], 1)]);
    }
    settings.extend(around(&[1024]).into_iter().map(|columns| (vec![2, 3, columns], 1)));
    let mut cases = Vec::new();
    for (shape, axis) in settings {
        for kind in NUMBERS {
            let case =
                Case::new("cumsum").with("input", of_type(random, kind, &shape)).set("axis", axis);
            cases.push(case.set("exclusive", random.coin()).set("reverse", random.coin()));
        }
    }
    cases
}
