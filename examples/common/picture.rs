//! JPEG and PNG files as upright 8-bit RGB, with the same pixels on every CPU.
//!
//! As with Pillow's `convert("RGB")`, which the models were trained behind, alpha is dropped and
//! colour profiles are ignored.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jpeg_decoder::{CodingProcess, PixelFormat};
use samebits::Pixels;

/// A larger picture is refused on its header, before any pixel is decoded.
pub const MAX_PIXELS: u64 = 250_000_000;
const MAX_FILE_BYTES: u64 = 1 << 30;

type Rgb = [u8; 3];

/// Rows of RGB pixels, top to bottom.
#[derive(Debug, PartialEq, Eq)]
pub struct Picture {
    width: usize,
    height: usize,
    rgb: Vec<Rgb>,
}

impl Picture {
    /// Reads a JPEG or PNG file of up to 1 GiB, whatever its name ends in.
    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            ensure!(size <= MAX_FILE_BYTES, "it has {size} bytes; the limit is {MAX_FILE_BYTES}");
            let mut bytes = Vec::new();
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            Self::decode(&bytes)
        };
        read().with_context(|| format!("cannot read the picture {}", path.display()))
    }

    /// The picture at `path`, or else the drawn one, and words that name it and give its size.
    pub fn open_or_draw(path: Option<&Path>) -> Result<(Self, String)> {
        let (picture, name) = match path {
            Some(path) => (Self::open(path)?, path.display().to_string()),
            None => (Self::drawn(), "a drawn picture".to_owned()),
        };
        let caption = format!("{name} ({}x{})", picture.width, picture.height);
        Ok((picture, caption))
    }

    /// Decodes the content of a JPEG or PNG file, and turns it as its EXIF orientation says.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let other_format = match bytes {
            [0xff, 0xd8, ..] => return decode_jpeg(bytes),
            [0x89, b'P', b'N', b'G', ..] => return decode_png(bytes),
            [] => bail!("the file is empty"),
            [b'G', b'I', b'F', b'8', ..] => "GIF",
            [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "TIFF",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
            [_, _, _, _, b'f', b't', b'y', b'p', ..] => "HEIC, AVIF or video",
            _ => bail!("it is neither a JPEG nor a PNG"),
        };
        bail!("it is a {other_format} file; convert it to JPEG or PNG")
    }

    /// A striped ball on the grass under a blue sky, drawn with integers alone.
    pub fn drawn() -> Self {
        const STRIPES: [[i32; 3]; 4] =
            [[230, 40, 40], [250, 250, 245], [30, 90, 220], [250, 210, 30]];
        const RADIUS: i32 = 100;
        Self::from_fn(400, 300, |row, column| {
            let (x, y) = (column as i32 - 200, row as i32 - 150);
            let colour = if x * x + y * y < RADIUS * RADIUS {
                let half_chord = (RADIUS * RADIUS - y * y).isqrt();
                let stripe = (3 * (x + half_chord) / half_chord) as usize % STRIPES.len();
                let light = 256 - ((x + 35).pow(2) + (y + 45).pow(2)) / 160;
                STRIPES[stripe].map(|channel| channel * light / 256)
            } else if y < 30 {
                [170 + y / 2, 205 + y / 3, 250]
            } else {
                let in_shadow = (x - 25).pow(2) + 25 * (y - 95).pow(2) < RADIUS * RADIUS;
                let blade = (x * x * 7 + y * y * 13 + x * y).rem_euclid(37);
                [50, 130, 30].map(|channel| (channel + blade) >> u8::from(in_shadow))
            };
            colour.map(|channel| channel as u8)
        })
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
        Ok(Pixels::new(self.bytes(), self.height, self.width, 3)?)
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

fn checked_size(width: u32, height: u32) -> Result<(usize, usize)> {
    ensure!(
        (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "it is {width}x{height}; expected 1 to {MAX_PIXELS} pixels"
    );
    Ok((width as usize, height as usize))
}

fn decode_jpeg(bytes: &[u8]) -> Result<Picture> {
    const BAD: &str = "the JPEG is truncated, damaged or of an unsupported kind";
    let mut decoder = jpeg_decoder::Decoder::new(bytes);
    decoder.read_info().context(BAD)?;
    let info = decoder.info().context(BAD)?;
    let (width, height) = checked_size(info.width.into(), info.height.into())?;
    let (channels, to_rgb): (_, fn(&[u8]) -> Rgb) = match (info.coding_process, info.pixel_format) {
        (CodingProcess::Lossless, _) | (_, PixelFormat::L16) => {
            bail!("lossless and 12-bit JPEGs are not supported; convert it to PNG")
        }
        (_, PixelFormat::L8) => (1, from_grey),
        (_, PixelFormat::RGB24) => (3, from_rgb),
        (_, PixelFormat::CMYK32) => (4, from_cmyk),
    };
    let samples = decoder.decode().context(BAD)?;
    ensure!(samples.len() == width * height * channels, BAD);
    let rgb = samples.chunks_exact(channels).map(to_rgb).collect();
    Ok(Picture { width, height, rgb }.upright(decoder.exif_data()))
}

fn decode_png(bytes: &[u8]) -> Result<Picture> {
    const BAD: &str = "the PNG is truncated or damaged";
    let limits = png::Limits { bytes: MAX_FILE_BYTES as usize };
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(bytes), limits);
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().context(BAD)?;
    let (width, height) = checked_size(header.width, header.height)?;

    let mut reader = decoder.read_info().context(BAD)?;
    let mut samples = vec![0; reader.output_buffer_size().context(BAD)?];
    let frame = reader.next_frame(&mut samples).context(BAD)?;
    ensure!((frame.width, frame.height) == reader.info().size(), BAD);
    // The orientation may come after the pixels.
    reader.finish().context(BAD)?;
    let channels = frame.color_type.samples();
    let to_rgb = if channels < 3 { from_grey } else { from_rgb };
    let rgb = samples.chunks_exact(channels).map(to_rgb).collect();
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
