//! Strided copies.

mod block;
mod join;
mod pattern;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Cpu;
use super::memory::{Shared, UNCACHED_WORDS, line_start, with_scratch};
use super::simd::{WIDEST, dispatch};
use crate::plan::{Region, StridedCopy};
use crate::tensor::Width;
use block::{STAGE_LEN, Size, for_each_block};
use pattern::Pattern;

pub fn run(cpu: &Cpu, plan: &StridedCopy, inputs: &[&[u8]], out: &mut [u8]) {
    if let Some(row_len) = join::row_len(plan) {
        return join::run(cpu, plan, row_len, inputs, out);
    }
    for (region, &source) in plan.regions.iter().zip(inputs) {
        match plan.width {
            _ if region.from.count() == 0 => {}
            Width::Bits32 => copy_words(cpu, region, cast_slice(source), cast_slice_mut(out)),
            Width::Bits16 => copy::<u16>(cpu, region, cast_slice(source), cast_slice_mut(out)),
            Width::Bits8 => copy(cpu, region, source, out),
            _ => unreachable!("a valid copy moves bytes, halves or words"),
        }
    }
}

fn copy<T: Copy + Send + Sync>(cpu: &Cpu, region: &Region, source: &[T], out: &mut [T]) {
    let out = &Shared::new(out);
    for_each_block(cpu, region, Size::CACHED, |block| match block.is_transposed() {
        true => dispatch!(cpu.vectors, |_isa| block.transpose_narrow(source, out)),
        false => block.copy(source, out),
    });
}

fn copy_words(cpu: &Cpu, region: &Region, source: &[f32], out: &mut [f32]) {
    let is_cached = out.len() < UNCACHED_WORDS;
    let head = line_start(&out[region.to.offset..]);
    let out = &Shared::new(out);
    if let Some(pattern) = Pattern::of(region) {
        return pattern.copy(cpu, source, out);
    }
    if is_cached || region.from.innermost().stride <= 1 {
        return for_each_block(cpu, region, Size::CACHED, |block| {
            if block.is_transposed() {
                dispatch!(cpu.vectors, |isa| block.transpose(isa, source, out));
            } else if !is_cached && block.has_runs() {
                dispatch!(cpu.vectors, |isa| block.copy_runs(isa, source, out));
            } else {
                block.copy(source, out);
            }
        });
    }
    // The first few columns go apart, so that the other blocks start on the result's cache lines:
    // ordinary stores beside those that pass the caches halve their speed.
    let last = region.to.axes.len() - 1;
    let len = region.to.innermost().len;
    let head = if len > 4 * WIDEST { head } else { 0 };
    for columns in [0..head, head..len].into_iter().filter(|columns| !columns.is_empty()) {
        let [from, to] = [&region.from, &region.to]
            .map(|layout| layout.clone().sliced(last, columns.start, columns.len(), 1));
        for_each_block(cpu, &Region { from, to }, Size::STAGED, |block| {
            match block.is_transposed() {
                true => with_scratch(STAGE_LEN, |stage| {
                    dispatch!(cpu.vectors, |isa| block.transpose_staged(isa, source, out, stage))
                }),
                false => block.copy(source, out),
            }
        });
    }
}
