//! A builder for one dispatch: its shader key, parameters and buffers.
//!
//! A shader is compiled for structure, and sizes are run-time parameters, so that new shapes seldom
//! cost a compilation. For large buffers it is specialised: the sizes become constants too.

use smallvec::SmallVec;

use super::dispatch::Grid;
use super::pool::Allocation;
use super::shader::{
    Access, BARRIER_PARAMETERS, Declaration, File, GRID_PARAMETERS, Key, Name, Parts,
};
use super::{Gpu, GpuMode};
use crate::error::Result;
use crate::plan::{Axis, Layout, Literal};
use crate::tensor::Width;

/// The axes that every layout has in a general shader.
const GENERAL_RANK: usize = 4;
/// A shader is specialised once a buffer has this many bytes: in a command list, and in an eager
/// launch that would otherwise spend its time dividing indices by sizes.
const FIXED_IN_REPLAY: u64 = 16 << 10;
const FIXED_AT_ONCE: u64 = 128 << 20;

/// The multiply-adds of a native GEMM that take as long as an invocation of most other shaders, and as an
/// emulated multiply-add.
const INVOCATION_WORK: u64 = 256;
const EMULATED_WORK: u64 = 300;

pub struct Launch<'a> {
    gpu: &'a Gpu,
    key: Key,
    parameters: Vec<u32>,
    /// Which parameters are hidden.
    hidden: SmallVec<[usize; 8]>,
    buffers: Vec<&'a wgpu::Buffer>,
    /// The size of a workgroup, which the shader has as `THREADS`.
    threads: usize,
    work: Option<u64>,
    may_specialise: bool,
    most_groups: usize,
    /// The axes that a layout is padded to.
    least_rank: usize,
}

impl<'a> Launch<'a> {
    pub fn new(gpu: &'a Gpu, file: File) -> Self {
        Self::on_lanes(gpu, file, Width::Bits32)
    }

    /// For a file that computes on a `Value` of either width.
    pub fn on_lanes(gpu: &'a Gpu, file: File, lane: Width) -> Self {
        let key = Key {
            mode: gpu.mode_for(lane),
            lane,
            file,
            declarations: Vec::with_capacity(48),
            fixed: None,
        };

        let mut launch = Self {
            gpu,
            key,
            parameters: Vec::with_capacity(64),
            hidden: SmallVec::new(),
            buffers: Vec::new(),
            threads: gpu.device.context.invocations,
            work: None,
            may_specialise: true,
            most_groups: usize::MAX,
            least_rank: if gpu.mode_for(lane) == GpuMode::Emulated { GENERAL_RANK } else { 0 },
        };
        for name in GRID_PARAMETERS.into_iter().chain(BARRIER_PARAMETERS) {
            launch.hidden(name, 0);
        }
        launch
    }

    /// Native launches, each with its number of workgroups, as one. That takes the same shader and buffers, and
    /// results that do not depend on their order.
    pub fn merged(mut parts: Vec<(Self, usize)>) -> Option<(Self, usize)> {
        let (first, _) = parts.first()?;
        if parts.iter().any(|(part, _)| part.key != first.key || part.buffers != first.buffers) {
            return None;
        }
        let of_each = |index: usize| parts.iter().map(|(part, _)| part.parameters[index]).collect();
        let values = (0..first.parameters.len()).map(|index| (index, of_each(index)));
        let differs = |(_, values): &(_, Vec<_>)| values.iter().any(|&value| value != values[0]);
        let values = values.filter(differs).collect();
        let mut groups = 0;
        let mut starts = Vec::new();
        for (_, count) in &parts {
            starts.push(groups as u32);
            groups += count;
        }
        let work = parts.iter().map(|(part, _)| part.work).sum();
        let (mut merged, _) = parts.swap_remove(0);
        merged.work = work;
        merged.declare(Declaration::Parts(Parts { starts, values }));
        Some((merged, groups))
    }

    /// With layouts of one rank, so that launches of different shapes can be [`merged`](Self::merged).
    pub fn with_one_rank(&mut self) -> &mut Self {
        self.least_rank = GENERAL_RANK;
        self
    }

    /// With no more workgroups than this in one dispatch.
    pub fn at_most_groups(&mut self, groups: usize) -> &mut Self {
        self.most_groups = groups;
        self
    }

    pub fn declare(&mut self, declaration: Declaration) -> &mut Self {
        self.key.declarations.push(declaration);
        self
    }

    /// With workgroups of this size, and not the largest.
    pub fn threads(&mut self, threads: usize) -> &mut Self {
        self.threads = threads;
        self
    }

    /// For a shader with long loops: its multiply-adds, by which submissions are kept short.
    pub fn work(&mut self, products: u64) -> &mut Self {
        self.work = Some(products);
        self
    }

    /// Never specialised for its sizes, for work that would gain less than a compilation costs.
    pub fn general(&mut self) -> &mut Self {
        self.may_specialise = false;
        self
    }

    /// An emulated shader is general: its flags and sizes are run-time parameters. That is
    /// because they take seconds to compile and gain nothing from specialisation.
    pub fn is_emulated(&self) -> bool {
        self.key.mode == GpuMode::Emulated
    }

