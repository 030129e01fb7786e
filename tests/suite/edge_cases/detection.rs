//! Boxes that are empty, far away, or exactly at a threshold.

use samebits::{IndexTensor, Tensor};

use super::{INF, NAN, filled, gives, on, vector};
use crate::compare::{Verdict, check_each, ones, same_bits_everywhere, tensor};
use crate::table::Case;
use crate::{golden, parity, sweeps};

fn indices(values: &[i32]) -> IndexTensor {
    IndexTensor::from_vec([values.len()], values.to_vec()).unwrap()
}

fn corners(boxes: &[[f32; 4]]) -> Tensor {
    tensor(&[boxes.len(), 4], boxes.as_flattened())
}

#[test]
fn a_box_far_outside_reads_nothing() {
    for far in [100.0, -100.0, 4_294_967_296.0, 1e30, -1e30] {
        let case = on("roi_align", ones(&[1, 3, 3, 2])).with("boxes", corners(&[[far; 4]]));
        let case =
            case.with("images", indices(&[0])).set("size", 2).set("input_shape", [1, 3, 3, 2]);
        gives(case.clone(), [filled(&[1, 2, 2, 2], 0.0)]);
        let backward = case.for_op("roi_align_backward").with("upstream", ones(&[1, 2, 2, 2]));
        gives(backward, [filled(&[1, 3, 3, 2], 0.0)]);
    }
}

#[test]
fn corners_that_are_not_finite_give_the_same_bits_everywhere() {
    let names = ["roi_align/scaled", "roi_align_backward/scaled", "non_max_suppression/defaults"];
    for wild in [NAN, INF, -INF, 3e38] {
        check_each(names.map(golden::case), |case| {
            let mut boxes = case.tensor("boxes").clone();
            boxes.data_mut().iter_mut().step_by(5).for_each(|corner| *corner = wild);
            parity::check(&case.clone().with("boxes", boxes))
        });
    }
}

fn keeps(case: &Case, expected: &[i32]) -> Verdict {
    same_bits_everywhere(case, &[indices(expected).into()])
}

#[test]
fn suppression_at_the_edges_of_its_rules() {
    let suppress = |boxes: &[[f32; 4]], scores: &[f32], threshold: f32| {
        let case = Case::new("non_max_suppression").with("boxes", corners(boxes));
        case.with("scores", vector(scores)).set("iou_threshold", threshold)
    };
    let strip = |from, to| [from, 0.0, to, 1.0];
    let halves = [strip(0.0, 2.0), strip(0.0, 1.0)];
    let chain = [strip(0.0, 2.0), strip(1.0, 3.0), strip(2.0, 4.0)];
    let apart = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|at| strip(at, at + 1.0));
    let odd_scores = [-0.0, INF, 0.0, -NAN, -INF, NAN];
    let cases: [(Case, &[i32]); 9] = [
        (suppress(&[], &[], 0.5), &[]),
        // An overlap must pass the threshold, and so must a score.
        (suppress(&halves, &[1.0, 2.0], 0.5), &[1, 0]),
        (suppress(&halves, &[1.0, 2.0], 0.49), &[1]),
        (suppress(&halves, &[1.0, 2.0], 0.5).set("score_threshold", 1.0), &[1]),
        (suppress(&halves, &[1.0, 2.0], 0.5).set("max_boxes", 0), &[]),
        // A box that is suppressed suppresses no other.
        (suppress(&chain, &[3.0, 2.0, 1.0], 0.25), &[0, 2]),
        // Boxes without area overlap nothing, and neither do boxes that only touch.
        (suppress(&[[1.0; 4]; 2], &[1.0, 1.0], 0.0), &[0, 1]),
        (suppress(&apart, &[1.0; 6], 0.0), &[0, 1, 2, 3, 4, 5]),
        // The sign of a NaN or a zero does not affect the order.
        (suppress(&apart, &odd_scores, 0.5), &[3, 5, 1, 0, 2, 4]),
    ];
    check_each(cases, |(case, expected)| keeps(case, expected));
}

/// The definition, in exact arithmetic on the sweeps' whole-number corners.
fn greedy(case: &Case) -> Vec<i32> {
    let (corners, scores) = (case.input("boxes").numbers(), case.input("scores").numbers());
    let shared = |a: usize, b: usize| -> f64 {
        let (a, b) = (&corners[4 * a..], &corners[4 * b..]);
        (0..2).map(|axis| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0)).product()
    };
    let threshold: f64 = case.option("iou_threshold");
    let least = case.optional("score_threshold").unwrap_or(f64::NEG_INFINITY);
    let mut order: Vec<_> = (0..scores.len()).filter(|&index| scores[index] > least).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut kept = Vec::new();
    for a in order {
        let union = |b| shared(a, a) + shared(b, b) - shared(a, b);
        if kept.iter().all(|&b| shared(a, b) <= threshold * union(b)) {
            kept.push(a);
        }
    }
    kept.truncate(case.optional("max_boxes").unwrap_or(usize::MAX));
    kept.into_iter().map(|index| index as i32).collect()
}

#[test]
fn suppression_follows_its_definition_for_thousands_of_boxes() {
    let cases = sweeps::ordinary().into_iter().filter(|case| case.op == "non_max_suppression");
    check_each(cases, |case| keeps(case, &greedy(case)));
}
