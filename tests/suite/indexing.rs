//! Embeddings, permuting, joining and slicing.

use samebits::{IndexTensor, Tensor};

use crate::compare::{check_each, on_cpu, ones, same_bits, same_bits_everywhere};
use crate::equivalences::cases_of;
use crate::errors::{refused, set, shaped};
use crate::table::{Case, Random};
use crate::{golden, sweeps};

pub fn indices(shape: &[usize], values: &[i32]) -> IndexTensor {
    IndexTensor::from_vec(shape, values.to_vec()).unwrap()
}

#[test]
fn integer_indices_pick_the_rows_that_whole_floats_do() {
    check_each(cases_of(&["embedding_lookup"]), |case| {
        let floats = case.tensor("indices");
        let whole: Vec<_> = floats.data().iter().map(|&index| index as i32).collect();
        let general = case.clone().for_op("embedding");
        same_bits(
            Ok(on_cpu(&general.with("indices", indices(floats.shape(), &whole)))),
            &on_cpu(case),
        )
    });
}

/// Small whole numbers add up exactly in any order.
#[test]
fn an_embedding_s_gradient_loses_no_hit() {
    let random = &mut Random::new(0);
    let cases = sweeps::ordinary().into_iter().filter(|case| case.op == "embedding_backward");
    check_each(cases, |case| {
        let upstream = random.whole_numbers(case.input("upstream").shape(), 9);
        let dim = upstream.shape()[1];
        let mut expected = Tensor::zeros([case.option("rows"), dim]).unwrap();
        let (sums, rows) = (expected.data_mut(), case.input("indices").index().data());
        for (i, term) in upstream.data().iter().enumerate() {
            sums[rows[i / dim] as usize * dim + i % dim] += term;
        }
        same_bits_everywhere(&case.clone().with("upstream", upstream), &[expected.into()])
    });
}

#[test]
fn bad_embeddings() {
    let (forward, backward) = ("embedding/rank_1", "embedding_backward/rank_1");
    for (name, rows) in [(forward, 6), (backward, 7)] {
        for index in [-1, rows, i32::MIN, i32::MAX] {
            let case = golden::case(name).with("indices", indices(&[3], &[0, index, 5]));
            let blame = ["indices", &rows.to_string(), &index.to_string()];
            refused([(case.with("upstream", ones(&[3, 5])), blame)]);
        }
    }
    refused([
        (shaped(forward, "weight", &[30]), ["weight", "", "[30]"]),
        (shaped(backward, "upstream", &[5, 9]), ["upstream", "9", "[5, 9]"]),
        (shaped(backward, "upstream", &[9]), ["upstream", "9", "[9]"]),
        (shaped(backward, "upstream", &[1, 9, 5]), ["upstream", "9", "[1, 9, 5]"]),
    ]);
}

#[test]
fn bad_permutations_joins_and_slices() {
    let (permute, join, slice) = ("permute/f32", "concatenate/f32", "slice/f32");
    refused([
        (set(permute, "order", [2, 0, 1]), ["order", "", "[2, 0, 1]"]),
        (set(permute, "order", [2, 0, 2, 1]), ["order", "", "[2, 0, 2, 1]"]),
        (set(permute, "order", [2, 0, 4, 1]), ["order", "", "[2, 0, 4, 1]"]),
        (Case::new("concatenate").set("axis", 0), ["inputs", "", ""]),
        (set(join, "axis", 3), ["axis", "", "3"]),
        (shaped(join, "third", &[2, 1, 7]), ["inputs", "3", "7"]),
        (shaped(join, "third", &[2, 3]), ["inputs", "", "[2, 3]"]),
        (set(slice, "starts", [1, 0]), ["starts", "3", ""]),
        (set(slice, "limits", [3, 5, 9]), ["limits", "8", "9"]),
        (set(slice, "strides", [1, 0, 3]), ["strides", "", "0"]),
        (set(slice, "starts", [1, 0, 8]), ["starts", "7", "8"]),
    ]);
}
