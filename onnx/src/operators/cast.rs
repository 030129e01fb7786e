//! Changes of element type, and packing codes into words.

use samebits::{TensorOps, bf16, f16};

use super::Call;
use crate::array::{Array, Data, Item};
use crate::attributes::missing;
use crate::data_type::DataType::{
    self, Bfloat16, Float16, Float32, Float64, Int32, Int64, Uint8, Uint32,
};
use crate::error::{Result, require};
use crate::term::Term;

fn target(call: &Call) -> Result<DataType> {
    match call.attributes.text("to") {
        Ok(Some(name)) if call.opset < 6 => DataType::from_name(name),
        _ => call.attributes.data_type("to")?.ok_or_else(|| missing("to")),
    }
}

pub fn cast<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    converted(call, target(call)?)
}

/// A cast to a 16-bit float cuts a value to that precision, as nothing else before an output does.
pub fn converted<'a>(call: &Call<'a>, to: DataType) -> Result<Term<'a>> {
    // They concern the 8-bit floats alone.
    call.attributes.have_no_effect(&["round_mode", "saturate"]);
    let x = call.term(0);
    Ok(if x.data_type() == to { x } else { x.cast(to).rounded() })
}

/// A result of the model, in its own layout and in the type that it is declared with.
pub fn output(call: &Call) -> Result<Item> {
    let declared = target(call)?;
    let finished = |array: &Array| {
        let is_alike = array.data_type.is_float() && declared.is_float()
            || array.data_type.is_integer()
                && declared.bits() > array.data_type.bits()
                && declared.is_integer();
        let term = call.terms.of(array);
        if is_alike { term.cast(declared).rounded() } else { term }.contiguous().array()
    };
    call.item(0)?.try_map(finished)
}

pub fn bit_cast<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let from = call.term(0).data_type();
    let to = target(call)?;
    require!(from.bits() == to.bits(), "{from} and {to} differ in width");
    // The 16-bit floats have no integer of their width, so their bits pass through a table of all values.
    let all =
        |decode: fn(u16) -> f32| call.terms.table(&[1 << 16], to, move |bits| decode(bits as u16));
    let bits = match from {
        _ if from == to => return Ok(call.term(0)),
        Float32 | Float64 => call.term(0).map(|backend, x| {
            Ok(match &x.data {
                Data::Double(values) => {
                    x.with_data(backend.bitcast::<_, i64>(values)?).with_type(Int64)
                }
                _ => x.with_data(backend.bitcast::<_, i32>(&x.floats()?)?).with_type(Int32),
            })
        }),
        Float16 | Bfloat16 => bits_of_half(call.term(0)),
        _ => call.term(0),
    };
    Ok(match to {
        Float16 => all(|bits| f16::from_bits(bits).to_f32()).take(0, bits.cast(DataType::Uint16)),
        Bfloat16 => all(|bits| bf16::from_bits(bits).to_f32()).take(0, bits.cast(DataType::Uint16)),
        Float32 => bits.cast(Int32).map(|backend, x| {
            Ok(x.with_data(backend.bitcast::<i32, f32>(x.data.typed()?)?).with_type(to))
        }),
        Float64 => bits.cast(Int64).map(|backend, x| {
            Ok(x.with_data(backend.bitcast::<i64, f64>(x.data.typed()?)?).with_type(to))
        }),
        _ => bits.cast(to),
    })
}

fn bits_of_half(x: Term) -> Term {
    let data_type = x.data_type();
    let x = x.rounded();
    let word = x.map(|backend, x| {
        Ok(x.with_data(backend.bitcast::<_, i32>(&x.floats()?)?).with_type(Int32))
    });
    let magnitude = word & i64::from(i32::MAX);
    let own = if data_type == Bfloat16 {
        magnitude / (1 << 16)
    } else {
        let normal = magnitude / (1 << 13) - ((127 - 15) << 10);
        let subnormal = (x.abs() * f64::from(1 << 24)).cast(Int32);
        x.is_finite().select(
            normal.less(1 << 10).select(subnormal, normal),
            (magnitude / (1 << 13)) & 0x7fff,
        )
    };
    own | (word.less(0).cast(Int32) * (1 << 15))
}

