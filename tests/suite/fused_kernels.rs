//! Each fused kernel of the CPU is reached by the operation that it was written for. A lowering that
//! drifts from the kernel's tree would keep its bits, so no other test would notice.

use samebits::internals::FusedKernel::{self, *};
use samebits::internals::fused_kernels;
use samebits::{
    AdamWOptions, Backend, BackwardOps, BatchNorm2dParams, CrossEntropyOptions, GridSampleOptions,
    KernelError, NormParams, Pixels as Picture, Reduction, SgdOptions, Tensor,
};

use crate::spy::{Spy, calls_of};
use crate::table::Random;

/// The kernels that no operation has been seen to reach yet.
struct Unreached(Vec<FusedKernel>);

impl Unreached {
    #[track_caller]
    fn expect<T>(
        &mut self,
        expected: &[FusedKernel],
        operation: impl FnOnce(&Spy) -> Result<T, KernelError>,
    ) {
        let calls = calls_of(operation);
        let found: Vec<_> = calls.iter().flat_map(|(plan, _)| fused_kernels(plan)).collect();
        assert!(expected.iter().all(|kernel| found.contains(kernel)), "it runs only {found:?}");
        self.0.retain(|kernel| !expected.contains(kernel));
    }
}

#[test]
fn every_fused_kernel_is_reached_by_its_operation() {
    let mut random = Random::new(0);
    let [x, y, z] = &[(); 3].map(|()| random.tensor(&[2, 6, 6, 96]));
    let channels = &random.uniform(&[96], 0.5..1.5);
    let logits = &random.tensor(&[4, 100]);
    let targets = &random.indices(&[4], 100);
    let grid = &random.uniform(&[2, 5, 5, 2], -1.0..1.0);
    let one = &Tensor::scalar(1.0);
    let norm = NormParams::new(channels).beta(channels);
    let batch = BatchNorm2dParams {
        gamma: channels,
        beta: channels,
        mean: channels,
        variance: channels,
        epsilon: 1e-5,
    };
    let sgd = SgdOptions::new(0.1).momentum(0.9);
    let picture = Picture::new(&[7; 8 * 8 * 3], 8, 8, 3).unwrap();

    let mut kernels = Unreached(FusedKernel::ALL.to_vec());
    kernels.expect(&[RowVariance, LayerNorm], |b| b.layer_norm(x, norm));
    kernels.expect(&[RowDot, RmsNorm], |b| b.rms_norm(x, NormParams::new(channels)));
    kernels.expect(&[LayerNormMoment, LayerNormGradient, LayerNormGamma], |b| {
        b.layer_norm_backward(y, x, norm)
    });
    kernels.expect(&[ShiftedExp, ScaledToRow], |b| b.softmax_last_dim(x));
    kernels.expect(&[SumOfExp, LogSoftmax], |b| b.log_softmax_last_dim(x));
    kernels.expect(&[RowDot, SoftmaxGradient], |b| b.softmax_backward(y, x, 3));
    kernels
        .expect(&[CrossEntropy], |b| b.cross_entropy(logits, targets, &CrossEntropyOptions::new()));
    kernels.expect(&[BatchNorm], |b| b.batch_norm(x, batch));
    kernels.expect(&[ChannelSum, ChannelVariance, BatchNorm], |b| b.batch_norm_train(x, norm));
    kernels
        .expect(&[ChannelMoment, BatchNormGradient], |b| b.batch_norm_train_backward(y, x, batch));
    kernels.expect(&[GroupNormGradient], |b| b.group_norm_backward(y, x, 4, norm));
    kernels.expect(&[Clamp], |b| Ok(b.relu6(x)));
    kernels.expect(&[SigmoidGradient], |b| b.sigmoid_backward(y, x));
    kernels.expect(&[TanhGradient], |b| b.tanh_backward(y, x));
    kernels.expect(&[SquaredError], |b| b.mse_loss(x, y, Reduction::Mean));
    kernels.expect(&[SquaredErrorGradient], |b| b.mse_loss_backward(one, x, y, Reduction::Mean));
    kernels.expect(&[LinearPixel, LinearShare, TapWithin, TapRow], |b| {
        b.grid_sample(x, grid, &GridSampleOptions::new())
    });
    kernels.expect(&[Pixels], |b| b.normalize_pixels(picture, &[0.5; 3], &[0.2; 3]));
    kernels.expect(&[Velocity, Descent], |b| b.sgd_step(x, y, z, &sgd));
    kernels.expect(&[VelocityWithDecay], |b| b.sgd_step(x, y, z, &sgd.weight_decay(0.01)));
    kernels.expect(&[FirstMoment, SecondMoment, AdamW], |b| {
        b.adamw_step(x, y, z, z, 1, &AdamWOptions::new(0.1))
    });
    assert_eq!(kernels.0, [], "no operation above stands for these");
}
