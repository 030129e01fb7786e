//! Random operators. They draw from the kernels' generator, so every run gives the same numbers.

use samebits::{BinaryOp, CumsumOptions, TensorOps, TrainingOps, TypedTensor};

use super::Call;
use crate::array::{Array, lengths};
use crate::attributes::missing;
use crate::data_type::DataType::{self, Bool, Float32, Int32};
use crate::error::{Result, require};
use crate::limits;
use crate::term::Term;

/// The bits of the attribute `seed` as a float, or else the node's own.
fn seed(call: &Call) -> Result<u64> {
    let stated = match call.attributes.int("seed") {
        Ok(seed) => seed.map(|&seed| seed as f32),
        Err(_) => call.attributes.float("seed")?.copied(),
    };
    Ok(stated.map_or(call.seed, |seed| seed.to_bits().into()))
}

/// In training: the step's seed, plus the node's.
fn step_seed(call: &Call) -> Result<Option<TypedTensor<i64>>> {
    let own = TypedTensor::scalar(seed(call)?.cast_signed());
    Ok(call.step_seed.map(|seed| call.backend.binary(BinaryOp::Add, seed, &own)).transpose()?)
}

fn uniform_draws<'a>(call: &Call<'a>, shape: &[usize], [low, high]: [f32; 2]) -> Term<'a> {
    call.terms.attempt(|| {
        limits::ELEMENTS.check_shape(shape)?;
        let draws = match step_seed(call)? {
            Some(seed) => call.backend.dynamic_random_uniform(shape, low, high, &seed)?,
            None => call.backend.random_uniform(shape, low, high, seed(call)?)?,
        };
        Ok(Array::new(draws, Float32))
    })
}

/// The result's shape and type: those of the input, if there is one, unless the attributes say.
fn form(call: &Call) -> Result<(Vec<usize>, DataType)> {
    let (shape, data_type) = match call.optional(0) {
        Some(like) => (like.shape(), like.data_type),
        None => (
            lengths(call.attributes.ints("shape")?.ok_or_else(|| missing("shape"))?, "`shape`")?,
            Float32,
        ),
    };
    limits::ELEMENTS.check_shape(&shape)?;
    Ok((shape, call.attributes.data_type("dtype")?.unwrap_or(data_type)))
}

pub fn uniform<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (shape, data_type) = form(call)?;
    let ends = [call.attributes.float_or("low", 0.0)?, call.attributes.float_or("high", 1.0)?];
    Ok(uniform_draws(call, &shape, ends).cast(data_type))
}

pub fn normal<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (shape, data_type) = form(call)?;
    let mean = call.attributes.float_or("mean", 0.0)?;
    let std = call.attributes.float_or("scale", 1.0)?;
    let draws = match step_seed(call)? {
        Some(seed) => call.backend.dynamic_random_normal(&shape, mean, std, &seed)?,
        None => call.backend.random_normal(&shape, mean, std, seed(call)?)?,
    };
    Ok(call.terms.of(&Array::new(draws, Float32)).cast(data_type))
}

pub fn bernoulli<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (shape, data_type) = form(call)?;
    Ok(call.term(0).greater(uniform_draws(call, &shape, [0.0, 1.0])).cast(data_type))
}

pub fn multinomial<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let [batch, classes] = call.term(0).dims("[batch, classes]")?;
    require!(classes > 0, "there is no class to draw");
    let samples = call.attributes.count("sample_size", Some(1))?;
    let ends = call.term(0).softmax(1).cumsum(1, &CumsumOptions::new()).unsqueeze(1);
    let points = ends.narrow(2, classes - 1..classes)
        * uniform_draws(call, &[batch, samples, 1], [0.0, 1.0]);
    let passed =
        ends.less_equal(points).cast(Int32).sum(&[2]).squeeze(&[2]).min(classes as i64 - 1);
    Ok(passed.cast(call.attributes.data_type("dtype")?.unwrap_or(Int32)))
}

pub fn dropout<'a>(call: &Call<'a>) -> Result<Vec<Term<'a>>> {
    let x = call.term(0);
    let shape = x.shape()?;
    let ratio = call.double(1)?.map_or_else(|| call.attributes.number("ratio", 0.5), Ok)?;
    let is_training = if call.opset < 7 {
        !call.attributes.flag("is_test", false)?
    } else {
        call.long(2)?.is_some_and(|mode| mode != 0)
    };
    let mask_type = if call.opset < 10 { x.data_type() } else { Bool };
    if !is_training || ratio == 0.0 {
        call.attributes.have_no_effect(&["seed"]);
        let mask = call.needs_output(1).then(|| call.terms.filled(&shape, 1.0, mask_type));
        return Ok([x].into_iter().chain(mask).collect());
    }
    require!((0.0..1.0).contains(&ratio), "the ratio cannot be {ratio}");
    let is_kept = uniform_draws(call, &shape, [0.0, 1.0]).greater_equal(ratio);
    Ok(vec![is_kept.select(x * (1.0 / (1.0 - ratio)), 0.0), is_kept.cast(mask_type)])
}
