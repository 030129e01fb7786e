//! Where a launcher's buffers come from and its dispatches go: the stream, or a tape that keeps them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Gpu;
use super::device::lock;
use super::launch::Key;
use super::memory::{Allocation, FOR_PARAMETERS};
use super::stream::{Dispatch, PARAMETER_BYTES};
use crate::error::Result;

/// A tape that would need more shaders than this with its sizes written in leaves them out.
const MOST_SHADERS: usize = 256;

/// Dispatches, with the buffers that they use.
#[derive(Default)]
pub struct Tape {
    /// By size. One that nothing else holds can be lent again. A dispatch cannot read and write one
    /// buffer, so results share whole buffers rather than an arena.
    scratch: HashMap<usize, Vec<Arc<Allocation>>>,
    tables: Vec<Arc<Allocation>>,
    parameters: Vec<u8>,
    launches: Vec<Taped>,
}

/// A dispatch whose parameters have no buffer yet, and whose shader may not be compiled.
struct Taped {
    key: Key,
    parameter_offset: usize,
    buffers: Vec<wgpu::Buffer>,
    groups: [u32; 2],
}

impl Tape {
    pub fn dispatches(&self) -> usize {
        self.launches.len()
    }

    /// The dispatches, and the buffers that must be kept from the pool for as long as they are.
    pub fn finish(self, gpu: &Gpu) -> Result<(Vec<Dispatch>, Vec<Arc<Allocation>>)> {
        let Self { scratch, tables, mut parameters, mut launches } = self;
        fn keys(launches: &[Taped]) -> HashSet<&Key> {
            launches.iter().map(|launch| &launch.key).collect()
        }
        if keys(&launches).len() > MOST_SHADERS {
            launches.iter_mut().for_each(|launch| launch.key.fixed = None);
        }
        gpu.device.compile_ahead(keys(&launches));
        parameters.resize(parameters.len() + PARAMETER_BYTES, 0);
        let parameters = gpu.device.write_for(&parameters, FOR_PARAMETERS)?;
        let bind = |Taped { key, parameter_offset, buffers, groups }| {
            gpu.device.bind(
                gpu.device.pipeline(&key)?,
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
        let Some(tape) = &self.tape else { return self.device.allocate(len).map(Arc::new) };
        // Few sizes, so that buffers are used again; and no small result holds on to a large one.
        let size = len.next_power_of_two().min(self.device.largest_binding).max(len).max(256);
        let tape = &mut *lock(tape);
        let scratch = tape.scratch.entry(size).or_default();
        if let Some(idle) = scratch.iter().rfind(|held| Arc::strong_count(held) == 1) {
            return Ok(idle.clone());
        }
        let new = Arc::new(self.device.allocate(size)?);
        scratch.push(new.clone());
        Ok(new)
    }

    /// A buffer that starts with `bytes`, and is never lent for anything else.
    pub(super) fn table(&self, bytes: &[u8]) -> Result<Arc<Allocation>> {
        let table = Arc::new(self.device.write(bytes)?);
        self.tape.iter().for_each(|tape| lock(tape).tables.push(table.clone()));
        Ok(table)
    }

    pub(super) fn dispatch(
        &self,
        key: &Key,
        parameters: &[u32],
        buffers: &[&wgpu::Buffer],
        groups: [u32; 2],
    ) -> Result<()> {
        let Some(tape) = &self.tape else {
            return self.device.record(self.device.pipeline(key)?, parameters, buffers, groups);
        };
        let tape = &mut *lock(tape);
        let parameter_offset = self.device.append_parameters(&mut tape.parameters, parameters);
        let buffers = buffers.iter().copied().cloned().collect();
        tape.launches.push(Taped { key: key.clone(), parameter_offset, buffers, groups });
        Ok(())
    }
}
