//! What the JPEG and PNG decoders share: their result and their limits.

use std::fmt::Display;
use std::io;

use crate::interop::faults::bad_data;

/// A larger picture is refused on its header, before any pixel is decoded.
const MAX_PIXELS: u64 = 250_000_000;
pub const MAX_FILE_BYTES: u64 = 1 << 30;

pub type Rgb = [u8; 3];

/// Pixels in the file's order, before they are turned upright.
pub struct Stored {
    pub width: usize,
    pub height: usize,
    pub rgb: Vec<Rgb>,
    /// Empty if the file has none.
    pub exif: Vec<u8>,
}

pub fn checked_size(width: u32, height: u32) -> io::Result<(usize, usize)> {
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let reason = format!("it is {width}x{height}; expected 1 to {MAX_PIXELS} pixels");
        return Err(bad_data(reason));
    }
    Ok((width as usize, height as usize))
}

pub fn because<E: Display>(fault: &str) -> impl FnOnce(E) -> io::Error {
    move |cause| bad_data(format!("{fault}: {cause}"))
}

pub fn from_grey(pixel: &[u8]) -> Rgb {
    [pixel[0]; 3]
}

pub fn from_rgb(pixel: &[u8]) -> Rgb {
    [pixel[0], pixel[1], pixel[2]]
}
