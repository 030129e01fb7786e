//! Pixel formats and colour spaces, and the integer matrices between them.

use std::str::FromStr;

use smallvec::{SmallVec, smallvec};

use crate::error::{KernelError, Result};
use crate::ops::Operation;
use crate::plan::Conversion;

/// How a frame's bytes hold its pixels. It parses from ffmpeg's name for the format.
///
/// Chroma that two or four pixels share serves each as it is, as in OpenCV. An odd side has a whole
/// sample for its last pixel, as in ffmpeg.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias("pix_fmt", "FourCC"))]
pub enum PixelFormat {
    /// `gray`: one byte a pixel.
    Gray,
    /// `rgb24`
    Rgb,
    /// `bgr24`, which is OpenCV's.
    Bgr,
    /// `rgba`
    Rgba,
    /// `bgra`
    Bgra,
    /// `nv12`: a plane of luma, and one of U and V in turn at half the height and width.
    Nv12,
    /// `yuv420p`: a plane of luma, and one each of U and V at half the height and width.
    I420,
    /// `yuyv422`: Y, U, Y and V for each pair of pixels.
    #[doc(alias = "Yuy2")]
    Yuyv,
}

impl FromStr for PixelFormat {
    type Err = KernelError;

    fn from_str(name: &str) -> Result<Self> {
        use PixelFormat::*;
        let names = ["gray", "rgb24", "bgr24", "rgba", "bgra", "nv12", "yuv420p", "yuyv422"];
        by_name(
            "PixelFormat::from_str",
            name,
            names,
            [Gray, Rgb, Bgr, Rgba, Bgra, Nv12, I420, Yuyv],
        )
    }
}

fn by_name<T: Copy, const N: usize>(
    operation: &'static str,
    name: &str,
    names: [&str; N],
    values: [T; N],
) -> Result<T> {
    let refusal = || {
        KernelError::invalid(
            operation,
            "name",
            format_args!("one of {}", names.join(", ")),
            format_args!("{name:?}"),
        )
    };
    names.iter().position(|&known| known == name).map(|index| values[index]).ok_or_else(refusal)
}

/// What a frame's Y, U and V mean. It parses from `bt601`, `bt601-full`, `bt709` or `bt709-full`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ColorSpace {
    /// BT.601, with luma from 16 to 235. It has the rounded factors of OpenCV, which knows no other.
    #[default]
    Bt601Limited,
    /// BT.601 from 0 to 255, as in JPEG.
    Bt601Full,
    /// BT.709, with luma from 16 to 235, as in most HD video.
    Bt709Limited,
    /// BT.709 from 0 to 255.
    Bt709Full,
}

impl FromStr for ColorSpace {
    type Err = KernelError;

    fn from_str(name: &str) -> Result<Self> {
        use ColorSpace::*;
        let names = ["bt601", "bt601-full", "bt709", "bt709-full"];
        by_name(
            "ColorSpace::from_str",
            name,
            names,
            [Bt601Limited, Bt601Full, Bt709Limited, Bt709Full],
        )
    }
}

const ONE: i32 = 1 << Conversion::BITS;
/// OpenCV's weights of red, green and blue in grey, which have 15 bits.
const GRAY: [i32; 4] = [9798 << 5, 19235 << 5, 3735 << 5, ONE / 2];
const OPAQUE: [i32; 4] = [0, 0, 0, 255 * ONE];

