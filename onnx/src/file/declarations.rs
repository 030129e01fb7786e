//! What a graph declares of its inputs and outputs.

use std::collections::BTreeSet;

use super::proto;
use crate::data_type::DataType;
use crate::error::{Result, invalid};
use crate::signature::{Dimension, Signature};

impl proto::Graph {
    /// Its inputs that have a weight of their name, and the others.
    pub(crate) fn weights_and_inputs(&self) -> (Vec<&proto::ValueInfo>, Vec<&proto::ValueInfo>) {
        let sparse = self.sparse_initializer.iter().map(|tensor| &tensor.values);
        let weights: BTreeSet<_> =
            self.initializer.iter().chain(sparse).map(|tensor| &tensor.name).collect();
        self.input.iter().partition(|input| weights.contains(&input.name))
    }
}

impl proto::ValueInfo {
    /// Its tensors' type, whether it is optional, and whether it is a sequence.
    fn unwrapped(&self) -> (Option<&proto::TensorType>, bool, bool) {
        let optional = self.kind.optional_type.as_ref().map(|optional| &optional.elem_type);
        let content = optional.unwrap_or(&self.kind);
        let element = content.sequence_type.as_ref().map(|sequence| &sequence.elem_type);
        (element.unwrap_or(content).tensor_type.as_ref(), optional.is_some(), element.is_some())
    }

    pub(crate) fn element_code(&self) -> i64 {
        self.unwrapped().0.map_or(0, |tensor| tensor.elem_type.into())
    }

    pub(crate) fn signature(&self) -> Result<Signature> {
        let (tensor, is_optional, is_sequence) = self.unwrapped();
        let tensor = tensor.ok_or_else(|| {
            invalid!("it is not declared as a tensor, or as a sequence or an optional of them")
        })?;
        let dimension =
            |dimension: &proto::Dimension| match dimension.dim_value.map(usize::try_from) {
                Some(Ok(len)) => Dimension::Fixed(len),
                _ if matches!(&*dimension.dim_param, "" | "?") => Dimension::Unknown,
                _ => Dimension::Symbolic(dimension.dim_param.clone()),
            };
        Ok(Signature {
            name: self.name.clone(),
            data_type: DataType::from_code(tensor.elem_type.into())?,
            shape: tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dimension).collect()),
            is_sequence,
            is_optional,
        })
    }
}
