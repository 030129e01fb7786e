//! Fourier transforms, their windows, and the mel filters.

use std::f64::consts::TAU;

use samebits::{FftNorm, TensorOps};

use super::{Call, axis};
use crate::array::Array;
use crate::data_type::DataType::{Float32, Float64};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

/// Of `len` values along `axis`. The last axis has the real part, and perhaps the imaginary one.
fn transform(
    x: Term,
    axis: usize,
    len: usize,
    is_inverse: bool,
    is_one_sided: bool,
) -> Result<Term> {
    let shape = x.shape()?;
    let last = shape.len() - 1;
    require!(
        axis < last && matches!(shape[last], 1 | 2),
        "expected signals of real or complex values along axis {axis}, found shape {shape:?}"
    );
    limits::ELEMENTS.check(len as u128)?;
    let entries = if is_inverse && is_one_sided { len / 2 + 1 } else { len };
    let x = x.pad_axis(axis, 0, entries as isize - shape[axis] as isize, 0.0).pad_axis(
        last,
        0,
        2 - shape[last] as isize,
        0.0,
    );
    require!(x.data_type().is_float(), "expected floats, found {}", x.data_type());
    // In `f64`, since ONNX holds even the smallest values of a spectrum to their own precision.
    let [real, imaginary] = [0, 1].map(|part| x.cast(Float64).at(last, part).contiguous().array());
    let backend = x.terms.backend;
    let values = backend.complex::<f64>(real?.data.typed()?, imaginary?.data.typed()?)?;
    let norm = FftNorm::Backward;
    let parts = if is_inverse && is_one_sided {
        vec![backend.irfft(&values, len, axis, norm)?]
    } else {
        let sums = if is_inverse {
            backend.ifft(&values, axis, norm)
        } else {
            backend.fft(&values, axis, norm)
        }?;
        vec![backend.real(&sums), backend.imag(&sums)]
    };
    let parts: Vec<_> =
        parts.into_iter().map(|part| x.terms.of(&Array::new(part, Float64))).collect();
    let result = x.terms.stack(&parts, last).cast(x.data_type());
    Ok(if is_one_sided && !is_inverse { result.narrow(axis, 0..len / 2 + 1) } else { result })
}

pub fn dft<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let shape = call.input(0)?.shape();
    let number = if call.opset < 20 {
        call.attributes.int_or("axis", 1)?
    } else {
        call.long(2)?.unwrap_or(-2)
    };
    let axis = axis(number, shape.len())?;
    let is_inverse = call.attributes.flag("inverse", false)?;
    let is_one_sided = call.attributes.flag("onesided", false)?;
    let len =
        if is_inverse && is_one_sided { 2 * shape[axis].saturating_sub(1) } else { shape[axis] };
    transform(call.term(0), axis, call.count(1, Some(len))?, is_inverse, is_one_sided)
}

pub fn stft<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    // PyTorch leaves out a real signal's last axis.
    let signal = if call.rank(0)? == 2 { call.term(0).with_trailing(1) } else { call.term(0) };
    let [_, samples, _] = signal.dims("[batch, samples, 1 or 2]")?;
    let step = call.count(1, None)?;
    let len = call.count(3, Some(call.optional(2).map_or(samples, Array::len)))?;
    require!(
        step > 0 && len <= samples,
        "{samples} samples cannot have frames of {len}, {step} apart"
    );
    let starts = call.terms.iota((samples - len) / step + 1, 1) * step.min(samples) as i64;
    let frames = signal.take(1, starts + call.terms.iota(len, 0));
    let frames = call.optional_term(2).map_or(frames, |window| frames * window.reshape(&[len, 1]));
    transform(frames, 2, len, false, call.attributes.flag("onesided", true)?)
}

/// `Σ coefficients[k] cos(2π k n / period)`
pub fn window<'a>(call: &Call<'a>, coefficients: &[f64]) -> Result<Term<'a>> {
    let len = call.count(0, None)?;
    let period = len as f64 - f64::from(!call.attributes.flag("periodic", true)?);
    let angles = call.terms.iota(len, 0).cast(Float64) * TAU / period;
    let products = coefficients
        .iter()
        .zip(0_u8..)
        .map(|(&coefficient, k)| (angles * f64::from(k)).cos() * coefficient);
    let sums = products.reduce(|sum, product| sum + product).expect("a window has a coefficient");
    Ok(sums.cast(call.attributes.data_type("output_datatype")?.unwrap_or(Float32)))
}

pub fn hamming<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    match call.opset {
        ..29 => window(call, &[25.0 / 46.0, -21.0 / 46.0]),
        _ => window(
            call,
            &[call.attributes.number("alpha", 0.54)?, -call.attributes.number("beta", 0.46)?],
        ),
    }
}

/// Triangles between the spectrum's bins that are evenly spaced on the mel scale, `log(1 + f / 700)`.
pub fn mel_weights<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let terms = call.terms;
    let [filters, len, rate] = [call.count(0, None)?, call.count(1, None)?, call.count(2, None)?];
    let mel = |index| -> Result<_> {
        let hertz = call.double(index)?.ok_or_else(|| invalid!("input {index} is missing"))?;
        Ok(terms.number(hertz / 700.0, Float64).log1p())
    };
    let points = limits::HOST_LIST.check(filters as u128)? + 2;
    let mels =
        terms.iota(points, 0).cast(Float64) * ((mel(4)? - mel(3)?) / points as f64) + mel(3)?;
    let edges = (mels.expm1() * 700.0 * (len as f64 + 1.0) / rate as f64).floor();
    let [low, centre, high] = [0, 1, 2].map(|first| edges.narrow(0, first..first + filters));
    let bins = terms.iota(len / 2 + 1, 1).cast(Float64);
    let slopes = bins
        .less(centre)
        .select((bins - low) / (centre - low), (high - bins) / (high - centre))
        .max(0.0);
    Ok(bins
        .equal(centre)
        .select(1.0, slopes)
        .cast(call.attributes.data_type("output_datatype")?.unwrap_or(Float32)))
}
