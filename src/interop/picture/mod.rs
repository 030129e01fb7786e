//! JPEG and PNG files as upright 8-bit RGB, with the same pixels on every CPU.

mod jpeg;
mod jpeg_repair;
mod png;
mod stored;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use self::stored::{MAX_FILE_BYTES, Rgb, Stored};
use super::faults::{bad_data, file_error};
use crate::error::Result;
use crate::ops::pixels::Pixels;
use crate::tensor::expect_count;

/// Rows of RGB pixels, top to bottom, from a JPEG or PNG file of up to 250 million pixels.
///
/// Decoding gives the same pixels on every CPU. As with Pillow's `convert("RGB")`, alpha is dropped
/// and colour profiles are ignored. A 16-bit sample gives its high byte. Faults that leave the
/// pixels whole, such as a missing end marker, are passed over.
///
/// ```no_run
/// use samebits::{Backend, CpuBackend, Picture, ResizeFilter};
///
/// let photo = Picture::open("cat.jpg")?;
/// let small = CpuBackend.resize_pixels(photo.pixels()?, 224, 224, ResizeFilter::Bicubic)?;
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    rgb: Vec<Rgb>,
}

impl Picture {
    /// Takes pixels that are already decoded.
    pub fn new(height: usize, width: usize, rgb: Vec<[u8; 3]>) -> Result<Self> {
        expect_count("Picture::new", &[height, width], rgb.len())?;
        Ok(Self { width, height, rgb })
    }

    /// Reads a JPEG or PNG file of up to 1 GiB, whatever its name ends in.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let read = || {
            let file = File::open(&path)?;
            let size = file.metadata()?.len();
            if size > MAX_FILE_BYTES {
                return Err(bad_data(format!(
                    "it has {size} bytes; the limit is {MAX_FILE_BYTES}"
                )));
            }
            let mut bytes = Vec::new();
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            Self::of_any_format(&bytes)
        };
        read().map_err(|error| file_error("read", Some(path.as_ref()), error))
    }

    /// Decodes the content of a JPEG or PNG file, and turns it as its EXIF orientation says.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::of_any_format(bytes).map_err(|error| file_error("read", None, error))
    }

    fn of_any_format(bytes: &[u8]) -> io::Result<Self> {
        let other_format = match bytes {
            [0xff, 0xd8, ..] => return jpeg::decode(bytes).map(Self::upright),
            [0x89, b'P', b'N', b'G', ..] => return png::decode(bytes).map(Self::upright),
            [] => return Err(bad_data("the file is empty")),
            [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "BMP",
            [0, 0, 0, 12, b'j', b'P', ..] | [0xff, 0x4f, 0xff, 0x51, ..] => "JPEG 2000",
            [0, 0, 0, 12, b'J', b'X', b'L', ..] | [0xff, 0x0a, ..] => "JPEG XL",
            [b'P', b'1'..=b'6', b'\n' | b'\r' | b' ', ..] => "Netpbm",
            [b'G', b'I', b'F', b'8', ..] => "GIF",
            [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "TIFF",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => "HEIC, AVIF or video",
            _ => return Err(bad_data("it is neither a JPEG nor a PNG")),
        };
        Err(bad_data(format!("it is a {other_format} file; convert it to JPEG or PNG")))
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// Red, green and blue of each pixel in turn.
    pub fn bytes(&self) -> &[u8] {
        self.rgb.as_flattened()
    }

    /// The view that the backends take.
    pub fn pixels(&self) -> Result<Pixels<'_>> {
        Pixels::new(self.bytes(), self.height, self.width, 3)
    }

    fn from_fn(width: usize, height: usize, pixel: impl Fn(usize, usize) -> Rgb) -> Self {
        let mut rgb = Vec::with_capacity(width * height);
        for row in 0..height {
            rgb.extend((0..width).map(|column| pixel(row, column)));
        }
        Self { width, height, rgb }
    }

    fn upright(Stored { width, height, rgb, exif }: Stored) -> Self {
        let stored = Self { width, height, rgb };
        // How the stored axes lie: swapped, rows reversed, columns reversed.
        let (swap, flip_rows, flip_columns) = match orientation(&exif) {
            Some(2) => (false, false, true),
            Some(3) => (false, true, true),
            Some(4) => (false, true, false),
            Some(5) => (true, false, false),
            Some(6) => (true, true, false),
            Some(7) => (true, true, true),
            Some(8) => (true, false, true),
            _ => return stored,
        };
        let (width, height) =
            if swap { (stored.height, stored.width) } else { (stored.width, stored.height) };
        Self::from_fn(width, height, |row, column| {
            let (row, column) = if swap { (column, row) } else { (row, column) };
            let row = if flip_rows { stored.height - 1 - row } else { row };
            let column = if flip_columns { stored.width - 1 - column } else { column };
            stored.rgb[row * stored.width + column]
        })
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { width, height, .. } = self;
        f.debug_struct("Picture")
            .field("width", width)
            .field("height", height)
            .finish_non_exhaustive()
    }
}

/// Cameras and editors often write broken fields. Like a viewer, this takes what it can read.
fn orientation(exif: &[u8]) -> Option<u32> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let fields = exif::Reader::new()
        .continue_on_error(true)
        .read_raw(tiff.to_vec())
        .or_else(|error| error.distill_partial_result(|_| {}))
        .ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}
