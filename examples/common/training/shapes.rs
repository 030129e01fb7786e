//! Noisy pictures of shapes, drawn from a seed.
//!
//! Only `+ - * /` and square roots are used, which IEEE 754 defines to the bit. A system's `sin`
//! and `cos` may round otherwise on the next machine.

use std::f32::consts::PI;
use std::ops::Range;

use anyhow::{Context, Result};
use samebits::{IndexTensor, Tensor};

use crate::weights::seeded_tensor;

/// The height and width of a picture.
pub const SIDE: usize = 32;

/// About how far a point lies outside a shape whose radius is about 1. Negative inside.
type Distance = fn(f32, f32) -> f32;

/// The classes, in the order of their labels.
pub const SHAPES: [(&str, Distance); 8] = [
    ("disc", disc),
    ("ring", |x, y| outline(disc(x, y), 0.2)),
    ("crescent", |x, y| disc(x, y).max(0.8 - length(x - 0.6, y))),
    ("square", square),
    ("frame", |x, y| outline(square(x, y), 0.17)),
    ("triangle", |x, y| (0.866 * x.abs() + 0.5 * y).max(-y) - 0.5),
    ("bar", bar),
    ("cross", |x, y| bar(x, y).min(bar(y, x))),
];

/// An endless sequence of pictures. Each split has its own random numbers, so they share no picture.
#[derive(Clone, Copy)]
pub enum Split {
    /// For learning. Each is seen once.
    Training,
    /// For measuring accuracy.
    HeldOut,
}

/// Pictures and their classes.
pub struct Batch {
    /// `[N, SIDE, SIDE, 1]`.
    pub pictures: Tensor,
    /// `[N]`: indices into [`SHAPES`].
    pub labels: IndexTensor,
}

impl Split {
    /// The pictures with these numbers. They go through the shapes in turn.
    pub fn batch(self, seed: u64, numbers: Range<u64>) -> Result<Batch> {
        let set = match self {
            Self::Training => "training",
            Self::HeldOut => "held-out",
        };
        let mut pixels = Vec::new();
        let mut labels = Vec::new();
        for number in numbers {
            let label = (number % SHAPES.len() as u64) as usize;
            draw(seed, &format!("{set} {number}"), SHAPES[label].1, &mut pixels)?;
            labels.push(label as i32);
        }
        Ok(Batch {
            pictures: Tensor::from_vec([labels.len(), SIDE, SIDE, 1], pixels)?,
            labels: IndexTensor::from_vec([labels.len()], labels)?,
        })
    }
}

/// Appends a picture of the shape, lighter or darker than its paper.
fn draw(seed: u64, name: &str, distance: Distance, pixels: &mut Vec<f32>) -> Result<()> {
    const MIDDLE: f32 = (SIDE - 1) as f32 / 2.0;
    let random = seeded_tensor(seed, name, &[6 + SIDE * SIDE], 0.0, 1.0)?;
    let (&[size, across, down, turn, paper, ink], noise) =
        random.data().split_first_chunk().context("too few random numbers")?;
    let radius = 9.5 + 3.5 * size;
    let [centre_x, centre_y] = [across, down].map(|shift| MIDDLE + shift * (MIDDLE - radius));
    let (cos, sin) = direction(turn * PI);
    let contrast = 0.75_f32.copysign(ink) + 0.75 * ink;
    pixels.extend(noise.iter().enumerate().map(|(index, noise)| {
        let x = ((index % SIDE) as f32 - centre_x) / radius;
        let y = ((index / SIDE) as f32 - centre_y) / radius;
        let cover = (0.5 - radius * distance(cos * x + sin * y, cos * y - sin * x)).clamp(0.0, 1.0);
        0.5 * paper + contrast * cover + 0.4 * noise
    }));
    Ok(())
}

/// The cosine and sine of an angle of up to π, to 0.003: a 64th of it, doubled six times.
fn direction(angle: f32) -> (f32, f32) {
    let (x, y) = (0..6).fold((1.0, angle / 64.0), |(x, y), _| (x * x - y * y, 2.0 * x * y));
    (x / length(x, y), y / length(x, y))
}

fn length(x: f32, y: f32) -> f32 {
    (x * x + y * y).sqrt()
}

fn disc(x: f32, y: f32) -> f32 {
    length(x, y) - 1.0
}

fn square(x: f32, y: f32) -> f32 {
    x.abs().max(y.abs()) - 0.75
}

fn bar(x: f32, y: f32) -> f32 {
    (x.abs() - 1.0).max(y.abs() - 0.25)
}

/// The distance to a band that runs along the inside of a shape's edge.
fn outline(distance: f32, half_width: f32) -> f32 {
    (distance + half_width).abs() - half_width
}
