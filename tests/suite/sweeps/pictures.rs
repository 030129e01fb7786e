//! Byte pixels in.

use super::around;
use crate::table::{Case, FILTERS, Random};

/// Pixels that are cropped half the time, so that their rows are not adjacent.
fn source(random: &mut Random, op: &str, [height, width, channels]: [usize; 3]) -> Case {
    if random.coin() {
        return Case::new(op).with("pixels", random.bytes(&[height, width, channels]));
    }
    let [top, left, below, right] = [(); 4].map(|()| random.size(0..=3));
    let pixels = random.bytes(&[top + height + below, left + width + right, channels]);
    Case::new(op).with("pixels", pixels).set("crop", [top, left, height, width])
}

pub fn pictures(random: &mut Random) -> Vec<Case> {
    let sizes = around(&[2, 4, 8, 16, 32, 64, 256]);
    let mut cases = Vec::new();
    for &width in &sizes {
        for &(filter, _) in FILTERS {
            let shape = [random.pick(&sizes), width, random.size(1..=4)];
            let size = [random.size(1..=40), random.pick(&sizes)];
            cases.push(
                source(random, "resize_pixels", shape).set("size", size).set("filter", filter),
            );
        }
        for channels in 1..=4 {
            let shape = [random.size(1..=20), width, channels];
            let case = source(random, "normalize_pixels", shape);
            let [mean, std] = [(); 2].map(|()| random.uniform(&[channels], 0.1..0.9).into_vec());
            cases.push(case.set("mean", mean).set("std", std));
        }
    }
    cases
}
