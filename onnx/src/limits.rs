//! What a model may not exceed. Each is checked before the memory or the time is spent.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};

pub const OPSETS: RangeInclusive<i64> = 1..=29;

pub struct Limit {
    pub max: usize,
    what: &'static str,
}

/// Protobuf's own limit. Larger models keep their weights in other files.
pub const FILE: Limit = Limit { max: i32::MAX as usize, what: "bytes in the file" };
pub const ENTRIES: Limit = Limit { max: 1 << 20, what: "nodes, weights, inputs and outputs" };
/// Function calls and subgraphs, counted together.
pub const NESTING: Limit = Limit { max: 64, what: "levels of functions and subgraphs" };
/// Each call of a function has its own copy of the attributes in it.
pub const EXPANDED: Limit = Limit { max: 1 << 30, what: "bytes of nodes in expanded functions" };
pub const ATTRIBUTES: Limit = Limit { max: 256, what: "attributes of a function" };
/// Operators that are written out step by step, such as a recurrence.
pub const UNROLLED: Limit = Limit { max: 1 << 16, what: "steps in an operator" };
pub const RANK: Limit = Limit { max: 32, what: "axes in a tensor" };
pub const ELEMENTS: Limit = Limit { max: i32::MAX as usize, what: "elements in a tensor" };
/// Lists that the host fills one entry at a time.
pub const HOST_LIST: Limit = Limit { max: 1 << 25, what: "elements in a constant or a range" };

/// The total size of folded constants, in a model whose weights have `weights` elements.
pub fn constants(weights: usize) -> Limit {
    let max = weights.saturating_mul(8).saturating_add(1 << 28);
    Limit { max, what: "elements in constants that the model works out" }
}

impl Limit {
    pub fn check(&self, found: u128) -> Result<usize> {
        match usize::try_from(found) {
            Ok(found) if found <= self.max => Ok(found),
            _ => Err(Error::Limit { what: self.what, found, limit: self.max }),
        }
    }

    /// Returns the number of elements in `shape`. The check counts an empty axis as 1, because the
    /// other axes may still be allocated without it.
    pub fn check_shape(&self, shape: &[usize]) -> Result<usize> {
        RANK.check(shape.len() as u128)?;
        self.check(
            shape.iter().fold(1, |span: u128, &len| span.saturating_mul(len.max(1) as u128)),
        )?;
        Ok(shape.iter().product())
    }
}
