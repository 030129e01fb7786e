//! Tensors large enough for the CPU's paths for main memory, against plain loops.

use samebits::{IndexTensor, InstructionSet, TensorOps, ThreadedCpuBackend};

use crate::backends::{ALWAYS_PARALLEL, threaded};

fn backends() -> impl Iterator<Item = ThreadedCpuBackend> {
    let sets = InstructionSet::available().into_iter();
    sets.zip([1, 3, 2])
        .map(|(set, threads)| threaded(threads, ALWAYS_PARALLEL).with_instruction_set(set).unwrap())
}

/// Each element is its own address.
fn addresses(shape: [usize; 3]) -> IndexTensor {
    IndexTensor::from_vec(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
}

#[test]
fn every_permutation_finds_each_element() {
    for shape in [[128, 64, 256], [67, 301, 109], [7, 20, 15_013]] {
        let (input, strides) = (addresses(shape), [shape[1] * shape[2], shape[2], 1]);
        for order in [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let ([_, rows, columns], [a, b, c]) =
                (order.map(|axis| shape[axis]), order.map(|axis| strides[axis]));
            let source = |at: usize| {
                (at / columns / rows * a + at / columns % rows * b + at % columns * c) as i32
            };
            let expected: Vec<_> = (0..input.len()).map(source).collect();
            for backend in backends() {
                assert!(
                    backend.permute(&input, &order).unwrap().data() == expected,
                    "{shape:?} {order:?} {backend:?}"
                );
            }
        }
    }
}

#[test]
fn sums_over_any_axes_meet_each_element_once() {
    let shape = [131, 277, 59];
    let input = addresses(shape);
    for axes in [&[0][..], &[1], &[0, 1], &[0, 2]] {
        let kept: Vec<_> = (0..3).filter(|axis| !axes.contains(axis)).collect();
        let mut expected = vec![0_i32; kept.iter().map(|&axis| shape[axis]).product()];
        for at in 0..input.len() {
            let place = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
            let sum = &mut expected
                [kept.iter().fold(0, |index, &axis| index * shape[axis] + place[axis])];
            *sum = sum.wrapping_add(at as i32);
        }
        for backend in backends() {
            assert!(
                backend.reduce_sum(&input, axes).unwrap().data() == expected,
                "{axes:?} {backend:?}"
            );
        }
    }
}

#[test]
fn casts_and_joins_keep_each_element() {
    let input = addresses([131, 277, 59]);
    let low_bytes: Vec<_> = input.data().iter().map(|&at| at as u8).collect();
    let doubled: Vec<_> = input.data().chunks(59).flat_map(|row| [row, row].concat()).collect();
    for backend in backends() {
        assert!(backend.cast::<i32, u8>(&input).data() == low_bytes, "{backend:?}");
        assert!(
            backend.concatenate(&[&input, &input], 2).unwrap().data() == doubled,
            "{backend:?}"
        );
    }
}
