//! Where every convolution and matmul becomes a [`Plan::Contraction`], with its epilogue.

use smallvec::{SmallVec, smallvec};

use super::activation::{Activation, activate};
use super::norm::{BatchNorm2dParams, batch};
use super::{Operation, View, number};
use crate::error::Result;
use crate::plan::EpilogueOperand::{PerChannel, PerElement};
use crate::plan::{Contraction, DotKind, EpilogueStep, EpilogueSteps, Gemm, Op, Plan};
use crate::tensor::{Element, Tensor, TypedTensor, element_count};

/// Layers to apply to a convolution's or linear layer's result before it leaves the registers:
/// batch norm, then a residual, then an activation. The bits are those of the separate layers.
///
/// ```
/// use samebits::{Activation, Epilogue, Tensor};
///
/// let shortcut = Tensor::ones([1, 8, 8, 16])?;
/// let epilogue = Epilogue::new().residual(&shortcut).activation(Activation::Relu);
/// # Ok::<(), samebits::KernelError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Epilogue<'a> {
    /// Batch norm over the output channels.
    pub batch_norm: Option<BatchNorm2dParams<'a>>,
    /// A tensor of the result's shape to add.
    pub residual: Option<&'a Tensor>,
    /// The last step.
    pub activation: Option<Activation>,
}

impl<'a> Epilogue<'a> {
    /// Nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// With batch norm.
    #[must_use]
    pub fn batch_norm(self, params: BatchNorm2dParams<'a>) -> Self {
        Self { batch_norm: Some(params), ..self }
    }

    /// With `residual` added.
    #[must_use]
    pub fn residual(self, residual: &'a Tensor) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// With an activation.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }
}

/// The options of a layer's GEMM: its bias, its epilogue, and how it multiplies.
#[derive(Clone, Copy, Default)]
pub struct GemmOptions<'a> {
    pub bias: Option<&'a Tensor>,
    pub epilogue: Epilogue<'a>,
    /// Whether the right operand is worth keeping packed.
    pub weights: bool,
    pub dot: DotKind,
    pub winograd: bool,
}

impl<'a> GemmOptions<'a> {
    pub fn new(bias: Option<&'a Tensor>, epilogue: &Epilogue<'a>) -> Self {
        Self { bias, epilogue: *epilogue, weights: true, ..Self::default() }
    }

    pub fn biased(bias: Option<&'a Tensor>) -> Self {
        Self::new(bias, &Epilogue::new())
    }

    /// The layer that `product` computes, with gradients. `gradient` gives that of one of `operands`.
    ///
    /// The gradients of an epilogue need the values between its steps, so under tracking the steps run
    /// as separate layers. Those have the same bits.
    pub(super) fn with_rule<R>(
        self,
        op: Operation,
        operands: [&Tensor; 2],
        product: impl FnOnce(Operation, Self) -> Result<Tensor>,
        gradient: impl FnOnce() -> R,
    ) -> Result<Tensor>
    where
        R: Fn(Operation, &Tensor, [&Tensor; 2], usize) -> Result<Tensor> + Send + Sync + 'static,
    {
        let Epilogue { batch_norm, residual, activation } = self.epilogue;
        let inputs = [Some(operands[0]), Some(operands[1]), self.bias]
            .map(|input| input.map(Tensor::storage));
        let of_norm = batch_norm.iter().flat_map(BatchNorm2dParams::tensors);
        let of_epilogue =
            of_norm.chain(residual).any(|input| op.is_tracking(&[Some(input.storage())]));
        if !op.is_tracking(&inputs) && !of_epilogue {
            return product(op, self);
        }
        let sums = product(op.untracked(), Self { epilogue: Epilogue::new(), ..self })?;
        let mut output = op.with_rule(sums, &inputs, |_| {
            let operands = operands.map(Tensor::clone);
            let gradient = gradient();
            move |op, dy, gradients| {
                gradients.give(2, || op.sum_leading(dy.shape(), 1, &dy.into()))?;
                gradients.give(1, || gradient(op, dy, operands.each_ref(), 1))?;
                gradients.give(0, || gradient(op, dy, operands.each_ref(), 0))
            }
        });
        if let Some(params) = batch_norm {
            let as_batch = output.reshape([&[1], output.shape()].concat())?;
            output = batch::stored(op, &as_batch, params)?.reshape(output.shape())?;
        }
        if let Some(residual) = residual {
            op.expect_shape("residual", residual, output.shape())?;
            output = number::binary(op, Op::Add, &output, residual)?;
        }
        activation.map_or(Ok(output.clone()), |activation| activate(op, &output, activation))
    }

    /// The contraction of `lhs` and `rhs` into `shape`.
    pub(super) fn run<T: Element>(
        self,
        op: Operation,
        shape: &[usize],
        [lhs, rhs]: [&View; 2],
        gemms: impl FnOnce() -> Result<Vec<Gemm>>,
    ) -> Result<TypedTensor<T>> {
        let Epilogue { batch_norm, residual, activation } = self.epilogue;
        element_count(op.name, shape)?;
        let channels = shape[shape.len() - 1];
        let scale = batch_norm.map(|norm| norm.scale(op, channels)).transpose()?;
        let mut inputs: SmallVec<[_; 8]> = smallvec![lhs.storage.as_ref(), rhs.storage.as_ref()];
        // Makes a tensor an input of the epilogue, and returns its number among those.
        let mut read = |storage| {
            inputs.push(Some(storage));
            inputs.len() - 3
        };
        let mut epilogue = EpilogueSteps::default();
        if let Some(bias) = self.bias {
            op.expect_shape("bias", bias, &[channels])?;
            epilogue.0.push(EpilogueStep::binary(Op::Add, PerChannel(read(bias.storage()))));
        }
        if let Some((norm, scale)) = batch_norm.zip(scale.as_ref()) {
            let [mean, scale, beta] =
                [norm.mean, scale, norm.beta].map(|vector| PerChannel(read(vector.storage())));
            epilogue.0.push(EpilogueStep::binary(Op::Sub, mean));
            epilogue.0.push(EpilogueStep { op: Op::Fma, operands: [scale, beta] });
        }
        if let Some(residual) = residual {
            op.expect_shape("residual", residual, shape)?;
            epilogue.0.push(EpilogueStep::binary(Op::Add, PerElement(read(residual.storage()))));
        }
        if let Some((step, constants)) = activation.map(Activation::as_step) {
            epilogue.0.push(EpilogueStep::with_constants(step, constants));
        }
        op.run(shape, &inputs, |len| {
            Ok(Plan::Contraction(Contraction {
                gemms: gemms()?,
                dot: self.dot,
                epilogue,
                len,
                channels,
                rhs_is_weights: self.weights,
                winograd: self.winograd,
            }))
        })
    }
}
