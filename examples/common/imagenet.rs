//! ImageNet's class names, and the likeliest classes of a result.

use anyhow::{Context, Result, ensure};
use samebits::{Tensor, softmax_last_dim};

use super::hub::Hub;

/// The number of classes in ImageNet-1k.
pub const CLASSES: usize = 1000;

/// The name of each class, from a repository that lists them, which timm's do not.
pub fn class_names(hub: &Hub) -> Result<Vec<String>> {
    hub.fetch("microsoft/resnet-50", "config.json", |bytes| {
        let config: serde_json::Value = serde_json::from_slice(bytes).context("it is not JSON")?;
        let name = |class: usize| {
            let name = config["id2label"][class.to_string()].as_str();
            name.map(str::to_owned).with_context(|| format!("it has no name for class {class}"))
        };
        (0..CLASSES).map(name).collect()
    })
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
