//! Timing dispatches by the device's own clock.

use std::ops::Range;
use std::time::Duration;

use wgpu::BufferUsages;

use super::device::Device;
use super::dispatch::{Dispatch, encode, submissions};
use super::pool::Allocation;
use crate::error::Result;

/// The most timestamps in a set of queries.
const SET_LEN: usize = 4096;
/// A set's readings start at a multiple of this many.
const SET_ALIGNMENT: usize = wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT as usize / size_of::<u64>();

/// Where the device will write its readings. Each submission has one at its start, and one after each dispatch.
pub(super) struct Clock {
    readings: Allocation,
    sets: Vec<Range<usize>>,
}

impl Device {
    /// The commands of each submission of `dispatches`, if the adapter has a clock.
    pub(super) fn timed(
        &self,
        dispatches: &[Dispatch],
    ) -> Result<Option<(Vec<wgpu::CommandBuffer>, Clock)>> {
        if !self.context.handle.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let runs = submissions(dispatches, self.context.most_work);
        let runs: Vec<_> = runs.flat_map(|run| run.chunks(SET_LEN - 1)).collect();
        let mut len = 0;
        let mut sets = Vec::new();
        for run in &runs {
            sets.push(len..len + run.len() + 1);
            len += (run.len() + 1).next_multiple_of(SET_ALIGNMENT);
        }
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let readings = self.obtain(size_of::<u64>() * len, usage, false)?;
        let commands = runs.iter().zip(&sets).map(|(run, set)| {
            self.context.encoded(|encoder| {
                let count = set.len() as u32;
                let query_set = &self.context.handle.create_query_set(&wgpu::QuerySetDescriptor {
                    label: None,
                    ty: wgpu::QueryType::Timestamp,
                    count,
                });
                for (index, dispatch) in (0..).zip([None].into_iter().chain(run.iter().map(Some))) {
                    let writes = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: None,
                        end_of_pass_write_index: Some(index),
                    };
                    encode(encoder, dispatch, Some(writes));
                }
                let offset = (size_of::<u64>() * set.start) as u64;
                encoder.resolve_query_set(query_set, 0..count, &readings.buffer, offset);
            })
        });
        Ok(Some((commands.collect::<Result<_>>()?, Clock { readings, sets })))
    }
}

impl Clock {
    /// Each dispatch's time, once the commands have been submitted.
    pub fn read(&self, device: &Device) -> Result<Vec<Duration>> {
        let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(device.read(&self.readings)?.bytes());
        let nanoseconds = f64::from(device.context.queue.get_timestamp_period());
        let time = |pair: &[u64]| (pair[1].saturating_sub(pair[0]) as f64 * nanoseconds) as u64;
        let pairs = self.sets.iter().flat_map(|set| ticks[set.clone()].windows(2));
        Ok(pairs.map(time).map(Duration::from_nanos).collect())
    }
}
