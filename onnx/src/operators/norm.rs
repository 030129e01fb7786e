//! Norms.

use samebits::{Backend, BatchNorm2dParams, KernelError, NormParams, Tensor, TensorOps};

use super::Call;
use super::arithmetic::{ADD, MUL, SUB};
use super::reduce::{mean, over};
use crate::array::Array;
use crate::error::Result;

type Kernel = fn(&dyn Backend, &Tensor, NormParams) -> Result<Tensor, KernelError>;

fn epsilon(call: &Call) -> Result<f32> {
    call.attributes.float_or("epsilon", 1e-5)
}

/// Input 0 as `[N, pixels, C]`, and the array whose shape and order a result takes again.
fn lines(call: &Call) -> Result<(Tensor, Array)> {
    let x = call.images(0)?;
    let shape = x.shape();
    Ok((x.floats()?.reshape([shape[0], shape[2..].iter().product(), shape[1]])?, x))
}

fn like(x: &Array, result: Tensor) -> Result<Array> {
    Ok(x.holding(result.reshape(x.data.shape())?))
}

pub fn batch(call: &Call) -> Result<Vec<Array>> {
    let (on, x, epsilon) = (call.backend, call.images(0)?, epsilon(call)?);
    let (gamma, beta, mean, variance) =
        (&call.floats(1)?, &call.floats(2)?, &call.floats(3)?, &call.floats(4)?);
    if !call.attributes.flag("training_mode", false)? {
        let params = BatchNorm2dParams { gamma, beta, mean, variance, epsilon };
        return Ok(vec![x.holding(on.batch_norm(&x.floats()?, params)?)]);
    }
    let trained =
        on.batch_norm_train(&x.floats()?, NormParams::new(gamma).beta(beta).epsilon(epsilon))?;
    let momentum = call.attributes.float_or("momentum", 0.9)?;
    let running = |old, new| -> Result<_> {
        Ok(Array::new(
            on.add(&on.mul_scalar(old, momentum), &on.mul_scalar(new, 1.0 - momentum))?,
            x.data_type,
        ))
    };
    Ok(vec![
        x.holding(trained.output.clone()),
        running(mean, &trained.mean)?,
        running(variance, &trained.variance)?,
    ])
}

pub fn instance(call: &Call) -> Result<Array> {
    let ((lines, x), gamma, beta) = (lines(call)?, call.floats(1)?, call.floats(2)?);
    like(
        &x,
        call.backend
            .instance_norm(&lines, NormParams::new(&gamma).beta(&beta).epsilon(epsilon(call)?))?,
    )
}

pub fn group(call: &Call) -> Result<Array> {
    let (on, (lines, x), groups) =
        (call.backend, lines(call)?, call.attributes.count("num_groups", None)?);
    let channels = x.shape()[1];
    let per_channel = |index| -> Result<_> {
        let values = call.floats(index)?;
        // Until opset 21 there was one for each group.
        if call.opset >= 21 || values.shape() != [groups] || groups == 0 {
            return Ok(values);
        }
        Ok(on.broadcast_in_dim(&values, &[groups, channels / groups], &[0])?.reshape([channels])?)
    };
    let (gamma, beta) = (per_channel(1)?, per_channel(2)?);
    like(
        &x,
        on.group_norm(&lines, groups, NormParams::new(&gamma).beta(&beta).epsilon(epsilon(call)?))?,
    )
}

/// Over ascending `axes`. It is `None` if gamma or beta varies along another.
fn normed(
    on: &dyn Backend,
    kernel: Kernel,
    x: &Array,
    axes: &[usize],
    affine: [Option<&Array>; 2],
    epsilon: f32,
) -> Result<Option<Array>> {
    let own = x.shape();
    let row: Vec<_> =
        (0..own.len()).map(|axis| if axes.contains(&axis) { own[axis] } else { 1 }).collect();
    let stretches = |array: &&Array| {
        array.rank() <= row.len()
            && array
                .shape()
                .iter()
                .rev()
                .zip(row.iter().rev())
                .all(|(len, row)| *len == 1 || len == row)
    };
    if !affine.iter().flatten().all(stretches) {
        return Ok(None);
    }
    let lens: Vec<_> = axes.iter().map(|&axis| own[axis]).collect();
    let vector = |array: &Array| -> Result<_> {
        Ok(array.expanded(on, &row)?.plain(on)?.floats()?.reshape(&lens)?)
    };
    let (gamma, beta) =
        (vector(affine[0].unwrap_or(&Array::scalar(1.0)))?, affine[1].map(vector).transpose()?);
    let params = NormParams::new(&gamma).epsilon(epsilon);
    let x = x.ending_in(on, axes)?;
    Ok(Some(x.holding(kernel(
        on,
        &x.floats()?,
        beta.as_ref().map_or(params, |beta| params.beta(beta)),
    )?)))
}

pub fn layer_norm_over(
    on: &dyn Backend,
    x: &Array,
    axes: &[usize],
    affine: [Option<&Array>; 2],
    epsilon: f32,
) -> Result<Option<Array>> {
    normed(on, |on, x, params| on.layer_norm(x, params), x, axes, affine, epsilon)
}

/// Over the axes from the attribute's on, which it returns too.
fn over_the_last_axes(call: &Call, kernel: Kernel) -> Result<(Array, Vec<usize>)> {
    let (x, gamma, beta) = (call.input(0)?, call.input(1)?, call.optional(2));
    let axes: Vec<_> = (call.axis(-1, x.rank())?..x.rank()).collect();
    let norm = |affine| normed(call.backend, kernel, x, &axes, affine, epsilon(call)?);
    if let Some(result) = norm([Some(gamma), beta])? {
        return Ok((result, axes));
    }
    let scaled = MUL.apply(call, &norm([None, None])?.expect("nothing varies"), gamma)?;
    Ok((beta.map_or_else(|| Ok(scaled.clone()), |beta| ADD.apply(call, &scaled, beta))?, axes))
}

pub fn rms(call: &Call) -> Result<Array> {
    Ok(over_the_last_axes(call, |on, x, params| on.rms_norm(x, params))?.0)
}

pub fn layer(call: &Call) -> Result<Vec<Array>> {
    let (result, axes) = over_the_last_axes(call, |on, x, params| on.layer_norm(x, params))?;
    if !call.wants(1) && !call.wants(2) {
        return Ok(vec![result]);
    }
    let centre = over(call, call.input(0)?, &axes, mean)?;
    let distance = SUB.apply(call, call.input(0)?, &centre)?;
    let variance = over(call, &MUL.apply(call, &distance, &distance)?, &axes, mean)?;
    let spread = ADD.apply(call, &variance, &Array::scalar(epsilon(call)?))?;
    Ok(vec![result, centre, spread.holding(call.backend.rsqrt(&spread.floats()?))])
}
