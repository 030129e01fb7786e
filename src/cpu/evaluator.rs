//! Evaluates a formula a strip at a time, so that its intermediate values stay in cache.

use bytemuck::cast_slice;
use smallvec::{SmallVec, smallvec};

use super::memory::with_scratch;
use super::simd::{Isa, Vectors, WIDEST, dispatch};
use super::steps::{self, Values, copy_run, fill_run};
use crate::plan::{Axis, Formula, Layout, Node, Operand};
use crate::tensor::Width;

/// Where a node's values for the current strip are.
#[derive(Clone, Copy)]
enum Place<'a> {
    Outside(Values<'a>),
    Register(usize),
}

/// Which strip of an operand a register holds: the repeat that it lies in, its start within the
/// period, and its length.
type Held = (usize, usize, usize);

pub struct Evaluator<'a> {
    vectors: Vectors,
    formula: &'a Formula,
    inputs: &'a [&'a [u8]],
    row_len: usize,
    registers: &'a mut [f32],
    register_len: usize,
    register_of: SmallVec<[usize; 32]>,
    places: SmallVec<[Place<'a>; 32]>,
    held: SmallVec<[Held; 8]>,
}

/// Lends an evaluator for strips of up to `capacity` positions, in whole rows of `row_len`.
pub fn with_evaluator(
    vectors: Vectors,
    formula: &Formula,
    inputs: &[&[u8]],
    capacity: usize,
    row_len: usize,
    body: impl FnOnce(&mut Evaluator),
) {
    let (register_of, count) = assign_registers(formula);
    // The extra line lets runs overshoot, and keeps registers off the same cache sets.
    let register_len = capacity.next_multiple_of(WIDEST) + WIDEST;
    with_scratch(count * register_len, |registers| {
        body(&mut Evaluator {
            vectors,
            formula,
            inputs,
            row_len,
            registers,
            register_len,
            register_of,
            places: smallvec![Place::Register(0); formula.program.nodes.len()],
            held: smallvec![(0, 0, 0); formula.operands.len()],
        });
    });
}

/// Operands keep their registers, which may serve the next strip too. Others are reused.
fn assign_registers(formula: &Formula) -> (SmallVec<[usize; 32]>, usize) {
    let nodes = &formula.program.nodes;
    let mut last_use: SmallVec<[usize; 32]> = smallvec![usize::MAX; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.arguments().iter().for_each(|&argument| last_use[argument] = index);
    }
    let mut busy_until: SmallVec<[usize; 16]> = smallvec![usize::MAX; formula.operands.len()];
    let assign = |(index, node): (usize, &Node)| match *node {
        Node::Operand(operand) => operand,
        Node::Constant(_) => 0,
        _ => {
            let free = busy_until.iter().position(|&until| until < index).unwrap_or_else(|| {
                busy_until.push(0);
                busy_until.len() - 1
            });
            busy_until[free] = last_use[index];
            free
        }
    };
    let registers = nodes.iter().enumerate().map(assign).collect();
    (registers, busy_until.len().max(1))
}

impl<'a> Evaluator<'a> {
    /// The result for `len` positions from `start`.
    pub fn evaluate(&mut self, start: usize, len: usize) -> &[f32] {
        let last = self.places.len() - 1;
        (0..=last).for_each(|index| self.step(index, start, len, None));
        let len = self.len_of(last, len);
        let register = &mut self.registers[self.register_of[last] * self.register_len..][..len];
        match self.places[last] {
            Place::Outside(Values::Each(values)) => return values,
            Place::Outside(Values::All(value)) => register.fill(value),
            Place::Register(_) => {}
        }
        if let Node::Operand(operand) = self.formula.program.nodes[last] {
            self.held[operand].2 = 0;
        }
        register
    }

    /// As [`evaluate`](Self::evaluate), with the last step writing straight to `out`.
    pub fn evaluate_into(&mut self, start: usize, len: usize, out: &mut [f32]) {
        let last = self.places.len() - 1;
        if !matches!(self.formula.program.nodes[last], Node::Apply(..) | Node::Fold(..)) {
            return out.copy_from_slice(self.evaluate(start, len));
        }
        (0..last).for_each(|index| self.step(index, start, len, None));
        self.step(last, start, len, Some(out));
    }

    fn len_of(&self, node: usize, strip_len: usize) -> usize {
        if self.formula.program.per_row[node] { strip_len / self.row_len } else { strip_len }
    }

