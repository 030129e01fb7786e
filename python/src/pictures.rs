//! Decoding and resizing.

use std::path::PathBuf;

use numpy::PyArrayDyn;
use pyo3::prelude::*;
use samebits::{
    Backend, ByteTensor, CpuBackend, Frame, FrameOps, FrameOptions, Interpolation, Picture,
    PixelFormat, Pixels, ResizeFilter,
};

use crate::arrays::{self, Output};
use crate::errors::{InvalidArgument, Result};
use crate::process::detached;

#[derive(Clone, Copy)]
enum Filter {
    Pillow(ResizeFilter),
    OpenCv(Interpolation),
}

const FILTERS: [(&str, Filter); 9] = [
    ("nearest", Filter::Pillow(ResizeFilter::Nearest)),
    ("box", Filter::Pillow(ResizeFilter::Box)),
    ("bilinear", Filter::Pillow(ResizeFilter::Bilinear)),
    ("bicubic", Filter::Pillow(ResizeFilter::Bicubic)),
    ("lanczos", Filter::Pillow(ResizeFilter::Lanczos3)),
    ("opencv_nearest", Filter::OpenCv(Interpolation::Nearest)),
    ("opencv_linear", Filter::OpenCv(Interpolation::Linear)),
    ("opencv_linear_exact", Filter::OpenCv(Interpolation::LinearExact)),
    ("opencv_area", Filter::OpenCv(Interpolation::Area)),
];

fn pixels(picture: &Picture) -> Result<Output> {
    Output::of(ByteTensor::from_vec(
        [picture.height(), picture.width(), 3],
        picture.bytes().to_vec(),
    )?)
}

#[pyfunction]
pub fn open_picture(py: Python<'_>, path: PathBuf) -> PyResult<Output> {
    detached(py, || pixels(&Picture::open(path)?))
}

#[pyfunction]
pub fn decode_picture(py: Python<'_>, bytes: &[u8]) -> PyResult<Output> {
    detached(py, || pixels(&Picture::from_bytes(bytes)?))
}

#[pyfunction]
pub fn resize(
    picture: Bound<PyArrayDyn<u8>>,
    height: usize,
    width: usize,
    filter: &str,
) -> PyResult<Output> {
    let Some(&(_, filter)) = FILTERS.iter().find(|(name, _)| *name == filter) else {
        let names = FILTERS.map(|(name, _)| name).join(", ");
        return Err(InvalidArgument::new_err(format!("the filter {filter:?} is none of {names}")));
    };
    let view = arrays::bytes(&picture)?;
    let resized = |picture: &ByteTensor| -> Result<ByteTensor> {
        let pixels = Pixels::from_tensor(picture)?;
        let channels = pixels.shape()[2];
        Ok(match filter {
            Filter::Pillow(filter) => CpuBackend.resize_pixels(pixels, height, width, filter)?,
            Filter::OpenCv(interpolation) => {
                let format = match channels {
                    1 => PixelFormat::Gray,
                    4 => PixelFormat::Rgba,
                    _ => PixelFormat::Rgb,
                };
                let options =
                    FrameOptions::new(height, width).format(format).interpolation(interpolation);
                let frame = Frame::from_pixels(pixels, format)?;
                CpuBackend.resample_frame(&frame, &options)?.reshape([height, width, channels])?
            }
        })
    };
    detached(picture.py(), || Output::of(view.lend(resized)?))
}
