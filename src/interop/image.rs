//! Tensors and pixels to and from the `image` crate's buffers.

use std::ops::Deref;

use image::{ImageBuffer, Pixel};

use crate::error::{KernelError, Result};
use crate::ops::pixels::Pixels;
use crate::tensor::{ByteTensor, Element, Tensor, TypedTensor};

/// With the `image` feature.
impl<'a> Pixels<'a> {
    /// Borrows an 8-bit image.
    ///
    /// ```
    /// let image = image::RgbImage::new(640, 480);
    /// assert_eq!(samebits::Pixels::from_image(&image)?.shape(), [480, 640, 3]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_image<P: Pixel<Subpixel = u8>>(
        image: &'a ImageBuffer<P, impl Deref<Target = [u8]>>,
    ) -> Result<Self> {
        let [height, width, channels] = shape_of(image);
        // Unlike `new`, this accepts a buffer that is longer than its image, as `image` does.
        Self::strided(image.as_raw(), height, width, channels, width.saturating_mul(channels))
    }
}

/// With the `image` feature.
impl ByteTensor {
    /// An 8-bit image as `[H, W, C]`, the shape of [`Pixels`], without a copy.
    ///
    /// ```
    /// let tensor = samebits::ByteTensor::from_image(image::GrayImage::new(4, 3))?;
    /// assert_eq!(tensor.shape(), [3, 4, 1]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_image<P: Pixel<Subpixel = u8>>(image: ImageBuffer<P, Vec<u8>>) -> Result<Self> {
        Self::from_vec(shape_of(&image), samples_of(image))
    }
}

/// With the `image` feature.
impl Tensor {
    /// An `f32` image as `[1, H, W, C]`, the shape that layers take, without a copy. For an 8-bit
    /// image, see [`normalize_pixels`](crate::Backend::normalize_pixels).
    ///
    /// ```
    /// let tensor = samebits::Tensor::from_image(image::Rgb32FImage::new(4, 3))?;
    /// assert_eq!(tensor.shape(), [1, 3, 4, 3]);
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn from_image<P: Pixel<Subpixel = f32>>(image: ImageBuffer<P, Vec<f32>>) -> Result<Self> {
        let [height, width, channels] = shape_of(&image);
        Self::from_vec([1, height, width, channels], samples_of(image))
    }
}

/// With the `image` feature.
impl<T: Element> TypedTensor<T> {
    /// An `[H, W, C]` or `[1, H, W, C]` tensor as an image whose pixels have `C` channels. Values
    /// are neither scaled nor clamped.
    ///
    /// ```
    /// let image: image::RgbImage = samebits::ByteTensor::zeros([480, 640, 3])?.into_image()?;
    /// assert_eq!(image.dimensions(), (640, 480));
    /// # Ok::<(), samebits::KernelError>(())
    /// ```
    pub fn into_image<P: Pixel<Subpixel = T>>(self) -> Result<ImageBuffer<P, Vec<T>>> {
        self.storage().check()?;
        let channels = usize::from(P::CHANNEL_COUNT);
        let refused = |expected: &str| {
            let found = format_args!("shape {:?}", self.shape());
            KernelError::invalid("into_image", "self", expected, found)
        };
        let sides = match *self.shape() {
            [height, width, last] | [1, height, width, last] if last == channels => [height, width],
            _ => return Err(refused(&format!("[H, W, {channels}] or [1, H, W, {channels}]"))),
        };
        let [Ok(height), Ok(width)] = sides.map(u32::try_from) else {
            return Err(refused("a height and a width under 2^32"));
        };
        let image = ImageBuffer::from_raw(width, height, self.try_into_vec()?);
        Ok(image.expect("a tensor's shape fits its values"))
    }
}

fn shape_of<P: Pixel>(image: &ImageBuffer<P, impl Deref<Target = [P::Subpixel]>>) -> [usize; 3] {
    [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()]
}

fn samples_of<P: Pixel>(image: ImageBuffer<P, Vec<P::Subpixel>>) -> Vec<P::Subpixel> {
    let len = shape_of(&image).iter().product();
    let mut samples = image.into_raw();
    samples.truncate(len);
    samples
}
