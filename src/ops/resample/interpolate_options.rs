//! What a caller says about a resize.

use crate::ops::window::PerAxis;

/// How [`interpolate`](crate::Backend::interpolate) weighs pixels along each axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InterpolateMode {
    /// The pixel at `floor(i / scale)`.
    #[default]
    Nearest,
    /// The pixel under the output's centre.
    NearestExact,
    /// PyTorch's `linear`, `bilinear` and `trilinear`.
    Linear,
    /// Keys' cubic: PyTorch's `bicubic`.
    Cubic,
    /// A sinc, windowed to three lobes.
    Lanczos3,
}

/// Where output `i` lies in the input, as in ONNX's `Resize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias("coordinate_transformation_mode", "align_corners"))]
pub enum CoordinateMode {
    /// `(i + 1/2) / scale - 1/2`
    HalfPixel,
    /// The same, moved so that the centres of input and output meet.
    HalfPixelSymmetric,
    /// As `HalfPixel`, but 0 for an output of length 1.
    PytorchHalfPixel,
    /// The first and last pixels of input and output meet.
    AlignCorners,
    /// `i / scale`
    Asymmetric,
}

/// Which pixel a nearest mode takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "nearest_mode")]
pub enum NearestRounding {
    /// The one before.
    Floor,
    /// The one after.
    Ceil,
    /// The nearer, or in a tie the one before.
    RoundPreferFloor,
    /// The nearer, or in a tie the one after.
    RoundPreferCeil,
}

/// The size of a resized image, and how it is sampled. The defaults are PyTorch's.
///
/// ```
/// use samebits::{InterpolateMode, InterpolateOptions};
///
/// let doubled = InterpolateOptions::by_scale(&[2.0]);
/// let thumbnail = InterpolateOptions::to_size([48, 64]).mode(InterpolateMode::Cubic).antialias(true);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[doc(alias("Upsample", "Resize"))]
pub struct InterpolateOptions {
    /// The result's spatial axes. With none, they are `floor(input × scale)`.
    pub size: Option<PerAxis>,
    /// One scale for all axes, or one for each. With none, it is `output / input`. With a size too,
    /// the two must agree to within a pixel.
    pub scale: Vec<f64>,
    /// Nearest by default.
    pub mode: InterpolateMode,
    /// By default, asymmetric for [`InterpolateMode::Nearest`] and half-pixel for the others.
    pub coordinates: Option<CoordinateMode>,
    /// By default, the floor for `Nearest` and ties upwards for `NearestExact`.
    pub rounding: Option<NearestRounding>,
    /// By default -0.75, or -0.5 with `antialias`.
    pub cubic_coefficient: Option<f64>,
    /// Whether the filter widens as the image shrinks. The nearest modes cannot.
    pub antialias: bool,
    /// Whether taps outside the image are dropped and the rest scaled up, rather than read at its
    /// edge. By default they are with `antialias` or Lanczos.
    pub exclude_outside: Option<bool>,
    /// For each axis, where its first and last outputs lie: 0 is the centre of the first pixel, and 1
    /// that of the last. A lone output lies between them. It takes the place of `coordinates`.
    pub region: Vec<[f64; 2]>,
}

impl InterpolateOptions {
    /// To these spatial axes.
    pub fn to_size(size: impl Into<PerAxis>) -> Self {
        Self { size: Some(size.into()), ..Self::default() }
    }

    /// By one scale for all axes, or one for each.
    pub fn by_scale(scale: &[f64]) -> Self {
        Self { scale: scale.into(), ..Self::default() }
    }

    /// With this filter.
    #[must_use]
    pub fn mode(self, mode: InterpolateMode) -> Self {
        Self { mode, ..self }
    }

    /// With [`CoordinateMode::AlignCorners`], or with the mode's default.
    #[must_use]
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { coordinates: align_corners.then_some(CoordinateMode::AlignCorners), ..self }
    }

    /// With this mapping from outputs to inputs.
    #[must_use]
    pub fn coordinates(self, coordinates: CoordinateMode) -> Self {
        Self { coordinates: Some(coordinates), ..self }
    }

    /// With this choice of the nearest pixel.
    #[must_use]
    pub fn rounding(self, rounding: NearestRounding) -> Self {
        Self { rounding: Some(rounding), ..self }
    }

    /// With this `a` in Keys' cubic.
    #[must_use]
    pub fn cubic_coefficient(self, cubic_coefficient: f64) -> Self {
        Self { cubic_coefficient: Some(cubic_coefficient), ..self }
    }

    /// With a filter that widens as the image shrinks, or not.
    #[must_use]
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// With taps outside the image dropped, or not.
    #[must_use]
    pub fn exclude_outside(self, exclude_outside: bool) -> Self {
        Self { exclude_outside: Some(exclude_outside), ..self }
    }

    /// With the outputs spread over this [`region`](field@Self::region), as in ONNX's
    /// `tf_crop_and_resize`. One that falls outside the image is taken at the edge.
    #[must_use]
    pub fn region(self, region: &[[f64; 2]]) -> Self {
        Self { region: region.into(), ..self }
    }
}
