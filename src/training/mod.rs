//! What a training loop keeps on the host: its seeds, its schedule, and the sum over its shards.

#[cfg(feature = "safetensors")]
mod message;
mod schedule;
mod shards;

pub use schedule::Schedule;
use sha2::{Digest, Sha256};
pub use shards::ShardSum;

/// A seed of its own for each `path` under `seed`, such as `[step, shard]`. It is the first eight bytes of
/// the SHA-256 of all the numbers, each little-endian.
///
/// ```
/// use samebits::{TypedTensor, derive_seed};
///
/// let (step, shard) = (12, 3);
/// let seed = TypedTensor::scalar(derive_seed(0, &[step, shard]).cast_signed());
/// assert_ne!(seed.data()[0].cast_unsigned(), derive_seed(0, &[shard, step]));
/// ```
#[doc(alias = "fold_in")]
pub fn derive_seed(seed: u64, path: &[u64]) -> u64 {
    let numbers = std::iter::once(&seed).chain(path);
    let hash = numbers
        .fold(Sha256::new(), |hash, number| hash.chain_update(number.to_le_bytes()))
        .finalize();
    u64::from_le_bytes(std::array::from_fn(|index| hash[index]))
}
