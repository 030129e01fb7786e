//! The free functions and their `_with_config` forms give the bits of the methods.

use std::cell::Cell;
use std::num::NonZeroUsize;

use samebits::{
    Backend, BackwardOps, BatchNorm2dParams, GroupNormNhwcParams, KernelError,
    LayerNormLastDimParams, RmsNormLastDimParams, SeparableConv2dParams, Tensor,
    ThreadedCpuBackendConfig,
};

use crate::backends::{ALWAYS_PARALLEL, never_parallel};
use crate::compare::{check_each, on_cpu, same_bits};
use crate::golden;
use crate::table::{self, Value};

/// Sends each method to its free function, so that the case table drives those too. The signatures
/// below also hold the functions to their fixed argument orders and return types.
struct FreeFunctions {
    config: Option<ThreadedCpuBackendConfig>,
    called: Cell<bool>,
}

macro_rules! forward {
    ($($name:ident $(/ $configured:ident . $part:ident)? ($($arguments:tt)*) -> $output:ty;)*) => {
        $(forward!(@one $name $($configured $part)?; ($($arguments)*) -> $output);)*
    };
    (@one $name:ident; ($($argument:ident: $kind:ty),*) -> $output:ty) => {
        fn $name(&self, $($argument: $kind),*) -> $output {
            self.called.set(true);
            samebits::$name($($argument),*)
        }
    };
    (@one $name:ident $configured:ident $part:ident; ($($argument:ident: $kind:ty),*) -> $output:ty) => {
        fn $name(&self, $($argument: $kind),*) -> $output {
            self.called.set(true);
            match self.config {
                Some(config) => samebits::$configured($($argument,)* config.$part),
                None => samebits::$name($($argument),*),
            }
        }
    };
}

type Checked = Result<Tensor, KernelError>;

impl Backend for FreeFunctions {
    forward! {
        add / add_with_config.elementwise (lhs: &Tensor, rhs: &Tensor) -> Checked;
        sub / sub_with_config.elementwise (lhs: &Tensor, rhs: &Tensor) -> Checked;
        mul / mul_with_config.elementwise (lhs: &Tensor, rhs: &Tensor) -> Checked;
        relu / relu_with_config.elementwise (input: &Tensor) -> Tensor;
        sigmoid / sigmoid_with_config.elementwise (input: &Tensor) -> Tensor;
        exp / exp_with_config.elementwise (input: &Tensor) -> Tensor;
        tanh_act / tanh_act_with_config.elementwise (input: &Tensor) -> Tensor;
        softmax_last_dim / softmax_last_dim_with_config.elementwise (input: &Tensor) -> Checked;
        log_softmax_last_dim / log_softmax_last_dim_with_config.elementwise
            (input: &Tensor) -> Checked;
        logsumexp_last_dim / logsumexp_last_dim_with_config.elementwise (input: &Tensor) -> Checked;
        layer_norm_last_dim / layer_norm_last_dim_with_config.elementwise
            (input: &Tensor, params: LayerNormLastDimParams<'_>) -> Checked;
        rms_norm_last_dim / rms_norm_last_dim_with_config.elementwise
            (input: &Tensor, params: RmsNormLastDimParams<'_>) -> Checked;
        batch_norm2d_nhwc / batch_norm2d_nhwc_with_config.elementwise
            (input: &Tensor, params: BatchNorm2dParams<'_>) -> Checked;
        group_norm_nhwc / group_norm_nhwc_with_config.elementwise
            (input: &Tensor, params: GroupNormNhwcParams<'_>) -> Checked;
        max_pool2d_nhwc / max_pool2d_nhwc_with_config.elementwise
            (input: &Tensor, kh: usize, kw: usize, sh: usize, sw: usize) -> Checked;
        avg_pool2d_nhwc / avg_pool2d_nhwc_with_config.elementwise
            (input: &Tensor, kh: usize, kw: usize, sh: usize, sw: usize) -> Checked;
        conv2d_nhwc / conv2d_nhwc_with_config.elementwise
            (input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, sh: usize, sw: usize)
            -> Checked;
        depthwise_conv2d_nhwc / depthwise_conv2d_nhwc_with_config.elementwise
            (input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, sh: usize, sw: usize)
            -> Checked;
        separable_conv2d_nhwc / separable_conv2d_nhwc_with_config.elementwise
            (input: &Tensor, params: SeparableConv2dParams<'_>, sh: usize, sw: usize) -> Checked;
        matmul_2d / matmul_2d_with_config.matmul (lhs: &Tensor, rhs: &Tensor) -> Checked;
        gelu (input: &Tensor) -> Tensor;
        silu (input: &Tensor) -> Tensor;
        mish (input: &Tensor) -> Tensor;
        transpose_conv2d_nhwc
            (input: &Tensor, kernel: &Tensor, bias: Option<&Tensor>, sh: usize, sw: usize)
            -> Checked;
        deformable_conv2d_nhwc (
            input: &Tensor, weight: &Tensor, offsets: &Tensor, bias: Option<&Tensor>,
            stride: usize, padding: usize
        ) -> Checked;
        scaled_dot_product_attention
            (query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>) -> Checked;
        flash_attention
            (query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>) -> Checked;
        embedding_lookup (weight: &Tensor, indices: &Tensor) -> Checked;
        dropout (input: &Tensor, p: f32, seed: u64, training: bool) -> Checked;
    }
}

impl BackwardOps for FreeFunctions {}

#[test]
fn free_functions_give_the_bits_of_the_methods() {
    for config in [None, Some(Default::default()), Some(ALWAYS_PARALLEL), Some(never_parallel())] {
        let backend = FreeFunctions { config, called: Cell::new(false) };
        check_each(golden::cases(), |case| same_bits(table::run(&backend, case), &on_cpu(case)));
        assert!(backend.called.get());
    }
}

#[test]
fn the_other_matmul_functions_give_the_same_bits() {
    check_each(golden::cases().filter(|case| case.op == "matmul_2d"), |case| {
        let (lhs, rhs) = (case.tensor("lhs"), case.tensor("rhs"));
        let threads = NonZeroUsize::new(3).unwrap();
        [
            samebits::matmul_2d_sequential(lhs, rhs),
            samebits::matmul_2d_with_threads(lhs, rhs, threads, ALWAYS_PARALLEL.matmul),
        ]
        .into_iter()
        .try_for_each(|product| same_bits(product.map(|t| vec![Value::from(t)]), &on_cpu(case)))
    });
}

#[test]
fn relu_in_place_gives_the_bits_of_relu_and_spares_clones() {
    check_each(golden::cases().filter(|case| case.op == "relu"), |case| {
        let before = case.input("input").digest();
        let mut tensor = case.tensor("input").clone();
        samebits::relu_inplace(&mut tensor);
        assert_eq!(case.input("input").digest(), before);
        same_bits(Ok(vec![tensor.into()]), &on_cpu(case))
    });
}
