//! What a model says of itself.

use std::collections::BTreeMap;

use prost::bytes::Bytes;

use super::{decode, proto};
use crate::error::Result;
use crate::limits;

/// The text in a model's file, none of which changes a result. Bytes that are not UTF-8 become U+FFFD.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "ModelMetadata")]
pub struct Metadata {
    /// The program that wrote it.
    pub producer_name: String,
    /// Its namespace, such as `org.onnx`.
    pub domain: String,
    /// The version of the model itself.
    pub version: i64,
    /// The model's `doc_string`.
    pub description: String,
    /// The main graph's name.
    pub graph_name: String,
    /// That graph's `doc_string`.
    pub graph_description: String,
    /// Entries of the producer's own, such as the names of classes.
    #[doc(alias("metadata_props", "custom_metadata_map"))]
    pub properties: BTreeMap<String, String>,
}

impl Metadata {
    pub(crate) fn decode(model: &Bytes) -> Result<Self> {
        let outline: proto::DescriptionOutline = decode(model.clone())?;
        limits::ENTRIES.check(outline.metadata_props.len() as u128)?;
        let model: proto::ModelDescription = decode(model.clone())?;
        let graph = model.graph.unwrap_or_default();
        let text = |bytes: Bytes| String::from_utf8_lossy(&bytes).into_owned();
        let property = |proto::Property { key, value }| (text(key), text(value));
        Ok(Self {
            producer_name: text(model.producer_name),
            domain: text(model.domain),
            version: model.model_version,
            description: text(model.doc_string),
            graph_name: text(graph.name),
            graph_description: text(graph.doc_string),
            properties: model.metadata_props.into_iter().map(property).collect(),
        })
    }
}
