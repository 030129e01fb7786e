//! Interprets a formula a strip at a time: one vector loop for each pass of its schedule.
//!
//! A register here is a strip's worth of scratch, so intermediate values stay in the L1 cache.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::chain::{self, Link};
use super::fetch::{Held, fetch};
use super::fused::{Leaves, Strip};
use super::prefetcher::Prefetcher;
use super::reduce::reduce_each_row;
use super::schedule::{Pass, Schedule};
use crate::cpu::list::List;
use crate::cpu::memory::with_lanes;
use crate::cpu::simd::{Lane, Simd, Vectors, WIDEST, dispatch};
use crate::cpu::steps::{self, Stream, Values, fill_run};
use crate::plan::{Axis, Formula, Node, Operand, ReduceOp};
use crate::tensor::Width;

/// Where a node's values are: value `i` is at `start[i & mask]`.
#[derive(Clone, Copy)]
struct Place<T> {
    start: *mut T,
    /// All ones, or 0 for one value that is repeated over a vector.
    mask: usize,
}

/// A formula, ready to be evaluated by any thread.
pub struct Prepared<'a> {
    vectors: Vectors,
    formula: &'a Formula,
    inputs: &'a [&'a [u8]],
    row_len: usize,
    /// The reduction that takes in the results, unless a fused kernel does that itself.
    reduction: Option<ReduceOp>,
    schedule: Schedule,
}

impl<'a> Prepared<'a> {
    /// For a domain in rows of `row_len`. With a `reduction`, it is for [`Evaluator::accumulate`] alone.
    pub fn new(
        vectors: Vectors,
        formula: &'a Formula,
        inputs: &'a [&'a [u8]],
        row_len: usize,
        reduction: Option<ReduceOp>,
    ) -> Self {
        let schedule = Schedule::new(formula, row_len, reduction == Some(ReduceOp::Sum));
        let reduction = reduction.filter(|_| !schedule.accumulates);
        Self { vectors, formula, inputs, row_len, reduction, schedule }
    }

    /// [`new`](Self::new) without a reduction, given the schedule that it would work out.
    pub fn with_schedule(
        vectors: Vectors,
        formula: &'a Formula,
        inputs: &'a [&'a [u8]],
        row_len: usize,
        schedule: Schedule,
    ) -> Self {
        Self { vectors, formula, inputs, row_len, reduction: None, schedule }
    }

    #[cfg(feature = "internals")]
    pub fn fused_kernels(&self) -> Vec<super::FusedKernel> {
        self.schedule.passes.iter().filter_map(|pass| Some(pass.fused?.0)).collect()
    }

    /// Whether it keeps no intermediate values, so that a strip need not fit a cache.
    pub fn is_one_pass(&self) -> bool {
        self.schedule.passes.len() <= 1
    }

    /// Whether it is a single chain, whose intermediate values stay in registers.
    pub fn is_one_chain(&self) -> bool {
        self.schedule
            .passes
            .first()
            .is_some_and(|first| first.chained == self.schedule.passes.len())
    }

    /// Lends an evaluator for strips of up to `capacity` positions, in whole rows.
    pub fn with_evaluator<T: Lane>(&self, capacity: usize, work: impl FnOnce(&mut Evaluator<T>)) {
        let Formula { body, constants, operands, .. } = self.formula;
        // The extra line lets runs overshoot, and keeps registers off the same cache sets.
        let register_len = capacity.next_multiple_of(WIDEST) + WIDEST;
        let constants_len = constants.len() * WIDEST;
        with_lanes(
            constants_len + (self.schedule.registers + 1) * register_len,
            |scratch: &mut [T]| {
                let (repeated, registers) = scratch.split_at_mut(constants_len);
                for (values, &bits) in repeated.chunks_exact_mut(WIDEST).zip(constants) {
                    values.fill(T::with_bits(bits));
                }
                let repeated = repeated.as_mut_ptr();
                let registers = registers.as_mut_ptr();
                let register = |(node, register): (&Node, &usize)| match *node {
                    Node::Constant(index) => {
                        Place { start: repeated.wrapping_add(index * WIDEST), mask: 0 }
                    }
                    _ => Place { start: registers.wrapping_add(register * register_len), mask: !0 },
                };
                let registers_of: List<Place<T>> =
                    body.nodes.iter().zip(self.schedule.register_of.iter()).map(register).collect();
                let is_operand = |&index: &usize| matches!(body.nodes[index], Node::Operand(_));
                work(&mut Evaluator {
                    prepared: self,
                    capacity,
                    register_len,
                    result: registers_of[registers_of.len() - 1].start,
                    spare: registers.wrapping_add(self.schedule.registers * register_len),
                    places: registers_of.iter().copied().collect(),
                    registers_of,
                    operands: (0..body.nodes.len()).filter(is_operand).collect(),
                    held: List::filled(Held::default(), operands.len()),
                    prefetcher: Prefetcher::new(),
                    links: List::new(),
                    scratch: PhantomData,
                });
            },
        );
    }
}

