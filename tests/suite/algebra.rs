//! The tensor algebra against plain loops, at sizes that the golden files are too small for.

mod errors;

use samebits::{CpuBackend, IndexTensor, Tensor, TensorOps, TypedTensor};

use crate::backends::{self, Named};
use crate::compare::{check_each, on_cpu, same_bits, tensor};
use crate::edge_cases::{gives, on, vector};
use crate::sweeps;
use crate::table::{Case, Random, Value};

fn swept(ops: &[&str]) -> impl Iterator<Item = Case> {
    // These loops are for 32-bit values. The other types are held to the scalar reference.
    let is_narrow = |case: &Case| matches!(case.input("input"), Value::Float(_) | Value::Index(_));
    sweeps::ordinary().into_iter().filter(|case| ops.contains(&case.op.as_str())).filter(is_narrow)
}

/// The values along `axis`, for each position on the other axes.
fn lines(value: &Value, axis: usize) -> Vec<Vec<f64>> {
    let (shape, numbers) = (value.shape(), value.numbers());
    let [outer, inner]: [usize; 2] =
        [&shape[..axis], &shape[axis + 1..]].map(|axes| axes.iter().product());
    let line = |index: usize| {
        let first = index / inner * shape[axis] * inner + index % inner;
        (0..shape[axis]).map(|at| numbers[first + at * inner]).collect()
    };
    (0..outer * inner).map(line).collect()
}

/// As docs/numerics.md has it.
fn running_sums(values: &[f64], add: fn(f64, f64) -> f64) -> Vec<f64> {
    let chain = |chunk: &[f64]| {
        let mut sums = chunk.to_vec();
        (1..sums.len()).for_each(|at| sums[at] = add(sums[at - 1], sums[at]));
        sums
    };
    let chunks: Vec<_> = values.chunks(1024).map(chain).collect();
    let mut sums = chunks.concat();
    if chunks.len() > 1 {
        let totals: Vec<_> = chunks.iter().map(|chunk| chunk[chunk.len() - 1]).collect();
        let carries = running_sums(&totals, add);
        (1024..sums.len()).for_each(|at| sums[at] = add(carries[at / 1024 - 1], sums[at]));
    }
    sums
}

#[test]
fn running_sums_go_in_the_documented_order() {
    let three_levels = on("cumsum", Random::new(0).tensor(&[(1 << 20) + 3000])).set("axis", 0);
    check_each(swept(&["cumsum"]).chain([three_levels]), |case| {
        let (input, axis) = (case.input("input"), case.option("axis"));
        let add: fn(f64, f64) -> f64 = match input {
            Value::Float(_) => |a, b| (a as f32 + b as f32).into(),
            _ => |a, b| (a as i32).wrapping_add(b as i32).into(),
        };
        let [exclusive, reverse] =
            ["exclusive", "reverse"].map(|name| case.optional(name) == Some(true));
        let oriented = |line: &[f64]| -> Vec<f64> {
            if reverse { line.iter().rev().copied().collect() } else { line.to_vec() }
        };
        let summed = |line: &Vec<f64>| {
            let sums = running_sums(&oriented(line), add);
            oriented(&[&[0.0][..usize::from(exclusive)], &sums].concat()[..line.len()])
        };
        let expected: Vec<_> = lines(input, axis).iter().map(summed).collect();
        (lines(&on_cpu(case)[0], axis) == expected).then_some(()).ok_or("other sums".into())
    });
}

/// The places of a line's values, the most extreme first.
fn stably_sorted(line: &[f64], largest: bool) -> Vec<usize> {
    let mut places: Vec<_> = (0..line.len()).collect();
    let sign = if largest { -1.0 } else { 1.0 };
    places.sort_by(|&a, &b| (sign * line[a]).total_cmp(&(sign * line[b])));
    places
}

#[test]
fn top_k_is_the_start_of_a_stable_sort() {
    check_each(swept(&["top_k"]), |case| {
        let (axis, outputs) = (case.option("axis"), on_cpu(case));
        let found = lines(&outputs[0], axis).into_iter().zip(lines(&outputs[1], axis));
        let expected = lines(case.input("input"), axis).into_iter().map(|line| {
            let places = stably_sorted(&line, case.options["extreme"] == "largest").into_iter();
            places.take(case.option("k")).map(|place| (line[place], place as f64)).unzip()
        });
        found.eq(expected).then_some(()).ok_or("other values or places".into())
    });
}

#[test]
fn argmax_and_argmin_give_the_first_extreme() {
    check_each(swept(&["argmax", "argmin"]), |case| {
        let lines = lines(case.input("input"), case.option("axis"));
        let expected = lines.iter().map(|line| stably_sorted(line, case.op == "argmax")[0] as f64);
        expected.eq(on_cpu(case)[0].numbers()).then_some(()).ok_or("other places".into())
    });
}

