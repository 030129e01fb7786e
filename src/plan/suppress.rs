//! The primitive of non-maximum suppression.

/// For each list of scores, the places of the boxes that stay, best first, and then -1 up to `cap`.
///
/// Boxes are taken in descending order of score and then ascending order of place, with NaN first and
/// the two zeros equal. One stays unless `shared / (area + area - shared) > iou_threshold` with one that has.
///
/// Its inputs are boxes `[images, len, 4]`, scores `[images, lists_per_image, len]` and, if `by_class`,
/// classes `[images, len]`. Boxes of different classes never meet.
#[derive(Clone, Debug)]
pub struct Suppress {
    pub images: usize,
    pub lists_per_image: usize,
    pub len: usize,
    /// From 1 to `len`.
    pub cap: usize,
    /// Not negative, so boxes that share nothing both stay.
    pub iou_threshold: f32,
    /// Only boxes that score above this are taken.
    pub score_threshold: Option<f32>,
    pub by_class: bool,
}

impl Suppress {
    pub fn lists(&self) -> usize {
        self.images * self.lists_per_image
    }
}
