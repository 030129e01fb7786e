//! What comes before the values: a mark, a version, a length, and a dictionary of that length.

use std::io;

use super::dictionary::Dictionary;
use crate::interop::file::{Content, Encoding, FileReader, StoredType, bad_data};

/// NumPy's own limit.
pub const MOST_AXES: usize = 64;
/// A header of numbers needs under 2 KiB. Longer ones are read, to say what else they describe.
const LONGEST_DICTIONARY: u64 = 1 << 20;
/// NumPy starts the values at a multiple of this.
const ALIGNMENT: usize = 64;
/// NumPy leaves room for the slowest axis to grow to this many digits.
const GROWTH_DIGITS: usize = 21;

const TYPE_CODES: [(StoredType, &str); 14] = [
    (StoredType::Bool, "b1"),
    (StoredType::U8, "u1"),
    (StoredType::U16, "u2"),
    (StoredType::U32, "u4"),
    (StoredType::U64, "u8"),
    (StoredType::I8, "i1"),
    (StoredType::I16, "i2"),
    (StoredType::I32, "i4"),
    (StoredType::I64, "i8"),
    (StoredType::F16, "f2"),
    (StoredType::F32, "f4"),
    (StoredType::F64, "f8"),
    (StoredType::Complex64, "c8"),
    (StoredType::Complex128, "c16"),
];

#[derive(Debug)]
pub struct Header {
    pub encoding: Encoding,
    pub shape: Vec<usize>,
}

impl Header {
    /// The header and its size, if the values that it describes are just the rest of the file.
    /// An error names the type that is `wanted`, if that is known yet.
    pub fn read(source: &FileReader, wanted: Option<StoredType>) -> io::Result<(Self, u64)> {
        let bytes = |offset, len| source.header_bytes(offset, len, LONGEST_DICTIONARY);
        let start = bytes(0, 8)?;
        let major = start[6];
        let minor = start[7];
        if !(1..=3).contains(&major) || minor != 0 {
            let reason = format!("it has format version {major}.{minor}; 1.0 to 3.0 can be read");
            return Err(bad_data(reason));
        }
        let width = length_width(major) as u64;
        let len = bytes(8, width)?.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte));
        // Only the names of a structured array's fields can be other than ASCII.
        let text = bytes(8 + width, len)?;
        let text = String::from_utf8_lossy(&text);
        let Dictionary { descr, fortran_order, shape } = Dictionary::parse(&text)?;

        let (stored_type, big_endian) = parse_descr(descr, wanted)?;
        if shape.len() > MOST_AXES {
            return Err(bad_data(format!("it has {} axes; the limit is {MOST_AXES}", shape.len())));
        }
        let size = shape
            .iter()
            .try_fold(stored_type.size() as u64, |size, &len| size.checked_mul(len as u64))
            .ok_or_else(|| bad_data(format!("its shape, {shape:?}, is too large")))?;
        let offset = 8 + width + len;
        source.expect_len(u128::from(offset) + u128::from(size))?;
        let encoding = Encoding { stored_type, big_endian, column_major: fortran_order };
        Ok((Self { encoding, shape }, offset))
    }

    /// The bytes that NumPy writes, or nothing if it has no such type.
    pub fn to_bytes(&self, version: u8) -> Option<Vec<u8>> {
        let Encoding { stored_type, big_endian, column_major } = self.encoding;
        let (_, code) = TYPE_CODES.iter().find(|(known, _)| *known == stored_type)?;
        let byte_order = match (stored_type.size(), big_endian) {
            (1, _) => '|',
            (_, true) => '>',
            (_, false) => '<',
        };
        let lengths: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        let tuple = lengths.join(", ") + if lengths.len() == 1 { "," } else { "" };
        let (fortran_order, slowest) =
            if column_major { ("True", lengths.last()) } else { ("False", lengths.first()) };
        let dictionary = format!(
            "{{'descr': '{byte_order}{code}', 'fortran_order': {fortran_order}, 'shape': ({tuple}), }}"
        );

        let width = length_width(version);
        let room = slowest.map_or(0, |digits| GROWTH_DIGITS - digits.len());
        // At least one space comes before the newline.
        let size = (8 + width + dictionary.len() + room + 2).next_multiple_of(ALIGNMENT);
        let len = (size - 8 - width).to_le_bytes();
        let mut bytes =
            [Content::NPY_MAGIC, &[version, 0], &len[..width], dictionary.as_bytes()].concat();
        bytes.resize(size - 1, b' ');
        bytes.push(b'\n');
        Some(bytes)
    }
}

/// How many bytes hold the dictionary's length.
fn length_width(version: u8) -> usize {
    if version == 1 { 2 } else { 4 }
}

/// The type, and whether it is big-endian.
fn parse_descr(descr: &str, wanted: Option<StoredType>) -> io::Result<(StoredType, bool)> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(&(stored_type, _)) = TYPE_CODES.iter().find(|(_, known)| *known == code) {
        let is_big_host = cfg!(target_endian = "big");
        return Ok((stored_type, descr.starts_with('>') || is_big_host && !descr.starts_with('<')));
    }
    let values = match code.chars().next() {
        Some('O') => "pickled Python objects",
        Some('c') => "complex numbers of an unsupported width",
        Some('S' | 'U') => "strings",
        Some('M' | 'm') => "dates or times",
        Some('V') => "raw bytes, as NumPy saves bfloat16",
        _ => "values of an unsupported type",
    };
    let expected = match wanted {
        Some(wanted) => format!("a type that converts to {wanted}"),
        None => "bools, integers or floats of up to 64 bits, complex64 or complex128".into(),
    };
    Err(bad_data(format!("it holds {values} (`{descr:.32}`); expected {expected}")))
}
