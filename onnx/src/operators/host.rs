//! Operators that parse their data, and so run on the host whatever the backend.

use std::collections::HashMap;

use super::Call;
use crate::array::lengths;
use crate::attributes::missing;
use crate::data_type::DataType::Float32;
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::term::Term;

pub const TF_IDF_ATTRIBUTES: &str = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s weights";

pub fn tf_idf<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let attributes = &call.attributes;
    let list = |name| attributes.ints(name)?.ok_or_else(|| missing(name));
    let pool = list("pool_int64s")?;
    let starts = lengths(list("ngram_counts")?, "`ngram_counts`")?;
    let columns = lengths(list("ngram_indexes")?, "`ngram_indexes`")?;
    let sizes = attributes.count("min_gram_length", None)?.max(1)
        ..=attributes.count("max_gram_length", None)?.min(starts.len());
    let skips = attributes.count("max_skip_count", None)?;
    let [is_counted, is_weighted] = attributes.choice(
        "mode",
        &[("TF", [true, false]), ("IDF", [false, true]), ("TFIDF", [true, true])],
    )?;
    let weights = attributes.floats("weights")?.filter(|_| is_weighted);

    let ends = starts.iter().copied().skip(1).chain([pool.len()]);
    let runs = starts.iter().zip(ends).map(|(&start, end)| {
        pool.get(start..end).ok_or_else(|| invalid!("`ngram_counts` does not suit the pool"))
    });
    let runs: Vec<_> = runs.collect::<Result<_>>()?;
    let grams: HashMap<&[i64], usize> = runs
        .iter()
        .zip(1..)
        .flat_map(|(run, size)| run.chunks_exact(size))
        .zip(columns.iter().copied())
        .collect();
    let mut shape = call.input(0)?.shape();
    require!(
        matches!(shape.len(), 1 | 2),
        "expected one or more rows of tokens, found shape {shape:?}"
    );
    let len = shape.pop().unwrap_or(0);
    let width = columns.iter().max().map_or(0, |last| last + 1);
    shape.push(width);
    require!(
        weights.is_none_or(|weights| weights.len() >= width),
        "it has fewer weights than its {width} columns"
    );

    let mut counts = vec![0.0_f32; limits::HOST_LIST.check_shape(&shape)?];
    let mut gram = Vec::new();
    for (tokens, counts) in
        call.input(0)?.read_longs()?.chunks(len.max(1)).zip(counts.chunks_mut(width.max(1)))
    {
        for size in sizes.clone() {
            for distance in 1..=if size == 1 { 1 } else { skips.saturating_add(1).min(len) } {
                for first in 0..len.saturating_sub((size - 1) * distance) {
                    gram.clear();
                    gram.extend(tokens[first..].iter().step_by(distance).take(size));
                    grams.get(&*gram).into_iter().for_each(|&column| counts[column] += 1.0);
                }
            }
        }
    }
    let weight = |index: usize| weights.map_or(1.0, |weights| weights[index % width]);
    Ok(call.terms.table(&shape, Float32, |index| {
        weight(index) * if is_counted { counts[index] } else { counts[index].min(1.0) }
    }))
}

#[cfg(feature = "pictures")]
pub fn decode_image<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    use crate::array::Array;
    use crate::data_type::DataType::{Int32, Uint8};

    let bytes: Vec<_> = call.input(0)?.read_longs()?.into_iter().map(|byte| byte as u8).collect();
    let picture = samebits::Picture::from_bytes(&bytes)?;
    let values = picture.bytes().iter().map(|&byte| byte.into()).collect();
    let rgb = call.terms.of(&Array::new(
        samebits::IndexTensor::from_vec([picture.height(), picture.width(), 3], values)?,
        Int32,
    ));
    let pixels = match call
        .attributes
        .choice("pixel_format", &[("RGB", Some(false)), ("BGR", Some(true)), ("Grayscale", None)])?
    {
        Some(true) => rgb.reverse(&[2]),
        Some(false) => rgb,
        // BT.601's luma, rounded as Pillow does it.
        None => {
            ((rgb * call.terms.table(&[3], Int32, |channel| [19595, 38470, 7471][channel]))
                .sum(&[2])
                + 0x8000)
                / (1 << 16)
        }
    };
    Ok(pixels.retyped(Uint8))
}
