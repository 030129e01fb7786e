//! Corners of the specification that the folders of test data leave out.

use samebits::IndexTensor;

use crate::build::{
    Encoded, FLOAT, INT32, INT64, WithAttribute, assert_says, floats, longs, model, node, tensor,
};

fn ints(values: &[i32]) -> IndexTensor {
    IndexTensor::from_vec([values.len()], values.into()).unwrap()
}

#[test]
fn gemm_takes_any_rank_and_ignores_an_addend_scaled_by_zero() {
    let gemm = |shape: &[i64]| {
        let node = node("Gemm", &["x", "w", "c"], "y").int("transA", 1).float("beta", 0.0);
        let weights = vec![floats("w", &[2, 1], &[1.0, 10.0]), floats("c", &[], &[f32::NAN])];
        model((FLOAT, shape), vec![node], weights)
    };
    assert_eq!(gemm(&[2]).run(tensor(&[2], &[3.0, 4.0])).unwrap(), tensor(&[1], &[43.0]).into());
    let found = gemm(&[1, 2, 2]).run(tensor(&[1, 2, 2], &[1.0, 2.0, 3.0, 4.0])).unwrap();
    assert_eq!(found, tensor(&[1, 2, 1], &[31.0, 42.0]).into());
}

#[test]
fn a_scattered_mean_counts_the_old_value_and_rounds_integers_down() {
    let mean = |kind| {
        let nodes = vec![
            node("CastLike", &["u", "x"], "updates"),
            node("ScatterND", &["x", "i", "updates"], "y").text("reduction", "mean"),
        ];
        let weights = vec![longs("i", &[3, 1], &[0, 2, 0]), floats("u", &[3], &[2.0, -8.0, 6.0])];
        model((kind, &[3]), nodes, weights)
    };
    let found = mean(FLOAT).run(tensor(&[3], &[1.0, 7.0, 3.0])).unwrap();
    assert_eq!(found, tensor(&[3], &[3.0, 7.0, -2.5]).into());
    assert_eq!(mean(INT32).run(ints(&[1, 7, 3])).unwrap(), ints(&[3, 7, -3]).into());
}

#[test]
fn int64_constants_are_exact_and_data_that_outgrows_i32_is_an_error() {
    let nodes = vec![node("Div", &["big", "half"], "two"), node("Mul", &["x", "two"], "y")];
    let weights = vec![longs("big", &[], &[1 << 60]), longs("half", &[], &[1 << 59])];
    let double = model((INT64, &[1]), nodes, weights);
    assert_eq!(double.run(ints(&[21])).unwrap(), ints(&[42]).into());
    assert_says(double.run(ints(&[i32::MAX])).unwrap_err(), &["Mul", "does not fit int32"]);
}
