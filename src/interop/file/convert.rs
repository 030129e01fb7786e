//! Checked conversion between types of one kind, on bytes in the host's order.

use std::cmp::Ordering;
use std::fmt::Debug;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use half::{bf16, f16};

use super::stored_type::StoredType::{self, *};

/// What becomes of a float that the new type lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Nearest,
    Refused,
}

/// The text of a value that the new type cannot hold.
type Misfit = String;

/// One of the two types is an element type, and `output` has room for as many values as `input`.
pub fn convert(
    from: StoredType,
    input: &[u8],
    to: StoredType,
    output: &mut [u8],
    rounding: Rounding,
) -> Result<(), Misfit> {
    // Complex numbers convert as their parts.
    let [from, to] = [from, to].map(StoredType::part);
    match (from, to) {
        // NumPy makes masks that hold 255 from Pillow's one-bit pictures.
        (Bool, Bool) => each(input, output, |x: u8| Some(u8::from(x != 0))),
        _ if from == to => {
            output.copy_from_slice(input);
            Ok(())
        }
        (F16, _) => floats(input, to, output, rounding, |x: f16| x.to_f64()),
        (BF16, _) => floats(input, to, output, rounding, |x: bf16| x.to_f64()),
        (F32, _) => floats(input, to, output, rounding, |x: f32| x.into()),
        (F64, _) => floats(input, to, output, rounding, |x: f64| x),
        (U8, _) => integers::<u8>(input, to, output),
        (U16, _) => integers::<u16>(input, to, output),
        (U32, _) => integers::<u32>(input, to, output),
        (U64, _) => integers::<u64>(input, to, output),
        (I8, _) => integers::<i8>(input, to, output),
        (I16, _) => integers::<i16>(input, to, output),
        (I32, _) => integers::<i32>(input, to, output),
        (I64, _) => integers::<i64>(input, to, output),
        _ => unreachable!("{from} does not convert to {to}"),
    }
}

fn floats<X: Pod + Debug>(
    input: &[u8],
    to: StoredType,
    output: &mut [u8],
    rounding: Rounding,
    widen: impl Fn(X) -> f64,
) -> Result<(), Misfit> {
    fn fit<Y: Copy + Into<f64>>(
        x: f64,
        rounding: Rounding,
        narrow: impl Fn(f64) -> Y,
    ) -> Option<Y> {
        Some(narrow(x)).filter(|&y| match rounding {
            Rounding::Nearest => y.into().is_finite() == x.is_finite(),
            Rounding::Refused => y.into() == x || x.is_nan(),
        })
    }
    let to_f16 = |x| f16::from_f32(rounded_to_odd(x));
    let to_bf16 = |x| bf16::from_f32(rounded_to_odd(x));
    match to {
        F16 => each(input, output, |x| fit(widen(x), rounding, to_f16)),
        BF16 => each(input, output, |x| fit(widen(x), rounding, to_bf16)),
        F32 => each(input, output, |x| fit(widen(x), rounding, |x| x as f32)),
        F64 => each(input, output, |x| Some(widen(x))),
        _ => unreachable!("floats do not convert to {to}"),
    }
}

/// A value that rounds to 16 bits as `x` does. The nearest `f32` could be a tie that `x` is not.
fn rounded_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    match x.partial_cmp(&nearest.into()) {
        Some(Ordering::Greater) if nearest.to_bits() & 1 == 0 => nearest.next_up(),
        Some(Ordering::Less) if nearest.to_bits() & 1 == 0 => nearest.next_down(),
        _ => nearest,
    }
}

fn integers<X: Pod + Debug + Into<i128>>(
    input: &[u8],
    to: StoredType,
    output: &mut [u8],
) -> Result<(), Misfit> {
    fn fit<X: Into<i128>, Y: TryFrom<i128>>(x: X) -> Option<Y> {
        x.into().try_into().ok()
    }
    match to {
        U8 => each(input, output, fit::<X, u8>),
        U16 => each(input, output, fit::<X, u16>),
        U32 => each(input, output, fit::<X, u32>),
        U64 => each(input, output, fit::<X, u64>),
        I8 => each(input, output, fit::<X, i8>),
        I16 => each(input, output, fit::<X, i16>),
        I32 => each(input, output, fit::<X, i32>),
        I64 => each(input, output, fit::<X, i64>),
        _ => unreachable!("integers do not convert to {to}"),
    }
}

fn each<X: Pod + Debug, Y: Pod>(
    input: &[u8],
    output: &mut [u8],
    convert: impl Fn(X) -> Option<Y>,
) -> Result<(), Misfit> {
    for (x, y) in input.chunks_exact(size_of::<X>()).zip(output.chunks_exact_mut(size_of::<Y>())) {
        let x: X = pod_read_unaligned(x);
        y.copy_from_slice(bytes_of(&convert(x).ok_or_else(|| format!("{x:?}"))?));
    }
    Ok(())
}
