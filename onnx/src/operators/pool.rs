//! Pools.

use samebits::{Backend, IndexTensor, KernelError, PoolOptions, Tensor, TensorOps};

use super::Call;
use super::call::counting;
use super::cast::through_floats;
use super::conv::{AutoPad, Sliding};
use crate::array::Array;
use crate::attributes::missing;
use crate::data_type::DataType;
use crate::error::Result;

fn options(call: &Call, images: &Array) -> Result<PoolOptions> {
    let (sliding, attributes) = (Sliding::over(call, images)?, call.attributes);
    let kernel =
        call.lengths("kernel_shape", images.rank() - 2)?.ok_or_else(|| missing("kernel_shape"))?;
    let options =
        PoolOptions::new(&*kernel).stride(&*sliding.strides).dilation(&*sliding.dilations);
    let rounds_up = attributes.flag("ceil_mode", false)? && sliding.auto_pad == AutoPad::Explicit;
    Ok(options
        .padding(sliding.padding())
        .ceil_mode(rounds_up)
        .count_include_pad(attributes.flag("count_include_pad", false)?))
}

pub fn average(call: &Call) -> Result<Array> {
    let x = call.images(0)?;
    Ok(x.holding(call.backend.avg_pool(&x.floats()?, &options(call, &x)?)?))
}

pub fn global(
    call: &Call,
    kernel: fn(&dyn Backend, &Tensor) -> Result<Tensor, KernelError>,
) -> Result<Array> {
    let x = call.images(0)?;
    let (pixels, shape) = (x.floats()?, x.shape());
    let lines = pixels.reshape([shape[0], shape[2..].iter().product(), shape[1]])?;
    let pooled = [&shape[..1], &vec![1; x.rank() - 2], &shape[1..2]].concat();
    Ok(x.holding(kernel(call.backend, &lines)?.reshape(pooled)?))
}

pub fn max(call: &Call) -> Result<Vec<Array>> {
    let (on, x) = (call.backend, call.images(0)?);
    let (options, mut pixels) = (options(call, &x)?, None);
    let values = through_floats(call, &x, |x| {
        Ok(x.holding(match call.wants(1) {
            true => {
                let (values, places) = on.max_pool_with_indices(&x.floats()?, &options)?;
                pixels = Some(places);
                values
            }
            false => on.max_pool(&x.floats()?, &options)?,
        }))
    })?;
    let places = pixels.map(|pixels| in_the_whole_input(call, pixels, &x.shape())).transpose()?;
    Ok([values]
        .into_iter()
        .chain(places.map(|places| x.holding(places).typed(DataType::Int64)))
        .collect())
}

/// From numbers of pixels, channels-last, to places in the model's own `[N, C, spatial…]`.
fn in_the_whole_input(
    call: &Call,
    mut pixels: IndexTensor,
    shape: &[usize],
) -> Result<IndexTensor> {
    let (on, spatial) = (call.backend, &shape[2..]);
    let number = |value: usize| IndexTensor::scalar(value as i32);
    if call.attributes.flag("storage_order", false)? {
        let mut column_major = number(0);
        for len in spatial.iter().rev().map(|&len| number(len)) {
            column_major =
                on.int_add(&on.int_mul(&column_major, &len)?, &on.remainder(&pixels, &len)?)?;
            pixels = on.int_div(&pixels, &len)?;
        }
        pixels = column_major;
    }
    let first_planes = on.int_mul(&counting(shape[0], shape.len() - 1)?, &number(shape[1]))?;
    let planes = on.int_add(&first_planes, &counting(shape[1], 0)?)?;
    Ok(on.int_add(&on.int_mul(&planes, &number(spatial.iter().product()))?, &pixels)?)
}
