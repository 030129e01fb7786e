//! A borrowed frame, and where its planes lie.

use std::fmt;

use smallvec::SmallVec;

use super::format::{ColorSpace, Component, PixelFormat};
use crate::error::{KernelError, Result};
use crate::ops::pixels::{PixelData, Pixels};
use crate::plan::{Axis, Channel, Layout, Resample, TensorView};
use crate::tensor::ByteTensor;

/// The bytes of a frame or of a plane. They come, with `into()`, from a slice, or from a `&ByteTensor` of
/// any shape, which may be a pipeline's input.
#[derive(Clone, Copy)]
pub struct FrameBytes<'a>(PixelData<'a>);

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for FrameBytes<'a> {
    fn from(bytes: &'a T) -> Self {
        Self(PixelData::Bytes(bytes.as_ref()))
    }
}

impl<'a> From<&'a ByteTensor> for FrameBytes<'a> {
    fn from(tensor: &'a ByteTensor) -> Self {
        Self(PixelData::Tensor(tensor))
    }
}

impl FrameBytes<'_> {
    fn len(self) -> usize {
        match self.0 {
            PixelData::Bytes(bytes) => bytes.len(),
            PixelData::Tensor(tensor) => tensor.len(),
        }
    }
}

impl fmt::Debug for FrameBytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

#[derive(Clone, Copy, Debug)]
struct Plane {
    /// Which of the frame's buffers holds it.
    buffer: usize,
    start: usize,
    row_stride: usize,
}

/// A picture as a camera or a decoder gives it, read where it lies. Its sides are 1 to 32,768.
///
/// ```
/// use samebits::{ColorSpace, Frame, PixelFormat};
///
/// let bytes = vec![0_u8; 2048 * 1080 * 3 / 2];
/// let frame = Frame::strided(&bytes, PixelFormat::Nv12, 1080, 1920, 2048)?.color_space(ColorSpace::Bt709Limited);
/// assert_eq!(frame.size(), [1080, 1920]);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Frame<'a> {
    buffers: SmallVec<[FrameBytes<'a>; 3]>,
    planes: SmallVec<[Plane; 3]>,
    format: PixelFormat,
    size: [usize; 2],
    color_space: ColorSpace,
}

impl PixelFormat {
    /// For each plane, its rows and the bytes in each.
    fn plane_sizes(self, [height, width]: [usize; 2]) -> SmallVec<[[usize; 2]; 3]> {
        let mut sizes = SmallVec::new();
        for Component { plane, step, shifts, .. } in self.components() {
            sizes.truncate(plane);
            sizes.push([
                height.div_ceil(1 << shifts[0]),
                width.div_ceil(1 << shifts[1]).saturating_mul(step),
            ]);
        }
        sizes
    }

    /// The bytes in a frame without padding, or `usize::MAX` if there are more.
    ///
    /// ```
    /// assert_eq!(samebits::PixelFormat::I420.frame_bytes(3, 3), 9 + 4 + 4);
    /// ```
    pub fn frame_bytes(self, height: usize, width: usize) -> usize {
        let sizes = self.plane_sizes([height, width]);
        sizes.iter().fold(0, |total, [rows, row]| rows.saturating_mul(*row).saturating_add(total))
    }
}

impl<'a> Frame<'a> {
    /// Planes and rows that follow one another without a gap, and fill `bytes`.
    pub fn new(
        bytes: impl Into<FrameBytes<'a>>,
        format: PixelFormat,
        height: usize,
        width: usize,
    ) -> Result<Self> {
        const OPERATION: &str = "Frame::new";
        let bytes = bytes.into();
        let len = format.frame_bytes(height, width);
        if bytes.len() != len {
            let expected =
                format_args!("{len} bytes, for {format:?} of {height} rows and {width} columns");
            return Err(KernelError::invalid(OPERATION, "bytes", expected, bytes.len()));
        }
        Self::in_one_buffer(OPERATION, bytes, format, [height, width], |_, row| row)
    }

    /// Planes that follow one another, with rows that start `row_stride` bytes apart, or half of that in
    /// I420's chroma. The last row needs no padding.
    pub fn strided(
        bytes: impl Into<FrameBytes<'a>>,
        format: PixelFormat,
        height: usize,
        width: usize,
        row_stride: usize,
    ) -> Result<Self> {
        Self::in_one_buffer(
            "Frame::strided",
            bytes.into(),
            format,
            [height, width],
            |plane, row| match (format, plane) {
                (_, 0) => row_stride,
                (PixelFormat::I420, _) => row_stride.div_ceil(2),
                _ => row_stride.max(row),
            },
        )
    }

