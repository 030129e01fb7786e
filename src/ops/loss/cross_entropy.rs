//! Cross-entropy between logits and class numbers.

use super::Reduction;
use crate::error::Result;
use crate::ops::softmax::{log_softmax, softmax};
use crate::ops::table::{Table, checked_indices};
use crate::ops::{Expr, Operation, View};
use crate::tensor::{IndexTensor, Tensor};

/// The options of [`cross_entropy`](crate::Backend::cross_entropy).
///
/// ```
/// let options = samebits::CrossEntropyOptions::new().label_smoothing(0.1).ignore_index(255);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
#[doc(alias = "CrossEntropyLoss")]
pub struct CrossEntropyOptions<'a> {
    /// The mean by default. It divides by the summed class weights of the targets that count.
    pub reduction: Reduction,
    /// The share, from 0 to 1, of each target that is spread over all classes. 0 by default.
    pub label_smoothing: f32,
    /// A target that stands for no loss. There is none by default; PyTorch's is -100.
    pub ignore_index: Option<i32>,
    /// A factor for each class.
    pub class_weights: Option<&'a Tensor>,
}

impl<'a> CrossEntropyOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// With this reduction.
    #[must_use]
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// With this share of each target spread over all classes.
    #[must_use]
    pub fn label_smoothing(self, label_smoothing: f32) -> Self {
        Self { label_smoothing, ..self }
    }

    /// With targets of this value left out.
    #[must_use]
    pub fn ignore_index(self, ignore_index: i32) -> Self {
        Self { ignore_index: Some(ignore_index), ..self }
    }

    /// With these factors for the classes.
    #[must_use]
    pub fn class_weights(self, class_weights: &'a Tensor) -> Self {
        Self { class_weights: Some(class_weights), ..self }
    }
}

/// Logits as a matrix, and what each row is aimed at.
struct Targets {
    shape: [usize; 2],
    logits: Expr,
    /// Whether an element is of its row's class.
    hit: Expr,
    /// Each element's weight in its row's loss, unless that is 1 for a hit and else 0.
    weight: Option<Expr>,
    /// For each row, as a column.
    ignored: Option<Expr>,
    count: Expr,
}

impl Targets {
    fn new(
        op: Operation,
        logits: &Tensor,
        targets: &IndexTensor,
        options: &CrossEntropyOptions,
    ) -> Result<Self> {
        let CrossEntropyOptions {
            reduction,
            label_smoothing: smoothing,
            ignore_index,
            class_weights,
        } = *options;
        let classes = op.last_dim("logits", logits)?;
        op.expect_shape("targets", targets, &logits.shape()[..logits.rank() - 1])?;
        op.expect_indexable("logits", classes, "classes")?;
        op.expect_within("label_smoothing", smoothing, 0.0..=1.0)?;
        class_weights
            .map_or(Ok(()), |weights| op.expect_shape("class_weights", weights, &[classes]))?;

        let shape = [targets.len(), classes];
        let column = [targets.len(), 1];
        let mut targets = targets.reshape(column)?;
        let ignored = ignore_index.map(|index| Expr::from(&targets).int_equal(index));
        if let Some(ignored) = &ignored {
            targets = op.map(&column, &ignored.select(0, &targets))?;
        }
        let targets = checked_indices(op, "targets", &targets, classes, false)?;
        let hit = Expr::position(&shape, &[(1, 1)]).int_equal(&targets);
        let uniform = smoothing / classes as f32;
        let share = hit.select(1.0 - smoothing + uniform, uniform);
        let weight = match class_weights {
            Some(weights) => Some(share * weights),
            None => (smoothing > 0.0).then_some(share),
        };

        let mut count = Expr::from(shape[0] as f32);
        if reduction == Reduction::Mean && (ignored.is_some() || class_weights.is_some()) {
            let picked =
                |weights| Table::copying(targets).gather(op, weights, [1, classes, 1], &column);
            let each =
                class_weights.map(picked).transpose()?.map_or(1.0.into(), |each| Expr::from(&each));
            let each = ignored.iter().fold(each, |each, ignored| ignored.select(0.0, each));
            count = (&op.sum_leading(&column, 0, &each)?).into();
        }
        Ok(Self { shape, logits: View::shaped(logits, &shape).into(), hit, weight, ignored, count })
    }

    fn unless_ignored(&self, value: Expr) -> Expr {
        self.ignored.iter().fold(value, |value, ignored| ignored.select(0.0, value))
    }
}

pub fn loss(
    op: Operation,
    logits: &Tensor,
    targets: &IndexTensor,
    options: &CrossEntropyOptions,
) -> Result<Tensor> {
    let aim = Targets::new(op, logits, targets, options)?;
    let logs = log_softmax(&aim.logits);
    let terms = aim.weight.as_ref().map_or(logs.clone(), |weight| &logs * weight);
    // A class that is ruled out by a logit of -∞ must not turn a weight of 0 into NaN.
    let terms = if options.label_smoothing > 0.0 { terms } else { aim.hit.select(terms, 0.0) };
    let sums: Tensor = op.along(&aim.shape, &[1], &terms.sum())?;
    let each = aim.unless_ignored(Expr::from(0.0) - &sums);
    let loss = options.reduction.apply(op, sums.shape(), &each, aim.count)?;
    let loss =
        loss.reshape(if options.reduction == Reduction::None { targets.shape() } else { &[] })?;
    let CrossEntropyOptions { reduction, label_smoothing, ignore_index, class_weights } = *options;
    Ok(op.with_rule(loss, &[Some(logits.storage()), class_weights.map(Tensor::storage)], |_| {
        let logits = logits.clone();
        let targets = targets.clone();
        let class_weights = class_weights.cloned();
        move |op, upstream, gradients| {
            gradients.refuse(op, 1, "class_weights")?;
            let class_weights = class_weights.as_ref();
            let options =
                CrossEntropyOptions { reduction, label_smoothing, ignore_index, class_weights };
            gradients.give(0, || backward(op, upstream, &logits, &targets, &options))
        }
    }))
}

pub fn backward(
    op: Operation,
    upstream: &Tensor,
    logits: &Tensor,
    targets: &IndexTensor,
    options: &CrossEntropyOptions,
) -> Result<Tensor> {
    let aim = Targets::new(op, logits, targets, options)?;
    let each = options.reduction.backward(op, targets.shape(), upstream, aim.count.clone())?;
    let chance = softmax(&aim.logits);
    let excess = match &aim.weight {
        Some(weight) => chance.fma(weight.sum(), -weight),
        None => chance - aim.hit.to_float(),
    };
    let gradient = aim.unless_ignored(excess.mul_flush(View::shaped(&each, &[each.len(), 1])));
    op.along::<f32>(&aim.shape, &[1], &gradient)?.reshape(logits.shape())
}
