//! Matrix products and attention.

use super::maps::broadcastable;
use super::{around, channel_counts, drawn, maybe, with_batch_norm, with_gradient};
use crate::compare::on_cpu;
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

pub fn batched_matmuls(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    // A gradient contracts over the rows or the columns, so each size visits the edge of a block.
    let edges = around(&[1, 6, 16, 64, 256]);
    for (edge, axis) in edges.iter().flat_map(|&edge| [0, 1, 2].map(|axis| (edge, axis))) {
        let mut sizes = [(); 3].map(|()| random.size(1..=19));
        sizes[axis] = edge;
        let [m, k, n] = sizes;
        let batch: Vec<_> = (0..random.size(0..=3)).map(|_| random.size(1..=3)).collect();
        let mut case = Case::new("batched_matmul");
        for (name, mut matrix) in [("lhs", [m, k]), ("rhs", [k, n])] {
            let transposed = random.coin();
            matrix.rotate_left(transposed.into());
            let stack = [&broadcastable(random, &batch)[..], &matrix].concat();
            let shape = if random.size(0..=9) == 0 { vec![k] } else { stack };
            case = case.with(name, random.tensor(&shape));
            case = case.set(&format!("transpose_{name}"), transposed);
        }
        cases.extend(with_gradient(random, case));
        let shapes = [("input", &[2, m, k][..]), ("weight", &[k, n]), ("upstream", &[2, m, n])];
        cases.push(drawn(random, "linear_backward", &shapes));
    }
    cases
}

/// Multi-head attention, around the groups of 256 queries and the blocks of 256 keys.
pub fn heads(random: &mut Random) -> Vec<Case> {
    let long = [[255, 257], [256, 256], [257, 255], [513, 300], [300, 513], [1, 257], [258, 1]];
    let mut lengths: Vec<_> = [None, Some("top_left"), Some("bottom_right")]
        .into_iter()
        .flat_map(|causal| long.into_iter().chain([[7, 17], [17, 7]]).map(move |n| (n, causal)))
        .collect();
    lengths.extend([([3, 1025], None), ([2, 8193], Some("bottom_right")), ([0, 3], None)]);
    let mut cases = Vec::new();
    for ([queries, keys], causal) in lengths {
        let [images, heads, shared] = match queries * keys {
            0..10_000 => random.pick(&[[2, 3, 3], [2, 6, 2], [3, 2, 1]]),
            _ => random.pick(&[[1, 1, 1], [2, 1, 1], [1, 2, 2], [1, 2, 1]]),
        };
        let (depth, width) = (random.size(1..=5), random.size(1..=5));
        let shapes = [
            ("query", &[images, heads, queries, depth][..]),
            ("key", &[images, shared, keys, depth]),
            ("value", &[images, shared, keys, width]),
        ];
        let mut case = drawn(random, "attention", &shapes);
        let [mask, bias] = [(); 2].map(|()| broadcastable(random, &[images, heads, queries, keys]));
        // Few mixtures of options, because a GPU compiles each of them.
        case = match random.size(0..=3) {
            0 => case.with("mask", random.mask(&mask)).with("bias", random.tensor(&bias)),
            1 => case.with("mask", random.mask(&mask)).set("scale", 1.5).set("soft_cap", 2.0),
            _ => case,
        };
        if let Some(causal) = causal {
            case = case.set("causal", causal);
        }
        let [forward, backward] = with_gradient(random, case);
        let op = random.pick(&["attention", "attention_with_logsumexp"]);
        cases.extend([forward.for_op(op), backward]);
    }
    cases
}

/// The gradients of [`heads`], from what the forward pass returns.
pub fn heads_from_output(random: &mut Random) -> Vec<Case> {
    let with_saved = |case: Case| {
        let saved = on_cpu(&case.clone().for_op("attention_with_logsumexp"));
        let case = case.with("output", saved[0].clone()).with("logsumexp", saved[1].clone());
        case.for_op("attention_backward_from_output")
    };
    let gradients = heads(random).into_iter().filter(|case| case.op == "attention_backward");
    gradients.step_by(2).map(with_saved).collect()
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

/// Up to two batch, free and contracting axes on each side, in any order. Some sums pass a block.
pub fn general_dot(random: &mut Random) -> Case {
    let choices: [&[usize]; 4] = [&[1, 2, 3], &[1, 3, 17, 20], &[1, 2, 7], &[1, 3, 6]];
    let [batch, summed, rows, columns] = choices
        .map(|sizes| (0..random.size(0..=2)).map(|_| random.pick(sizes)).collect::<Vec<_>>());
    let [(lhs, left), (rhs, right)] = [rows, columns].map(|free| {
        let lengths = [&batch[..], &summed, &free].concat();
        let (places, mut shape) = (super::shuffled(random, lengths.len()), lengths.clone());
        places.iter().zip(lengths).for_each(|(&place, len)| shape[place] = len);
        (random.tensor(&shape), places)
    });
    let pairs: Vec<_> = left.into_iter().zip(right).map(|(own, other)| vec![own, other]).collect();
    let case = Case::new("dot_general").with("lhs", lhs).with("rhs", rhs);
    case.set("batch", &pairs[..batch.len()])
        .set("contracting", &pairs[batch.len()..][..summed.len()])
}

pub fn general_dots(random: &mut Random) -> Vec<Case> {
    (0..24).map(|_| general_dot(random)).collect()
}
