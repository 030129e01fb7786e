//! From pixels to a network's input, as timm and transformers do it with Pillow.

use anyhow::Result;
use samebits::{Backend, ByteTensor, Pixels, ResizeFilter, Tensor};

const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A longer strip is cut to this aspect ratio first, which may move the crop by part of a pixel.
/// Resizing all of a 1×60,000 picture would take 10 GB, only to keep its middle.
const MAX_ASPECT_RATIO: usize = 64;

/// A bicubic resize, a square crop from the centre, and ImageNet's normalisation.
#[derive(Clone, Copy)]
pub struct Preprocessing {
    /// The length that the shorter side is resized to.
    pub shorter_side: usize,
    /// The side of the crop.
    pub crop: usize,
    /// Where the crop goes when it cannot be centred exactly.
    pub margin: Margin,
}

/// How the margin before a crop, half of the excess, is rounded.
#[derive(Clone, Copy)]
pub enum Margin {
    /// Ties go to even, as in timm and torchvision.
    Nearest,
    /// Down, as in transformers.
    Floor,
}

impl Preprocessing {
    /// What timm's `a1_in1k` ResNets are evaluated with: the crop keeps 95%.
    pub const TIMM_RESNET: Self = Self { shorter_side: 235, crop: 224, margin: Margin::Nearest };
    /// What DINOv2's `preprocessor_config.json` says.
    pub const DINOV2: Self = Self { shorter_side: 256, crop: 224, margin: Margin::Floor };

    /// Takes RGB pixels to a tensor `[1, crop, crop, 3]`.
    pub fn apply(self, backend: &dyn Backend, pixels: Pixels<'_>) -> Result<Tensor> {
        let resized = self.resize(backend, pixels)?;
        normalise(backend, self.centre_crop(Pixels::from_tensor(&resized)?, self.crop, self.crop)?)
    }

    /// The first step alone.
    pub fn resize(self, backend: &dyn Backend, pixels: Pixels<'_>) -> Result<ByteTensor> {
        let [height, width, _] = pixels.shape();
        let shorter = height.min(width);
        let kept = |side: usize| side.min(shorter * MAX_ASPECT_RATIO);
        let pixels = self.centre_crop(pixels, kept(height), kept(width))?;

        let [height, width] =
            [kept(height), kept(width)].map(|side| side * self.shorter_side / shorter.max(1));
        Ok(backend.resize_pixels(pixels, height, width, ResizeFilter::Bicubic)?)
    }

    fn centre_crop(self, pixels: Pixels<'_>, height: usize, width: usize) -> Result<Pixels<'_>> {
        let margin = |side: usize, kept: usize| {
            let excess = side.saturating_sub(kept);
            match self.margin {
                Margin::Nearest => excess / 2 + usize::from(excess % 4 == 3),
                Margin::Floor => excess / 2,
            }
        };
        let [rows, columns, _] = pixels.shape();
        let top = margin(rows, height);
        let left = margin(columns, width);
        Ok(pixels.crop(top, left, height, width)?)
    }
}

/// The last step alone.
pub fn normalise(backend: &dyn Backend, pixels: Pixels<'_>) -> Result<Tensor> {
    Ok(backend.normalize_pixels(pixels, &IMAGENET_MEAN, &IMAGENET_DEVIATION)?)
}
