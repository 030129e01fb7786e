//! A [`ShardSum`] as bytes, for another process. docs/training.md describes the format.

use sha2::{Digest, Sha256};

use super::shards::{ShardSum, Subtree};
use crate::backend::CpuBackend;
use crate::error::{KernelError, Result};
use crate::interop::safetensors::{SafetensorsReader, SafetensorsWriter};

const HEADER_KEY: &str = "samebits.shards";
const CHECKSUM_KEY: &str = "samebits.checksum";
const FORMAT_VERSION: u64 = 1;

/// The version, the step, the number of shards, and each subtree's start, span and number of tensors.
type Header = (u64, u64, usize, Vec<[usize; 3]>);

impl ShardSum {
    /// A safetensors file with all that it holds, and a checksum. Needs the `safetensors` feature.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut file = SafetensorsWriter::new();
        for (start, subtree) in &self.subtrees {
            for (index, sum) in subtree.sums.iter().enumerate() {
                file.add(&format!("{start}.{index}"), sum)?;
            }
        }
        file.set_metadata(HEADER_KEY, self.header());
        file.set_metadata(CHECKSUM_KEY, self.checksum()?);
        file.to_bytes()
    }

    /// The inverse of [`to_bytes`](Self::to_bytes). Damaged bytes are an error.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const OPERATION: &str = "ShardSum::from_bytes";
        let refusal =
            |found: &str| KernelError::invalid(OPERATION, "bytes", "what `to_bytes` wrote", found);
        let file = SafetensorsReader::from_bytes(bytes)?;
        let header = file.metadata().get(HEADER_KEY).ok_or_else(|| refusal("other tensors"))?;
        let (version, step, shards, subtrees): Header =
            serde_json::from_str(header).map_err(|_| refusal("a header that cannot be read"))?;
        if version != FORMAT_VERSION {
            return Err(refusal(&format!(
                "format {version}, where this release has {FORMAT_VERSION}"
            )));
        }
        let mut sum = Self::new(step, shards)?;
        let subtree = |[start, span, count]: [usize; 3]| {
            if !span.is_power_of_two()
                || span > shards.next_power_of_two()
                || !start.is_multiple_of(span)
            {
                return Err(refusal("a run of shards that is no part of the tree"));
            }
            let sums = (0..count).map(|index| file.read(&format!("{start}.{index}")));
            Ok((start, Subtree { span, sums: sums.collect::<Result<_>>()? }))
        };
        sum.take_in(
            OPERATION,
            &CpuBackend,
            subtrees.into_iter().map(subtree).collect::<Result<Vec<_>>>()?,
        )?;
        match file.metadata().get(CHECKSUM_KEY) == Some(&sum.checksum()?) {
            true => Ok(sum),
            false => Err(refusal("a wrong checksum")),
        }
    }

    fn header(&self) -> String {
        let subtrees =
            self.subtrees.iter().map(|(&start, subtree)| [start, subtree.span, subtree.sums.len()]);
        serde_json::json!([FORMAT_VERSION, self.step, self.shards, Vec::from_iter(subtrees)])
            .to_string()
    }

    fn checksum(&self) -> Result<String> {
        let mut hash = Sha256::new_with_prefix(self.header());
        for sum in self.subtrees.values().flat_map(|subtree| &subtree.sums) {
            hash.update(sum.try_digest()?.as_bytes());
        }
        Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}
