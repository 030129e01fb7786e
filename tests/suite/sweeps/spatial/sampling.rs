//! Interpolation and grid sampling.

use super::{lengths, with_gradients};
use crate::sweeps::windows::activations;
use crate::sweeps::{channel_counts, drawn};
use crate::table::{Case, Random};

pub fn resizes(random: &mut Random) -> Vec<Case> {
    let modes = ["nearest", "nearest_exact", "linear", "cubic", "lanczos3"];
    let coordinates =
        ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"];
    let mut cases = Vec::new();
    for (channels, mode) in channel_counts().repeat(2).into_iter().zip(modes.into_iter().cycle()) {
        let axes = random.pick(&[1, 2, 2, 3]);
        let (from, to) = (lengths(random, axes), lengths(random, axes));
        // Half a pixel over, so that the scale is not the ratio of the lengths.
        let scale: Vec<_> =
            from.iter().zip(&to).map(|(&a, &b)| (b as f64 + 0.5) / a as f64).collect();
        let input = activations(random.size(1..=2), from, channels);
        let case = drawn(random, "interpolate", &[("input", &input)]).set("mode", mode);
        let case = if random.coin() { case.set("size", to) } else { case.set("scale", scale) };
        let case = case.set("coordinates", random.pick(&coordinates));
        cases.push(match mode.starts_with("nearest") {
            true => case,
            false => case.set("antialias", random.coin()).set("exclude_outside", random.coin()),
        });
    }
    // One pixel to thousands, hundreds of taps to one pixel, and an axis that stays as it is.
    for (mode, input, size) in [
        ("nearest", [1, 1, 2, 3], [3, 2100]),
        ("linear", [1, 2, 1, 1], [1, 17_000]),
        ("cubic", [1, 3, 700, 5], [3, 2]),
        ("linear", [2, 40, 45, 3], [67, 71]),
    ] {
        let case = drawn(random, "interpolate", &[("input", &input)]).set("mode", mode);
        cases.push(case.set("size", size).set("antialias", mode == "cubic"));
    }
    with_gradients(random, cases, &["backward"])
}

pub fn grids(random: &mut Random) -> Vec<Case> {
    let mut shapes = Vec::new();
    for channels in channel_counts().into_iter().chain([1, 3, 3, 129, 257]) {
        let axes = random.pick(&[1, 2, 2, 3]);
        let input = activations(random.size(1..=2), lengths(random, axes), channels);
        shapes.push((input, lengths(random, axes), random.pick(&[1.0, 1.5, 4.0])));
    }
    // Many samples crowd on the middle pixel or two, and then few are spread over many pixels.
    shapes.extend([
        (vec![2, 3, 17], vec![300], 0.1),
        (vec![1, 3, 3, 2], vec![129, 131], 0.1),
        (vec![2, 5, 5, 5], vec![40, 41], 0.3),
        (vec![1, 260, 257, 1], vec![9, 30], 1.0),
    ]);
    let mut cases = Vec::new();
    let modes = ["linear", "nearest", "linear", "cubic"].into_iter().cycle();
    for ((input, places, reach), mode) in shapes.into_iter().zip(modes) {
        let grid = activations(input[0], places, input.len() - 2);
        let case = drawn(random, "grid_sample", &[("input", &input)])
            .with("grid", random.uniform(&grid, -reach..reach))
            .set("mode", mode);
        let case = case.set("padding", random.pick(&["zeros", "border", "reflection"]));
        cases.push(case.set("align_corners", random.coin()));
    }
    with_gradients(random, cases, &["input_backward", "grid_backward"])
}
