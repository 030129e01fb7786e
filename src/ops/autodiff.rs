//! Reverse-mode differentiation: the sweep from a result back to its parameters.
//!
//! The rules stand beside their operations. This runs them latest first, which is also the order in
//! which a value's gradients are added.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::operation::{Derivation, Gradients, History};
use super::{Expr, Operation};
use crate::error::{KernelError, Result};
use crate::tensor::{Element, Shape, Storage, Tensor, TypedTensor, Width};

impl Tensor {
    /// The same values as a new parameter. What is computed from it, on any backend, remembers how, so
    /// that [`gradients`](crate::Autodiff::gradients) can work back to it. Nothing is copied.
    ///
    /// Values that are read on the host, and a tensor that is written to, are constants again.
    #[doc(alias("requires_grad_", "watch"))]
    #[must_use]
    pub fn tracked(&self) -> Self {
        with_history(self, History::new("tracked", Width::Bits32, &[], Derivation::Parameter))
    }
}

fn with_history(tensor: &Tensor, history: Arc<History>) -> Tensor {
    Tensor::from_storage(tensor.shape(), tensor.storage().with_history(history))
}

/// Histories are known by their numbers.
struct Sweep<'a> {
    op: Operation<'a>,
    /// Those whose gradients the caller wants.
    parameters: HashSet<u64>,
    /// For each that the result depends on, whether its gradient is needed.
    is_needed: HashMap<u64, bool>,
    /// The sum so far, for each that has a gradient and has not passed it on.
    pending: BTreeMap<u64, (Arc<History>, Arc<Storage>)>,
}

impl Sweep<'_> {
    /// Extends `is_needed` to all that `root` depends on.
    fn explore(&mut self, root: &Arc<History>) -> Result<()> {
        let mut found = BTreeMap::new();
        let mut unvisited = vec![root];
        while let Some(history) = unvisited.pop() {
            let is_new = !self.is_needed.contains_key(&history.number)
                && found.insert(history.number, history).is_none();
            unvisited.extend(history.inputs.iter().flatten().filter(|_| is_new));
        }
        for (number, history) in found {
            if let Derivation::NoRule = history.derivation {
                return Err(KernelError::NoGradient { operation: history.operation });
            }
            let is_needed = self.parameters.contains(&number)
                || history.inputs.iter().flatten().any(|input| self.is_needed[&input.number]);
            self.is_needed.insert(number, is_needed);
        }
        Ok(())
    }

    fn add(&mut self, history: &Arc<History>, gradient: &Arc<Storage>) -> Result<()> {
        gradient.check()?;
        let sum = match self.pending.remove(&history.number) {
            None => gradient.untracked().clone(),
            Some((_, sum)) if history.lane.is_wide() => added::<f64>(self.op, sum, gradient)?,
            Some((_, sum)) => added::<f32>(self.op, sum, gradient)?,
        };
        self.pending.insert(history.number, (history.clone(), sum));
        Ok(())
    }

    fn start(&mut self, result: &Storage, upstream: &Arc<Storage>) -> Result<()> {
        let Some(history) = result.history() else { return Ok(()) };
        self.explore(&history)?;
        self.add(&history, upstream)
    }

    fn pass_on(&mut self, history: &History, upstream: Arc<Storage>) -> Result<()> {
        let wanted = |input: &Option<Arc<History>>| {
            input.as_ref().is_some_and(|input| self.is_needed[&input.number])
        };
        let wanted: &[bool] = &history.inputs.iter().map(wanted).collect::<Vec<_>>();
        if upstream.size() == 0 || !wanted.contains(&true) {
            return Ok(());
        }
        let op = Operation::new(history.operation, self.op.executor());
        match &history.derivation {
            Derivation::Rule(rule) => {
                let mut gradients = Gradients { wanted, given: Vec::new() };
                rule(op.untracked(), upstream, &mut gradients)?;
                // One tensor may be several of the inputs, and the order of its sum is defined.
                gradients.given.sort_by_key(|(input, _)| *input);
                gradients.given.into_iter().try_for_each(|(input, gradient)| {
                    let input = history.inputs[input].as_ref();
                    self.add(input.expect("only a tracked input is wanted"), &gradient)
                })
            }
            // Its new histories are the latest, so they run next, in the place of the old ones.
            Derivation::Recomputed(block) => self.start(&*block(op, &history.inputs)?, &upstream),
            Derivation::Parameter | Derivation::NoRule => Ok(()),
        }
    }
}

fn added<T: Element>(
    op: Operation,
    sum: Arc<Storage>,
    term: &Arc<Storage>,
) -> Result<Arc<Storage>> {
    let shape = [sum.size() / size_of::<T>()];
    let [sum, term] =
        [sum, term.clone()].map(|values| TypedTensor::<T>::from_storage(&shape, values));
    Ok(op.map::<T>(&shape, &(Expr::from(&sum) + &term))?.storage().clone())
}

