//! Editing an encoded message. Ours hold only the fields that running needs, so the rest is copied as it is.

use prost::bytes::Bytes;
use prost::encoding::{self, DecodeContext};

use crate::error::{Result, invalid};
use crate::limits;

pub const MODEL_GRAPH: u32 = 7;
pub const GRAPH_INITIALIZER: u32 = 5;

/// `message`, in which each field with this tag has become those that `replace` makes of it.
pub fn with_fields<Fields: IntoIterator<Item = Bytes>>(
    mut message: Bytes,
    tag: u32,
    mut replace: impl FnMut(Bytes) -> Result<Fields>,
) -> Result<Vec<u8>> {
    let damaged = |error| invalid!("it is damaged ({error})");
    let mut result = Vec::new();
    while !message.is_empty() {
        let field = message.clone();
        let (found, wire_type) = encoding::decode_key(&mut message).map_err(damaged)?;
        if found == tag {
            let mut value = Bytes::new();
            encoding::bytes::merge(wire_type, &mut value, &mut message, DecodeContext::default())
                .map_err(damaged)?;
            for value in replace(value)? {
                encoding::bytes::encode(tag, &value, &mut result);
            }
        } else {
            encoding::skip_field(wire_type, found, &mut message, DecodeContext::default())
                .map_err(damaged)?;
            result.extend_from_slice(&field[..field.len() - message.len()]);
        }
        limits::FILE.check(result.len() as u128)?;
    }
    Ok(result)
}
