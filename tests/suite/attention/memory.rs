//! Attention's memory is linear in the sequence.

use samebits::{AttentionOptions, Backend, BackwardOps, Tensor};

use crate::alone::{in_own_process, peak_megabytes};
use crate::backends::threaded;
use crate::table::Random;

fn total(tensor: &Tensor) -> f64 {
    tensor.data().iter().map(|&x| f64::from(x)).sum()
}

fn forward_and_backward() {
    let (backend, options) = (threaded(2, Default::default()), AttentionOptions::new());
    let random = &mut Random::new(0);
    let [query, key, value, upstream] =
        [(); 4].map(|()| random.uniform(&[1, 1, 16_384, 64], 0.0..1.0));
    let output = backend.attention(&query, &key, &value, &options).unwrap();
    let gradients = backend.attention_backward(&upstream, &query, &key, &value, &options).unwrap();
    // All the work was done: each output is a mean of many values, and each row of weights sums to 1.
    assert!(output.data().iter().all(|y| (0.45..0.55).contains(y)));
    assert!((total(&gradients.value) / total(&upstream) - 1.0).abs() < 1e-6);
}

/// The scores alone would take 1,074 MB.
#[test]
fn training_on_16_384_tokens_peaks_under_200_mb() {
    in_own_process(|| {
        forward_and_backward();
        assert!(peak_megabytes() < 200.0);
    });
}
