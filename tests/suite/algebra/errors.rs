//! What the tensor algebra refuses, and how it says so.

use samebits::IndexTensor;
use serde_json::json;

use crate::errors::{refused, set, shaped};
use crate::golden;
use crate::indexing::indices;

#[test]
fn an_index_out_of_range() {
    // The windows are 3 long on an axis of 6, so 4 is the first start that leaves the operand.
    for (name, shape) in [
        ("index_select/f32", &[2, 6][..]),
        ("gather/rows_f32", &[9]),
        ("gather/windows_f32", &[2, 7]),
        ("scatter/rows_add_f32", &[9]),
        ("scatter/windows_replace_f32", &[2, 7]),
    ] {
        for index in [-1, 4, i32::MIN, i32::MAX] {
            let mut bad = IndexTensor::zeros(shape).unwrap();
            bad.data_mut()[5] = index;
            let found = format!("{index} at position 5");
            refused([(golden::case(name).with("indices", bad), ["indices", "0..4", &found])]);
        }
    }
}

#[test]
fn an_integer_divisor_of_zero() {
    refused(["int_div/i32", "remainder/i32"].map(|name| {
        let case = golden::case(name).with("rhs", indices(&[3], &[2, 0, 1]));
        (case, ["rhs", "no zeros", "0 at position 1"])
    }));
}

#[test]
fn a_repeated_axis() {
    let twice = |argument| [argument, "each axis at most once", "axis 1 twice"];
    let folds = ["sum", "mean", "prod", "max", "min"].map(|name| format!("reduce_{name}/all_f32"));
    let others = ["reverse/two_f32", "extract_diagonal/above_f32", "embed_diagonal/above_f32"];
    let names = folds.iter().map(String::as_str).chain(others);
    refused(names.map(|name| (set(name, "axes", [1, 1]), twice("axes"))));
    refused([
        (set("broadcast_in_dim/reordered_f32", "axes", [1, 1, 0]), twice("axes")),
        (set("dot_general/matmul", "batch", json!([[1, 1]])), twice("dimensions")),
        (set("gather/points_f32", "indexed_axes", [1, 1]), twice("indexed_axes")),
        (set("scatter/points_add_f32", "collapsed_axes", [1, 1]), twice("collapsed_axes")),
        (set("gather/windows_f32", "window_axes", [1, 1, 2]), twice("window_axes")),
    ]);
}

#[test]
fn an_axis_past_the_rank() {
    let names =
        ["argmax/middle_f32", "top_k/first_largest_f32", "cumsum/middle_f32", "index_select/f32"];
    refused(names.map(|name| (set(name, "axis", 3), ["axis", "below the rank, 3", "3"])));
    refused([
        (set("reduce_sum/all_f32", "axes", [0, 3]), ["axes", "below the rank, 3", "3"]),
        (set("dot_general/matmul", "contracting", json!([[1, 2]])), ["dimensions", "rank, 2", "2"]),
        (set("gather/rows_f32", "index_vector_axis", 2), ["index_vector_axis", "rank, 1", "2"]),
    ]);
}

#[test]
fn shapes_that_disagree() {
    refused([
        (shaped("pow", "rhs", &[4, 7]), ["rhs", "[5, 1]", "[4, 7]"]),
        (shaped("clamp/f32", "max", &[2, 5, 7]), ["max", "[5, 7]", "[2, 5, 7]"]),
        (shaped("select/f32", "on_false", &[6]), ["on_false", "[5, 7]", "[6]"]),
        (shaped("dot_general/matmul", "rhs", &[6, 5]), ["rhs", "7 along axis 0", "[6, 5]"]),
        (shaped("argmax/last_f32", "input", &[3, 0]), ["input", "a value along axis 1", "[3, 0]"]),
        (set("top_k/last_largest_f32", "k", 71), ["k", "70", "71"]),
        (shaped("tril/above_f32", "input", &[4]), ["input", "rank 2", "[4]"]),
        (shaped("embed_diagonal/above_f32", "input", &[]), ["input", "rank 1", "[]"]),
        (
            shaped("broadcast_in_dim/reordered_f32", "input", &[3, 2, 2]),
            ["input", "[3, 5, 2]", "[3, 2, 2]"],
        ),
    ]);
}

#[test]
fn windows_that_do_not_fit() {
    let (slice, update) = ("dynamic_slice/inside_f32", "dynamic_update_slice/inside_f32");
    refused([
        (set("gather/rows_f32", "slice_sizes", [2, 5]), ["slice_sizes", "1 for axis 0", "2"]),
        (set("gather/rows_f32", "slice_sizes", [1, 6]), ["slice_sizes", "[4, 5]", "[1, 6]"]),
        (set("gather/points_f32", "indexed_axes", [0]), ["indexed_axes", "2 entries", "[0]"]),
        (
            set("gather/windows_f32", "window_axes", [2, 0, 3]),
            ["window_axes", "ascending", "[2, 0, 3]"],
        ),
        (shaped("gather/batched_f32", "operand", &[4, 4, 2, 5]), ["batch", "[4, 2]", "[3, 2]"]),
        (shaped("scatter/rows_add_f32", "updates", &[8, 5]), ["updates", "[9, 5]", "[8, 5]"]),
        (shaped("scatter/rows_add_f32", "updates", &[9, 6]), ["updates", "[4, 5]", "[1, 6]"]),
        (set(slice, "sizes", [2, 7, 3]), ["sizes", "[4, 6, 3]", "[2, 7, 3]"]),
        (golden::case(slice).with("starts", indices(&[2], &[0, 0])), ["starts", "[3]", "[2]"]),
        (shaped(update, "update", &[5, 1, 1]), ["update", "[4, 6, 3]", "[5, 1, 1]"]),
    ]);
}

#[test]
fn bad_padding() {
    let (constant, reflect) = ("pad/interior_f32", "pad/reflect_short_f32");
    let last = |padding| set(reflect, "padding", json!([[0, 0, 0], [0, 0, 0], padding]));
    refused([
        (set(constant, "padding", json!([[0, 0, 0]])), ["padding", "each axis of [3, 4]", ""]),
        (set(constant, "padding", json!([[0, 0, 0], [-3, -2, 0]])), ["padding", "axis 1", "-1"]),
        (last([0, 0, 2]), ["padding", "no interior padding", "2"]),
        (last([-5, 2, 0]), ["padding", "an element left along axis 2", "none"]),
    ]);
}
