//! JPEG and PNG files as upright 8-bit RGB, with the same pixels on every CPU.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use jpeg_decoder::{CodingProcess, PixelFormat};

use super::faults::{bad_data, file_error};
use crate::error::Result;
use crate::ops::pixels::Pixels;
use crate::tensor::expect_count;

/// A larger picture is refused on its header, before any pixel is decoded.
const MAX_PIXELS: u64 = 250_000_000;
const MAX_FILE_BYTES: u64 = 1 << 30;

type Rgb = [u8; 3];

/// Rows of RGB pixels, top to bottom, from a JPEG or PNG file of up to 250 million pixels.
///
/// Decoding gives the same pixels on every CPU. As with Pillow's `convert("RGB")`, alpha is dropped
/// and colour profiles are ignored.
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
            [0xff, 0xd8, ..] => return decode_jpeg(bytes),
            [0x89, b'P', b'N', b'G', ..] => return decode_png(bytes),
            [] => return Err(bad_data("the file is empty")),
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

    fn upright(self, exif: Option<&[u8]>) -> Self {
        // How the stored axes lie: swapped, rows reversed, columns reversed.
        let (swap, flip_rows, flip_columns) = match exif.and_then(orientation) {
            Some(2) => (false, false, true),
            Some(3) => (false, true, true),
            Some(4) => (false, true, false),
            Some(5) => (true, false, false),
            Some(6) => (true, true, false),
            Some(7) => (true, true, true),
            Some(8) => (true, false, true),
            _ => return self,
        };
        let (width, height) =
            if swap { (self.height, self.width) } else { (self.width, self.height) };
        Self::from_fn(width, height, |row, column| {
            let (row, column) = if swap { (column, row) } else { (row, column) };
            let row = if flip_rows { self.height - 1 - row } else { row };
            let column = if flip_columns { self.width - 1 - column } else { column };
            self.rgb[row * self.width + column]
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

fn checked_size(width: u32, height: u32) -> io::Result<(usize, usize)> {
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let reason = format!("it is {width}x{height}; expected 1 to {MAX_PIXELS} pixels");
        return Err(bad_data(reason));
    }
    Ok((width as usize, height as usize))
}

fn because<E: Display>(fault: &str) -> impl FnOnce(E) -> io::Error {
    move |cause| bad_data(format!("{fault}: {cause}"))
}

fn decode_jpeg(bytes: &[u8]) -> io::Result<Picture> {
    const BAD: &str = "the JPEG is truncated, damaged or of an unsupported kind";
    let mut decoder = jpeg_decoder::Decoder::new(bytes);
    decoder.read_info().map_err(because(BAD))?;
    let info = decoder.info().ok_or_else(|| bad_data(BAD))?;
    let (width, height) = checked_size(info.width.into(), info.height.into())?;
    let (channels, to_rgb): (_, fn(&[u8]) -> Rgb) = match (info.coding_process, info.pixel_format) {
        (CodingProcess::Lossless, _) | (_, PixelFormat::L16) => {
            return Err(bad_data("lossless and 12-bit JPEGs are not supported; convert it to PNG"));
        }
        (_, PixelFormat::L8) => (1, from_grey),
        (_, PixelFormat::RGB24) => (3, from_rgb),
        (_, PixelFormat::CMYK32) => (4, from_cmyk),
    };
    let samples = decoder.decode().map_err(because(BAD))?;
    if samples.len() != width * height * channels {
        return Err(bad_data(BAD));
    }
    let rgb = samples.chunks_exact(channels).map(to_rgb).collect();
    drop(samples);
    Ok(Picture { width, height, rgb }.upright(decoder.exif_data()))
}

fn decode_png(bytes: &[u8]) -> io::Result<Picture> {
    const BAD: &str = "the PNG is truncated or damaged";
    let limits = png::Limits { bytes: MAX_FILE_BYTES as usize };
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(bytes), limits);
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(because(BAD))?;
    let (width, height) = checked_size(header.width, header.height)?;

    let mut reader = decoder.read_info().map_err(because(BAD))?;
    let mut samples = vec![0; reader.output_buffer_size().ok_or_else(|| bad_data(BAD))?];
    let frame = reader.next_frame(&mut samples).map_err(because(BAD))?;
    if (frame.width, frame.height) != reader.info().size() {
        return Err(bad_data(BAD));
    }
    // The orientation may come after the pixels.
    reader.finish().map_err(because(BAD))?;
    let channels = frame.color_type.samples();
    let to_rgb = if channels < 3 { from_grey } else { from_rgb };
    let rgb = samples.chunks_exact(channels).map(to_rgb).collect();
    drop(samples);
    Ok(Picture { width, height, rgb }.upright(reader.info().exif_metadata.as_deref()))
}

fn from_grey(pixel: &[u8]) -> Rgb {
    [pixel[0]; 3]
}

fn from_rgb(pixel: &[u8]) -> Rgb {
    [pixel[0], pixel[1], pixel[2]]
}

fn from_cmyk(pixel: &[u8]) -> Rgb {
    let paper = |ink: u8| u32::from(255 - ink);
    from_rgb(pixel).map(|ink| ((paper(ink) * paper(pixel[3]) + 127) / 255) as u8)
}
