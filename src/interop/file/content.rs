//! Telling from its first bytes what a file is, to say what it is when it is the wrong thing.

use std::io;

use super::bad_data;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Npy,
    Safetensors,
    Empty,
    Zip,
    Gzip,
    Pickle,
    LfsPointer,
    WebPage,
    Unknown,
}

impl Content {
    /// How much of a file tells what it is.
    pub const TELLING_BYTES: usize = 64;
    pub const NPY_MAGIC: &[u8] = b"\x93NUMPY";

    fn of(start: &[u8]) -> Self {
        match start {
            [] => Self::Empty,
            _ if start.iter().zip(Self::NPY_MAGIC).all(|(a, b)| a == b) => Self::Npy,
            // The header's length comes first, and can look like any of the marks below.
            [_, _, _, _, 0, 0, 0, 0, header @ ..] if header.trim_ascii().starts_with(b"{") => {
                Self::Safetensors
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x80, 2..=5, ..] => Self::Pickle,
            _ if start.starts_with(b"version https://git-lfs") => Self::LfsPointer,
            _ if start.trim_ascii().starts_with(b"<") => Self::WebPage,
            [_, _, _, _, _, _, _, _, b'{', b'"', ..] => Self::Safetensors,
            _ => Self::Unknown,
        }
    }

    /// Fails unless a file that begins with `start` is of this format.
    pub fn expect(self, start: &[u8]) -> io::Result<()> {
        let wants_npy = self == Self::Npy;
        let format = if wants_npy { "a .npy file" } else { "a safetensors file" };
        Err(bad_data(match Self::of(start) {
            found if found == self => return Ok(()),
            Self::Npy => format!("it is a .npy file, not {format}"),
            Self::Safetensors => format!("it is a safetensors file, not {format}"),
            Self::Empty => "the file is empty".into(),
            Self::Zip if wants_npy => {
                "it is an .npz or another zip archive; unzip it, and use a .npy file inside".into()
            }
            Self::Pickle if wants_npy => "it is a pickle; save the array with numpy.save".into(),
            Self::Zip | Self::Pickle => "it is a PyTorch pickle or a zip archive; use the model's \
                .safetensors file, or convert it with safetensors.torch.save_file"
                .into(),
            Self::Gzip => "it is compressed with gzip; unpack it first".into(),
            Self::LfsPointer => {
                "it is a Git LFS pointer; fetch the file itself with `git lfs pull`".into()
            }
            Self::WebPage => format!("it is a web page, not {format}"),
            Self::Unknown => format!("it is not {format}"),
        }))
    }
}
