//! Decoding PNG files. The decoder sees only the chunks that decide the pixels, so a fault in any
//! other chunk does no harm.

use std::io::{self, Cursor};
use std::iter;

use super::stored::{MAX_FILE_BYTES, Stored, because, checked_size, from_grey, from_rgb};
use crate::interop::faults::bad_data;

const BAD: &str = "the PNG is truncated or damaged";
const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
const HEADER_BYTES: usize = 13;
const MAX_PALETTE_COLOURS: usize = 256;

pub fn decode(bytes: &[u8]) -> io::Result<Stored> {
    let file = Parts::find(bytes)?;
    let limits = png::Limits { bytes: MAX_FILE_BYTES as usize };
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(file.stream()), limits);
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    // `Parts` has checked the file's CRCs, and writes none.
    decoder.ignore_checksums(true);
    let header = decoder.read_header_info().map_err(because(BAD))?;
    let (width, height) = checked_size(header.width, header.height)?;
    file.check_pixel_data(header)?;

    let mut reader = decoder.read_info().map_err(because(BAD))?;
    let mut samples = vec![0; reader.output_buffer_size().ok_or_else(|| bad_data(BAD))?];
    let frame = reader.next_frame(&mut samples).map_err(because(BAD))?;
    drop(reader);
    let channels = frame.color_type.samples();
    let to_rgb = if channels < 3 { from_grey } else { from_rgb };
    let rgb = samples.chunks_exact(channels).map(to_rgb).collect();
    Ok(Stored { width, height, rgb, exif: file.exif.unwrap_or_default().to_vec() })
}

/// The contents of the chunks that decide the pixels.
#[derive(Default)]
struct Parts<'a> {
    header: &'a [u8],
    palette: &'a [u8],
    pixel_data: Vec<&'a [u8]>,
    pixel_crc_fails: bool,
    exif: Option<&'a [u8]>,
}

impl<'a> Parts<'a> {
    fn find(bytes: &'a [u8]) -> io::Result<Self> {
        let mut rest = bytes
            .strip_prefix(SIGNATURE)
            .ok_or_else(|| because(BAD)("its signature is wrong, as after a transfer as text"))?;
        let mut parts = Self::default();
        let mut is_past_pixels = false;
        for chunk in iter::from_fn(|| Chunk::take(&mut rest)) {
            is_past_pixels |= chunk.kind != b"IDAT" && !parts.pixel_data.is_empty();
            match chunk.kind {
                b"IEND" => break,
                // Without the rest of it, the picture might open on its side.
                b"eXIf" if chunk.crc.is_none() => {
                    return Err(because(BAD)("its eXIf chunk ends early"));
                }
                b"eXIf" if chunk.crc_matches() => parts.exif = parts.exif.or(Some(chunk.content)),
                _ if is_past_pixels => {}
                b"CgBI" => return Err(bad_data("Apple's CgBI variant of PNG is not supported")),
                b"IHDR" => parts.header = chunk.checked_content()?,
                b"PLTE" => parts.palette = chunk.checked_content()?,
                b"IDAT" => {
                    parts.pixel_crc_fails |= !chunk.crc_matches();
                    parts.pixel_data.push(chunk.content);
                }
                _ => {}
            }
        }
        if parts.header.is_empty() {
            return Err(because(BAD)("it has no IHDR chunk"));
        }
        Ok(parts)
    }

    /// Where a CRC is wrong or missing, zlib's own checksum can still show the pixels to be whole.
    /// The decoder cannot be asked, since it may stop at the last row, short of that checksum.
    fn check_pixel_data(&self, header: &png::Info) -> io::Result<()> {
        if self.pixel_data.is_empty() {
            return Err(because(BAD)("it has no pixel data"));
        }
        if self.pixel_crc_fails {
            // Interlacing adds under four bytes a row, in filter types and padding.
            let limit = header.raw_row_length().saturating_add(4);
            let limit = limit.saturating_mul(header.height as usize + 8);
            fdeflate::decompress_to_vec_bounded(&self.pixel_data.concat(), limit)
                .map_err(|_| because(BAD)("its pixel data ends early or fails its checksums"))?;
        }
        Ok(())
    }

    /// A PNG of these parts alone.
    fn stream(&self) -> Vec<u8> {
        let mut stream = SIGNATURE.to_vec();
        let mut push = |kind: &[u8], content: &[u8]| {
            // The content came out of a chunk, so its length fits in one.
            for field in [&(content.len() as u32).to_be_bytes(), kind, content, &[0; 4]] {
                stream.extend(field);
            }
        };
        push(b"IHDR", self.header.get(..HEADER_BYTES).unwrap_or(self.header));
        // The decoder panics on a palette that ends in part of a colour.
        let colours = (self.palette.len() / 3).min(MAX_PALETTE_COLOURS);
        if colours > 0 {
            push(b"PLTE", &self.palette[..3 * colours]);
        }
        for content in &self.pixel_data {
            push(b"IDAT", content);
        }
        push(b"IEND", &[]);
        stream
    }
}

struct Chunk<'a> {
    kind: &'a [u8; 4],
    content: &'a [u8],
    /// `None` if the file ends before this chunk does.
    crc: Option<&'a [u8]>,
}

impl<'a> Chunk<'a> {
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (kind, rest) = rest.split_first_chunk()?;
        let (content, mut rest) =
            rest.split_at(rest.len().min(u32::from_be_bytes(*length) as usize));
        let crc = rest.split_off(..4);
        *bytes = rest;
        Some(Self { kind, content, crc })
    }

    fn crc_matches(&self) -> bool {
        let mut crc = crc32fast::Hasher::new();
        crc.update(self.kind);
        crc.update(self.content);
        self.crc == Some(&crc.finalize().to_be_bytes())
    }

    fn checked_content(&self) -> io::Result<&'a [u8]> {
        let fault = || format!("its {} chunk fails its CRC", self.kind.escape_ascii());
        self.crc_matches().then_some(self.content).ok_or_else(|| because(BAD)(fault()))
    }
}
