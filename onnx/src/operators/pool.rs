//! Pools.

use samebits::{Backend, IndexTensor, KernelError, PoolOptions, Tensor, TensorOps};

use super::Call;
use super::call::iota;
use super::cast::through_floats;
use super::conv::{AutoPad, Window};
use crate::array::Array;
use crate::attributes::missing;
use crate::data_type::DataType;
use crate::error::Result;

fn options(call: &Call, images: &Array) -> Result<PoolOptions> {
    let window = Window::over(call, images)?;
    let attributes = call.attributes;
    let kernel =
        call.lengths("kernel_shape", images.rank() - 2)?.ok_or_else(|| missing("kernel_shape"))?;
    let options = PoolOptions::new(&*kernel).stride(&*window.strides).dilation(&*window.dilations);
    let rounds_up = attributes.flag("ceil_mode", false)? && window.auto_pad == AutoPad::Explicit;
    Ok(options
        .padding(window.padding())
        .ceil_mode(rounds_up)
        .count_include_pad(attributes.flag("count_include_pad", false)?))
}

pub fn average(call: &Call) -> Result<Array> {
    let x = call.images(0)?;
    Ok(x.with_data(call.backend.avg_pool(&x.floats()?, &options(call, &x)?)?))
}

pub fn global(
    call: &Call,
    kernel: fn(&dyn Backend, &Tensor) -> Result<Tensor, KernelError>,
) -> Result<Array> {
    let x = call.images(0)?;
    let pixels = x.floats()?;
    let shape = x.shape();
    let flat = pixels.reshape([shape[0], shape[2..].iter().product(), shape[1]])?;
    let pooled = [&shape[..1], &vec![1; x.rank() - 2], &shape[1..2]].concat();
    Ok(x.with_data(kernel(call.backend, &flat)?.reshape(pooled)?))
}

pub fn max(call: &Call) -> Result<Vec<Array>> {
    let backend = call.backend;
    let x = call.images(0)?;
    let options = options(call, &x)?;
    let mut pixels = None;
    let values = through_floats(call, &x, |x| {
        Ok(x.with_data(match call.needs_output(1) {
            true => {
                let (values, indices) = backend.max_pool_with_indices(&x.floats()?, &options)?;
                pixels = Some(indices);
                values
            }
            false => backend.max_pool(&x.floats()?, &options)?,
        }))
    })?;
    let indices = pixels.map(|pixels| flat_indices(call, pixels, &x.shape())).transpose()?;
    Ok([values]
        .into_iter()
        .chain(indices.map(|indices| x.with_data(indices).with_type(DataType::Int64)))
        .collect())
}

/// Converts the kernel's argmax, an index within one image plane, to ONNX's: an index into the
/// flattened `[N, C, spatial…]` input.
fn flat_indices(call: &Call, mut pixels: IndexTensor, shape: &[usize]) -> Result<IndexTensor> {
    let backend = call.backend;
    let spatial = &shape[2..];
    let number = |value: usize| IndexTensor::scalar(value as i32);
    if call.attributes.flag("storage_order", false)? {
        let mut column_major = number(0);
        for len in spatial.iter().rev().map(|&len| number(len)) {
            column_major = backend.int_add(
                &backend.int_mul(&column_major, &len)?,
                &backend.remainder(&pixels, &len)?,
            )?;
            pixels = backend.int_div(&pixels, &len)?;
        }
        pixels = column_major;
    }
    let first_planes = backend.int_mul(&iota(shape[0], shape.len() - 1)?, &number(shape[1]))?;
    let planes = backend.int_add(&first_planes, &iota(shape[1], 0)?)?;
    Ok(backend.int_add(&backend.int_mul(&planes, &number(spatial.iter().product()))?, &pixels)?)
}
