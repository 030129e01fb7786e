//! Finding a strip of an operand, or laying it out.

use bytemuck::cast_slice;

use super::narrow;
use crate::cpu::simd::{Lane, Simd, Vectors, dispatch};
use crate::cpu::steps::{Values, copy_run, fill_run};
use crate::plan::{Axis, Layout, Operand};
use crate::tensor::Width;

/// Which strip of an operand a register holds: the repeat that it lies in, its start within the
/// period, and its length.
pub type Held = (usize, usize, usize);

/// A strip of an operand: where it lies if it can be used there, else copied to `register`.
#[inline(always)]
pub fn fetch<'a, T: Lane>(
    vectors: Vectors,
    Operand { input, layout }: &Operand,
    inputs: &[&'a [u8]],
    start: usize,
    len: usize,
    register: &mut [T],
    held: &mut Held,
) -> Option<Values<'a, T>> {
    let run = layout.innermost();
    if let Some((input, width)) = *input
        && width == T::WIDTH
        && matches!(run.stride, 0 | 1)
        && (layout.axes.len() == 1 || start % run.len + len <= run.len)
    {
        let values = &cast_slice(inputs[input])[layout.address(start)..];
        return Some(if run.stride == 0 {
            // The caller writes it out in the register.
            *held = Held::default();
            Values::All(values[0])
        } else {
            Values::Each(&values[..len])
        });
    }

    let wanted = repeat_of(layout, start, len);
    if wanted.is_some_and(|(repeat, phase, _)| (repeat, phase) == (held.0, held.1) && len <= held.2)
    {
        return None;
    }
    *held = wanted.unwrap_or_default();
    let source = input.map(|(input, width)| (inputs[input], width));
    dispatch!(vectors, T, |isa| copy_strip(isa, source, layout, start, len, register));
    None
}

/// Where a strip lies in an operand that repeats, as a per-channel one does at every pixel.
fn repeat_of(layout: &Layout, start: usize, len: usize) -> Option<Held> {
    let outer = &layout.axes[..layout.axes.len() - 1];
    let axis = outer.iter().rposition(|axis| axis.stride == 0)?;
    let period: usize = layout.axes[axis + 1..].iter().map(|axis| axis.len).product();
    let span = period * layout.axes[axis].len;
    (start % span + len <= span).then_some((start / span, start % period, len))
}

#[inline(always)]
fn copy_strip<I: Simd>(
    isa: I,
    source: Option<(&[u8], Width)>,
    layout: &Layout,
    start: usize,
    len: usize,
    out: &mut [I::Lane],
) {
    let Axis { len: run_len, stride } = layout.innermost();
    // Runs follow one another along this axis, so that few addresses need a division.
    let next = layout.axes.len().checked_sub(2).map_or(Axis::UNIT, |axis| layout.axes[axis]);
    let mut done = 0;
    while done < len {
        let position = start + done;
        let mut skip = position % run_len;
        let mut run_start = layout.address(position - skip);
        for _ in position / run_len % next.len..next.len {
            let count = (run_len - skip).min(len - done);
            let first = run_start.wrapping_add_signed(skip as isize * stride);
            let addresses = (0..count as isize).map(|at| first.wrapping_add_signed(at * stride));
            let out = &mut out[done..];
            match (source, stride) {
                (Some((bytes, width)), 0) if width == I::Lane::WIDTH => {
                    fill_run(isa, cast_slice(bytes)[first], out, count)
                }
                (Some((bytes, width)), 1) if width == I::Lane::WIDTH => {
                    copy_run(isa, &cast_slice(bytes)[first..], out, count)
                }
                (Some((bytes, width)), 2) if width == I::Lane::WIDTH && count >= I::LANES => {
                    copy_alternate(isa, &cast_slice(bytes)[first..], out, count)
                }
                (Some((bytes, width)), _) if width == I::Lane::WIDTH => {
                    let words: &[I::Lane] = cast_slice(bytes);
                    out.iter_mut().zip(addresses).for_each(|(out, address)| *out = words[address]);
                }
                (Some((bytes, width)), 1) => narrow::widen(width, bytes, first, &mut out[..count]),
                (Some((bytes, width)), _) => {
                    for (out, address) in out.iter_mut().zip(addresses) {
                        *out = narrow::read(width, bytes, address);
                    }
                }
                (None, _) => {
                    let mut address = first as i32;
                    for out in &mut out[..count] {
                        *out = I::Lane::with_bits(i64::from(address).cast_unsigned());
                        address = address.wrapping_add(stride as i32);
                    }
                }
            }
            done += count;
            skip = 0;
            run_start = run_start.wrapping_add_signed(next.stride);
            if done == len {
                break;
            }
        }
    }
}

/// [`copy_run`] of every second value, such as the parts of complex numbers or of points.
#[inline(always)]
fn copy_alternate<I: Simd>(isa: I, source: &[I::Lane], out: &mut [I::Lane], len: usize) {
    for start in (0..len).step_by(I::LANES) {
        let pairs = &source[2 * start..];
        let high = isa.load(pairs.get(I::LANES..).unwrap_or_default());
        isa.store(&mut out[start..], isa.deinterleave(isa.load(pairs), high)[0]);
    }
}
