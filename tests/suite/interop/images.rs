//! Tensors and pixels to and from `image`.

use image::{GrayImage, ImageBuffer, Luma, Rgb, Rgb32FImage, RgbImage, Rgba};
use samebits::{Backend, ByteTensor, CpuBackend, Pixels, Tensor};

use super::{assert_fails_with, failed_tensor};

/// Three wide and two high. Each pixel holds its row, its column and 9.
fn labelled() -> RgbImage {
    RgbImage::from_fn(3, 2, |x, y| Rgb([y as u8, x as u8, 9]))
}

const LABELS: [u8; 18] = [0, 0, 9, 0, 1, 9, 0, 2, 9, 1, 0, 9, 1, 1, 9, 1, 2, 9];

#[test]
fn bytes_go_there_and_back_without_a_copy() {
    let image = labelled();
    let address = image.as_ptr();
    let tensor = ByteTensor::from_image(image).unwrap();
    assert_eq!((tensor.shape(), tensor.data()), (&[2, 3, 3][..], &LABELS[..]));
    assert_eq!(tensor.reshape([1, 2, 3, 3]).unwrap().into_image(), Ok(labelled()));
    let image: RgbImage = tensor.into_image().unwrap();
    assert_eq!((image.as_ptr(), image), (address, labelled()));
}

#[test]
fn floats_are_a_batch_of_one_and_keep_their_values() {
    let image = Rgb32FImage::from_fn(2, 1, |x, _| Rgb([x as f32, -0.5, 300.0]));
    let tensor = Tensor::from_image(image.clone()).unwrap();
    assert_eq!(tensor.shape(), [1, 1, 2, 3]);
    assert_eq!(tensor.data(), [0.0, -0.5, 300.0, 1.0, -0.5, 300.0]);
    assert_eq!(tensor.into_image(), Ok(image));
}

#[test]
fn a_buffer_may_be_longer_than_its_image() {
    let bytes = [0, 255, 255, 0, 7];
    let borrowed = ImageBuffer::<Luma<u8>, _>::from_raw(2, 2, &bytes[..]).unwrap();
    let pixels = Pixels::from_image(&borrowed).unwrap();
    let floats = CpuBackend.normalize_pixels(pixels, &[0.0], &[1.0]).unwrap();
    assert_eq!((floats.shape(), floats.data()), (&[1, 2, 2, 1][..], &[0.0, 1.0, 1.0, 0.0][..]));
    let owned = GrayImage::from_raw(2, 2, bytes.to_vec()).unwrap();
    assert_eq!(ByteTensor::from_image(owned).unwrap().data(), [0, 255, 255, 0]);
}

#[test]
fn only_one_image_with_the_pixels_channels_converts() {
    let convert = |shape: &[usize]| ByteTensor::zeros(shape).unwrap().into_image::<Rgba<u8>>();
    for shape in [&[2, 2, 3][..], &[2, 2, 2, 4], &[2, 4], &[2, 2, 5]] {
        assert_fails_with(convert(shape), "expected [H, W, 4] or [1, H, W, 4]");
    }
    assert_fails_with(convert(&[0, 1 << 32, 4]), "under 2^32");
    assert_eq!(convert(&[0, 5, 4]).unwrap().dimensions(), (5, 0));
    let (failed, error) = failed_tensor();
    assert_eq!(failed.into_image::<Luma<f32>>().unwrap_err(), error);
}
