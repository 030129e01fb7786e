//! Matrix products and attention.

use super::{around, channel_counts, drawn, maybe, with_batch_norm};
use crate::table::{ACTIVATIONS, Case, Random};

pub fn matmul(random: &mut Random, [m, k, n]: [usize; 3]) -> Case {
    drawn(random, "matmul_2d", &[("lhs", &[m, k]), ("rhs", &[k, n])])
}

/// Gives the case each part of an epilogue half the time.
pub fn with_epilogue(random: &mut Random, mut case: Case, output: &[usize]) -> Case {
    if random.coin() {
        case = with_batch_norm(random, case, output[output.len() - 1]);
    }
    if random.coin() {
        case = case.set("activation", random.pick(ACTIVATIONS).0);
    }
    maybe(random, case, "residual", output)
}

pub fn matmuls(random: &mut Random) -> Vec<Case> {
    let columns = [channel_counts(), around(&[96, 128, 256])].concat();
    let depths = around(&[1, 4, 256, 512, 768]);
    let mut sizes = Vec::new();
    // Every remainder of a tile's rows, with every remainder of its panels.
    for m in 1..=15 {
        sizes.extend(columns.iter().map(|&n| [m, random.size(1..=9), n]));
    }
    for &k in &depths {
        sizes.extend([1, 5, 13].map(|m| [m, k, random.pick(&columns)]));
    }
    // Cache blocks, and the shares of threads.
    sizes.extend(around(&[24, 48, 96, 256]).iter().map(|&m| [m, random.pick(&[7, 257]), 35]));
    sizes.extend([[0, 3, 4], [3, 4, 0], [1030, 5, 3], [2, 9, 2051], [3, 8197, 5], [101, 520, 270]]);

    let mut cases: Vec<_> = sizes.iter().map(|&size| matmul(random, size)).collect();
    for &[m, k, n] in sizes.iter().step_by(4) {
        let backward = matmul(random, [m, k, n]).for_op("matmul_backward");
        cases.push(backward.with("upstream", random.tensor(&[m, n])));
        let batch = random.pick(&[&[][..], &[2], &[1, 2]]);
        let linear =
            drawn(random, "linear", &[("input", &[batch, &[m, k]].concat()), ("weight", &[k, n])]);
        let linear = maybe(random, linear, "bias", &[n]);
        let fused = linear.clone().for_op("linear_fused");
        cases.extend([linear, with_epilogue(random, fused, &[batch, &[m, n]].concat())]);
    }
    cases
}

pub fn attentions(random: &mut Random) -> Vec<Case> {
    let mut sizes: Vec<_> = around(&[2, 8, 16, 32, 64, 256, 1024])
        .iter()
        .map(|&keys| [random.size(1..=13), keys, random.size(1..=17), random.size(1..=33)])
        .collect();
    sizes.extend(around(&[32, 64, 256]).iter().map(|&queries| [queries, 19, 8, 5]));
    sizes.extend([[0, 3, 2, 2], [5, 7, 257, 65], [3, 8193, 2, 3], [530, 1100, 2, 2]]);
    let mut cases = Vec::new();
    for [queries, keys, depth, width] in sizes {
        let shapes =
            [("query", &[queries, depth][..]), ("key", &[keys, depth]), ("value", &[keys, width])];
        let case = drawn(random, "scaled_dot_product_attention", &shapes);
        let case = maybe(random, case, "mask", &[queries, keys]);
        cases.extend([case.clone().for_op("flash_attention"), case]);
    }
    cases
}