/// How `Pack` and `Unpack` group codes: the base, the codes in a group, and the bits of a group.
fn grouping(call: &Call) -> Result<(i64, usize, usize)> {
    let (radix, size) = match call.attributes.int("bits")? {
        Some(&bits) => (1_i64.unbounded_shl(bits.clamp(0, 63) as u32), 1),
        None => (call.attributes.int_or("radix", 0)?, call.attributes.count("group_size", None)?),
    };
    let groups = u32::try_from(size)
        .ok()
        .and_then(|size| radix.checked_pow(size))
        .filter(|_| (2..=256).contains(&radix) && size > 0);
    require!(groups.is_some(), "it cannot group {size} codes below {radix}");
    Ok((radix, size, (groups.unwrap_or(2) - 1).ilog2() as usize + 1))
}

/// Each entry of the last axis as `count` digits in `radix`, the lowest first.
fn digits(x: Term, radix: i64, count: usize) -> Term {
    x.compose(|shape| {
        let digits = x.with_trailing(1)
            / x.terms.table(&[count], Int64, |place| radix.pow(place as u32))
            % radix;
        Ok(digits.reshape(&[&shape[..shape.len() - 1], &[shape[shape.len() - 1] * count]].concat()))
    })
}

/// The inverse of [`digits`]. The last number is filled up with zeros.
fn numbers(x: Term, radix: i64, count: usize) -> Term {
    x.compose(|shape| {
        let last = shape.len() - 1;
        let len = shape[last].div_ceil(count);
        let groups = x
            .pad_axis(last, 0, (len * count - shape[last]) as isize, 0.0)
            .reshape(&[&shape[..last], &[len, count]].concat());
        Ok((groups * x.terms.table(&[count], Int64, |place| radix.pow(place as u32)))
            .sum(&[last + 1])
            .squeeze(&[last + 1]))
    })
}

pub fn pack<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (radix, size, width) = grouping(call)?;
    let axis = call.axis(-1, call.rank(0)?)?;
    let last = call.rank(0)? - 1;
    let word = call.attributes.data_type("output_type")?.unwrap_or(Uint8);
    require!(matches!(word, Uint8 | Uint32), "words cannot be {word}");
    let codes = call.term(0).cast(Int64).move_axis(axis, last);
    codes.greater_equal(radix).forbid(format!("a code is not below {radix}"));
    Ok(numbers(digits(numbers(codes, radix, size), 2, width), 2, word.bits())
        .cast(word)
        .move_axis(last, axis))
}

pub fn unpack<'a>(call: &Call<'a>) -> Result<Term<'a>> {
    let (radix, size, width) = grouping(call)?;
    let words = call.input(0)?;
    let axis = call.axis(-1, words.rank())?;
    let last = words.rank() - 1;
    require!(matches!(words.data_type, Uint8 | Uint32), "words cannot be {}", words.data_type);
    let count = call.count(1, None)?;
    let bits = count.div_ceil(size).saturating_mul(width);
    let len = bits.div_ceil(words.data_type.bits());
    require!(
        words.shape()[axis] == len,
        "{count} codes need {len} words, not {}",
        words.shape()[axis]
    );
    let all_bits =
        digits(call.term(0).cast(Int64).move_axis(axis, last), 2, words.data_type.bits());
    let groups = numbers(all_bits.narrow(last, 0..bits), 2, width);
    groups
        .greater_equal(radix.pow(size as u32))
        .forbid(format!("a group is not one of {size} codes below {radix}"));
    Ok(digits(groups, radix, size).narrow(last, 0..count).cast(Uint8).move_axis(last, axis))
}
