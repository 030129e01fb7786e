//! Command lists: dispatches that are recorded once and replayed.
//!
//! A launcher takes its scratch buffers from [`Gpu`] and hands it its dispatches. Those go to the
//! command list if one is being recorded, and otherwise to the stream.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};

use super::context::lock;
use super::dispatch::{Dispatch, Grid, append_parameters};
use super::pipelines::PARAMETER_BYTES;
use super::pool::{Allocation, FOR_PARAMETERS};
use super::shader::Key;
use super::{Gpu, GpuMode};
use crate::error::Result;

/// A command list that would need more specialised shaders than this uses unspecialised ones.
const MOST_SHADERS: usize = 512;
/// The buffers that are tried for a launcher's scratch, which keeps the time linear.
const MOST_TRIED: usize = 256;

/// Dispatches, with the buffers that they use.
#[derive(Default)]
pub struct CommandList {
    /// The buffers of the results.
    shared: Vec<Weak<Allocation>>,
    /// Those, and any that launchers have asked for, by size. One that nothing else holds is free to be a
    /// launcher's scratch.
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
    grid: Grid,
}

impl CommandList {
    pub fn dispatches(&self) -> usize {
        self.launches.len()
    }

    pub fn new(shared: Vec<Arc<Allocation>>) -> Self {
        let mut list =
            Self { shared: shared.iter().map(Arc::downgrade).collect(), ..Self::default() };
        shared
            .into_iter()
            .for_each(|buffer| list.scratch.entry(buffer.len).or_default().push(buffer));
        list
    }

    pub fn shared(&self, index: usize) -> Arc<Allocation> {
        self.shared[index].upgrade().expect("the scratch holds it")
    }

    /// Compiles the shaders, and returns the dispatches whose native one the driver refused.
    pub fn compile(&mut self, gpu: &Gpu) -> Vec<usize> {
        fn keys(launches: &[RecordedLaunch]) -> HashSet<&Key> {
            launches.iter().map(|launch| &launch.key).collect()
        }
        if keys(&self.launches).len() > MOST_SHADERS {
            self.launches.iter_mut().for_each(|launch| launch.key.fixed = None);
        }
        gpu.device.pipelines.compile_ahead(keys(&self.launches));
        let fails =
            |key: &Key| key.mode == GpuMode::Native && gpu.device.pipelines.get(key).is_err();
        (0..self.launches.len()).filter(|&index| fails(&self.launches[index].key)).collect()
    }

    /// Binds the dispatches. Returns them, with the buffers that must outlive them.
    pub fn finish(self, gpu: &Gpu) -> Result<(Vec<Dispatch>, Vec<Arc<Allocation>>)> {
        let Self { scratch, tables, mut parameters, launches, .. } = self;
        parameters.resize(parameters.len() + PARAMETER_BYTES, 0);
        let parameters = gpu.device.write_for(&parameters, FOR_PARAMETERS)?;
        let bind = |RecordedLaunch { key, parameter_offset, buffers, grid }| {
            Dispatch::new(
                &gpu.device.context,
                gpu.device.pipelines.get(&key)?,
                (&parameters.buffer, parameter_offset),
                buffers.iter(),
                grid,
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
        let scratch = &mut lock(command_list).scratch;
        let mut large_enough =
            scratch.range(len..).flat_map(|(_, buffers)| buffers).take(MOST_TRIED);
        if let Some(idle) = large_enough.find(|held| Arc::strong_count(held) == 1) {
            return Ok(idle.clone());
        }
        let new = Arc::new(self.device.allocate(len)?);
        scratch.entry(len).or_default().push(new.clone());
        Ok(new)
    }

    /// `len` bytes that `fill` computes. If they follow from constants, a command list computes them now, once.
    pub(super) fn prepared(
        &self,
        is_constant: bool,
        len: usize,
        fill: impl FnOnce(&Self, &Allocation) -> Result<()>,
    ) -> Result<Arc<Allocation>> {
        let Some(command_list) = self.command_list.as_ref().filter(|_| is_constant) else {
            let scratch = self.scratch(len)?;
            return fill(self, &scratch).map(|()| scratch);
        };
        let kept = Arc::new(self.device.allocate(len)?);
        fill(&Self { command_list: None, ..self.clone() }, &kept)?;
        lock(command_list).tables.push(kept.clone());
        Ok(kept)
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
        grid: Grid,
    ) -> Result<()> {
        let Some(command_list) = &self.command_list else {
            return self.device.stream.push(
                self.device.pipelines.get(key)?,
                parameters,
                buffers,
                grid,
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
            grid,
        });
        Ok(())
    }
}
