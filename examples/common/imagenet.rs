//! ImageNet's class names, and the likeliest classes of a result.

use anyhow::{Context, Result, ensure};
use samebits::{Tensor, softmax_last_dim};

use super::hub::{Hub, HubFile};

/// The number of classes in ImageNet-1k.
pub const CLASSES: usize = 1000;

/// A file that lists the class names, which timm's repositories do not.
const CLASS_LIST: HubFile = HubFile {
    repository: "microsoft/resnet-50",
    commit: "34c2154c194f829b11125337b98c8f5f9965ff19",
    name: "config.json",
    sha256: "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
};

/// The name of each class.
pub fn class_names(hub: &Hub) -> Result<Vec<String>> {
    let config: serde_json::Value = serde_json::from_slice(&hub.fetch(&CLASS_LIST)?)?;
    let name = |class: usize| {
        let name = config["id2label"][class.to_string()].as_str();
        name.map(str::to_owned).with_context(|| format!("class {class} has no name"))
    };
    (0..CLASSES).map(name).collect()
}

/// Up to `count` classes with their probabilities, likeliest first, from one picture's logits.
pub fn top_classes(logits: &Tensor, count: usize) -> Result<Vec<(usize, f32)>> {
    let values = logits.try_data()?;
    ensure!(
        values.iter().all(|logit| logit.is_finite()),
        "the network's output is not finite: its weights are damaged"
    );
    let probabilities = softmax_last_dim(logits)?;
    let mut ranked: Vec<_> = probabilities.try_data()?.iter().copied().enumerate().collect();
    // By logit, since small probabilities all round to zero.
    ranked.sort_by(|(a, _), (b, _)| values[*b].total_cmp(&values[*a]));
    ranked.truncate(count);
    Ok(ranked)
}
