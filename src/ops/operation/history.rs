//! How a tracked tensor was computed, and how an operation attaches its gradient rule to that.
//!
//! The histories form the graph that `ops/autodiff.rs` walks. Each points at those of its inputs, so
//! what a rule has saved is freed with the last tensor that depends on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Operation;
use crate::error::Result;
use crate::tensor::{DType, Element, Shape, Storage, Stored, TypedTensor, Width};

/// An operation's tensors, in the order in which its rule numbers them.
pub type Inputs<'a> = &'a [Option<&'a Arc<Storage>>];

/// Takes a result's gradient to those of the inputs.
type Rule = dyn Fn(Operation, Arc<Storage>, &mut Gradients) -> Result<()> + Send + Sync;

/// Computes a result again, from inputs with these histories.
type Block = dyn Fn(Operation, &[Option<Arc<History>>]) -> Result<Arc<Storage>> + Send + Sync;

pub enum Derivation {
    Parameter,
    Rule(Box<Rule>),
    Recomputed(Box<Block>),
    /// It keeps no inputs, so a state that is updated at every step does not keep every step alive.
    NoRule,
}

pub struct History {
    /// Greater than that of every earlier history, and so of its inputs'.
    pub number: u64,
    pub operation: &'static str,
    /// Whether its gradient is made of `f32` or of `f64`.
    pub lane: Width,
    /// `None` for an input that is not tracked.
    pub inputs: Vec<Option<Arc<History>>>,
    pub derivation: Derivation,
}

impl History {
    pub fn new(
        operation: &'static str,
        lane: Width,
        inputs: Inputs,
        derivation: Derivation,
    ) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let inputs = inputs.iter().map(|&input| input?.history()).collect();
        Arc::new(Self { number, operation, lane, inputs, derivation })
    }
}

/// Frees a chain in a loop: a long one would overflow the stack.
impl Drop for History {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        // A rule's saved tensors hold the inputs' histories too, and so must go first.
        self.derivation = Derivation::NoRule;
        while let Some(input) = pending.pop() {
            if let Some(mut input) = input.and_then(Arc::into_inner) {
                pending.append(&mut input.inputs);
            }
        }
    }
}

/// Takes the gradients of one operation's inputs from its rule.
pub struct Gradients<'a> {
    pub wanted: &'a [bool],
    /// Each with its input's number.
    pub given: Vec<(usize, Arc<Storage>)>,
}

impl Gradients<'_> {
    pub fn wants(&self, input: usize) -> bool {
        self.wanted[input]
    }

    /// Calls `gradient` only if some parameter lies behind that input.
    pub fn give<T: Element>(
        &mut self,
        input: usize,
        gradient: impl FnOnce() -> Result<TypedTensor<T>>,
    ) -> Result<()> {
        if self.wants(input) {
            self.given.push((input, gradient()?.storage().clone()));
        }
        Ok(())
    }

    /// For a rule that computes its first inputs' gradients together.
    pub fn give_all<T: Element>(
        &mut self,
        gradients: impl IntoIterator<Item = TypedTensor<T>>,
    ) -> Result<()> {
        let mut numbered = gradients.into_iter().enumerate();
        numbered.try_for_each(|(input, gradient)| self.give(input, || Ok(gradient)))
    }

    /// For an input that the rule has no gradient for.
    pub fn refuse(&self, op: Operation, input: usize, argument: &'static str) -> Result<()> {
        let expected = "a constant, since it has no gradient rule";
        op.require(!self.wants(input), argument, expected, "a tracked tensor")
    }
}

/// Whether a tensor's gradient has its type. That of codes and of 16-bit floats is `f32`.
pub const fn has_rules<T: Element>() -> bool {
    matches!(T::Part::DTYPE, DType::F32 | DType::F64)
}

impl Operation<'_> {
    pub(in crate::ops) fn is_tracking(self, inputs: Inputs) -> bool {
        self.tracks && inputs.iter().flatten().any(|input| input.is_tracked())
    }

    pub(in crate::ops) fn without_rule(self, values: &Arc<Storage>) -> Arc<Storage> {
        values.with_history(History::new(self.name, Width::Bits32, &[], Derivation::NoRule))
    }

    /// `output`, with a gradient rule if any of `inputs` is tracked. Only then is `rule` called, to save
    /// what the rule needs. It is given the output, detached.
    pub(in crate::ops) fn with_rule<T: Element, R>(
        self,
        output: TypedTensor<T>,
        inputs: Inputs,
        rule: impl FnOnce(TypedTensor<T>) -> R,
    ) -> TypedTensor<T>
    where
        R: Fn(Operation, &TypedTensor<T>, &mut Gradients) -> Result<()> + Send + Sync + 'static,
    {
        if !self.is_tracking(inputs) {
            return output;
        }
        let storage = match const { has_rules::<T>() } {
            true => self.ruled(output.storage(), output.shape(), inputs, rule(output.detach())),
            false => self.without_rule(output.storage()),
        };
        TypedTensor::from_storage(output.shape(), storage)
    }

    /// `values`, with a rule for a gradient of `shape` and of the type `G`.
    pub(in crate::ops) fn ruled<G: Element>(
        self,
        values: &Arc<Storage>,
        shape: &[usize],
        inputs: Inputs,
        rule: impl Fn(Operation, &TypedTensor<G>, &mut Gradients) -> Result<()> + Send + Sync + 'static,
    ) -> Arc<Storage> {
        let shape = Shape::from(shape);
        let rule = Derivation::Rule(Box::new(move |op, upstream, gradients| {
            rule(op, &TypedTensor::from_storage(&shape, upstream), gradients)
        }));
        values.with_history(History::new(self.name, G::Part::WIDTH, inputs, rule))
    }

    /// [`with_rule`](Self::with_rule), for an operation on one tensor.
    pub(in crate::ops) fn with_gradient<T: Element, U: Element, R>(
        self,
        output: TypedTensor<U>,
        input: &TypedTensor<T>,
        gradient: impl FnOnce(TypedTensor<U>) -> R,
    ) -> TypedTensor<U>
    where
        R: Fn(Operation, &TypedTensor<U>) -> Result<TypedTensor<T>> + Send + Sync + 'static,
    {
        self.with_rule(output, &[Some(input.storage())], |output| {
            let gradient = gradient(output);
            move |op, upstream, gradients| gradients.give(0, || gradient(op, upstream))
        })
    }
}
