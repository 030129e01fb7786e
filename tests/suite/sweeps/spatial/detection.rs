//! RoI align and non-maximum suppression.

use super::with_gradients;
use crate::sweeps::{around, channel_counts, drawn};
use crate::table::{Case, Random};

pub fn regions(random: &mut Random) -> Vec<Case> {
    let mut sizes: Vec<_> = channel_counts()
        .into_iter()
        .map(|channels| [random.size(1..=12), random.size(1..=12), channels, random.size(1..=7)])
        .collect();
    // Hundreds of boxes on a few pixels, and boxes of hundreds of pixels.
    sizes.extend([[2, 3, 5, 300], [70, 90, 3, 9]]);
    let mut cases = Vec::new();
    for [height, width, channels, count] in sizes {
        let (images, scale) = (random.size(1..=3), random.pick(&[1.0, 0.25, 0.3]));
        // From a thousandth of the picture to twice its size, side by side.
        let mut boxes = random.boxes_within(count, height.max(width) as f32 / scale);
        for (corners, growth) in boxes.data_mut().chunks_mut(4).zip([4.0, 0.002, 1.0].repeat(count))
        {
            for axis in 0..2 {
                let margin = (corners[axis + 2] - corners[axis]) * (growth - 1.0) / 2.0;
                corners[axis] -= margin;
                corners[axis + 2] += margin;
            }
        }
        let case = drawn(random, "roi_align", &[("input", &[images, height, width, channels])])
            .with("boxes", boxes)
            .with("images", random.indices(&[count], images))
            .set("size", [random.size(1..=4), random.size(1..=7)])
            .set("spatial_scale", scale)
            .set("sampling_ratio", if height > 12 { 0 } else { random.pick(&[0, 0, 1, 2, 3]) });
        cases.push(case.set("aligned", random.coin()));
    }
    // One box needs so many more samples than the hundreds before it that they share no table.
    let mut boxes = random.boxes_within(203, 4.0);
    boxes.data_mut()[4 * 200..][..4].copy_from_slice(&[-0.7, 0.2, 45.3, 41.9]);
    let case = drawn(random, "roi_align", &[("input", &[2, 40, 44, 3])]).with("boxes", boxes);
    cases.push(case.with("images", random.indices(&[203], 2)).set("size", 2));
    with_gradients(random, cases, &["backward"])
}

/// Corners are whole numbers and thresholds are eighths, so that no overlap is a matter of rounding.
pub fn suppressions(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for count in around(&[1, 16, 32, 64, 256, 1024]).into_iter().chain([2100]) {
        let side = random.pick(&[12.0, 100.0]);
        let mut boxes = random.boxes_within(count, side);
        boxes.data_mut().iter_mut().for_each(|corner| *corner = corner.round());
        let scores =
            if random.coin() { random.tensor(&[count]) } else { random.whole_numbers(&[count], 9) };
        let case = Case::new("non_max_suppression").with("boxes", boxes).with("scores", scores);
        let case = case.set("iou_threshold", random.pick(&[0.0, 0.125, 0.25, 0.5, 0.5, 0.75]));
        cases.push(match random.size(0..=3) {
            0 => case.set("score_threshold", 0.0),
            1 => case.set("max_boxes", count / 8),
            _ => case,
        });
    }
    cases
}
