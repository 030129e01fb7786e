//! Norms. The kernels take `f32`, and `f64` has the same formulas written out.

use samebits::{Backend, BatchNorm2dParams, KernelError, NormParams, Tensor};

use super::call::images;
use super::reduce::l2;
use super::{Call, axes};
use crate::array::{Array, broadcast_shape};
use crate::data_type::DataType::Float64;
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

#[derive(Clone, Copy, PartialEq)]
pub enum Norm {
    Layer,
    /// It leaves the mean in.
    Rms,
}

pub fn epsilon(call: &Call) -> Result<f32> {
    call.attributes.float_or("epsilon", 1e-5)
}

/// Input 0, in `f64` if `stash_type` asks for that. Any other type is met by `f32`.
fn stashed<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    Ok(if call.attributes.data_type("stash_type")? == Some(Float64) {
        call.term(0).cast(Float64)
    } else {
        call.term(0)
    })
}

/// `x` less its mean, that mean, and the variance.
fn moments<'a>(x: Term<'a>, axes: &[usize], norm: Norm) -> [Term<'a>; 3] {
    let mean = x.mean(axes);
    let centred = if norm == Norm::Layer { x - mean } else { x };
    [centred, mean, (centred * centred).mean(axes)]
}

fn standardized<'a>(x: Term<'a>, axes: &[usize], norm: Norm, epsilon: f32) -> Term<'a> {
    let [centred, _, variance] = moments(x, axes, norm);
    centred / (variance + f64::from(epsilon)).sqrt()
}

pub fn batch<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let attributes = &call.attributes;
    let shape = call.input(0)?.shape();
    let epsilon = epsilon(call)?;
    let momentum = attributes.float_or("momentum", 0.9)?;
    // Before opset 14, having more outputs than one is what asks for training.
    let is_training = attributes
        .flag("training_mode", call.opset < 14 && call.named_outputs > 1)?
        & !attributes.flag("is_test", false)?;
    // A vector is a batch of one channel, and without `spatial` every place is a channel.
    let x = match attributes.flag("spatial", true)? {
        true if shape.len() != 1 => call.term(0),
        _ => call
            .term(0)
            .reshape(&[shape.first().copied().unwrap_or(1), shape.iter().skip(1).product()]),
    };
    let [gamma, beta, old_mean, old_variance] =
        [1, 2, 3, 4].map(|index| call.term(index).flatten());
    let pixels = images(x)?;
    let (output, mean, variance) = if x.data_type() == Float64 {
        let per_channel = |vector: Term<'a>| vector.cast(Float64).with_trailing(pixels.rank() - 2);
        let others: Vec<_> = (0..pixels.rank()).filter(|&axis| axis != 1).collect();
        let [_, mean, variance] = moments(x, &others, Norm::Layer).map(Term::flatten);
        let [centre, spread] =
            if is_training { [mean, variance] } else { [old_mean, old_variance] }.map(per_channel);
        (
            (x - centre) / (spread + f64::from(epsilon)).sqrt() * per_channel(gamma)
                + per_channel(beta),
            mean,
            variance,
        )
    } else {
        let floats = |vector: Term| vector.array()?.floats();
        let (gamma, beta) = (&floats(gamma)?, &floats(beta)?);
        if !is_training {
            let params = BatchNorm2dParams {
                gamma,
                beta,
                mean: &floats(old_mean)?,
                variance: &floats(old_variance)?,
                epsilon,
            };
            let output = pixels.with_data(call.backend.batch_norm(&pixels.floats()?, params)?);
            return Ok(vec![with_shape(call.terms.of(&output), &shape)]);
        }
        let trained = call.backend.batch_norm_train(
            &pixels.floats()?,
            NormParams::new(gamma).beta(beta).epsilon(epsilon),
        )?;
        let vector = |tensor: Tensor| call.terms.of(&Array::new(tensor, pixels.data_type));
        (
            call.terms.of(&pixels.with_data(trained.output)),
            vector(trained.mean),
            vector(trained.variance),
        )
    };
    let running = |old: Term<'a>, new: Term<'a>| {
        old.cast(new.data_type()) * f64::from(momentum) + new * f64::from(1.0 - momentum)
    };
    let mut results = vec![with_shape(output, &shape)];
    results.extend(
        [running(old_mean, mean), running(old_variance, variance), mean, variance]
            .into_iter()
            .filter(|_| is_training),
    );
    Ok(results)
}

