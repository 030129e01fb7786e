//! The `FrameOps` trait: the signature and documentation of what comes before and after a detector.

use super::Backend;
use crate::error::Result;
use crate::ops::frame::{self, Frame, FrameOptions, PixelFormat};
use crate::ops::suppression::{self, KeptBoxes, NmsOptions};
use crate::tensor::{ByteTensor, Element, IndexTensor, Tensor, TypedTensor};

/// From a camera's frame to a network's input, and from its outputs to boxes in the frame. Every
/// [`Backend`] has these, `dyn Backend` included, and each can be part of a pipeline.
///
/// A box is `[x₁, y₁, x₂, y₂]`, in pixels.
pub trait FrameOps: Backend {
    /// The frame's pixels as `[H, W, C]` in `format`, which is not YUV.
    ///
    /// ```
    /// # use samebits::*;
    /// let white_and_black = Frame::new(&[235, 128, 16, 128], PixelFormat::Yuyv, 1, 2)?;
    /// assert_eq!(CpuBackend.convert_frame(&white_and_black, PixelFormat::Rgb)?.data(), [255, 255, 255, 0, 0, 0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "cvtColor")]
    fn convert_frame(&self, frame: &Frame, format: PixelFormat) -> Result<ByteTensor> {
        frame::convert(self.executor().begin("convert_frame"), frame, format)
    }

    /// Crops, converts, resizes or warps, and pads, in one pass with the bits of those steps. The result is
    /// `[N, H, W, C]`, with an image for each region or matrix.
    ///
    /// ```
    /// # use samebits::*;
    /// let frame = Frame::new(&[10, 20, 30, 40], PixelFormat::Gray, 1, 4)?;
    /// let options = FrameOptions::new(2, 2).format(PixelFormat::Gray).mapping(Mapping::Letterbox).fill([7]);
    /// assert_eq!(CpuBackend.resample_frame(&frame, &options)?.data(), [15, 35, 7, 7]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias("resize", "letterbox", "warpAffine", "warpPerspective"))]
    fn resample_frame(&self, frame: &Frame, options: &FrameOptions) -> Result<ByteTensor> {
        frame::resample(self.executor().begin("resample_frame"), frame, options)
    }

    /// [`resample_frame`](Self::resample_frame) and [`normalize_pixels`](Backend::normalize_pixels), still in
    /// one pass. `mean` and `std` have a value for each of the result's channels.
    ///
    /// ```
    /// # use samebits::*;
    /// let frame = Frame::new(&[0, 0, 255], PixelFormat::Bgr, 1, 1)?;
    /// let input = CpuBackend.preprocess_frame(&frame, &FrameOptions::new(1, 1), &[0.5; 3], &[0.5; 3])?;
    /// assert_eq!(input.data(), [1.0, -1.0, -1.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "blobFromImage")]
    fn preprocess_frame(
        &self,
        frame: &Frame,
        options: &FrameOptions,
        mean: &[f32],
        std: &[f32],
    ) -> Result<Tensor> {
        frame::preprocess(self.executor().begin("preprocess_frame"), frame, options, mean, std)
    }

    /// Takes `boxes`, `[N, n, 4]`, from the images that `options` make back to a frame of `frame_size`, and
    /// clips them to their regions. For one image they may be `[n, 4]`.
    ///
    /// ```
    /// # use samebits::*;
    /// let options = FrameOptions::new(640, 640).mapping(Mapping::Letterbox);
    /// let found = Tensor::from_vec([1, 4], vec![10.0, 150.0, 20.0, 600.0])?;
    /// assert_eq!(CpuBackend.boxes_in_frame(&found, [1080, 1920], &options)?.data(), [30.0, 30.0, 60.0, 1080.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    #[doc(alias = "scale_boxes")]
    fn boxes_in_frame(
        &self,
        boxes: &Tensor,
        frame_size: [usize; 2],
        options: &FrameOptions,
    ) -> Result<Tensor> {
        frame::boxes_in_frame(self.executor().begin("boxes_in_frame"), boxes, frame_size, options)
    }

    /// [`non_max_suppression`](Backend::non_max_suppression) of each image's `boxes`, `[N, n, 4]`, with a
    /// result of fixed size. It stops at `max_boxes`.
    ///
    /// `scores` are `[N, n]`, or `[N, C, n]` for a list of each class as in ONNX. With `classes`, `[N, n]`,
    /// a box is suppressed only by one of its own class.
    ///
    /// ```
    /// # use samebits::*;
    /// let boxes = Tensor::from_vec([1, 3, 4], [0.0, 0.0, 1.0, 1.0].repeat(3))?;
    /// let scores = Tensor::from_vec([1, 3], vec![0.7, 0.9, 0.8])?;
    /// let classes = IndexTensor::from_vec([1, 3], vec![4, 5, 5])?;
    /// let kept = CpuBackend.batched_nms(&boxes, &scores, Some(&classes), &NmsOptions::new(0.5))?;
    /// assert_eq!((kept.indices.data(), kept.counts.data()), (&[1, 0, -1][..], &[2][..]));
    /// assert_eq!(CpuBackend.take_kept(&scores, &kept.indices)?.data(), [0.9, 0.7, 0.0]);
    /// # Ok::<(), KernelError>(())
    /// ```
    fn batched_nms(
        &self,
        boxes: &Tensor,
        scores: &Tensor,
        classes: Option<&IndexTensor>,
        options: &NmsOptions,
    ) -> Result<KeptBoxes> {
        suppression::batched(self.executor().begin("batched_nms"), boxes, scores, classes, options)
    }

    /// Each image's `values`, `[N, n, …]`, at its `indices`, `[N, …]`, with zeros for an index of -1.
    fn take_kept<T: Element>(
        &self,
        values: &TypedTensor<T>,
        indices: &IndexTensor,
    ) -> Result<TypedTensor<T>> {
        suppression::take_kept(self.executor().begin("take_kept"), values, indices)
    }
}

impl<B: Backend + ?Sized> FrameOps for B {}