/// Integers fold to the same result in any order.
#[test]
fn a_fold_over_any_axes_takes_each_element_once() {
    let folds = swept(&["reduce_sum", "reduce_prod", "reduce_max", "reduce_min"]);
    check_each(folds.filter(|case| matches!(case.input("input"), Value::Index(_))), |case| {
        let (input, axes) = (case.input("input").index(), case.option::<Vec<usize>>("axes"));
        let (start, fold): (i32, fn(i32, i32) -> i32) = match case.op.as_str() {
            "reduce_sum" => (0, i32::wrapping_add),
            "reduce_prod" => (1, i32::wrapping_mul),
            "reduce_max" => (i32::MIN, i32::max),
            _ => (i32::MAX, i32::min),
        };
        let shape = input.shape();
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let lengths: Vec<_> = kept.clone().map(|axis| shape[axis]).collect();
        let mut expected = vec![start; lengths.iter().product()];
        for (index, &value) in input.data().iter().enumerate() {
            let along =
                |axis: usize| index / shape[axis + 1..].iter().product::<usize>() % shape[axis];
            let place = kept.clone().fold(0, |place, axis| place * shape[axis] + along(axis));
            expected[place] = fold(expected[place], value);
        }
        same_bits(Ok(on_cpu(case)), &[IndexTensor::from_vec(lengths, expected).unwrap().into()])
    });
}

#[test]
fn a_sum_has_the_same_bits_wherever_its_axes_lie() {
    let folds = swept(&["reduce_sum", "reduce_mean", "reduce_prod"]);
    check_each(folds.filter(|case| matches!(case.input("input"), Value::Float(_))), |case| {
        let (input, axes) = (case.tensor("input"), case.option::<Vec<usize>>("axes"));
        let mut order: Vec<_> = (0..input.rank()).collect();
        order.sort_by_key(|axis| axes.contains(axis));
        let moved = case.clone().with("input", CpuBackend.permute(input, &order).unwrap());
        let last: Vec<_> = (input.rank() - axes.len()..input.rank()).collect();
        same_bits(Ok(on_cpu(case)), &on_cpu(&moved.set("axes", last)))
    });
}

/// The golden check compares numbers, and so cannot tell the zeros apart.
#[test]
fn each_operation_gives_the_zero_that_it_documents() {
    let (zeros, swapped) = (vector(&[0.0, -0.0]), vector(&[-0.0, 0.0]));
    let pair = |op| Case::new(op).with("lhs", zeros.clone()).with("rhs", swapped.clone());
    gives(pair("maximum"), [vector(&[0.0, 0.0])]);
    gives(pair("minimum"), [vector(&[-0.0, -0.0])]);
    gives(on("abs", zeros.clone()), [vector(&[0.0, 0.0])]);
    gives(on("sin", zeros.clone()), [zeros.clone()]);
    gives(on("reduce_max", swapped.clone()).set("axes", [0]), [Tensor::scalar(0.0)]);
    gives(on("reduce_min", zeros).set("axes", [0]), [Tensor::scalar(-0.0)]);
    gives(on("reduce_sum", vector(&[-0.0])).set("axes", [0]), [Tensor::scalar(0.0)]);
    gives(on("cumsum", swapped.clone()).set("axis", 0), [swapped]);
    gives(
        on("tril", tensor(&[1, 2], &[-0.0, -1.0])).set("offset", 0),
        [tensor(&[1, 2], &[-0.0, 0.0])],
    );
}

#[test]
fn moving_a_tensor_keeps_its_values_and_recycling_spares_its_clones() {
    const LEN: usize = 1 << 16;
    let ramp = |step: i32| {
        IndexTensor::from_vec([LEN], (0..LEN as i32).map(|i| i * step).collect()).unwrap()
    };
    for Named { name, backend, .. } in backends::all() {
        let uploaded = backend.upload(&ramp(1)).unwrap();
        backend.recycle(uploaded.clone());
        backend.recycle(ramp(7));
        let negated = backend.int_neg(&uploaded);
        backend.synchronize().unwrap();
        assert!(backend.download(&negated).unwrap().same_bits(&ramp(-1)), "on {name}");
        assert!(uploaded.same_bits(&ramp(1)), "on {name}");
    }
}

/// Where all lanes of a vector have exponents close enough, the remainder takes a shorter way.
#[test]
fn remainders_are_exact_at_every_gap_between_the_exponents() {
    let random = &mut Random::new(0);
    let [dividends, divisors] = [(); 2].map(|()| random.uniform(&[64], 1.0..2.0));
    for gap in -2..60 {
        let dividends: Vec<_> = dividends.data().iter().map(|x| x * 2_f32.powi(gap)).collect();
        let found = CpuBackend.remainder(&tensor(&[64], &dividends), &divisors).unwrap();
        let expected = dividends.iter().zip(divisors.data()).map(|(a, b)| a % b);
        assert_eq!(found.data(), expected.collect::<Vec<_>>(), "{gap}");

        let [a, b] = [&dividends[..], divisors.data()].map(|values| {
            let full = values.iter().map(|&x| f64::from(x) * (1.0 + 1e-9 / 3.0));
            TypedTensor::from_vec([64], full.collect()).unwrap()
        });
        let expected = a.data().iter().zip(b.data()).map(|(a, b)| a % b);
        assert_eq!(
            CpuBackend.remainder(&a, &b).unwrap().data(),
            expected.collect::<Vec<_>>(),
            "{gap}"
        );
    }
}