fn with_shape<'a>(x: Term<'a>, shape: &[usize]) -> Term<'a> {
    x.compose(|own| Ok(if own == shape { x } else { x.reshape(shape) }))
}

/// With a gamma and a beta for each channel. Without `groups`, each channel is one.
pub fn in_groups<'a>(
    x: Term<'a>,
    groups: Option<usize>,
    [gamma, beta]: [Term<'a>; 2],
    epsilon: f32,
) -> Result<Term<'a>> {
    let pixels = images(x)?;
    let shape = pixels.shape();
    let area = shape[2..].iter().product();
    if x.data_type() == Float64 {
        let groups = groups.unwrap_or(shape[1]);
        let rows = x.reshape(&[shape[0], groups, shape[1] / groups.max(1) * area]);
        let per_channel =
            |vector: Term<'a>| vector.reshape(&[shape[1]]).with_trailing(shape.len() - 2);
        return Ok(standardized(rows, &[2], Norm::Layer, epsilon).reshape(&shape)
            * per_channel(gamma)
            + per_channel(beta));
    }
    let flat = pixels.floats()?.reshape([shape[0], area, shape[1]])?;
    let gamma = gamma.array()?.floats()?;
    let beta = beta.array()?.floats()?;
    let params = NormParams::new(&gamma).beta(&beta).epsilon(epsilon);
    let backend = x.terms.backend;
    let result = groups.map_or_else(
        || backend.instance_norm(&flat, params),
        |groups| backend.group_norm(&flat, groups, params),
    )?;
    Ok(x.terms.of(&pixels.with_data(result.reshape(pixels.data.shape())?)))
}

pub fn group<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let groups = call.attributes.count("num_groups", None)?;
    let channels = call.input(0)?.shape().get(1).copied().unwrap_or(0);
    let per_channel = |index| -> Result<_> {
        // Until opset 21 there was one for each group.
        let is_per_group = call.opset < 21 && call.input(index)?.shape() == [groups] && groups > 0;
        Ok(if is_per_group {
            call.term(index).repeat_each(0, channels / groups)
        } else {
            call.term(index)
        })
    };
    Ok(in_groups(stashed(call)?, Some(groups), [per_channel(1)?, per_channel(2)?], epsilon(call)?)?
        .cast(call.term(0).data_type()))
}

/// Normalises over `axes`, which ascend, and applies gamma and beta with one rounding. It is `None` if
/// either varies along another axis, which takes two roundings.
fn fused<'a>(
    norm: Norm,
    x: Term<'a>,
    axes: &[usize],
    affine: [Option<Term<'a>>; 2],
    epsilon: f32,
) -> Result<Option<Term<'a>>> {
    let own = x.shape()?;
    let row: Vec<_> =
        (0..own.len()).map(|axis| if axes.contains(&axis) { own[axis] } else { 1 }).collect();
    let arrays: Vec<_> = affine.iter().flatten().map(|term| term.array()).collect::<Result<_>>()?;
    let within = |array: &Array, shape: &[usize]| {
        broadcast_shape(&array.shape(), shape).is_ok_and(|both| both == shape)
    };
    if !arrays.iter().all(|array| within(array, &row)) {
        // Those that vary with the batch alone would fit the kernel at batch 1, so they round as it does.
        let item = [&own[..1], &row[1..]].concat();
        let is_per_item = arrays
            .iter()
            .all(|array| within(array, &row) || !array.has_fixed_shape && within(array, &item));
        let (true, [Some(gamma), Some(beta)]) = (is_per_item, affine) else { return Ok(None) };
        return Ok(
            fused(norm, x, axes, [None, None], epsilon)?.map(|normal| normal.mul_add(gamma, beta))
        );
    }
    let lens: Vec<_> = axes.iter().map(|&axis| own[axis]).collect();
    let vector = |term: Term| -> Result<_> {
        Ok(term.broadcast(&row).contiguous().array()?.floats()?.reshape(&lens)?)
    };
    let gamma = vector(affine[0].unwrap_or_else(|| x.terms.number(1.0, x.data_type())))?;
    let beta = affine[1].map(vector).transpose()?;
    let params = NormParams::new(&gamma).epsilon(epsilon);
    let kernel: fn(&dyn Backend, &Tensor, NormParams) -> Result<Tensor, KernelError> = match norm {
        Norm::Layer => |backend, x, params| backend.layer_norm(x, params),
        Norm::Rms => |backend, x, params| backend.rms_norm(x, params),
    };
    Ok(Some(x.map(|backend, x| {
        let x = x.with_innermost(backend, axes)?;
        Ok(x.with_data(kernel(
            backend,
            &x.floats()?,
            beta.as_ref().map_or(params, |beta| params.beta(beta)),
        )?))
    })))
}

