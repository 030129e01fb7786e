//! Broadcasting, reversing, diagonals, triangles and padding.

use serde_json::json;

use super::{WIDTHS, around, of_type, shuffled};
use crate::table::{Case, Random};

/// An input of rank 2 to 4 for each width and each length around the vector widths.
fn inputs(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for len in around(&[2, 8, 16, 64]) {
        for kind in WIDTHS {
            let mut shape: Vec<_> = (0..random.size(1..=3)).map(|_| random.size(1..=5)).collect();
            shape.insert(random.size(0..=shape.len()), len);
            cases.push(Case::new("").with("input", of_type(random, kind, &shape)));
        }
    }
    cases
}

pub fn moves(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for case in inputs(random) {
        let (shape, named) = (case.input("input").shape(), |op| case.clone().for_op(op));
        let (rank, offset) = (shape.len(), random.size(0..=6) as isize - 3);
        cases.extend(["tril", "triu"].map(|op| named(op).set("offset", offset)));
        cases.push(named("reverse").set("axes", &shuffled(random, rank)[..random.size(1..=rank)]));
        for (op, rank) in [("extract_diagonal", rank), ("embed_diagonal", rank + 1)] {
            cases.push(named(op).set("axes", &shuffled(random, rank)[..2]).set("offset", offset));
        }
        let axes = &shuffled(random, rank + 1)[..rank];
        let mut stretched = vec![3; rank + 1];
        for (&axis, &len) in axes.iter().zip(shape).filter(|&(_, &len)| len > 1) {
            stretched[axis] = len;
        }
        cases.push(named("broadcast_in_dim").set("shape", stretched).set("axes", axes));
    }
    cases
}

pub fn pads(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for case in inputs(random) {
        for mode in ["constant", "reflect", "edge", "wrap"] {
            let axis = |&len: &usize| {
                // Cropping leaves an element to repeat.
                let mut end = || random.pick(&[0, 0, 1, 6, -((len as isize - 1) / 2)]);
                let (low, high) = (end(), end());
                json!([low, high, if mode == "constant" { random.pick(&[0, 0, 1, 2]) } else { 0 }])
            };
            let padding: Vec<_> = case.input("input").shape().iter().map(axis).collect();
            let pad = case.clone().for_op("pad").set("padding", padding);
            cases.push(pad.set("mode", mode).set("value", 7.0));
        }
    }
    cases
}
