//! A whole default training run: it learns, keeps its bits, and makes nothing that a GPU flushes.

use std::cell::Cell;

use samebits::{
    Activation, AdamWOptions, AdamWStep, Backend, BackwardOps, BatchNorm2dParams, BatchNormOutput,
    ConvOptions, CpuBackend, CrossEntropyOptions, IndexTensor, KernelError, LinearGradients,
    NormGradients, NormParams, PoolOptions, Tensor,
};
use samebits_examples::training::settings::Settings;
use samebits_examples::training::{Run, SCHEDULED_STEPS};

/// The CPU, keeping the least magnitude, other than zero, in any result that training asks for.
struct Watched {
    least: Cell<f32>,
}

impl Watched {
    fn watch(&self, tensor: &Tensor) {
        // Magnitudes are ordered as their bits are, and the subtraction puts zero last.
        let ranks = tensor.data().iter().map(|x| x.abs().to_bits().wrapping_sub(1));
        let least = ranks.fold(self.least.get().to_bits() - 1, u32::min);
        self.least.set(f32::from_bits(least + 1));
    }
}

/// Passes each method on to the CPU, and watches its result or the listed fields of it.
macro_rules! watched {
    ($($method:ident($($name:ident: $kind:ty),*) -> $output:ty $([$($field:tt),*])?;)*) => {$(
        fn $method(&self, $($name: $kind),*) -> Result<$output, KernelError> {
            let output = CpuBackend.$method($($name),*)?;
            watched!(@watch self, output $($(, $field)*)?);
            Ok(output)
        }
    )*};
    (@watch $backend:ident, $output:ident) => { $backend.watch(&$output) };
    (@watch $backend:ident, $output:ident $(, $field:tt)+) => {
        $($backend.watch(&$output.$field);)+
    };
}

impl Backend for Watched {
    watched! {
        conv(x: &Tensor, k: &Tensor, b: Option<&Tensor>, o: &ConvOptions) -> Tensor;
        depthwise_conv(x: &Tensor, k: &Tensor, b: Option<&Tensor>, o: &ConvOptions) -> Tensor;
        batch_norm(x: &Tensor, p: BatchNorm2dParams) -> Tensor;
        batch_norm_train(x: &Tensor, p: NormParams) -> BatchNormOutput [output, mean, variance];
        update_running_stats(a: &Tensor, b: &Tensor, m: &Tensor, v: &Tensor, n: usize, rate: f32)
            -> (Tensor, Tensor) [0, 1];
        activate(x: &Tensor, a: Activation) -> Tensor;
        avg_pool(x: &Tensor, o: &PoolOptions) -> Tensor;
        global_avg_pool(x: &Tensor) -> Tensor;
        dropout(x: &Tensor, p: f32, seed: u64, on: bool) -> Tensor;
        linear(x: &Tensor, w: &Tensor, b: Option<&Tensor>) -> Tensor;
        cross_entropy(x: &Tensor, t: &IndexTensor, o: &CrossEntropyOptions) -> Tensor;
        adamw_step(p: &Tensor, g: &Tensor, m: &Tensor, v: &Tensor, step: u64, o: &AdamWOptions)
            -> AdamWStep [parameter, first_moment, second_moment];
    }
}

impl BackwardOps for Watched {
    watched! {
        cross_entropy_backward(dy: &Tensor, x: &Tensor, t: &IndexTensor, o: &CrossEntropyOptions)
            -> Tensor;
        linear_backward(dy: &Tensor, x: &Tensor, w: &Tensor)
            -> LinearGradients [input, weight, bias];
        dropout_backward(dy: &Tensor, p: f32, seed: u64, on: bool) -> Tensor;
        global_avg_pool_backward(dy: &Tensor, s: &[usize]) -> Tensor;
        avg_pool_backward(dy: &Tensor, s: &[usize], o: &PoolOptions) -> Tensor;
        activation_backward(dy: &Tensor, x: &Tensor, a: Activation) -> Tensor;
        batch_norm_train_backward(dy: &Tensor, x: &Tensor, p: BatchNorm2dParams)
            -> NormGradients [input, gamma, beta];
        conv_input_backward(dy: &Tensor, k: &Tensor, s: &[usize], o: &ConvOptions) -> Tensor;
        conv_weight_backward(dy: &Tensor, x: &Tensor, s: &[usize], o: &ConvOptions) -> Tensor;
        depthwise_conv_input_backward(dy: &Tensor, k: &Tensor, s: &[usize], o: &ConvOptions)
            -> Tensor;
        depthwise_conv_weight_backward(dy: &Tensor, x: &Tensor, s: &[usize], o: &ConvOptions)
            -> Tensor;
    }
}

#[test]
fn the_watch_sees_a_subnormal_and_passes_over_zeros() {
    let backend = Watched { least: Cell::new(f32::MAX) };
    let values = Tensor::from_vec([4], vec![0.0, -0.0, 1.0, -1e-40]).unwrap();
    backend.activate(&values, Activation::Relu).unwrap();
    assert_eq!(backend.least.get(), 1.0);
    backend.dropout(&values, 0.0, 0, false).unwrap();
    assert_eq!(backend.least.get(), 1e-40);
}

#[test]
fn the_default_run_learns_the_shapes_without_a_subnormal() {
    let backend = Watched { least: Cell::new(f32::MAX) };
    let mut run = Run::new(Settings::default()).unwrap();
    assert!(run.held_out_accuracy(&backend).unwrap() < 0.25, "chance is one in eight");
    for _ in 0..SCHEDULED_STEPS {
        run.step(&backend).unwrap();
    }
    let (accuracy, least) = (run.held_out_accuracy(&backend).unwrap(), backend.least.get());
    println!("accuracy {accuracy}, least magnitude {least:e}");
    assert!(accuracy >= 0.95);
    assert!(least.is_normal());
    let last_line = format!("digest weights {}", run.weights_digest().unwrap());
    let manual = include_str!("../../../docs/train.md");
    assert!(manual.contains(&last_line), "docs/train.md promises another than {last_line}");
}
