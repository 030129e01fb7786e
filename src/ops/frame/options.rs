//! How a frame is fitted to a network's input.

use super::format::PixelFormat;
use crate::tensor::{IndexTensor, TypedTensor};

/// OpenCV's ways to weigh pixels. Those of Pillow are [`ResizeFilter`](crate::ResizeFilter).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// `INTER_NEAREST`: the pixel under each output's top left corner.
    #[doc(alias = "INTER_NEAREST")]
    Nearest,
    /// `INTER_LINEAR`, which most detectors are trained on. It does not widen as the picture shrinks.
    #[default]
    #[doc(alias = "INTER_LINEAR")]
    Linear,
    /// `INTER_LINEAR_EXACT`, whose weights have fewer bits. Not for warps.
    #[doc(alias = "INTER_LINEAR_EXACT")]
    LinearExact,
    /// `INTER_AREA`: the mean of what each output covers. Not for warps.
    #[doc(alias = "INTER_AREA")]
    Area,
}

/// Where the frame, or each of its regions, lies in the result.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Mapping<'a> {
    /// It fills the result, whatever its shape.
    #[default]
    Stretch,
    /// It keeps its shape, as large as fits, in the middle of the fill. The sizes are those of Ultralytics.
    Letterbox,
    /// Through matrices that take a frame's `(x, y, 1)` to the result's, as in `warpAffine` and
    /// `warpPerspective`. They are `[2, 3]` or `[3, 3]`, or one such for each image of the result.
    #[doc(alias("warpAffine", "warpPerspective"))]
    Warp(&'a TypedTensor<f64>),
    /// The same, with matrices that take the result's points to the frame's.
    #[doc(alias = "WARP_INVERSE_MAP")]
    InverseWarp(&'a TypedTensor<f64>),
}

/// The options of [`preprocess_frame`](crate::FrameOps::preprocess_frame) and its kin. Regions and
/// matrices are tensors, so that they can be a pipeline's inputs, or its own results.
///
/// ```
/// use samebits::{FrameOptions, Mapping};
///
/// let yolo = FrameOptions::new(640, 640).mapping(Mapping::Letterbox).fill([114; 3]);
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FrameOptions<'a> {
    /// The result's height and width, each 1 to 32,768.
    pub size: [usize; 2],
    /// The result's channels: RGB by default, and never YUV. Grey is a YUV frame's luma as it is.
    pub format: PixelFormat,
    /// `Linear` by default.
    pub interpolation: Interpolation,
    /// `Stretch` by default.
    pub mapping: Mapping<'a>,
    /// `[top, left, height, width]` of the part to take, or one such for each image of the result. It
    /// is the whole frame by default. A warp takes none.
    pub regions: Option<&'a IndexTensor>,
    /// The level of each of the result's channels outside the frame. 0 by default.
    pub fill: [u8; 4],
    /// Whether a warp repeats the frame's edge, in place of the fill.
    pub replicate_border: bool,
}

impl<'a> FrameOptions<'a> {
    /// The defaults, for a result of this size.
    pub fn new(height: usize, width: usize) -> Self {
        Self {
            size: [height, width],
            format: PixelFormat::Rgb,
            interpolation: Interpolation::default(),
            mapping: Mapping::default(),
            regions: None,
            fill: [0; 4],
            replicate_border: false,
        }
    }

    /// With a result of this format.
    #[must_use]
    pub fn format(self, format: PixelFormat) -> Self {
        Self { format, ..self }
    }

    /// With this way to weigh pixels.
    #[must_use]
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    /// With this place in the result.
    #[must_use]
    pub fn mapping(self, mapping: Mapping<'a>) -> Self {
        Self { mapping, ..self }
    }

    /// With only these parts of the frame.
    #[must_use]
    #[doc(alias("roi", "crop"))]
    pub fn regions(self, regions: &'a IndexTensor) -> Self {
        Self { regions: Some(regions), ..self }
    }

    /// With these levels for the first channels outside the frame, and 0 for the others.
    #[must_use]
    pub fn fill<const N: usize>(self, levels: [u8; N]) -> Self {
        const { assert!(N <= 4, "a pixel has at most four channels") };
        Self {
            fill: std::array::from_fn(|channel| levels.get(channel).copied().unwrap_or(0)),
            ..self
        }
    }

    /// With a warp repeating the frame's edge, or not.
    #[must_use]
    #[doc(alias = "BORDER_REPLICATE")]
    pub fn replicate_border(self, replicate_border: bool) -> Self {
        Self { replicate_border, ..self }
    }
}
