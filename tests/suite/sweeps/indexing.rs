//! Operations that pick elements by index or position.

use super::{around, channel_counts, drawn, shuffled};
use crate::table::{Case, Random, Value};

pub fn embeddings(random: &mut Random) -> Vec<Case> {
    let mut sizes: Vec<_> = channel_counts()
        .iter()
        .map(|&dim| [random.size(1..=40), random.size(1..=9), dim])
        .collect();
    // One row takes every index. Then many rows, most of which take none.
    sizes.extend(around(&[256, 1024, 16_384]).iter().map(|&hits| [hits, 1, 3]));
    sizes.extend([[40_000, 2, 2], [70, 3000, 5], [0, 4, 3]]);
    let mut cases = Vec::new();
    for [count, rows, dim] in sizes {
        let indices = random.indices(&[count], rows);
        let forward = drawn(random, "embedding", &[("weight", &[rows, dim])]);
        let backward = drawn(random, "embedding_backward", &[("upstream", &[count, dim])]);
        cases.extend(
            [forward, backward.set("rows", rows)].map(|case| case.with("indices", indices.clone())),
        );
    }
    cases
}

pub fn structure(random: &mut Random) -> Vec<Case> {
    let kinds: [fn(&mut Random, &[usize]) -> Value; 4] = [
        |random, shape| random.tensor(shape).into(),
        |random, shape| random.indices(shape, i32::MAX as usize).into(),
        |random, shape| random.bytes(shape).into(),
        |random, shape| random.mask(shape).into(),
    ];
    let mut cases = Vec::new();
    for size in [channel_counts(), around(&[256])].concat() {
        for draw in [kinds[0], random.pick(&kinds[1..])] {
            let mut shape: Vec<_> = (0..random.size(0..=5)).map(|_| random.size(1..=4)).collect();
            shape.insert(random.size(0..=shape.len()), size);
            let input = draw(random, &shape);

            let order = shuffled(random, shape.len());
            cases.push(Case::new("permute").with("input", input.clone()).set("order", order));

            let starts: Vec<_> = shape.iter().map(|size| random.size(0..=size / 3)).collect();
            let limits: Vec<_> =
                shape.iter().map(|size| size - random.size(0..=size / 3)).collect();
            let strides: Vec<_> = shape.iter().map(|_| random.pick(&[1, 1, 2, 3])).collect();
            let slice = Case::new("slice").with("input", input.clone()).set("starts", starts);
            cases.push(slice.set("limits", limits).set("strides", strides));

            let axis = random.size(0..=shape.len() - 1);
            let mut join = Case::new("concatenate").with("part_0", input).set("axis", axis);
            for part in 1..random.pick(&[1, 2, 3, 10]) {
                shape[axis] = random.size(0..=5);
                join = join.with(&format!("part_{part}"), draw(random, &shape));
            }
            cases.push(join);
        }
    }
    cases
}