pub fn of_loss(op: Operation, loss: &Tensor, parameters: &[&Tensor]) -> Result<Vec<Tensor>> {
    if loss.len() != 1 {
        return Err(op.wrong_shape("loss", "a single value", loss.shape()));
    }
    gradients(op, loss, &Tensor::ones(loss.shape())?, parameters)
}

fn refusal(op: Operation, parameters: &[&Tensor], expected: &str, index: usize) -> KernelError {
    let shape = parameters[index].shape();
    let found = format_args!("number {index}, of shape {shape:?}, which is not");
    op.invalid("parameters", expected, found)
}

pub fn gradients(
    op: Operation,
    output: &Tensor,
    upstream: &Tensor,
    parameters: &[&Tensor],
) -> Result<Vec<Tensor>> {
    let used = |(index, gradient): (usize, Option<Tensor>)| {
        gradient
            .ok_or_else(|| refusal(op, parameters, "tensors that are used for the result", index))
    };
    backpropagate(op, &[(output, upstream)], parameters)?
        .into_iter()
        .enumerate()
        .map(used)
        .collect()
}

pub fn backpropagate(
    op: Operation,
    results: &[(&Tensor, &Tensor)],
    parameters: &[&Tensor],
) -> Result<Vec<Option<Tensor>>> {
    let op = op.untracked();
    for (output, upstream) in results {
        output.storage().check()?;
        op.expect_shape("upstream", upstream, output.shape())?;
    }
    let number = |(index, parameter): (usize, &&Tensor)| {
        let history = parameter.storage().history::<History>();
        history
            .map(|history| history.number)
            .ok_or_else(|| refusal(op, parameters, "tensors that are tracked", index))
    };
    let numbers: Vec<u64> = parameters.iter().enumerate().map(number).collect::<Result<_>>()?;
    let mut sweep = Sweep {
        op,
        parameters: numbers.iter().copied().collect(),
        is_needed: HashMap::new(),
        pending: BTreeMap::new(),
    };
    results
        .iter()
        .try_for_each(|(output, upstream)| sweep.start(output.storage(), upstream.storage()))?;
    let mut sums = HashMap::new();
    while let Some((number, (history, sum))) = sweep.pending.pop_last() {
        if sweep.parameters.contains(&number) {
            sums.insert(number, sum.clone());
        }
        sweep.pass_on(&history, sum)?;
    }
    let gradient = |(parameter, number): (&&Tensor, u64)| match sums.get(&number) {
        Some(sum) => Ok(Some(Tensor::from_storage(parameter.shape(), sum.clone()))),
        // It reaches the result only through empty tensors.
        None if sweep.is_needed.contains_key(&number) => {
            op.filled(parameter.shape(), 0.0).map(Some)
        }
        None => Ok(None),
    };
    parameters.iter().zip(numbers).map(gradient).collect()
}

fn storages<'a>(tensors: &[&'a Tensor]) -> Vec<Option<&'a Arc<Storage>>> {
    tensors.iter().map(|tensor| Some(tensor.storage())).collect()
}

pub fn custom(
    op: Operation,
    output: &Tensor,
    inputs: &[&Tensor],
    rule: impl Fn(Operation, &Tensor) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Tensor {
    op.with_rule(output.detach(), &storages(inputs), |_| {
        let shapes: Vec<Shape> = inputs.iter().map(|input| input.shape().into()).collect();
        move |op, upstream, gradients| {
            let given = rule(op, upstream)?;
            let found: Vec<_> = given.iter().map(Tensor::shape).collect();
            let fits = found.iter().copied().eq(shapes.iter().map(Shape::as_slice));
            let expected = format_args!("gradients of the inputs' shapes, {shapes:?}");
            op.require(fits, "rule", expected, format_args!("{found:?}"))?;
            gradients.give_all(given)
        }
    })
}

pub fn recompute(
    op: Operation,
    inputs: &[&Tensor],
    block: impl Fn(Operation, &[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    let values: Vec<Tensor> = inputs.iter().map(|input| input.detach()).collect();
    let output = block(op, &values)?;
    let expected = "one that is given all its tracked tensors as `inputs`";
    op.require(!output.is_tracked(), "block", expected, "one that uses another")?;
    let inputs = &storages(inputs);
    if !op.is_tracking(inputs) {
        return Ok(output);
    }
    let shape = Shape::from(output.shape());
    let again = Derivation::Recomputed(Box::new(move |op, histories| {
        let restored = |(input, history): (&Tensor, &Option<Arc<History>>)| match history {
            Some(history) => with_history(input, history.clone()),
            None => input.clone(),
        };
        let output = block(op, &values.iter().zip(histories).map(restored).collect::<Vec<_>>())?;
        op.expect_shape("block", &output, &shape)?;
        Ok(output.storage().clone())
    }));
    Ok(with_history(&output, History::new(op.name, Width::Bits32, inputs, again)))
}
