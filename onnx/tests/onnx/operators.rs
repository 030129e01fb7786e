//! Corners of the specification that the folders of test data leave out.

use samebits::IndexTensor;

use crate::build::{
    DOUBLE, Encoded, FLOAT, INT32, INT64, WithAttribute, floats, longs, model, node, tensor,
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
fn int64_is_exact_and_held_in_32_bits_while_it_fits() {
    let nodes = vec![node("Div", &["big", "half"], "two"), node("Mul", &["x", "two"], "y")];
    let weights = vec![longs("big", &[], &[1 << 60]), longs("half", &[], &[1 << 59])];
    let double = model((INT64, &[1]), nodes, weights);
    assert_eq!(double.run(ints(&[21])).unwrap(), ints(&[42]).into());
    let wide = double.run(ints(&[i32::MAX])).unwrap();
    assert_eq!(wide.to_long().unwrap().data(), [2 * i64::from(i32::MAX)]);
    assert_eq!(wide.as_int(), None);
}

#[test]
fn float64_is_exact_and_still_lends_floats() {
    let third = model((DOUBLE, &[1]), vec![node("Reciprocal", &["x"], "y")], vec![]);
    assert_eq!(third.run(tensor(&[1], &[4.0])).unwrap(), tensor(&[1], &[0.25]).into());
    let found = third.run(tensor(&[1], &[3.0])).unwrap();
    assert_eq!(found.to_double().unwrap().data(), [1.0 / 3.0]);
    assert_eq!(found.as_float().unwrap().data(), [1.0 / 3.0]);
}

#[test]
fn a_long_axis_is_padded_as_a_short_one_is() {
    let ramp: Vec<_> = (0..5000_u16).map(f32::from).collect();
    for (mode, start, end) in [
        ("reflect", [2.0, 1.0, 0.0], [4999.0, 4998.0]),
        ("edge", [0.0; 3], [4999.0; 2]),
        ("wrap", [4998.0, 4999.0, 0.0], [4999.0, 0.0]),
    ] {
        let pad = vec![node("Pad", &["x", "pads"], "y").text("mode", mode)];
        let found = model((FLOAT, &[5000]), pad, vec![longs("pads", &[2], &[2, 1])])
            .run(tensor(&[5000], &ramp))
            .unwrap();
        let found = found.as_float().unwrap().data();
        assert!(
            found.starts_with(&start) && found.ends_with(&end) && found[2..5002] == ramp,
            "{mode}"
        );
    }
}

#[test]
fn random_nodes_repeat_and_differ_from_one_another() {
    let draw = |name| node("RandomUniformLike", &["x"], name);
    let gaps =
        model((FLOAT, &[4000]), vec![draw("a"), draw("b"), node("Sub", &["a", "b"], "y")], vec![]);
    let run = || gaps.run(tensor(&[4000], &[0.0; 4000])).unwrap();
    assert_eq!(run(), run());
    // The difference of two independent uniform draws has a variance of 1/6.
    let variance =
        run().as_float().unwrap().data().iter().map(|gap| gap * gap).sum::<f32>() / 4000.0;
    assert!((variance - 1.0 / 6.0).abs() < 0.02, "{variance}");
}
