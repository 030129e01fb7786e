//! Where a call that names no backend runs: on the GPU that computed one of its arguments, if one
//! did, and otherwise on the calling thread.

use crate::backend::{Backend, Executor};
use crate::ops::conv::SeparableConv2dParams;
use crate::ops::norm::{
    BatchNorm2dParams, GroupNormNhwcParams, LayerNormLastDimParams, RmsNormLastDimParams,
};
use crate::tensor::Tensor;

/// The backend for a call with certain arguments.
pub struct Placement<'a>(Executor<'a>);

impl<'a> Placement<'a> {
    /// The first argument that is on a device decides.
    pub fn of(arguments: &[&'a dyn OnDevice]) -> Self {
        Self(arguments.iter().find_map(|argument| argument.device()).unwrap_or_default())
    }
}

impl Backend for Placement<'_> {
    fn executor(&self) -> Executor<'_> {
        self.0
    }
}

/// An argument that may hold a tensor on a device.
pub trait OnDevice {
    /// The executor that computed the first such tensor.
    fn device(&self) -> Option<Executor<'_>> {
        None
    }
}

impl OnDevice for Tensor {
    #[cfg(feature = "gpu")]
    fn device(&self) -> Option<Executor<'_>> {
        crate::gpu::Gpu::owning(self.storage()).map(|gpu| Executor(gpu))
    }
}

impl OnDevice for &Tensor {
    fn device(&self) -> Option<Executor<'_>> {
        Tensor::device(self)
    }
}

impl OnDevice for Option<&Tensor> {
    fn device(&self) -> Option<Executor<'_>> {
        self.and_then(Tensor::device)
    }
}

impl OnDevice for bool {}
impl OnDevice for f32 {}
impl OnDevice for u64 {}
impl OnDevice for usize {}

macro_rules! by_fields {
    ($($params:ident { $($field:ident),+ })*) => {$(
        impl OnDevice for $params<'_> {
            fn device(&self) -> Option<Executor<'_>> {
                [$(self.$field.device()),+].into_iter().flatten().next()
            }
        }
    )*};
}

by_fields! {
    BatchNorm2dParams { gamma, beta, mean, variance }
    GroupNormNhwcParams { gamma, beta }
    LayerNormLastDimParams { gamma, beta }
    RmsNormLastDimParams { gamma }
    SeparableConv2dParams { depthwise_kernel, depthwise_bias, pointwise_kernel, pointwise_bias }
}