    fn step(&mut self, index: usize, start: usize, strip_len: usize, out: Option<&mut [f32]>) {
        let (vectors, row_len, size) = (self.vectors, self.row_len, self.register_len);
        let (own, len) = (self.register_of[index], self.len_of(index, strip_len));
        let (before, rest) = self.registers.split_at_mut(own * size);
        let (register, after) = rest.split_at_mut(size);
        let values = |node: usize| match self.places[node] {
            Place::Outside(values) => values,
            Place::Register(other) if other < own => Values::Each(&before[other * size..]),
            Place::Register(other) => Values::Each(&after[(other - own - 1) * size..]),
        };

        let outside = match self.formula.program.nodes[index] {
            Node::Constant(constant) => {
                Some(Values::All(f32::from_bits(self.formula.constants[constant])))
            }
            Node::Operand(operand) => {
                let (held, operand) = (&mut self.held[operand], &self.formula.operands[operand]);
                fetch(vectors, operand, self.inputs, start, len, register, held)
            }
            Node::Apply(op, [a, b, c]) => {
                let out = out.unwrap_or(&mut register[..len]);
                steps::apply(vectors, op, [values(a), values(b), values(c)], out);
                None
            }
            Node::Fold(fold, argument) => {
                let out = out.unwrap_or(&mut register[..len]);
                match values(argument) {
                    Values::Each(rows) => steps::fold_rows(vectors, fold, rows, row_len, out),
                    Values::All(value) => with_scratch(strip_len, |rows| {
                        rows.fill(value);
                        steps::fold_rows(vectors, fold, rows, row_len, out);
                    }),
                }
                None
            }
            Node::Spread(argument) => match values(argument) {
                Values::Each(rows) if len > row_len => {
                    steps::spread(vectors, &rows[..len / row_len], row_len, register);
                    None
                }
                Values::Each(rows) => Some(Values::All(rows[0])),
                Values::All(value) => Some(Values::All(value)),
            },
        };
        self.places[index] = outside.map_or(Place::Register(own), Place::Outside);
    }
}

/// A strip of an operand: where it lies if it can be used there, else copied to `register`.
fn fetch<'a>(
    vectors: Vectors,
    Operand { input, layout }: &Operand,
    inputs: &[&'a [u8]],
    start: usize,
    len: usize,
    register: &mut [f32],
    held: &mut Held,
) -> Option<Values<'a>> {
    let run = layout.innermost();
    if let Some((input, Width::Word)) = *input
        && matches!(run.stride, 0 | 1)
        && (layout.axes.len() == 1 || start % run.len + len <= run.len)
    {
        let values = &cast_slice(inputs[input])[layout.address(start)..];
        return Some(if run.stride == 0 {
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
    dispatch!(vectors, |isa| copy_strip(isa, source, layout, start, len, register));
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
fn copy_strip<I: Isa>(
    isa: I,
    source: Option<(&[u8], Width)>,
    layout: &Layout,
    start: usize,
    len: usize,
    out: &mut [f32],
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
                (Some((bytes, Width::Word)), 0) => {
                    fill_run(isa, cast_slice(bytes)[first], out, count)
                }
                (Some((bytes, Width::Word)), 1) => {
                    copy_run(isa, &cast_slice(bytes)[first..], out, count)
                }
                (Some((bytes, Width::Word)), _) => {
                    let words: &[f32] = cast_slice(bytes);
                    out.iter_mut().zip(addresses).for_each(|(out, address)| *out = words[address]);
                }
                (Some((bytes, Width::Byte)), 1) => {
                    for (out, &byte) in out.iter_mut().zip(&bytes[first..first + count]) {
                        *out = f32::from_bits(byte.into());
                    }
                }
                (Some((bytes, Width::Byte)), _) => {
                    for (out, address) in out.iter_mut().zip(addresses) {
                        *out = f32::from_bits(bytes[address].into());
                    }
                }
                (None, _) => {
                    let mut address = first as u32;
                    for out in &mut out[..count] {
                        *out = f32::from_bits(address);
                        address = address.wrapping_add(stride as u32);
                    }
                }
            }
            (done, skip) = (done + count, 0);
            run_start = run_start.wrapping_add_signed(next.stride);
            if done == len {
                break;
            }
        }
    }
}
