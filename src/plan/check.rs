//! The primitive that refuses values which a caller should not have given.

use crate::error::KernelError;

/// What each value must be.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// An `i32` among the `count` from `first` on. `float` ones are held as `f32`, and are converted.
    Whole { first: i32, count: usize, float: bool },
    /// An `i32` other than 0.
    NotZero,
    /// A positive, finite `f32`: the scale that spans a block of the caller's values.
    Range,
    /// A finite `f32` from +0 up.
    NotNegative,
    /// 0: a formula's flag, for each of a caller's items, that the item is not as this text says.
    Unflagged(&'static str),
}

impl Rule {
    /// The first bit pattern that passes, and how many do from there on.
    pub fn range(self) -> [u32; 2] {
        match self {
            Self::Whole { first, count, .. } => [first.cast_unsigned(), count as u32],
            Self::Unflagged(_) => [0, 1],
            Self::NotZero => [1, u32::MAX],
            Self::Range => [1, f32::MAX.to_bits()],
            Self::NotNegative => [0, f32::INFINITY.to_bits()],
        }
    }

    pub fn converts(self) -> bool {
        matches!(self, Self::Whole { float: true, .. })
    }
}

/// Passes `len` values on, or fails at the first that breaks the rule.
#[derive(Clone, Debug)]
pub struct Check {
    pub len: usize,
    pub rule: Rule,
    pub operation: &'static str,
    pub argument: &'static str,
}

impl Check {
    /// Each value in `bytes`, checked.
    pub fn all(&self, bytes: &[u8]) -> impl Iterator<Item = Result<u32, KernelError>> {
        let words = bytemuck::cast_slice(bytes).iter().enumerate();
        words.map(|(position, &bits)| self.one(position, bits))
    }

    /// Fails at the first bad value of the `len` that `bytes` starts with.
    #[cfg(feature = "gpu")]
    pub fn verify(&self, bytes: &[u8]) -> Result<(), KernelError> {
        self.all(&bytes[..4 * self.len]).try_for_each(|value| value.map(drop))
    }

    /// What is passed on for these bits at `position`.
    #[inline]
    pub fn one(&self, position: usize, bits: u32) -> Result<u32, KernelError> {
        let [first, count] = self.rule.range();
        let float = f32::from_bits(bits);
        let passed = if self.rule.converts() { (float as i32).cast_unsigned() } else { bits };
        let is_exact = !self.rule.converts() || passed.cast_signed() as f32 == float;
        if passed.wrapping_sub(first) < count && is_exact {
            return Ok(passed);
        }
        Err(self.refusal(position, bits))
    }

    #[cold]
    fn refusal(&self, position: usize, bits: u32) -> KernelError {
        let expected = match self.rule {
            Rule::Whole { first, count, .. } => {
                format!("whole numbers in {first}..{}", i64::from(first) + count as i64)
            }
            Rule::NotZero => "no zeros".into(),
            Rule::Unflagged(expected) => expected.into(),
            Rule::Range => "finite values".into(),
            Rule::NotNegative => "a finite number, at least 0".into(),
        };
        let value = match self.rule {
            Rule::Whole { float: false, .. } | Rule::NotZero => bits.cast_signed().to_string(),
            _ => f32::from_bits(bits).to_string(),
        };
        let found = match self.rule {
            Rule::Range => format!("a range of {value} in block {position}"),
            Rule::Unflagged(_) => format!("number {position}, which is not"),
            _ => format!("{value} at position {position}"),
        };
        KernelError::invalid(self.operation, self.argument, expected, found)
    }
}
