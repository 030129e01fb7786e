//! Copies whose runs are very short.
#![allow(unsafe_code)]

use crate::cpu::list::List;
use crate::cpu::memory::Shared;
use crate::cpu::{Cpu, share};
use crate::plan::{Axis, Layout, Region};

/// Runs up to this long leave most of a vector empty.
const SHORT_RUN: usize = 4;
/// The most addresses in a pattern.
const PATTERN_LEN: usize = 512;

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
        let tasks = cpu.elementwise_tasks(2 * stretches * self.offsets.len()).min(stretches);
        cpu.run_tasks(tasks, |task| {
            for stretch in share(stretches, tasks, task) {
                let (offsets, reach) = reaches[usize::from(stretch % cuts == cuts - 1)];
                let source = &source[self.starts[0].address(stretch)..][..=reach];
                // SAFETY: a valid region writes no address twice, and `source` was sliced to hold the
                // largest offset.
                unsafe {
                    let out = out.part(self.starts[1].address(stretch), offsets.len());
                    out.iter_mut()
                        .zip(offsets)
                        .for_each(|(out, &at)| *out = *source.get_unchecked(at as usize));
                }
            }
        });
    }
}
