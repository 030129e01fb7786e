//! The `TrainingOps` trait: the signature and documentation of what a training loop needs.

use super::Backend;
use crate::error::Result;
use crate::ops::augment;
use crate::ops::loss::Reduction;
use crate::ops::loss::pairwise::{self, BinaryCrossEntropyOptions, FocalOptions};
use crate::ops::optimiser::{self, AdamWOptions, SgdOptions, adamw, sgd};
use crate::ops::random::{self, Seed};
use crate::tensor::{Element, IndexTensor, Tensor, TypedTensor};

/// Losses, updates and augmentation, which every [`Backend`] has, `dyn Backend` included.
///
/// What changes from step to step (the count, the learning rate, a seed) is a tensor of shape `[]`, so
/// that it can be a pipeline's input. A method that updates tensors replaces them by constants, and
/// after an error has changed none.
pub trait TrainingOps: Backend {
    /// The cross-entropy of `sigmoid(logits)` against `targets` of the same shape, from 0 to 1.
    ///
    /// ```
    /// # use samebits::*;
    /// let zero = Tensor::scalar(0.0);
    /// let loss = CpuBackend.binary_cross_entropy(&zero, &zero, &BinaryCrossEntropyOptions::new())?;
    /// assert_eq!(loss.data(), [std::f32::consts::LN_2]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("binary_cross_entropy_with_logits", "BCEWithLogitsLoss"))]
    fn binary_cross_entropy(
        &self,
        logits: &Tensor,
        targets: &Tensor,
        options: &BinaryCrossEntropyOptions,
    ) -> Result<Tensor> {
        pairwise::binary_cross_entropy(
            self.executor().begin("binary_cross_entropy"),
            [logits, targets],
            options,
        )
    }

    /// [`binary_cross_entropy`](Self::binary_cross_entropy), scaled down where the prediction is already good.
    ///
    /// ```
    /// # use samebits::*;
    /// let loss = CpuBackend.focal_loss(&Tensor::scalar(0.0), &Tensor::scalar(1.0), &FocalOptions::new())?;
    /// assert_eq!(loss.data(), [std::f32::consts::LN_2 / 16.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "sigmoid_focal_loss")]
    fn focal_loss(
        &self,
        logits: &Tensor,
        targets: &Tensor,
        options: &FocalOptions,
    ) -> Result<Tensor> {
        pairwise::focal(self.executor().begin("focal_loss"), [logits, targets], options)
    }

    /// The absolute differences of two tensors of one shape.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![1.0, -3.0])?;
    /// assert_eq!(CpuBackend.l1_loss(&x, &Tensor::zeros([2])?, Reduction::Mean)?.data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "L1Loss")]
    fn l1_loss(&self, input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
        pairwise::l1(self.executor().begin("l1_loss"), [input, target], reduction)
    }

    /// Half the squared difference up to `delta`, and a straight line beyond it.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::from_vec([2], vec![0.5, -3.0])?;
    /// let loss = CpuBackend.huber_loss(&x, &Tensor::zeros([2])?, 1.0, Reduction::None)?;
    /// assert_eq!(loss.data(), [0.125, 2.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("HuberLoss", "smooth_l1_loss"))]
    fn huber_loss(
        &self,
        input: &Tensor,
        target: &Tensor,
        delta: f32,
        reduction: Reduction,
    ) -> Result<Tensor> {
        pairwise::huber(self.executor().begin("huber_loss"), [input, target], delta, reduction)
    }

