//! Resampling filters, and the weights that they give each output pixel.
//!
//! The tables are worked out on the host with `f64` addition, multiplication and division alone, so
//! they are the same everywhere.

use std::f64::consts::PI;

use super::table::Taps;
use crate::error::Result;

/// The longest side that is sampled, resized, or resized to.
pub(super) const LONGEST_SIDE: usize = 1 << 24;

/// How [`resize_pixels`](crate::Backend::resize_pixels) weighs pixels. Each is Pillow's filter of
/// the same name, and all but the first widen as the picture shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "InterpolationMode")]
pub enum ResizeFilter {
    /// The pixel under each output's centre.
    Nearest,
    /// The plain mean of the pixels covered.
    Box,
    /// A triangle.
    Bilinear,
    /// Keys' cubic with a = -0.5.
    Bicubic,
    /// A sinc, windowed to three lobes.
    Lanczos3,
}

impl ResizeFilter {
    pub(super) fn radius(self) -> f64 {
        match self {
            Self::Nearest | Self::Box => 0.5,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos3 => 3.0,
        }
    }

    pub(super) fn weight(self, x: f64) -> f64 {
        match self {
            Self::Nearest | Self::Box => f64::from(x > -0.5 && x <= 0.5),
            Self::Bilinear => (1.0 - x.abs()).max(0.0),
            Self::Bicubic => cubic(x, -0.5),
            Self::Lanczos3 if x.abs() < 3.0 => sinc(x) * sinc(x / 3.0),
            Self::Lanczos3 => 0.0,
        }
    }

    /// The taps that take an axis of length `input` to length `output`.
    pub(super) fn taps(self, input: usize, output: usize) -> Result<Taps> {
        let scale = input as f64 / output as f64;
        if self == Self::Nearest {
            // Pillow accumulates the coordinate, and its rounding decides the ties.
            let mut centres =
                std::iter::successors(Some(scale * 0.5), |centre| Some(centre + scale));
            return Taps::new(output, 1, |_, taps| {
                taps.extend(centres.next().map(|centre| ((centre as usize).min(input - 1), 1.0)));
            });
        }
        let stretch = scale.max(1.0);
        let radius = self.radius() * stretch;
        let shrink = 1.0 / stretch;
        Taps::new(output, (2 * radius.ceil() as usize + 1).min(input), |pixel, taps| {
            let centre = (pixel as f64 + 0.5) * scale;
            let covered =
                (centre - radius + 0.5) as usize..((centre + radius + 0.5) as usize).min(input);
            taps.extend(
                covered.map(|tap| (tap, self.weight((tap as f64 - centre + 0.5) * shrink))),
            );
            let total: f64 = taps.iter().map(|tap| tap.1).sum();
            if total != 0.0 {
                taps.iter_mut().for_each(|tap| tap.1 /= total);
            }
        })
    }
}

pub(super) fn cubic(x: f64, a: f64) -> f64 {
    match x.abs() {
        x if x < 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * a,
        _ => 0.0,
    }
}

/// sin(πx) / πx, by its series: the system's `sin` differs from one machine to the next.
fn sinc(x: f64) -> f64 {
    if x == 0.0 {
        return 1.0;
    }
    let whole = x.round();
    let angle = (x - whole) * PI;
    let term = |sum: f64, n: u32| 1.0 - sum * angle * angle / f64::from(2 * n * (2 * n + 1));
    let sine = angle * (1..=12).rev().fold(1.0, term);
    (if whole % 2.0 == 0.0 { sine } else { -sine }) / (x * PI)
}
