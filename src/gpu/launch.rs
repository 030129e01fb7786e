//! A builder for one dispatch: its shader key, parameters and buffers.
//!
//! A shader is compiled for structure, and sizes are run-time parameters, so that new shapes seldom
//! cost a compilation. For large buffers it is specialised: the sizes become constants too.

use smallvec::SmallVec;

use super::dispatch::Grid;
use super::pool::Allocation;
use super::shader::{Access, Declaration, File, Key, Name};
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
        };
        launch.hidden("zero", 0).hidden("other_zero", 0);
        launch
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
        let rank = layout.axes.len().max(if self.is_emulated() { GENERAL_RANK } else { 0 });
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
            0 | 1 => groups,
            slices => (groups / slices.min(groups as u64) as usize).min(most_across),
        };
        self.constant("THREADS", self.threads);
        self.hidden("groups_across", 0)
            .hidden("first_group", 0)
            .declare(Declaration::Output(access));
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
            let last_two = self.parameters.len() - 2;
            self.parameters[last_two..].copy_from_slice(&[across as u32, first as u32]);
            let grid = Grid {
                groups: [across as u32, down as u32],
                work: work / groups as u64 * count as u64,
            };
            self.gpu.dispatch(&self.key, &self.parameters, &self.buffers, grid)
        })
    }
}
