//! What attention takes and gives.

use crate::tensor::{MaskTensor, Tensor};

/// Which keys each query may see, where there are not as many queries as keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "is_causal")]
pub enum Causal {
    /// The first query sees the first key, and each later one sees one more.
    TopLeft,
    /// The last query sees every key, and each earlier one sees one fewer.
    BottomRight,
}

/// What becomes of attention's scores, in the order of the fields.
///
/// ```
/// use samebits::{AttentionOptions, Causal};
///
/// let decoder = AttentionOptions::new().soft_cap(50.0).causal(Causal::BottomRight);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AttentionOptions<'a> {
    /// The factor of `query · key`. By default, 1 over the root of their length.
    pub scale: Option<f32>,
    /// A positive bound: a score `s` becomes `cap * tanh(s / cap)`.
    pub soft_cap: Option<f32>,
    /// Added to the scores. It broadcasts to `[B, heads, queries, keys]`.
    pub bias: Option<&'a Tensor>,
    /// True where a query may see a key. It broadcasts in the same way.
    pub mask: Option<&'a MaskTensor>,
    /// Hides the keys that come after each query.
    pub causal: Option<Causal>,
    /// The output of a query whose softmax is undefined: it sees no key, or a score is NaN or +∞. It
    /// broadcasts to the output. Without it the first gives zeros and the others NaN. Gradients do not
    /// depend on it.
    pub fallback: Option<&'a Tensor>,
}

impl<'a> AttentionOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With the products scaled by this.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// With scores kept within this.
    #[must_use]
    pub fn soft_cap(self, soft_cap: f32) -> Self {
        Self { soft_cap: Some(soft_cap), ..self }
    }

    /// With this added to the scores.
    #[must_use]
    pub fn bias(self, bias: &'a Tensor) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// With keys hidden where this is false.
    #[must_use]
    pub fn mask(self, mask: &'a MaskTensor) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// With later keys hidden.
    #[must_use]
    pub fn causal(self, causal: Causal) -> Self {
        Self { causal: Some(causal), ..self }
    }

    /// With this output for queries whose softmax is undefined.
    #[must_use]
    pub fn fallback(self, fallback: &'a Tensor) -> Self {
        Self { fallback: Some(fallback), ..self }
    }
}

/// The gradients of attention, each in its argument's shape.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AttentionGradients {
    /// For the queries.
    pub query: Tensor,
    /// For the keys.
    pub key: Tensor,
    /// For the values.
    pub value: Tensor,
}
