//! Safetensors files: a length of eight bytes, a JSON header of that length, and the values.

mod read;
mod write;

use safetensors::Dtype;

pub use read::SafetensorsReader;
pub use write::SafetensorsWriter;

use super::file::{Encoding, StoredType};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// The format has no `complex128`.
const DTYPES: [(StoredType, Dtype); 14] = [
    (StoredType::Bool, Dtype::BOOL),
    (StoredType::U8, Dtype::U8),
    (StoredType::U16, Dtype::U16),
    (StoredType::U32, Dtype::U32),
    (StoredType::U64, Dtype::U64),
    (StoredType::I8, Dtype::I8),
    (StoredType::I16, Dtype::I16),
    (StoredType::I32, Dtype::I32),
    (StoredType::I64, Dtype::I64),
    (StoredType::F16, Dtype::F16),
    (StoredType::BF16, Dtype::BF16),
    (StoredType::F32, Dtype::F32),
    (StoredType::F64, Dtype::F64),
    (StoredType::Complex64, Dtype::C64),
];

fn encoding(stored_type: StoredType) -> Encoding {
    Encoding { stored_type, big_endian: false, column_major: false }
}

/// What errors call a tensor.
fn subject(name: &str) -> String {
    format!("tensor `{name}`")
}