    /// Each plane's bytes, and how far apart its rows start.
    ///
    /// ```
    /// use samebits::{Frame, PixelFormat};
    ///
    /// let (luma, chroma) = ([0_u8; 12], [0_u8; 4]);
    /// Frame::from_planes(&[((&luma).into(), 8), ((&chroma).into(), 4)], PixelFormat::Nv12, 2, 4)?;
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_planes(
        planes: &[(FrameBytes<'a>, usize)],
        format: PixelFormat,
        height: usize,
        width: usize,
    ) -> Result<Self> {
        let plane = |(buffer, &(_, row_stride))| Plane { buffer, start: 0, row_stride };
        let buffers = planes.iter().map(|&(bytes, _)| bytes).collect();
        Self::checked(
            "Frame::from_planes",
            buffers,
            planes.iter().enumerate().map(plane).collect(),
            format,
            [height, width],
        )
    }

    /// Interleaved `pixels`, such as a decoded picture's, whose channels are those of `format`.
    pub fn from_pixels(pixels: Pixels<'a>, format: PixelFormat) -> Result<Self> {
        const OPERATION: &str = "Frame::from_pixels";
        let [height, width, channels] = pixels.shape();
        if format.is_yuv() || format.components().len() != channels {
            let expected = format_args!("one with {channels} interleaved channel(s)");
            return Err(KernelError::invalid(
                OPERATION,
                "format",
                expected,
                format_args!("{format:?}"),
            ));
        }
        let plane = Plane { buffer: 0, start: pixels.offset, row_stride: pixels.row_stride };
        Self::checked(
            OPERATION,
            [FrameBytes(pixels.source)][..].into(),
            [plane][..].into(),
            format,
            [height, width],
        )
    }

    /// `row_stride` is given each plane's number, and the bytes in its rows.
    fn in_one_buffer(
        operation: &'static str,
        bytes: FrameBytes<'a>,
        format: PixelFormat,
        size: [usize; 2],
        row_stride: impl Fn(usize, usize) -> usize,
    ) -> Result<Self> {
        let mut end = 0_usize;
        let plane = |(plane, [rows, row]): (usize, [usize; 2])| {
            let (start, row_stride) = (end, row_stride(plane, row));
            end = start.saturating_add(rows.saturating_mul(row_stride));
            Plane { buffer: 0, start, row_stride }
        };
        let planes = format.plane_sizes(size).into_iter().enumerate().map(plane).collect();
        Self::checked(operation, [bytes][..].into(), planes, format, size)
    }

    fn checked(
        operation: &'static str,
        buffers: SmallVec<[FrameBytes<'a>; 3]>,
        mut planes: SmallVec<[Plane; 3]>,
        format: PixelFormat,
        size: [usize; 2],
    ) -> Result<Self> {
        let refuse = |argument, expected: fmt::Arguments, found: usize| {
            Err(KernelError::invalid(operation, argument, expected, found))
        };
        for (argument, side) in ["height", "width"].into_iter().zip(size) {
            if !(1..=Resample::LONGEST_SIDE).contains(&side) {
                return refuse(argument, format_args!("1 to {}", Resample::LONGEST_SIDE), side);
            }
        }
        let sizes = format.plane_sizes(size);
        if planes.len() != sizes.len() {
            return refuse("planes", format_args!("{} for {format:?}", sizes.len()), planes.len());
        }
        for (number, (plane, [rows, row])) in planes.iter_mut().zip(sizes).enumerate() {
            if plane.row_stride < row {
                return refuse(
                    "row_stride",
                    format_args!("at least {row} for plane {number}"),
                    plane.row_stride,
                );
            }
            let end = (rows - 1)
                .saturating_mul(plane.row_stride)
                .saturating_add(row)
                .saturating_add(plane.start);
            let len = buffers[plane.buffer].len();
            if len < end {
                return refuse(
                    "bytes",
                    format_args!("at least {end} bytes, to the end of plane {number}"),
                    len,
                );
            }
            if i32::try_from(end).is_err() {
                return refuse(
                    "bytes",
                    format_args!("planes that end within {} bytes", i32::MAX),
                    end,
                );
            }
            plane.row_stride = plane.row_stride.min(end);
        }
        Ok(Self { buffers, planes, format, size, color_space: ColorSpace::default() })
    }

    /// With this meaning for its Y, U and V, in place of BT.601 in limited range.
    #[must_use]
    pub fn color_space(self, color_space: ColorSpace) -> Self {
        Self { color_space, ..self }
    }

    /// `[height, width]`
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// How its bytes hold its pixels.
    pub fn format(&self) -> PixelFormat {
        self.format
    }

    pub(super) fn yuv(&self) -> ColorSpace {
        self.color_space
    }

    /// Calls `body` with the buffers that hold `components`, as tensors, and with where each lies in them.
    pub(super) fn with_channels<R>(
        &self,
        components: &[Component],
        body: impl FnOnce(&[ByteTensor], SmallVec<[Channel; 4]>) -> Result<R>,
    ) -> Result<R> {
        let channel = |&Component { plane, start, step, shifts }: &Component| {
            let plane = self.planes[plane];
            let axis = |axis: usize, stride: usize| Axis {
                len: self.size[axis].div_ceil(1 << shifts[axis]),
                stride: stride as isize,
            };
            let layout =
                Layout::new(plane.start + start, [axis(0, plane.row_stride), axis(1, step)]);
            Channel { input: plane.buffer, layout, shifts }
        };
        let channels: SmallVec<[Channel; 4]> = components.iter().map(channel).collect();
        let used = Channel::planes(&channels);
        as_tensors(&self.buffers[..used], &[], Box::new(|tensors| body(tensors, channels)))
    }
}

type Body<'a, R> = Box<dyn FnOnce(&[ByteTensor]) -> Result<R> + 'a>;

/// Calls `body` with `done`, followed by `buffers`.
fn as_tensors<R>(buffers: &[FrameBytes], done: &[ByteTensor], body: Body<R>) -> Result<R> {
    let [first, rest @ ..] = buffers else { return body(done) };
    let go_on = |tensor: &ByteTensor| {
        as_tensors(rest, &[done, std::slice::from_ref(tensor)].concat(), body)
    };
    match first.0 {
        PixelData::Bytes(bytes) => TensorView::new(bytes, [bytes.len()])?.lend(go_on),
        PixelData::Tensor(tensor) => go_on(tensor),
    }
}
