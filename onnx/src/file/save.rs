//! A model's file with other weights.
//!
//! Our messages hold only the fields that running needs, so the rest is copied as it was encoded.

use std::collections::HashMap;

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{self, DecodeContext};
use samebits::Tensor;

use super::tensor::raw_data;
use super::{ModelFolder, proto};
use crate::error::{Result, invalid};
use crate::limits;

const MODEL_GRAPH: u32 = 7;
const GRAPH_INITIALIZER: u32 = 5;

/// `message`, with what `replace` makes of each of its fields that has this tag.
fn with_fields(
    mut message: Bytes,
    tag: u32,
    replace: impl Fn(Bytes) -> Result<Bytes>,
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
            encoding::bytes::encode(tag, &replace(value)?, &mut result);
        } else {
            encoding::skip_field(wire_type, found, &mut message, DecodeContext::default())
                .map_err(damaged)?;
            result.extend_from_slice(&field[..field.len() - message.len()]);
        }
        limits::FILE.check(result.len() as u128)?;
    }
    Ok(result)
}

/// `model`, with these values for its initializers of these names. Those in other files are brought in.
pub fn with_weights(
    model: Bytes,
    folder: &ModelFolder,
    weights: &HashMap<&str, &Tensor>,
) -> Result<Vec<u8>> {
    let initializer = |encoded: Bytes| {
        let tensor: proto::Tensor = super::decode(encoded.clone())?;
        let values: Vec<u8> = match weights.get(&*tensor.name) {
            Some(weight) => {
                weight.try_data()?.iter().flat_map(|value| value.to_le_bytes()).collect()
            }
            None if tensor.data_location == 1 => raw_data(&tensor, folder)?.into(),
            None => return Ok(encoded),
        };
        let proto::Tensor { dims, data_type, name, .. } = tensor;
        let tensor = proto::Tensor {
            dims,
            data_type,
            name,
            raw_data: Some(values.into()),
            ..Default::default()
        };
        Ok(tensor.encode_to_vec().into())
    };
    with_fields(model, MODEL_GRAPH, |graph| {
        Ok(with_fields(graph, GRAPH_INITIALIZER, initializer)?.into())
    })
}