pub struct Evaluator<'a, T: Lane> {
    prepared: &'a Prepared<'a>,
    capacity: usize,
    register_len: usize,
    /// Where the last node is written.
    result: *mut T,
    /// A register that no node has.
    spare: *mut T,
    /// Each node's register. Nodes that are needed at the same time have different ones.
    registers_of: List<Place<T>>,
    /// Where each node's values for the current strip are.
    places: List<Place<T>>,
    /// The nodes that are operands, in the operands' order.
    operands: List<usize>,
    held: List<Held>,
    prefetcher: Prefetcher,
    links: List<Link<T>>,
    scratch: PhantomData<&'a mut [T]>,
}

impl<'a, T: Lane> Evaluator<'a, T> {
    /// The results at all positions, if the formula only reads them in order.
    pub fn plain_values(&self) -> Option<&'a [T]> {
        let Prepared { formula, inputs, .. } = *self.prepared;
        let ([_], [Operand { input: Some((input, width)), layout }]) =
            (&*formula.body.nodes, &*formula.operands)
        else {
            return None;
        };
        (*width == T::WIDTH && matches!(*layout.axes, [Axis { stride: 1, .. }]))
            .then(|| &bytemuck::cast_slice(inputs[*input])[layout.offset..])
    }

    /// Has the next evaluation prefetch, between its passes, the operands that are read in order at `len`
    /// positions from `start`, and the memory at `out` that their results will take.
    pub fn prefetch_strip(&mut self, start: usize, len: usize, (out, width): (*const u8, Width)) {
        let Prepared { formula, inputs, .. } = *self.prepared;
        let streams = formula.operands.iter().filter_map(|Operand { input, layout }| {
            let (Some((input, width)), [Axis { stride: 1, .. }]) = (*input, &*layout.axes) else {
                return None;
            };
            Some((
                inputs[input].as_ptr().wrapping_add(width.bytes(layout.offset + start)),
                width.bytes(len),
            ))
        });
        self.prefetcher.aim_at(streams.chain([(out, width.bytes(len))]));
    }

    /// The result for `len` positions from `start`.
    pub fn evaluate(&mut self, start: usize, len: usize) -> &[T] {
        let last = self.places.len() - 1;
        self.run_to(start, len, self.registers_of[last].start);
        // SAFETY: the result was just worked out, and stays until the evaluator is next used.
        unsafe { self.each(last, self.len_of(last, len)) }
    }

    /// As [`evaluate`](Self::evaluate), with the last step writing straight to `out`.
    pub fn evaluate_into(&mut self, start: usize, len: usize, out: &mut [T]) {
        let last = self.places.len() - 1;
        if !matches!(self.prepared.formula.body.nodes[last], Node::Apply(..) | Node::Reduce(..)) {
            return out.copy_from_slice(self.evaluate(start, len));
        }
        assert_eq!(out.len(), self.len_of(last, len));
        self.run_to(start, len, out.as_mut_ptr());
    }

    /// Reduces the results from `start` on into `lanes`, one into each.
    pub fn accumulate(&mut self, start: usize, lanes: &mut [T]) {
        let Prepared { vectors, reduction, .. } = *self.prepared;
        let Some(reduction) = reduction else {
            return self.run_to(start, lanes.len(), lanes.as_mut_ptr());
        };
        let values = Values::Each(self.evaluate(start, lanes.len()));
        steps::update(vectors, reduction.op(), lanes, [values; 2]);
    }

    fn run_to(&mut self, start: usize, len: usize, result: *mut T) {
        self.result = result;
        dispatch!(self.prepared.vectors, T, |isa| self.run(isa, start, len));
    }

    #[inline(always)]
    fn len_of(&self, node: usize, strip_len: usize) -> usize {
        if self.prepared.formula.body.per_row[node] {
            strip_len / self.prepared.row_len
        } else {
            strip_len
        }
    }

    /// The addresses of a fused kernel's leaves over a strip, in rows of `row_len`.
    #[inline(always)]
    fn locate(
        &mut self,
        leaves: &Leaves<Option<usize>>,
        strip_len: usize,
        row_len: usize,
    ) -> Leaves<(*const T, usize)> {
        let formula = self.prepared.formula;
        let mut located = Leaves {
            streams: leaves.streams.map(|_| (self.spare.cast_const(), 0)),
            scalars: leaves.scalars.map(|_| (self.spare.cast_const(), 0)),
        };
        for (leaf, node) in located.streams.iter_mut().zip(leaves.streams.iter().flatten().copied())
        {
            let Place { start, mask } = self.places[node];
            if mask == 0 {
                // SAFETY: this is an operand's own register, which holds a strip.
                unsafe { std::slice::from_raw_parts_mut(start, strip_len).fill(start.read()) };
            }
            // An operand that is the same in every row is read from the first, which stays in cache.
            let repeats = matches!(formula.body.nodes[node], Node::Operand(operand)
                if matches!(*formula.operands[operand].layout.axes, [Axis { stride: 0, .. }, Axis { len, .. }] if len == row_len));
            *leaf = (start, if repeats { 0 } else { row_len });
        }
        for (leaf, node) in located.scalars.iter_mut().zip(leaves.scalars.iter().flatten().copied())
        {
            *leaf = (self.places[node].start, self.places[node].mask & 1);
        }
        located
    }

    /// A node's `len` values, written out if it repeats one.
    ///
    /// # Safety
    /// The node has been worked out, and neither its place nor the spare register is written while
    /// the slice is in use.
    #[inline(always)]
    unsafe fn each<'v>(&self, node: usize, len: usize) -> &'v [T] {
        let Place { start, mask } = self.places[node];
        // SAFETY: a computed node's place holds `len` values, as does the spare register, and by the
        // contract neither is written while the slice lives.
        unsafe {
            if mask != 0 {
                return std::slice::from_raw_parts(start, len);
            }
            let spare = std::slice::from_raw_parts_mut(self.spare, len);
            spare.fill(*start);
            spare
        }
    }

    /// Makes `values` those of `node`.
    #[inline(always)]
    fn put<I: Simd<Lane = T>>(&mut self, isa: I, node: usize, values: Option<Values<T>>) {
        let register = self.registers_of[node];
        self.places[node] = match values {
            None => register,
            Some(Values::Each(values)) => Place { start: values.as_ptr().cast_mut(), mask: !0 },
            Some(Values::All(value)) => {
                // SAFETY: a register holds a vector, and this one is the node's own.
                unsafe { isa.write(register.start, isa.splat(value)) };
                Place { mask: 0, ..register }
            }
        };
    }

    #[inline(always)]
    fn out_of(&self, node: usize) -> *mut T {
        if node + 1 == self.places.len() { self.result } else { self.places[node].start }
    }

    /// Where a step's arguments are, from position `skipped` of the strip on.
    #[inline(always)]
    fn sources(&self, arguments: [usize; 3], skipped: usize) -> [Stream<T>; 3] {
        arguments.map(|argument| {
            let Place { start, mask } = self.places[argument];
            (start.wrapping_add(skipped & mask).cast_const(), mask)
        })
    }

    /// Whole blocks go through the chain, and the rest a step at a time.
    #[inline(always)]
    fn run_chain<I: Simd<Lane = T>>(&mut self, isa: I, passes: &[Pass], len: usize) {
        let nodes = &self.prepared.formula.body.nodes;
        let whole = len - len % chain::block_len::<I>();
        self.links.clear();
        for (index, &Pass { node, .. }) in passes.iter().enumerate() {
            let Node::Apply(op, mut arguments) = nodes[node] else { continue };
            let before = index.checked_sub(1).map(|before| passes[before]);
            if chain::commutes(op) && before.is_some_and(|before| before.node == arguments[1]) {
                arguments.swap(0, 1);
            }
            let continued = before.filter(|before| before.node == arguments[0]);
            if continued.is_some_and(|before| before.is_forwarded) {
                self.links[index - 1].out = None;
            }
            let sources = self.sources(arguments, 0);
            let out = self.out_of(node);
            self.links.push(Link { op, sources, continues: continued.is_some(), out: Some(out) });
            if whole < len {
                // SAFETY: the arguments' places and `out` hold `len` values, of which this is the tail.
                unsafe {
                    steps::apply_at(
                        isa,
                        op,
                        self.sources(arguments, whole),
                        out.add(whole),
                        len - whole,
                    )
                };
            }
        }
        // SAFETY: every link's places hold `len` values or a repeated vector. Two that overlap are the
        // same register, so they start together.
        unsafe { chain::run(isa, &self.links, whole, &mut self.prefetcher) };
    }

    #[inline(always)]
    fn run<I: Simd<Lane = T>>(&mut self, isa: I, start: usize, strip_len: usize) {
        let Prepared { vectors, formula, inputs, row_len, ref schedule, .. } = *self.prepared;
        assert!(strip_len <= self.capacity);
        let register_len = self.register_len;
        // SAFETY: a register holds `register_len` values. It is borrowed only while its node is computed,
        // and the schedule never gives a node the register of a value that is still live.
        let values_of = |register: Place<T>| unsafe {
            std::slice::from_raw_parts_mut(register.start, register_len)
        };
        for (index, operand) in formula.operands.iter().enumerate() {
            let node = self.operands[index];
            let held = &mut self.held[index];
            let values = fetch(
                vectors,
                operand,
                inputs,
                start,
                strip_len,
                values_of(self.registers_of[node]),
                held,
            );
            self.put(isa, node, values);
        }
        let rows = if row_len > 1 { strip_len / row_len } else { strip_len };
        let blocks = strip_len / chain::block_len::<I>();
        let prefetch_steps = |pass: &Pass| match pass.chained {
            0 => 1,
            left => blocks * usize::from(chain::prefetches_before::<I>(left - 1)),
        };
        self.prefetcher.spread_over(schedule.passes.iter().map(prefetch_steps).sum());
        let mut passes = &schedule.passes[..];
        while let [Pass { node, ref fused, chained, .. }, ..] = *passes {
            let taken;
            (taken, passes) = passes.split_at(chained.max(1));
            // The constants keep chains and fused kernels from being compiled for 64-bit lanes.
            if const { !T::WIDTH.is_wide() } && chained > 0 {
                self.run_chain(isa, taken, strip_len);
                continue;
            }
            self.prefetcher.step();
            let len = if formula.body.per_row[node] { rows } else { strip_len };
            let out = self.out_of(node);
            // SAFETY: each argument was computed by an earlier pass, so its place holds a value for each row
            // or position of the strip. `out` holds `len` values, and is no live argument's register.
            unsafe {
                match (fused, formula.body.nodes[node]) {
                    (Some((fused, leaves)), _) if const { !T::WIDTH.is_wide() } => {
                        let (count, len) =
                            if row_len > 1 { (rows, row_len) } else { (1, strip_len) };
                        fused.run(
                            isa,
                            &Strip { leaves: self.locate(leaves, strip_len, len), count, len, out },
                        );
                    }
                    (_, Node::Apply(op, arguments)) => {
                        steps::apply_at(isa, op, self.sources(arguments, 0), out, len);
                    }
                    (_, Node::Reduce(reduction, argument)) => {
                        let out = std::slice::from_raw_parts_mut(out, len);
                        reduce_each_row(
                            vectors,
                            reduction,
                            self.each(argument, strip_len),
                            row_len,
                            out,
                        );
                    }
                    (_, Node::Broadcast(argument)) if rows == 1 => {
                        self.put(isa, node, Some(Values::All(*self.places[argument].start)));
                    }
                    (_, Node::Broadcast(argument)) => {
                        let register = values_of(self.registers_of[node]);
                        for (row, &value) in self.each(argument, rows).iter().enumerate() {
                            fill_run(isa, value, &mut register[row * row_len..], row_len);
                        }
                        self.put(isa, node, None);
                    }
                    (_, Node::Operand(_) | Node::Constant(_)) => {}
                }
            }
        }
    }
}
