//! Command lists: dispatches that are recorded once and replayed.
//!
//! A launcher takes its scratch buffers from [`Gpu`] and hands it its dispatches. Those go to the
//! command list if one is being recorded, and otherwise to the stream.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::Gpu;
use super::context::lock;
use super::dispatch::{Dispatch, append_parameters};
use super::pipelines::PARAMETER_BYTES;
use super::pool::{Allocation, FOR_PARAMETERS};
use super::shader::Key;
use crate::error::Result;

/// A command list that would need more specialised shaders than this uses unspecialised ones.
const MOST_SHADERS: usize = 256;

/// Dispatches, with the buffers that they use.
#[derive(Default)]
pub struct CommandList {
    /// Scratch buffers by size. One that nothing else holds is free for reuse. A dispatch cannot
    /// read and write one buffer, so results share whole buffers rather than an arena.
    scratch: BTreeMap<usize, Vec<Arc<Allocation>>>,
    tables: Vec<Arc<Allocation>>,
    parameters: Vec<u8>,
    launches: Vec<RecordedLaunch>,
}

/// A dispatch whose parameters have no buffer yet, and whose shader may not be compiled.
struct RecordedLaunch {
    key: Key,
    parameter_offset: usize,
    buffers: Vec<wgpu::Buffer>,
    groups: [u32; 2],
}

impl CommandList {
    pub fn dispatches(&self) -> usize {
        self.launches.len()
    }

    /// Compiles and binds the dispatches. Returns them, with the buffers that must outlive them.
    pub fn finish(self, gpu: &Gpu) -> Result<(Vec<Dispatch>, Vec<Arc<Allocation>>)> {
        let Self { scratch, tables, mut parameters, mut launches } = self;
        fn keys(launches: &[RecordedLaunch]) -> HashSet<&Key> {
            launches.iter().map(|launch| &launch.key).collect()
        }
        if keys(&launches).len() > MOST_SHADERS {
            launches.iter_mut().for_each(|launch| launch.key.fixed = None);
        }
        gpu.device.pipelines.compile_ahead(keys(&launches));
        parameters.resize(parameters.len() + PARAMETER_BYTES, 0);
        let parameters = gpu.device.write_for(&parameters, FOR_PARAMETERS)?;
        let bind = |RecordedLaunch { key, parameter_offset, buffers, groups }| {
            Dispatch::new(
                &gpu.device.context,
                gpu.device.pipelines.get(&key)?,
                (&parameters.buffer, parameter_offset),
                buffers.iter(),
                groups,
            )
        };
        let dispatches = launches.into_iter().map(bind).collect::<Result<_>>()?;
        let held = scratch.into_values().flatten().chain(tables).chain([Arc::new(parameters)]);
        Ok((dispatches, held.collect()))
    }
}

impl Gpu {
    /// Room for at least `len` bytes, until it is dropped.
    pub(super) fn scratch(&self, len: usize) -> Result<Arc<Allocation>> {
        let Some(command_list) = &self.command_list else {
            return self.device.allocate(len).map(Arc::new);
        };
        // A buffer of up to twice the size will do, so that buffers are reused often and yet a small
        // result never occupies a large one.
        let len = len.max(256);
        let scratch = &mut lock(command_list).scratch;
        let is_idle = |held: &Arc<Allocation>| Arc::strong_count(held) == 1;
        let mut near = scratch.range(len..=2 * len).flat_map(|(_, buffers)| buffers.iter().rev());
        if let Some(idle) = near.find(|held| is_idle(held)) {
            return Ok(idle.clone());
        }
        // Results that keep growing would each leave a buffer behind, so those double.
        let mut smaller = scratch.range(len / 2 + 1..len).flat_map(|(_, buffers)| buffers);
        let len = match smaller.any(is_idle) {
            true => len.next_power_of_two().min(self.device.largest_binding()).max(len),
            false => len,
        };
        let new = Arc::new(self.device.allocate(len)?);
        scratch.entry(len).or_default().push(new.clone());
        Ok(new)
    }

    /// A buffer that is initialised to `bytes`, and is never reused as scratch.
    pub(super) fn table(&self, bytes: &[u8]) -> Result<Arc<Allocation>> {
        let table = Arc::new(self.device.write(bytes)?);
        self.command_list
            .iter()
            .for_each(|command_list| lock(command_list).tables.push(table.clone()));
        Ok(table)
    }

    pub(super) fn dispatch(
        &self,
        key: &Key,
        parameters: &[u32],
        buffers: &[&wgpu::Buffer],
        groups: [u32; 2],
    ) -> Result<()> {
        let Some(command_list) = &self.command_list else {
            return self.device.stream.push(
                self.device.pipelines.get(key)?,
                parameters,
                buffers,
                groups,
            );
        };
        let command_list = &mut *lock(command_list);
        let parameter_offset =
            append_parameters(&self.device.context, &mut command_list.parameters, parameters);
        let buffers = buffers.iter().copied().cloned().collect();
        command_list.launches.push(RecordedLaunch {
            key: key.clone(),
            parameter_offset,
            buffers,
            groups,
        });
        Ok(())
    }
}
