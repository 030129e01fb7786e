//! Sampling at the points of a grid.

use samebits::{GridSampleOptions, SampleMode, SamplePadding};

use super::Call;
use super::call::images;
use crate::array::lengths;
use crate::data_type::DataType::{Float32, Float64};
use crate::error::{Result, require};
use crate::term::Term;

pub fn grid_sample<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    use {SampleMode::*, SamplePadding::*};
    let attributes = &call.attributes;
    let modes = [
        ("linear", Linear),
        ("bilinear", Linear),
        ("nearest", Nearest),
        ("cubic", Cubic),
        ("bicubic", Cubic),
    ];
    let options = GridSampleOptions::new()
        .mode(attributes.choice("mode", &modes)?)
        .padding(attributes.choice(
            "padding_mode",
            &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)],
        )?)
        .align_corners(attributes.flag("align_corners", false)?);
    let data_type = call.term(0).data_type();
    let x =
        images(if data_type.is_float() { call.term(0) } else { call.term(0).exactly_as(Float32) })?;
    let samples = call.backend.grid_sample(&x.floats()?, &call.floats(1)?, &options)?;
    Ok(call.terms.of(&x.with_data(samples)).cast(data_type))
}

pub fn affine_grid<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let size = lengths(&call.input(1)?.read_longs()?, "the size")?;
    let [batch, axes, columns] = call.term(0).dims("[N, axes, axes + 1]")?;
    require!(
        size.len() == axes + 2 && size[0] == batch && columns == axes + 1,
        "a size of {size:?} does not suit the matrices"
    );
    let aligns_corners = call.attributes.flag("align_corners", false)?;
    let data_type = call.term(0).data_type();
    let column =
        |index| call.term(0).at(2, index).reshape(&[&[batch], &*vec![1; axes], &[axes]].concat());
    // The first coordinate runs along the last axis.
    let products = size[2..].iter().rev().enumerate().map(|(index, &len)| {
        let span = if aligns_corners { len.max(2) - 1 } else { len } as f64;
        let place = |at: usize| {
            if aligns_corners {
                2.0 * at as f64 / span - 1.0
            } else {
                (2 * at + 1) as f64 / span - 1.0
            }
        };
        call.terms.table(&[len], Float64, place).cast(data_type).with_trailing(index + 1)
            * column(index)
    });
    Ok(products.fold(column(axes), |sum, product| sum + product))
}
