//! What the file formats share.

mod content;
mod convert;
mod encoding;
mod reader;
mod replace;
mod stored_type;

pub(crate) use content::Content;
pub(crate) use convert::Rounding;
pub(crate) use encoding::Encoding;
pub(crate) use reader::FileReader;
pub(crate) use replace::replace_file;
pub use stored_type::StoredType;

pub(crate) use super::faults::{bad_data, file_error};
