//! Pools. What the kernels do not take is worked out tap by tap.

use samebits::{PoolOptions, ScatterMode};

use super::Call;
use super::call::images;
use super::conv::has_kernel;
use super::window::{AutoPad, Reach, Window, taps};
use crate::array::{Array, lengths};
use crate::attributes::missing;
use crate::data_type::DataType::{Int32, Int64};
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

struct Pool {
    images: Array,
    reach: Vec<Reach>,
    /// If the kernels take it.
    options: Option<PoolOptions>,
}

fn kernel_shape(call: &Call, x: &Array) -> Result<Vec<usize>> {
    call.lengths("kernel_shape", x.rank() - 2)?.ok_or_else(|| missing("kernel_shape"))
}

impl Pool {
    fn new(call: &Call, x: Term) -> Result<Self> {
        let images = images(x)?;
        let window = Window::over(call, &images)?;
        let kernel = kernel_shape(call, &images)?;
        let rounds_up =
            call.attributes.flag("ceil_mode", false)? && window.auto_pad == AutoPad::Explicit;
        let reach = window.reach(&images.shape()[2..], &kernel, rounds_up)?;
        let sees_input = reach.iter().all(|axis| axis.before.max(axis.after) < axis.span());
        let options =
            PoolOptions::new(&*kernel).stride(&*window.strides).dilation(&*window.dilations);
        let options = (has_kernel(&images) && sees_input)
            .then(|| options.padding(window.padding()).ceil_mode(rounds_up));
        Ok(Self { images, reach, options })
    }

    fn sums<'a>(&self, x: Term<'a>) -> Result<Term<'a>> {
        Ok(taps(x, &self.reach, 0.0)?
            .into_iter()
            .reduce(|sum, tap| sum + tap)
            .expect("a window has a tap"))
    }
}

/// Without what negative padding cuts off. ONNX Runtime refuses that in `MaxPool`, which cuts nothing.
fn cropped<'a>(call: &Call<'a>, x: Term<'a>) -> Result<Term<'a>> {
    let images = images(x)?;
    let lens = &images.shape()[2..];
    let starts = Window::over(call, &images)?.cropped(lens, &kernel_shape(call, &images)?);
    let parts = starts.into_iter().enumerate().filter(|&(_, start)| start > 0);
    let parts: Vec<_> = parts.map(|(axis, start)| (axis + 2, start..lens[axis], 1)).collect();
    Ok(if parts.is_empty() { x } else { x.slice(&parts) })
}

pub fn average<'a>(call: &Call<'a>, x: Term<'a>) -> Result<Term<'a>> {
    let x = cropped(call, x)?;
    let pool = Pool::new(call, x)?;
    let counts_padding = call.attributes.flag("count_include_pad", false)?;
    if let Some(options) = pool.options.clone() {
        let means = call
            .backend
            .avg_pool(&pool.images.floats()?, &options.count_include_pad(counts_padding))?;
        return Ok(call.terms.of(&pool.images.with_data(means)));
    }
    let counts = pool.reach.iter().rev().enumerate().map(|(trailing, axis)| {
        let counted = if counts_padding {
            0..axis.before + axis.len + axis.after
        } else {
            axis.before..axis.before + axis.len
        };
        let count = |output: usize| {
            (0..axis.taps)
                .filter(|tap| counted.contains(&(output * axis.stride + tap * axis.dilation)))
                .count() as i32
        };
        call.terms.table(&[axis.outputs], Int32, count).with_trailing(trailing)
    });
    Ok(pool.sums(x)?
        / counts
            .reduce(|all, count| all * count)
            .expect("there is a spatial axis")
            .cast(x.data_type()))
}

/// The `p`-norm, given how to sum.
fn norm<'a>(call: &Call<'a>, sum: impl FnOnce(Term<'a>) -> Result<Term<'a>>) -> Result<Term<'a>> {
    let p = if call.opset < 2 {
        call.attributes.number("p", 2.0)?
    } else {
        call.attributes.int_or("p", 2)? as f64
    };
    require!(p > 0.0, "`p` cannot be {p}");
    Ok(sum(call.term(0).abs().pow(p))?.pow(1.0 / p))
}

