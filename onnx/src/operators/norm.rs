//! Norms.

use samebits::{Backend, BatchNorm2dParams, KernelError, NormParams, Tensor, TensorOps};

use super::Call;
use super::arithmetic::{ADD, MUL, SUB};
use super::reduce::{mean, reduce_axes};
use crate::array::Array;
use crate::error::Result;

type Kernel = fn(&dyn Backend, &Tensor, NormParams) -> Result<Tensor, KernelError>;

fn epsilon(call: &Call) -> Result<f32> {
    call.attributes.float_or("epsilon", 1e-5)
}

/// Input 0 flattened to `[N, pixels, C]`, and the channels-last array to give to [`unflattened`].
fn flattened_images(call: &Call) -> Result<(Tensor, Array)> {
    let x = call.images(0)?;
    let shape = x.shape();
    Ok((x.floats()?.reshape([shape[0], shape[2..].iter().product(), shape[1]])?, x))
}

fn unflattened(x: &Array, result: Tensor) -> Result<Array> {
    Ok(x.with_data(result.reshape(x.data.shape())?))
}

pub fn batch(call: &Call) -> Result<Vec<Array>> {
    let backend = call.backend;
    let x = call.images(0)?;
    let epsilon = epsilon(call)?;
    let gamma = &call.floats(1)?;
    let beta = &call.floats(2)?;
    let mean = &call.floats(3)?;
    let variance = &call.floats(4)?;
    if !call.attributes.flag("training_mode", false)? {
        let params = BatchNorm2dParams { gamma, beta, mean, variance, epsilon };
        return Ok(vec![x.with_data(backend.batch_norm(&x.floats()?, params)?)]);
    }
    let trained = backend
        .batch_norm_train(&x.floats()?, NormParams::new(gamma).beta(beta).epsilon(epsilon))?;
    let momentum = call.attributes.float_or("momentum", 0.9)?;
    let running = |old, new| -> Result<_> {
        Ok(Array::new(
            backend.add(
                &backend.mul_scalar(old, momentum),
                &backend.mul_scalar(new, 1.0 - momentum),
            )?,
            x.data_type,
        ))
    };
    Ok(vec![
        x.with_data(trained.output.clone()),
        running(mean, &trained.mean)?,
        running(variance, &trained.variance)?,
    ])
}

pub fn instance(call: &Call) -> Result<Array> {
    let (flat, x) = flattened_images(call)?;
    let gamma = call.floats(1)?;
    let beta = call.floats(2)?;
    unflattened(
        &x,
        call.backend
            .instance_norm(&flat, NormParams::new(&gamma).beta(&beta).epsilon(epsilon(call)?))?,
    )
}

pub fn group(call: &Call) -> Result<Array> {
    let backend = call.backend;
    let (flat, x) = flattened_images(call)?;
    let groups = call.attributes.count("num_groups", None)?;
    let channels = x.shape()[1];
    let per_channel = |index| -> Result<_> {
        let values = call.floats(index)?;
        // Until opset 21 there was one for each group.
        if call.opset >= 21 || values.shape() != [groups] || groups == 0 {
            return Ok(values);
        }
        Ok(backend
            .broadcast_in_dim(&values, &[groups, channels / groups], &[0])?
            .reshape([channels])?)
    };
    let gamma = per_channel(1)?;
    let beta = per_channel(2)?;
    unflattened(
        &x,
        backend.group_norm(
            &flat,
            groups,
            NormParams::new(&gamma).beta(&beta).epsilon(epsilon(call)?),
        )?,
    )
}

/// Normalises over `axes`, which ascend. Returns `None` if gamma or beta varies along any other
/// axis, which the kernel cannot do.
fn normed(
    backend: &dyn Backend,
    kernel: Kernel,
    x: &Array,
    axes: &[usize],
    affine: [Option<&Array>; 2],
    epsilon: f32,
) -> Result<Option<Array>> {
    let own = x.shape();
    let row: Vec<_> =
        (0..own.len()).map(|axis| if axes.contains(&axis) { own[axis] } else { 1 }).collect();
    let broadcasts_to_row = |array: &&Array| {
        array.rank() <= row.len()
            && array
                .shape()
                .iter()
                .rev()
                .zip(row.iter().rev())
                .all(|(len, row)| *len == 1 || len == row)
    };
    if !affine.iter().flatten().all(broadcasts_to_row) {
        return Ok(None);
    }
    let lens: Vec<_> = axes.iter().map(|&axis| own[axis]).collect();
    let vector = |array: &Array| -> Result<_> {
        Ok(array.broadcast_to(backend, &row)?.contiguous(backend)?.floats()?.reshape(&lens)?)
    };
    let gamma = vector(affine[0].unwrap_or(&Array::scalar(1.0)))?;
    let beta = affine[1].map(vector).transpose()?;
    let params = NormParams::new(&gamma).epsilon(epsilon);
    let x = x.with_innermost(backend, axes)?;
    Ok(Some(x.with_data(kernel(
        backend,
        &x.floats()?,
        beta.as_ref().map_or(params, |beta| params.beta(beta)),
    )?)))
}

pub fn layer_norm_over(
    backend: &dyn Backend,
    x: &Array,
    axes: &[usize],
    affine: [Option<&Array>; 2],
    epsilon: f32,
) -> Result<Option<Array>> {
    normed(backend, |backend, x, params| backend.layer_norm(x, params), x, axes, affine, epsilon)
}

/// Normalises over the axes from the attribute `axis` to the last. Also returns those axes.
fn over_the_last_axes(call: &Call, kernel: Kernel) -> Result<(Array, Vec<usize>)> {
    let x = call.input(0)?;
    let gamma = call.input(1)?;
    let beta = call.optional(2);
    let axes: Vec<_> = (call.axis(-1, x.rank())?..x.rank()).collect();
    let norm = |affine| normed(call.backend, kernel, x, &axes, affine, epsilon(call)?);
    if let Some(result) = norm([Some(gamma), beta])? {
        return Ok((result, axes));
    }
    let scaled = MUL.apply(call, &norm([None, None])?.expect("nothing varies"), gamma)?;
    Ok((beta.map_or_else(|| Ok(scaled.clone()), |beta| ADD.apply(call, &scaled, beta))?, axes))
}

pub fn rms(call: &Call) -> Result<Array> {
    Ok(over_the_last_axes(call, |backend, x, params| backend.rms_norm(x, params))?.0)
}

pub fn layer(call: &Call) -> Result<Vec<Array>> {
    let (result, axes) =
        over_the_last_axes(call, |backend, x, params| backend.layer_norm(x, params))?;
    if !call.needs_output(1) && !call.needs_output(2) {
        return Ok(vec![result]);
    }
    let centre = reduce_axes(call, call.input(0)?, &axes, mean)?;
    let distance = SUB.apply(call, call.input(0)?, &centre)?;
    let variance = reduce_axes(call, &MUL.apply(call, &distance, &distance)?, &axes, mean)?;
    let padded_variance = ADD.apply(call, &variance, &Array::scalar(epsilon(call)?))?;
    Ok(vec![
        result,
        centre,
        padded_variance.with_data(call.backend.rsqrt(&padded_variance.floats()?)),
    ])
}
