//! A JPEG or a PNG as a model's input.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::Args;
use samebits::{Backend, ByteTensor, CpuBackend, Picture, Pixels, ResizeFilter, TensorOps};

use super::console::note;
use crate::{DataType, Dimension, Signature, Value};

#[derive(Args)]
pub struct Normalization {
    /// Subtracted from a picture's values, which run from 0 to 1: one number, or one for each channel.
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// What they are then divided by.
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    std: Vec<f32>,
    /// Only the first resizing is noted, since a folder may have thousands.
    #[arg(skip)]
    has_resized: Cell<bool>,
}

/// Pillow's `convert("L")`.
fn grey(&[red, green, blue]: &[u8; 3]) -> u8 {
    ((19595 * u32::from(red) + 38470 * u32::from(green) + 7471 * u32::from(blue) + 0x8000) >> 16)
        as u8
}

impl Normalization {
    pub fn is_given(&self) -> bool {
        !self.mean.is_empty() || !self.std.is_empty()
    }

    /// In the size and layout of `shape`, or else of the input's declaration.
    pub fn read(&self, path: &Path, input: &Signature, shape: Option<&[usize]>) -> Result<Value> {
        let picture = Picture::open(path)?;
        let fixed =
            |axis: &Dimension| if let Dimension::Fixed(len) = axis { Some(*len) } else { None };
        let axes: Vec<_> = match (shape, &input.shape) {
            (Some(shape), _) => shape.iter().copied().map(Some).collect(),
            (None, Some(declared)) => declared.iter().map(fixed).collect(),
            (None, None) => vec![None; 4],
        };
        let image = match &axes[..] {
            [None | Some(1), image @ ..] if image.len() == 3 => image,
            image => image,
        };
        let (channels, is_planar, height, width) = match *image {
            [Some(channels @ (1 | 3)), height, width] => (channels, true, height, width),
            [height, width, Some(channels @ (1 | 3))] => (channels, false, height, width),
            [None, height, width] => (3, true, height, width),
            _ => bail!("the model takes {input}, which is not one picture of 1 or 3 channels"),
        };

        let bytes = if channels == 1 {
            picture.bytes().as_chunks().0.iter().map(grey).collect()
        } else {
            picture.bytes().to_vec()
        };
        let mut bytes = ByteTensor::from_vec([picture.height(), picture.width(), channels], bytes)?;
        let height = height.unwrap_or(picture.height());
        let width = width.unwrap_or(picture.width());
        if (height, width) != (picture.height(), picture.width()) {
            if !self.has_resized.replace(true) {
                note(format_args!(
                    "note: {} is resized from {}x{} to {width}x{height}",
                    path.display(),
                    picture.width(),
                    picture.height()
                ));
            }
            bytes = CpuBackend.resize_pixels(
                Pixels::from_tensor(&bytes)?,
                height,
                width,
                ResizeFilter::Bicubic,
            )?;
        }
        let pixels = match input.data_type {
            DataType::Uint8 if self.is_given() => {
                bail!("the model takes bytes, so --mean and --std do not apply")
            }
            DataType::Uint8 => CpuBackend.cast(&bytes),
            kind if kind.is_float() => {
                let mean = per_channel("--mean", &self.mean, 0.0, channels)?;
                let std = per_channel("--std", &self.std, 1.0, channels)?;
                CpuBackend.normalize_pixels(Pixels::from_tensor(&bytes)?, &mean, &std)?
            }
            _ => bail!("the model takes {input}, and a picture gives floats or uint8"),
        };
        let pixels = pixels.reshape([height, width, channels])?;
        let pixels = if is_planar { CpuBackend.permute(&pixels, &[2, 0, 1])? } else { pixels };
        let pixels = pixels.reshape([&[1][..axes.len() - 3], pixels.shape()].concat())?;
        Ok(if input.data_type.is_float() {
            Value::Float(pixels)
        } else {
            Value::Int(CpuBackend.cast(&pixels))
        })
    }
}

fn per_channel(flag: &str, values: &[f32], default: f32, channels: usize) -> Result<Vec<f32>> {
    ensure!(
        values.len() <= 1 || values.len() == channels,
        "{flag} has {} numbers for {channels} channel(s)",
        values.len()
    );
    Ok((0..channels)
        .map(|channel| *values.get(channel).or(values.first()).unwrap_or(&default))
        .collect())
}
