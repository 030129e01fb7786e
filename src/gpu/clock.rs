//! Timing runs of dispatches by the device's own clock.

use std::time::Duration;

use wgpu::BufferUsages;

use super::device::Device;
use super::dispatch::{Dispatch, encode};
use super::pool::Allocation;
use crate::error::Result;

/// The most timestamps in a set of queries.
const SET_LEN: usize = 4096;

/// Where the device will write its readings: at the start, and at the end of each run.
pub(super) struct Clock(Allocation);

impl Device {
    /// Commands that read the clock after each of `ends` dispatches, if the adapter has one and they fit one
    /// submission.
    pub(super) fn timed(
        &self,
        dispatches: &[Dispatch],
        ends: &[usize],
    ) -> Result<Option<(wgpu::CommandBuffer, Clock)>> {
        let work: u64 = dispatches.iter().map(|dispatch| dispatch.grid.work).sum();
        if !self.context.handle.features().contains(wgpu::Features::TIMESTAMP_QUERY)
            || work > self.context.most_work
        {
            return Ok(None);
        }
        let ends = [&[0], ends].concat();
        let mut start = 0;
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let readings = self.obtain(size_of::<u64>() * ends.len(), usage, false)?;
        let commands = self.context.encoded(|encoder| {
            for (set, ends) in ends.chunks(SET_LEN).enumerate() {
                let ty = wgpu::QueryType::Timestamp;
                let count = ends.len() as u32;
                let query_set = &self.context.handle.create_query_set(&wgpu::QuerySetDescriptor {
                    label: None,
                    ty,
                    count,
                });
                for (index, &end) in (0..).zip(ends) {
                    let writes = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: None,
                        end_of_pass_write_index: Some(index),
                    };
                    encode(encoder, &dispatches[start..end], Some(writes));
                    start = end;
                }
                let offset = (size_of::<u64>() * SET_LEN * set) as u64;
                encoder.resolve_query_set(query_set, 0..count, &readings.buffer, offset);
            }
        })?;
        Ok(Some((commands, Clock(readings))))
    }
}

impl Clock {
    /// Each run's time, once the commands have been submitted.
    pub fn read(&self, device: &Device) -> Result<Vec<Duration>> {
        let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(device.read(&self.0)?.bytes());
        let nanoseconds = f64::from(device.context.queue.get_timestamp_period());
        let time = |pair: &[u64]| (pair[1].saturating_sub(pair[0]) as f64 * nanoseconds) as u64;
        Ok(ticks.windows(2).map(time).map(Duration::from_nanos).collect())
    }
}
