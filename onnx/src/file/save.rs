//! A model's file with other weights.

use std::collections::HashMap;

use prost::Message;
use prost::bytes::Bytes;
use samebits::Tensor;

use super::fields::{GRAPH_INITIALIZER, MODEL_GRAPH, with_fields};
use super::tensor::raw_data;
use super::{ModelFolder, proto};
use crate::error::Result;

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
            None => return Ok([encoded]),
        };
        let proto::Tensor { dims, data_type, name, .. } = tensor;
        let tensor = proto::Tensor {
            dims,
            data_type,
            name,
            raw_data: Some(values.into()),
            ..Default::default()
        };
        Ok([tensor.encode_to_vec().into()])
    };
    with_fields(model, MODEL_GRAPH, |graph| {
        Ok([with_fields(graph, GRAPH_INITIALIZER, initializer)?.into()])
    })
}
