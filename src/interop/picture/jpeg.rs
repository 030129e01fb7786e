//! Decoding JPEG files.

use std::io;

use jpeg_decoder::{CodingProcess, Decoder, Error, PixelFormat, UnsupportedFeature};

use super::jpeg_repair::Repaired;
use super::stored::{Rgb, Stored, because, checked_size, from_grey, from_rgb};
use crate::interop::faults::bad_data;

const BAD: &str = "the JPEG is truncated or damaged";

pub fn decode(bytes: &[u8]) -> io::Result<Stored> {
    let file = Repaired::new(bytes);
    let mut decoder = Decoder::new(file.stream(&[]));
    decoder.read_info().map_err(refusal)?;
    let info = decoder.info().ok_or_else(|| bad_data(BAD))?;
    let (width, height) = checked_size(info.width.into(), info.height.into())?;
    let (channels, to_rgb): (_, fn(&[u8]) -> Rgb) = match (info.coding_process, info.pixel_format) {
        (CodingProcess::Lossless, _) | (_, PixelFormat::L16) => {
            return Err(unsupported("lossless and 12-bit JPEGs"));
        }
        (_, PixelFormat::L8) => (1, from_grey),
        (_, PixelFormat::RGB24) => (3, from_rgb),
        (_, PixelFormat::CMYK32) => (4, from_cmyk),
    };
    let samples = decoder.decode().map_err(refusal)?;
    drop(decoder);
    if !file.has_end_marker && !has_all_its_data(&file, &samples) {
        return Err(because(BAD)("its pixel data ends early"));
    }
    if samples.len() != width * height * channels {
        return Err(bad_data(BAD));
    }
    let rgb = samples.chunks_exact(channels).map(to_rgb).collect();
    Ok(Stored { width, height, rgb, exif: file.exif })
}

/// Tells a file that lacks only its end marker from a truncated one.
///
/// Where a scan's data runs out, the decoder silently reads zero bits. So this decodes again with
/// one bits in their place. Those make no Huffman code, and only a whole scan never looks at them.
fn has_all_its_data(file: &Repaired, samples: &[u8]) -> bool {
    // A byte of ones is written FF 00. Sixteen outlast the longest code and the bits after it.
    let ones = [[0xff, 0]; 16];
    file.has_every_scan()
        && Decoder::new(file.stream(ones.as_flattened())).decode().is_ok_and(|new| new == samples)
}

fn refusal(error: Error) -> io::Error {
    let Error::Unsupported(feature) = error else { return because(BAD)(error) };
    unsupported(&match feature {
        UnsupportedFeature::ArithmeticEntropyCoding => "arithmetic-coded JPEGs".into(),
        UnsupportedFeature::Hierarchical => "hierarchical JPEGs".into(),
        UnsupportedFeature::SamplePrecision(bits) => format!("{bits}-bit JPEGs"),
        UnsupportedFeature::ComponentCount(count) => format!("JPEGs of {count} channels"),
        UnsupportedFeature::DNL => "JPEGs that give their height after their pixels".into(),
        other => format!("JPEGs with {other:?}"),
    })
}

fn unsupported(kind: &str) -> io::Error {
    bad_data(format!("{kind} are not supported; convert it to PNG"))
}

fn from_cmyk(pixel: &[u8]) -> Rgb {
    let paper = |ink: u8| u32::from(255 - ink);
    from_rgb(pixel).map(|ink| ((paper(ink) * paper(pixel[3]) + 127) / 255) as u8)
}
