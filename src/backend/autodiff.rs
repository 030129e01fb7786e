//! The `Autodiff` trait: asking for gradients, and changing how they are found.

use super::{Backend, BackwardOps, Executor};
use crate::error::Result;
use crate::ops::{Operation, autodiff};
use crate::tensor::Tensor;

/// Reverse-mode differentiation, which every [`Backend`] has, `dyn Backend` included.
///
/// Mark the parameters with [`Tensor::tracked`], run any code forward, and ask for the gradients. The
/// history is kept by the tensors, so it follows them through every backend, wrapper, free function
/// and shorthand. On a [`Recorder`](crate::Recorder) the backward pass is recorded too.
///
/// ```
/// # use samebits::*;
/// fn loss(backend: &dyn Backend, weight: &Tensor) -> Result<Tensor, KernelError> {
///     Ok(backend.sum_all(&backend.mul(weight, weight)?))
/// }
///
/// let weight = Tensor::from_vec([2], vec![1.0, -3.0])?.tracked();
/// let gradients = CpuBackend.gradients(&loss(&CpuBackend, &weight)?, [&weight])?;
/// assert_eq!(gradients[0].data(), [2.0, -6.0]);
/// # Ok::<(), KernelError>(())
/// ```
///
/// A result that has passed through an operation with no rule is
/// [`KernelError::NoGradient`](crate::KernelError::NoGradient). Gradients are constants: there are no
/// second derivatives.
pub trait Autodiff: Backend {
    /// The gradient of `loss`, a single value, for each of `parameters`. Those may be any tracked
    /// tensors, intermediate results too. One that the loss was not computed from is an error.
    #[doc(alias("grad", "backward"))]
    fn gradients<'a>(
        &self,
        loss: &Tensor,
        parameters: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<Vec<Tensor>> {
        autodiff::of_loss(self.executor().begin("gradients"), loss, &Vec::from_iter(parameters))
    }

    /// [`gradients`](Self::gradients) from an `output` of any shape, whose own gradient is `upstream`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![-1.0, 2.0])?.tracked();
    /// let upstream = Tensor::filled([2], 5.0)?;
    /// let gradients = CpuBackend.gradients_from(&CpuBackend.relu(&x), &upstream, [&x])?;
    /// assert_eq!(gradients[0].data(), [0.0, 5.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "vjp")]
    fn gradients_from<'a>(
        &self,
        output: &Tensor,
        upstream: &Tensor,
        parameters: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<Vec<Tensor>> {
        let op = self.executor().begin("gradients_from");
        autodiff::gradients(op, output, upstream, &Vec::from_iter(parameters))
    }

    /// [`gradients_from`](Self::gradients_from) several outputs, each with its upstream gradient. Those are
    /// received in this order. A parameter that no output was computed from has `None`.
    ///
    /// ```
    /// # use samebits::*;
    /// let [x, unused] = [3.0, 0.0].map(|value| Tensor::scalar(value).tracked());
    /// let (square, one) = (CpuBackend.mul(&x, &x)?, Tensor::scalar(1.0));
    /// let gradients = CpuBackend.backpropagate(&[(&square, &one), (&x, &one)], [&x, &unused])?;
    /// assert_eq!(gradients, [Some(Tensor::scalar(7.0)), None]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "allow_unused")]
    fn backpropagate<'a>(
        &self,
        results: &[(&Tensor, &Tensor)],
        parameters: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<Vec<Option<Tensor>>> {
        let op = self.executor().begin("backpropagate");
        autodiff::backpropagate(op, results, &Vec::from_iter(parameters))
    }

    /// `output`'s values, with `rule` in place of their history. The rule takes their gradient to one
    /// for each of `inputs`, and errors call it `name`.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::scalar(0.3).tracked();
    /// let rounded = CpuBackend.round(&x);
    /// let straight_through = |_: &dyn BackwardOps, upstream: &Tensor| Ok(vec![upstream.clone()]);
    /// let y = CpuBackend.custom_gradient("rounding", &rounded, &[&x], straight_through);
    /// assert_eq!(CpuBackend.gradients(&y, [&x])?[0].data(), [1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "custom_vjp")]
    fn custom_gradient(
        &self,
        name: &'static str,
        output: &Tensor,
        inputs: &[&Tensor],
        rule: impl Fn(&dyn BackwardOps, &Tensor) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Tensor {
        let rule = move |op: Operation, upstream: &Tensor| rule(&Within(op), upstream);
        autodiff::custom(self.executor().begin(name), output, inputs, rule)
    }

    /// `block` of `inputs`, keeping nothing from within it. It runs again when its gradients are
    /// needed, and they have the same bits. Every tracked tensor that it uses must be among `inputs`.
    ///
    /// Both runs are on a backend's [`executor`](Backend::executor), whatever methods that overrides.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::scalar(0.0).tracked();
    /// let y = CpuBackend.recompute(&[&x], |backend, inputs| Ok(backend.exp(&backend.neg(&inputs[0]))))?;
    /// assert_eq!(CpuBackend.gradients(&y, [&x])?[0].data(), [-1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("checkpoint", "remat"))]
    fn recompute(
        &self,
        inputs: &[&Tensor],
        block: impl Fn(&dyn BackwardOps, &[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Tensor> {
        let block = move |op: Operation, inputs: &[Tensor]| block(&Within(op), inputs);
        autodiff::recompute(self.executor().begin("recompute"), inputs, block)
    }
}

impl<B: Backend + ?Sized> Autodiff for B {}

/// The backend that a caller's closure is given.
struct Within<'a>(Operation<'a>);

impl Backend for Within<'_> {
    fn executor(&self) -> Executor<'_> {
        Executor(self.0.executor())
    }
}

impl BackwardOps for Within<'_> {}
