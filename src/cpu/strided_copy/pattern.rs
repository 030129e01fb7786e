//! Copies whose runs are very short.
#![allow(unsafe_code)]

use crate::cpu::list::List;
use crate::cpu::memory::Shared;
use crate::cpu::simd::{Isa, WIDEST, dispatch};
use crate::cpu::{Cpu, share};
use crate::plan::{Axis, Layout, Region, Word};

/// Runs up to this long leave most of a vector empty.
const SHORT_RUN: usize = 4;
/// The most addresses in a pattern.
const PATTERN_LEN: usize = 512;
/// The vectors of the source from which a vector of the result may be shuffled together.
const WINDOW: usize = 4;

/// A region whose runs are too short to be worth a copy or a transpose each. Its last axes fill a
/// stretch of the result, always from the same pattern of addresses.
pub struct Pattern {
    /// Where each stretch starts in the source and in the result.
    starts: [Layout; 2],
    offsets: List<u32>,
    /// The stretches along the axis that was cut, and the length of the last of them.
    cuts: (usize, usize),
}

impl Pattern {
    pub fn of(Region { from, to }: &Region) -> Option<Self> {
        let source_run =
            from.axes.iter().find(|axis| axis.stride == 1).map_or(usize::MAX, |axis| axis.len);
        let is_short = source_run.min(to.innermost().len) <= SHORT_RUN;
        if !is_short
            || from.count() < 4 * PATTERN_LEN
            || from.axes.iter().any(|axis| axis.stride < 0)
        {
            return None;
        }
        let mut starts = [from.clone(), to.clone()];
        let mut inner = Layout::default();
        let mut cuts = None;
        while cuts.is_none()
            && starts[1].axes.last().is_some_and(|axis| axis.stride == inner.count() as isize)
        {
            let axis = starts[0].innermost();
            let within = inner.count();
            let len = axis.len.min(PATTERN_LEN / within);
            inner.axes.insert(0, Axis { len, ..axis });
            for layout in &mut starts {
                let stride = layout.axes.pop()?.stride * len as isize;
                layout.axes.extend(
                    (len < axis.len).then_some(Axis { len: axis.len.div_ceil(len), stride }),
                );
            }
            cuts = (len < axis.len)
                .then(|| (axis.len.div_ceil(len), ((axis.len - 1) % len + 1) * within));
        }
        let offsets = (0..inner.count())
            .map(|at| u32::try_from(inner.address(at)).ok())
            .collect::<Option<List<_>>>()?;
        (offsets.len() >= 8 * SHORT_RUN).then(|| Self {
            starts,
            cuts: cuts.unwrap_or((1, offsets.len())),
            offsets,
        })
    }

    pub fn copy(&self, cpu: &Cpu, source: &[f32], out: &Shared<f32>) {
        let stretches = self.starts[0].count();
        let (cuts, last_len) = self.cuts;
        let reaches = [&self.offsets[..], &self.offsets[..last_len]]
            .map(|offsets| (offsets, offsets.iter().max().map_or(0, |&most| most as usize)));
        let windows = self.windows(cpu.vectors.lanes());
        let tasks = cpu.elementwise_tasks(2 * stretches * self.offsets.len()).min(stretches);
        cpu.run_tasks(tasks, |task| {
            for stretch in share(stretches, tasks, task) {
                let (offsets, reach) = reaches[usize::from(stretch % cuts == cuts - 1)];
                let source = &source[self.starts[0].address(stretch)..];
                assert!(source.len() > reach);
                // SAFETY: a valid region writes no address twice.
                let out = unsafe { out.part(self.starts[1].address(stretch), offsets.len()) };
                let done = match &windows {
                    // The last stretches go value by value, since a window may pass the end of the source.
                    Some(windows) if source.len() > reach + WINDOW * WIDEST => {
                        let out = &mut *out;
                        dispatch!(cpu.vectors, |isa| shuffle(isa, source, windows, offsets, out))
                    }
                    _ => 0,
                };
                for (out, &at) in out[done..].iter_mut().zip(&offsets[done..]) {
                    // SAFETY: `source` was asserted to hold the largest offset.
                    *out = unsafe { *source.get_unchecked(at as usize) };
                }
            }
        });
    }

    /// For each whole vector of a stretch, the start of a window of the source that has all its values, if there are such.
    fn windows(&self, lanes: usize) -> Option<List<u32>> {
        let window = |offsets: &[u32]| {
            let (least, most) = (offsets.iter().min()?, offsets.iter().max()?);
            (lanes >= 8 && ((most - least) as usize) < WINDOW * lanes).then_some(*least)
        };
        self.offsets.chunks_exact(lanes).map(window).collect()
    }
}

/// Fills the whole vectors of `out`, each from its window. Returns how many values that is.
#[inline(always)]
fn shuffle<I: Isa>(
    isa: I,
    source: &[f32],
    windows: &[u32],
    offsets: &[u32],
    out: &mut [f32],
) -> usize {
    let offsets = bytemuck::cast_slice::<_, f32>(offsets).chunks_exact(I::LANES);
    for ((out, offsets), &start) in out.chunks_exact_mut(I::LANES).zip(offsets).zip(windows) {
        let places = Word(isa.load(offsets)).int_sub(start);
        let window = source[start as usize..][..WINDOW * I::LANES].chunks_exact(I::LANES);
        let mut picked = places;
        for (index, vector) in window.enumerate() {
            let candidates = Word(isa.shuffle(isa.load(vector), places.0));
            picked = places.int_less((index * I::LANES) as u32).then(picked, candidates);
        }
        isa.store(out, picked.0);
    }
    out.len() - out.len() % I::LANES
}
