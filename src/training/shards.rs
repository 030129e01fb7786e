//! Summing the shards of a batch in one fixed tree, whoever computes them and whenever they arrive.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::backend::Backend;
use crate::error::{KernelError, Result};
use crate::tensor::Tensor;

/// The sum of some shards' tensors, such as gradients, losses and batch statistics, for one step.
///
/// Shards 0 and 1 are added, and 2 and 3, and so on; then those sums in pairs, until one is left. A sum is
/// taken as soon as both halves are there, so the bits do not depend on the order of the calls. A worker
/// with a run of neighbouring shards holds, and sends, only a few sums.
///
/// ```
/// use samebits::{CpuBackend, ShardSum, Tensor};
///
/// let (step, shards) = (1, 3);
/// let (mut here, mut there) = (ShardSum::new(step, shards)?, ShardSum::new(step, shards)?);
/// there.add(&CpuBackend, 2, vec![Tensor::scalar(6.0)])?;
/// here.add(&CpuBackend, 1, vec![Tensor::scalar(2.0)])?;
/// there.add(&CpuBackend, 0, vec![Tensor::scalar(1.0)])?;
/// here.merge(&CpuBackend, &there)?;
/// assert_eq!(here.mean(&CpuBackend)?[0].data(), [3.0]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "all_reduce")]
pub struct ShardSum {
    pub(super) step: u64,
    pub(super) shards: usize,
    /// The complete subtrees, by their first shard.
    pub(super) subtrees: BTreeMap<usize, Subtree>,
}

/// The sums over a run of shards whose start is a multiple of its span. The last run may be cut short.
#[derive(Clone, Debug)]
pub(super) struct Subtree {
    /// A power of two.
    pub span: usize,
    pub sums: Vec<Tensor>,
}

impl ShardSum {
    /// The most shards in a batch, so that their count is exact as an `f32`.
    const MOST_SHARDS: usize = 1 << 24;

    /// With none of the `shards` yet. `step` keeps a late worker's sums out of the next step's.
    pub fn new(step: u64, shards: usize) -> Result<Self> {
        if !(1..=Self::MOST_SHARDS).contains(&shards) {
            return Err(KernelError::invalid("ShardSum::new", "shards", "1 to 2²⁴", shards));
        }
        Ok(Self { step, shards, subtrees: BTreeMap::new() })
    }

    /// Takes in the tensors of shard number `shard`. Every shard has the same shapes, and comes once.
    pub fn add(
        &mut self,
        backend: &(impl Backend + ?Sized),
        shard: usize,
        tensors: Vec<Tensor>,
    ) -> Result<()> {
        let sums = tensors.iter().map(Tensor::detach).collect();
        self.take_in("ShardSum::add", backend, [(shard, Subtree { span: 1, sums })])
    }

    /// Takes in another worker's shards. After an error nothing has changed.
    pub fn merge(&mut self, backend: &(impl Backend + ?Sized), other: &Self) -> Result<()> {
        const OPERATION: &str = "ShardSum::merge";
        if (self.step, self.shards) != (other.step, other.shards) {
            let [ours, theirs] =
                [&*self, other].map(|sum| format!("step {} of {} shards", sum.step, sum.shards));
            return Err(KernelError::invalid(OPERATION, "other", ours, theirs));
        }
        self.take_in(OPERATION, backend, other.subtrees.clone())
    }

    /// The numbers of the shards that have not come yet.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.shards).filter(|&shard| self.first_held(shard..shard + 1).is_none())
    }

    /// The sums over all shards. It is an error if one is missing.
    pub fn total(&self) -> Result<&[Tensor]> {
        match self.missing().next() {
            None => Ok(&self.subtrees[&0].sums),
            Some(shard) => {
                let expected = format_args!("all {}", self.shards);
                Err(KernelError::invalid(
                    "ShardSum::total",
                    "shards",
                    expected,
                    format_args!("no shard {shard}"),
                ))
            }
        }
    }

    /// The [`total`](Self::total), divided by the number of shards.
    pub fn mean(&self, backend: &(impl Backend + ?Sized)) -> Result<Vec<Tensor>> {
        let count = Tensor::scalar(self.shards as f32);
        self.total()?.iter().map(|sum| backend.div(sum, &count)).collect()
    }

    /// A shard among `range` that has come.
    fn first_held(&self, range: Range<usize>) -> Option<usize> {
        let (&start, subtree) = self.subtrees.range(..range.end).next_back()?;
        (start + subtree.span > range.start).then_some(start.max(range.start))
    }

    pub(super) fn take_in(
        &mut self,
        operation: &'static str,
        backend: &(impl Backend + ?Sized),
        subtrees: impl IntoIterator<Item = (usize, Subtree)>,
    ) -> Result<()> {
        let mut next = self.clone();
        for (start, subtree) in subtrees {
            next.check(operation, start, &subtree)?;
            next.insert(backend, start, subtree)?;
        }
        *self = next;
        Ok(())
    }

    fn check(&self, operation: &'static str, start: usize, subtree: &Subtree) -> Result<()> {
        if start >= self.shards {
            let expected = format_args!("a number under {}", self.shards);
            return Err(KernelError::invalid(operation, "shard", expected, start));
        }
        if let Some(shard) = self.first_held(start..start + subtree.span) {
            return Err(KernelError::invalid(
                operation,
                "shard",
                "each once",
                format_args!("{shard} again"),
            ));
        }
        subtree.sums.iter().try_for_each(|sum| sum.storage().check())?;
        let Some(Subtree { sums: known, .. }) = self.subtrees.values().next() else {
            return Ok(());
        };
        if known.len() != subtree.sums.len() {
            let expected = format_args!("{}, as the other shards have", known.len());
            return Err(KernelError::invalid(operation, "tensors", expected, subtree.sums.len()));
        }
        let mut pairs =
            known.iter().zip(&subtree.sums).map(|(a, b)| (a.shape(), b.shape())).enumerate();
        pairs.find(|(_, (known, new))| known != new).map_or(Ok(()), |(index, (known, new))| {
            let expected =
                format_args!("shape {known:?} for number {index}, as the other shards have");
            Err(KernelError::invalid(operation, "tensors", expected, format_args!("shape {new:?}")))
        })
    }

    /// Climbs the tree for as long as the other half is there, or lies past the last shard.
    fn insert(
        &mut self,
        backend: &(impl Backend + ?Sized),
        mut start: usize,
        mut subtree: Subtree,
    ) -> Result<()> {
        while subtree.span < self.shards {
            let sibling = start ^ subtree.span;
            if sibling < self.shards {
                let Some(other) =
                    self.subtrees.get(&sibling).filter(|other| other.span == subtree.span)
                else {
                    break;
                };
                let sums = subtree.sums.iter().zip(&other.sums).map(|(a, b)| backend.add(a, b));
                subtree.sums = sums.collect::<Result<_>>()?;
                self.subtrees.remove(&sibling);
            }
            start &= !subtree.span;
            subtree.span *= 2;
        }
        self.subtrees.insert(start, subtree);
        Ok(())
    }
}