    /// [`sgd_step`](Backend::sgd_step) of each parameter, with the same bits. `learning_rate` replaces
    /// that of `options`.
    ///
    /// ```
    /// # use samebits::*;
    /// let (mut weights, mut velocities) = ([Tensor::scalar(1.0)], [Tensor::scalar(0.0)]);
    /// let (gradients, rate) = ([Tensor::scalar(2.0)], TypedTensor::scalar(0.25));
    /// CpuBackend.update_sgd(&mut weights, &gradients, &mut velocities, &rate, &SgdOptions::default())?;
    /// assert_eq!(weights[0].data(), [0.5]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn update_sgd(
        &self,
        parameters: &mut [Tensor],
        gradients: &[Tensor],
        velocities: &mut [Tensor],
        learning_rate: &TypedTensor<f64>,
        options: &SgdOptions,
    ) -> Result<()> {
        let op = self.executor().begin("update_sgd").untracked();
        sgd::update(op, parameters, gradients, velocities, learning_rate, options)
    }

    /// [`adamw_step`](Backend::adamw_step) of each parameter, with the same bits. `moments` are the first
    /// and the second, `step` counts from 1, and `learning_rate` replaces that of `options`.
    ///
    /// ```
    /// # use samebits::*;
    /// let [mut weights, mut first, mut second] = [0.0; 3].map(|zero| [Tensor::scalar(zero)]);
    /// let (step, rate) = (IndexTensor::scalar(1), TypedTensor::scalar(0.5));
    /// let (gradients, options) = ([Tensor::scalar(4.0)], AdamWOptions::default());
    /// CpuBackend.update_adamw(&mut weights, &gradients, [&mut first, &mut second], &step, &rate, &options)?;
    /// assert!((weights[0].data()[0] + 0.5).abs() < 1e-6);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn update_adamw(
        &self,
        parameters: &mut [Tensor],
        gradients: &[Tensor],
        moments: [&mut [Tensor]; 2],
        step: &IndexTensor,
        learning_rate: &TypedTensor<f64>,
        options: &AdamWOptions,
    ) -> Result<()> {
        let op = self.executor().begin("update_adamw").untracked();
        adamw::update(op, parameters, gradients, moments, step, learning_rate, options)
    }

    /// Moves each average towards its parameter, keeping the share `decay` of it.
    ///
    /// ```
    /// # use samebits::*;
    /// let mut averages = [Tensor::scalar(0.0)];
    /// CpuBackend.update_moving_average(&mut averages, &[Tensor::scalar(8.0)], 0.75)?;
    /// assert_eq!(averages[0].data(), [2.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "ema")]
    fn update_moving_average(
        &self,
        averages: &mut [Tensor],
        parameters: &[Tensor],
        decay: f64,
    ) -> Result<()> {
        let op = self.executor().begin("update_moving_average").untracked();
        optimiser::moving_average(op, averages, parameters, decay)
    }

    /// Scales all `gradients` by one factor, so that their norm together is at most `max_norm`. Returns
    /// the norm that they had.
    ///
    /// ```
    /// # use samebits::*;
    /// let mut gradients = [Tensor::scalar(300.0), Tensor::scalar(400.0)];
    /// assert_eq!(CpuBackend.clip_by_global_norm(&mut gradients, 125.0)?.data(), [500.0]);
    /// assert_eq!(gradients[1].data(), [100.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "clip_grad_norm_")]
    fn clip_by_global_norm(&self, gradients: &mut [Tensor], max_norm: f32) -> Result<Tensor> {
        let op = self.executor().begin("clip_by_global_norm").untracked();
        optimiser::clip_by_global_norm(op, gradients, max_norm)
    }

    /// [`dropout`](Backend::dropout) in training, with the seed's bits in a tensor.
    ///
    /// ```
    /// # use samebits::*;
    /// let x = Tensor::ones([8])?;
    /// let dropped = CpuBackend.dynamic_dropout(&x, 0.5, &TypedTensor::scalar(7))?;
    /// assert_eq!(dropped, CpuBackend.dropout(&x, 0.5, 7, true)?);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn dynamic_dropout(&self, input: &Tensor, p: f32, seed: &TypedTensor<i64>) -> Result<Tensor> {
        random::dropout(
            self.executor().begin("dynamic_dropout"),
            input,
            p,
            Seed::Dynamic(seed.clone()),
            true,
        )
    }

    /// [`random_uniform`](Backend::random_uniform), with the seed's bits in a tensor.
    fn dynamic_random_uniform(
        &self,
        shape: &[usize],
        low: f32,
        high: f32,
        seed: &TypedTensor<i64>,
    ) -> Result<Tensor> {
        random::uniform(
            self.executor().begin("dynamic_random_uniform"),
            shape,
            low,
            high,
            Seed::Dynamic(seed.clone()),
        )
    }

    /// [`random_normal`](Backend::random_normal), with the seed's bits in a tensor.
    fn dynamic_random_normal(
        &self,
        shape: &[usize],
        mean: f32,
        std: f32,
        seed: &TypedTensor<i64>,
    ) -> Result<Tensor> {
        random::normal(
            self.executor().begin("dynamic_random_normal"),
            shape,
            mean,
            std,
            Seed::Dynamic(seed.clone()),
        )
    }

    /// A window of `size` from each image of `[N, H, W, C]`. Its place depends only on `seed`, the
    /// image's number and the sizes, so one seed crops pictures and their masks alike.
    ///
    /// ```
    /// # use samebits::*;
    /// let images = ByteTensor::zeros([2, 40, 40, 3])?;
    /// let crops = CpuBackend.random_crop(&images, [32, 32], &TypedTensor::scalar(7))?;
    /// assert_eq!(crops.shape(), [2, 32, 32, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "RandomCrop")]
    fn random_crop<T: Element>(
        &self,
        images: &TypedTensor<T>,
        size: [usize; 2],
        seed: &TypedTensor<i64>,
    ) -> Result<TypedTensor<T>> {
        augment::crop(
            self.executor().begin("random_crop"),
            images,
            size,
            &Seed::Dynamic(seed.clone()),
        )
    }

    /// Mirrors each image of `[N, H, W, C]` left to right, with a chance of a half. The choice is
    /// independent of a [`random_crop`](Self::random_crop) with the same seed.
    ///
    /// ```
    /// # use samebits::*;
    /// let image = Tensor::from_vec([1, 1, 2, 1], vec![1.0, 2.0])?;
    /// let flipped = CpuBackend.random_flip(&image, &TypedTensor::scalar(7))?;
    /// assert!(matches!(flipped.data(), [1.0, 2.0] | [2.0, 1.0]));
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "RandomHorizontalFlip")]
    fn random_flip<T: Element>(
        &self,
        images: &TypedTensor<T>,
        seed: &TypedTensor<i64>,
    ) -> Result<TypedTensor<T>> {
        augment::flip(self.executor().begin("random_flip"), images, &Seed::Dynamic(seed.clone()))
    }

    /// The numbers under `len`, in an order that `seed` fixes.
    ///
    /// ```
    /// # use samebits::*;
    /// let mut order = CpuBackend.shuffle(4, 7)?.into_vec();
    /// order.sort();
    /// assert_eq!(order, [0, 1, 2, 3]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("randperm", "permutation"))]
    fn shuffle(&self, len: usize, seed: u64) -> Result<IndexTensor> {
        augment::shuffle(self.executor().begin("shuffle"), len, seed)
    }
}

impl<B: Backend + ?Sized> TrainingOps for B {}
