//! Where every convolution and matmul becomes a [`Plan::Contraction`], with its epilogue.

use smallvec::{SmallVec, smallvec};

use super::activation::Activation;
use super::norm::BatchNorm2dParams;
use super::{Operation, View};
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