    pub fn flag(&mut self, name: &'static str, value: bool) -> &mut Self {
        if self.is_emulated() {
            self.parameters.push(value.into());
        }
        self.declare(Declaration::Flag(name, (!self.is_emulated()).then_some(value)))
    }

    pub fn constant(&mut self, name: &'static str, value: usize) -> &mut Self {
        self.declare(Declaration::Constant(name, value as u32))
    }

    /// A constant, except in a general shader.
    pub fn size(&mut self, name: &'static str, value: usize) -> &mut Self {
        if !self.is_emulated() {
            return self.constant(name, value);
        }
        self.parameters.push(value as u32);
        self.declare(Declaration::Variable(name))
    }

    /// The low 32 bits of `value`: shaders do their address arithmetic modulo 2³².
    pub fn parameter(&mut self, name: impl Into<Name>, value: usize) -> &mut Self {
        self.parameters.push(value as u32);
        self.declare(Declaration::Parameter(name.into()))
    }

    /// A parameter that is never specialised, because the compiler could use its value to simplify
    /// the float arithmetic.
    pub fn hidden(&mut self, name: impl Into<Name>, bits: u32) -> &mut Self {
        self.hidden.push(self.parameters.len());
        self.parameters.push(bits);
        self.declare(Declaration::Hidden(name.into()))
    }

    /// `name()`, a `Value` whose bits are hidden.
    pub fn literal(&mut self, name: &'static str, value: Literal) -> &mut Self {
        let bits = value.at(self.key.lane);
        self.hidden(Name(name, Some(0)), bits as u32)
            .hidden(Name(name, Some(1)), (bits >> 32) as u32);
        self.declare(Declaration::Literal(name))
    }

    pub fn axes(&mut self, name: &'static str, values: [usize; 3]) -> &mut Self {
        self.parameters.extend(values.map(|value| value as u32));
        self.declare(Declaration::Axes(name))
    }

    pub fn layout(&mut self, name: impl Into<Name>, layout: &Layout) -> &mut Self {
        let rank = layout.axes.len().max(self.least_rank);
        let axes = layout.axes.iter().chain(std::iter::repeat(&Axis::UNIT)).take(rank);
        self.parameters.push(layout.offset as u32);
        self.parameters.extend(axes.flat_map(|axis| [axis.len.max(1) as u32, axis.stride as u32]));
        self.declare(Declaration::Layout(name.into(), rank))
    }

    pub fn input(
        &mut self,
        name: impl Into<Name>,
        input: impl Into<Option<&'a Allocation>>,
        access: Access,
    ) -> &mut Self {
        let input = input.into();
        self.buffers.extend(input.map(|input| &input.buffer));
        self.declare(Declaration::Input(name.into(), input.map(|_| access)))
    }

    /// [`run`](Self::run) with at least so many invocations.
    pub fn run_each(
        &mut self,
        out: &'a Allocation,
        access: Access,
        invocations: usize,
    ) -> Result<()> {
        self.run(out, access, invocations.div_ceil(self.threads))
    }

    /// Records `groups` workgroups that write `out`. A few more may run, to fill a grid.
    pub fn run(&mut self, out: &'a Allocation, access: Access, groups: usize) -> Result<()> {
        let context = &self.gpu.device.context;
        let most_across = context.limits.max_compute_workgroups_per_dimension as usize;
        let work = self.work.unwrap_or((groups * self.threads) as u64 * INVOCATION_WORK);
        let work = work.saturating_mul(if self.is_emulated() { EMULATED_WORK } else { 1 });
        // Work that is too long for one submission goes in slices. Each is one row of a grid, so that none
        // runs on into the next.
        let slice = match work.div_ceil(context.most_work) {
            0 | 1 if groups <= self.most_groups => groups,
            slices => {
                let share = groups / slices.clamp(1, groups as u64) as usize;
                share.min(self.most_groups).min(most_across)
            }
        };
        self.constant("THREADS", self.threads).declare(Declaration::Output(access));
        self.buffers.push(&out.buffer);

        let threshold = match (self.gpu.command_list.is_some(), self.key.file) {
            _ if self.gpu.always_specialises => 0,
            (true, _) => FIXED_IN_REPLAY,
            (false, File::Map | File::Rows | File::ShuffledRows | File::Pool) => FIXED_AT_ONCE,
            _ => u64::MAX,
        };
        let is_large = self.buffers.iter().any(|buffer| buffer.size() >= threshold);
        if !self.is_emulated() && self.may_specialise && is_large {
            let fixed = self.key.fixed.insert(self.parameters.clone());
            self.hidden.iter().for_each(|&index| fixed[index] = 0);
        }
        (0..groups).step_by(slice.max(1)).try_for_each(|first| {
            let count = slice.min(groups - first);
            let down = count.div_ceil(most_across);
            let across = count.div_ceil(down);
            self.parameters[..GRID_PARAMETERS.len()]
                .copy_from_slice(&[across as u32, first as u32]);
            let grid = Grid {
                groups: [across as u32, down as u32],
                work: work / groups as u64 * count as u64,
            };
            self.gpu.dispatch(&self.key, &self.parameters, &self.buffers, grid)
        })
    }
}