pub fn lp<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    norm(call, |powers| {
        let powers = cropped(call, powers)?;
        Pool::new(call, powers)?.sums(powers)
    })
}

pub fn global_lp<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    norm(call, |powers| global(powers, Term::sum))
}

pub fn global<'a>(x: Term<'a>, reduce: fn(Term<'a>, &[usize]) -> Term<'a>) -> Result<Term<'a>> {
    let images = images(x)?;
    Ok(reduce(x.terms.of(&images), &(2..images.rank()).collect::<Vec<_>>()))
}

pub fn max<'a>(call: &Call<'a>, x: Term<'a>) -> Result<Vec<Term<'a>>> {
    let data_type = x.data_type();
    let x = if data_type.fits_f32() { x.to_float() } else { x };
    let pool = Pool::new(call, x)?;
    let is_column_major = call.attributes.flag("storage_order", false)?;
    let images = &pool.images;
    let (values, pixels) = match &pool.options {
        Some(options) if call.needs_output(1) => {
            let (values, indices) =
                call.backend.max_pool_with_indices(&images.floats()?, options)?;
            (
                call.terms.of(&images.with_data(values)),
                Some(call.terms.of(&images.with_data(indices).with_type(Int32))),
            )
        }
        Some(options) => (
            call.terms.of(&images.with_data(call.backend.max_pool(&images.floats()?, options)?)),
            None,
        ),
        None => {
            let spatial = &images.shape()[2..];
            let places =
                call.terms.iota(spatial.iter().product(), 0).reshape(&[&[1, 1], spatial].concat());
            let candidates = taps(x, &pool.reach, f64::NEG_INFINITY)?.into_iter().zip(taps(
                places,
                &pool.reach,
                -1.0,
            )?);
            let best = candidates.reduce(|(best, at), (value, place)| {
                let wins = place.greater_equal(0)
                    & (at.less(0) | (value.greater(best) | value.is_nan()) & !best.is_nan());
                (wins.select(value, best), wins.select(place, at))
            });
            let (values, pixels) = best.expect("a window has a tap");
            (
                values,
                call.needs_output(1)
                    .then(|| pixels.compose(|_| Ok(pixels.broadcast(&values.shape()?)))),
            )
        }
    };
    let indices = pixels.map(|pixels| flat_indices(pixels, &images.shape(), is_column_major));
    Ok([values.cast(data_type)].into_iter().chain(indices).collect())
}

/// From an index within one image plane to ONNX's: an index into the flattened `[N, C, spatial…]`.
fn flat_indices<'a>(mut pixels: Term<'a>, shape: &[usize], is_column_major: bool) -> Term<'a> {
    let terms = pixels.terms;
    let spatial = &shape[2..];
    if is_column_major {
        let mut column_major = terms.number(0.0, Int32);
        for len in spatial.iter().rev().map(|&len| len as i64) {
            column_major = column_major * len + pixels % len;
            pixels = pixels / len;
        }
        pixels = column_major;
    }
    let planes = terms.iota(shape[0], shape.len() - 1) * shape[1] as i64
        + terms.iota(shape[1], spatial.len());
    (pixels + planes * spatial.iter().product::<usize>() as i64).cast(Int64)
}

pub fn max_unpool<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let x = call.input(0)?;
    let window = Window::over(call, x)?;
    let kernel = kernel_shape(call, x)?;
    let mut shape: Vec<_> = x.shape().into_iter().map(|len| len as i64).collect();
    for (axis, len) in shape[2..].iter_mut().enumerate() {
        let (before, after) = window.pads[axis];
        *len = ((*len - 1) * window.strides[axis] as i64 - (before + after) as i64)
            .saturating_add(kernel[axis] as i64);
    }
    let shape =
        lengths(&call.optional(2).map_or(Ok(shape), Array::read_longs)?, "the result's shape")?;
    require!(
        call.input(1)?.shape() == x.shape(),
        "its indices need the shape of its values, {:?}",
        x.shape()
    );
    let zeros = call.terms.filled(&[limits::ELEMENTS.check_shape(&shape)?], 0.0, x.data_type);
    Ok(zeros
        .scatter_along(0, call.term(1).flatten(), call.term(0).flatten(), ScatterMode::Replace)
        .reshape(&shape))
}