pub fn fused_layer_norm<'a>(
    x: Term<'a>,
    axes: &[usize],
    affine: [Option<Term<'a>>; 2],
    epsilon: f32,
) -> Result<Option<Term<'a>>> {
    fused(Norm::Layer, x, axes, affine, epsilon)
}

/// Over the axes from `first` on. Also gives the mean, and 1 over the standard deviation.
pub fn over_last_axes<'a>(
    norm: Norm,
    x: Term<'a>,
    first: usize,
    gamma: Term<'a>,
    beta: Option<Term<'a>>,
    epsilon: f32,
) -> Result<[Term<'a>; 3]> {
    let axes: Vec<_> = (first..x.shape()?.len()).collect();
    let with_affine =
        |normal: Term<'a>| beta.map_or_else(|| normal * gamma, |beta| normal * gamma + beta);
    let result = match x.data_type() {
        Float64 => with_affine(standardized(x, &axes, norm, epsilon)),
        _ => match fused(norm, x, &axes, [Some(gamma), beta], epsilon)? {
            Some(result) => result,
            None => {
                with_affine(fused(norm, x, &axes, [None, None], epsilon)?.expect("nothing varies"))
            }
        },
    };
    let [_, mean, variance] = moments(x, &axes, norm);
    Ok([result, mean, (variance + f64::from(epsilon)).rsqrt()])
}

pub fn layer<'a>(call: &Call<'a>, norm: Norm) -> Result<Vec<Term<'a>>> {
    let first = call.axis(-1, call.rank(0)?)?;
    let [result, mean, inverse] = over_last_axes(
        norm,
        stashed(call)?,
        first,
        call.term(1),
        call.optional_term(2),
        epsilon(call)?,
    )?;
    let result = result.cast(call.term(0).data_type());
    Ok(if norm == Norm::Layer { vec![result, mean, inverse] } else { vec![result, inverse] })
}

pub fn mean_variance<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let rank = call.rank(0)?;
    let axes = axes(call.attributes.ints("axes")?.unwrap_or(&[0, 2, 3]), rank)?;
    let axes = if axes.is_empty() { (0..rank).collect() } else { axes };
    let [centred, _, variance] = moments(call.term(0), &axes, Norm::Layer);
    Ok(centred / (variance.sqrt() + call.attributes.number("epsilon", 1e-9)?))
}

pub fn lp<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.term(0);
    let axes = [call.axis(-1, call.rank(0)?)?];
    let p = call.attributes.int_or("p", 2)?;
    require!(p == 1 || p == 2, "`p` cannot be {p}");
    let norm = if p == 1 { x.abs().sum(&axes) } else { l2(x, &axes) };
    Ok(norm.equal(0.0).select(0.0, x / norm))
}

pub fn local_response<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let attributes = &call.attributes;
    let size = limits::UNROLLED.check(attributes.count("size", None)? as u128)?;
    require!(size > 0, "`size` cannot be 0");
    let x = call.terms.of(&images(call.term(0))?);
    let channels = x.shape()?[1];
    let padded = x.pad_axis(1, (size as isize - 1) / 2, size as isize / 2, 0.0);
    let squares =
        (0..size).map(|first| padded.narrow(1, first..first + channels)).map(|near| near * near);
    let sums = squares.reduce(|sum, square| sum + square).expect("the size is not 0");
    let base = sums * (attributes.number("alpha", 1e-4)? / size as f64)
        + attributes.number("bias", 1.0)?;
    Ok(match attributes.number("beta", 0.75)? {
        // Nearly every network has this power, and two roots are quicker.
        0.75 => x / (base * base.sqrt()).sqrt(),
        beta => x / base.pow(beta),
    })
}
