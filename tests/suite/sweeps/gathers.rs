//! Gathers, scatters and dynamic slices.

use samebits::IndexTensor;

use super::{NUMBERS, WIDTHS, around, factors, of_type};
use crate::table::{Case, Random, SCATTER_MODES};

/// Whole rows, around the vector widths. Then more updates to a row than a GPU takes in one pass.
pub fn rows(random: &mut Random) -> Vec<Case> {
    let widths = around(&[2, 8, 16, 64]).into_iter();
    let mut sizes: Vec<_> =
        widths.map(|width| [random.size(1..=40), random.size(1..=9), width]).collect();
    sizes.extend([[16_385, 1, 2], [70, 3000, 3], [0, 4, 3]]);
    let mut cases = Vec::new();
    for [count, rows, width] in sizes {
        let indexed = Case::new("").with("indices", random.indices(&[count, 1], rows));
        let case = indexed
            .clone()
            .set("window_axes", [1])
            .set("collapsed_axes", [0])
            .set("indexed_axes", [0]);
        for kind in WIDTHS {
            let gather = case.clone().for_op("gather").set("slice_sizes", [1, width]);
            cases.push(gather.with("operand", of_type(random, kind, &[rows, width])));
            let select = indexed.clone().for_op("index_select").set("axis", 1);
            cases.push(select.with("input", of_type(random, kind, &[2, rows, width])));
        }
        for &(mode, _) in SCATTER_MODES {
            let (kind, scatter) =
                (random.pick(&NUMBERS), case.clone().for_op("scatter").set("mode", mode));
            let scatter = scatter.with("operand", factors(random, kind, &[rows, width]));
            cases.push(scatter.with("updates", factors(random, kind, &[count, width])));
        }
    }
    cases
}

/// Windows that overlap, and that may take the last axis whole.
pub fn windows(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for last in around(&[2, 16, 32]) {
        let sizes =
            [random.size(1..=3), random.size(1..=3), random.pick(&[last, last.div_ceil(2)])];
        let shape = [sizes[0] + 3, sizes[1] + 3, last];
        let case = Case::new("").with("indices", random.indices(&[7, 2], 4));
        let case = case.set("window_axes", [1, 2, 3]).set("indexed_axes", [1, 0]);
        let case = case.with("operand", random.tensor(&shape));
        cases.push(case.clone().for_op("gather").set("slice_sizes", sizes));
        let updates = random.tensor(&[&[7][..], &sizes].concat());
        cases.push(case.for_op("scatter").with("updates", updates).set("mode", "add"));
        for kind in WIDTHS {
            let starts = (0..3).map(|_| random.size(0..=7) as i32 - 2).collect();
            let case = Case::new("dynamic_slice")
                .with("starts", IndexTensor::from_vec([3], starts).unwrap());
            let case = case.with("operand", of_type(random, kind, &shape));
            cases.push(case.clone().set("sizes", sizes));
            cases.push(
                case.for_op("dynamic_update_slice").with("update", of_type(random, kind, &sizes)),
            );
        }
    }
    cases
}
