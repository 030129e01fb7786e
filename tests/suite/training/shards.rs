//! The tree over a batch's shards.

use samebits::{CpuBackend, ShardSum, Tensor};

use crate::errors::check_error;
use crate::sweeps::shuffled;
use crate::table::Random;

/// The definition: the first part is the greatest power of two under the count.
fn tree(values: &[f32]) -> f32 {
    let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
    if left.is_empty() { values[0] } else { tree(left) + tree(right) }
}

fn of_shard(step: u64, shards: usize, shard: usize, tensors: &[Tensor]) -> ShardSum {
    let mut sum = ShardSum::new(step, shards).unwrap();
    sum.add(&CpuBackend, shard, tensors.to_vec()).unwrap();
    sum
}

#[test]
fn any_workers_in_any_order_give_the_tree_s_bits() {
    let random = &mut Random::new(0);
    for shards in (1..=20).flat_map(|shards| [shards; 10]) {
        let values = random.uniform(&[shards], -1e3..1e3).into_vec();
        let mut workers = vec![ShardSum::new(9, shards).unwrap(); random.size(1..=4)];
        for shard in shuffled(random, shards) {
            let worker = random.size(0..=workers.len() - 1);
            workers[worker].add(&CpuBackend, shard, vec![Tensor::scalar(values[shard])]).unwrap();
        }
        let mut sum = workers.pop().unwrap();
        for worker in workers {
            sum.merge(&CpuBackend, &ShardSum::from_bytes(&worker.to_bytes().unwrap()).unwrap())
                .unwrap();
        }
        assert_eq!(sum.total().unwrap(), [Tensor::scalar(tree(&values))]);
        assert_eq!(sum.mean(&CpuBackend).unwrap(), [Tensor::scalar(tree(&values) / shards as f32)]);
    }
}

#[test]
fn shards_that_are_missing_repeated_late_or_misshapen_are_refused() {
    let one = &[Tensor::scalar(1.0)];
    let mut sum = of_shard(1, 4, 0, one);
    sum.add(&CpuBackend, 1, one.to_vec()).unwrap();
    for (other, blame) in [
        (of_shard(1, 4, 1, one), ["shard", "once", "1 again"]),
        (of_shard(2, 4, 2, one), ["other", "step 1", "step 2"]),
        (of_shard(1, 5, 2, one), ["other", "4 shards", "5 shards"]),
        (of_shard(1, 4, 2, &[]), ["tensors", "1", "0"]),
        (of_shard(1, 4, 2, &[Tensor::ones([1]).unwrap()]), ["tensors", "[]", "[1]"]),
    ] {
        check_error(sum.merge(&CpuBackend, &other), "ShardSum::merge", blame).unwrap();
    }
    check_error(sum.add(&CpuBackend, 4, one.to_vec()), "ShardSum::add", ["shard", "under 4", "4"])
        .unwrap();
    check_error(sum.total(), "ShardSum::total", ["shards", "all 4", "no shard 2"]).unwrap();
    check_error(ShardSum::new(0, 0), "ShardSum::new", ["shards", "1 to", "0"]).unwrap();
    assert_eq!(Vec::from_iter(sum.missing()), [2, 3]);
}

#[test]
fn a_message_that_is_cut_short_or_has_any_byte_changed_is_refused() {
    let bytes = of_shard(1, 4, 2, &[Tensor::scalar(1.0)]).to_bytes().unwrap();
    for index in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[index] ^= 1;
        assert!(ShardSum::from_bytes(&changed).is_err(), "byte {index}");
        assert!(ShardSum::from_bytes(&bytes[..index]).is_err());
    }
}