impl ColorSpace {
    /// The rows for red, green and blue.
    fn rows(self) -> [[i32; 4]; 3] {
        let is_limited = matches!(self, Self::Bt601Limited | Self::Bt709Limited);
        let [red, blue] = if self == Self::Bt601Full { [0.299, 0.114] } else { [0.2126, 0.0722] };
        let [luma, chroma] = if is_limited { [255.0 / 219.0, 255.0 / 224.0] } else { [1.0; 2] };
        let [by_v, by_u] = [red, blue].map(|weight| 2.0 * (1.0 - weight) * chroma);
        let green = 1.0 - red - blue;
        let [y, red_v, green_u, green_v, blue_u] = match self {
            Self::Bt601Limited => [1_220_542, 1_673_527, -409_993, -852_492, 2_116_026],
            _ => [luma, by_v, -by_u * blue / green, -by_v * red / green, by_u]
                .map(|factor: f64| (factor * f64::from(ONE)).round() as i32),
        };
        let black = if is_limited { 16 } else { 0 };
        [[0, red_v], [green_u, green_v], [blue_u, 0]]
            .map(|[u, v]| [y, u, v, ONE / 2 - black * y - 128 * (u + v)])
    }
}

/// Where a component's bytes lie in a frame.
#[derive(Clone, Copy)]
pub(super) struct Component {
    pub plane: usize,
    /// Of its first byte in a row, and from there to the next.
    pub start: usize,
    pub step: usize,
    /// 1 for each axis along which two pixels share a byte.
    pub shifts: [u32; 2],
}

impl PixelFormat {
    /// Red, green, blue and alpha, or Y, U and V, as far as it has them.
    pub(super) fn components(self) -> SmallVec<[Component; 4]> {
        let at = |plane, start, step, shifts| Component { plane, start, step, shifts };
        let packed = |starts: &[usize]| {
            starts.iter().map(|&start| at(0, start, starts.len(), [0, 0])).collect()
        };
        let luma = at(0, 0, 1, [0, 0]);
        match self {
            Self::Gray => smallvec![luma],
            Self::Rgb => packed(&[0, 1, 2]),
            Self::Bgr => packed(&[2, 1, 0]),
            Self::Rgba => packed(&[0, 1, 2, 3]),
            Self::Bgra => packed(&[2, 1, 0, 3]),
            Self::Nv12 => smallvec![luma, at(1, 0, 2, [1, 1]), at(1, 1, 2, [1, 1])],
            Self::I420 => smallvec![luma, at(1, 0, 1, [1, 1]), at(2, 0, 1, [1, 1])],
            Self::Yuyv => smallvec![at(0, 0, 2, [0, 0]), at(0, 1, 4, [0, 1]), at(0, 3, 4, [0, 1])],
        }
    }

    pub(super) fn is_yuv(self) -> bool {
        matches!(self, Self::Nv12 | Self::I420 | Self::Yuyv)
    }

    pub(super) fn output_channels(self, op: Operation) -> Result<usize> {
        op.require(
            !self.is_yuv(),
            "format",
            "grey, or an order of red, green and blue",
            format_args!("{self:?}"),
        )?;
        Ok(self.components().len())
    }

    /// The components to read for pixels of `target`, and what to do with them if they are not its channels.
    pub(super) fn converted_to(
        self,
        target: Self,
        space: ColorSpace,
    ) -> (SmallVec<[Component; 4]>, Option<Conversion>) {
        let own = self.components();
        // Swapping red and blue undoes itself, so these are also the component of each channel.
        let wanted = || target.components().into_iter().map(|component| component.start);
        let colours = || (0..3).map(|index| own[index % own.len()]).collect();
        let by_rows = |[red, green, blue]: [[i32; 4]; 3], floor| {
            let rows = wanted().map(|index| [red, green, blue, OPAQUE][index]).collect();
            (colours(), Some(Conversion { floor, rows }))
        };
        match target {
            Self::Gray if self.is_yuv() || self == Self::Gray => (smallvec![own[0]], None),
            Self::Gray => (colours(), Some(Conversion { floor: 0, rows: smallvec![GRAY] })),
            _ if self.is_yuv() => {
                by_rows(space.rows(), if space == ColorSpace::Bt601Limited { 16 } else { 0 })
            }
            Self::Rgba | Self::Bgra if own.len() < 4 => {
                by_rows([[ONE, 0, 0, 0], [0, ONE, 0, 0], [0, 0, ONE, 0]], 0)
            }
            _ => (wanted().map(|index| own[index % own.len()]).collect(), None),
        }
    }
}
