//! One dispatch: what its shader is compiled for, and what it is given.
//!
//! A shader is compiled for structure, and sizes are parameters, so that new shapes seldom cost a
//! compilation. Where one pays, the sizes are written into the shader as well.

use smallvec::SmallVec;

use super::memory::Allocation;
use super::source::File;
use super::{Gpu, GpuMode};
use crate::error::Result;
use crate::plan::{Axis, EpilogueSteps, FormulaBody, Layout, Op};
use crate::tensor::Width;

/// The axes that every layout has in a general shader.
const GENERAL_RANK: usize = 4;
/// From these sizes of buffer up, a launch that is to be replayed has its sizes written in; and so has
/// an eager one whose time would otherwise go into dividing by them.
const FIXED_IN_REPLAY: u64 = 16 << 10;
const FIXED_AT_ONCE: u64 = 128 << 20;

/// How a shader reaches a buffer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    /// Elements of fewer bits than a word has.
    Narrow(Width),
    Words,
    /// Only ever four aligned words at a time.
    Vectors,
    /// Through atomic operations that the shader writes itself.
    Atomic,
}

impl From<Width> for Access {
    fn from(width: Width) -> Self {
        if width == Width::Bits32 { Self::Words } else { Self::Narrow(width) }
    }
}

/// A name in a shader. A formula's operands share theirs, and are told apart by a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(pub &'static str, pub Option<usize>);

impl From<&'static str> for Name {
    fn from(name: &'static str) -> Self {
        Self(name, None)
    }
}

/// Something that a shader's file uses, and that [`source`] writes for it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Declaration {
    /// With no value, it is read from the parameters.
    Flag(&'static str, Option<bool>),
    Constant(&'static str, u32),
    /// A constant that is read from the parameters instead.
    Variable(&'static str),
    /// `p.name`
    Parameter(Name),
    /// `p.name`, which the compiler must never know.
    Hidden(Name),
    /// `p.name_z`, `p.name_y` and `p.name_x`
    Axes(&'static str),
    /// `fn name(position) -> address`, over this many axes.
    Layout(Name, usize),
    /// `fn name(address)`, `fn name4(address, count)` and `fn name_strided4(address, count, stride)`.
    /// With no access there is no buffer, and they give zeros.
    Input(Name, Option<Access>),
    /// As an input called `out`, with `store` and `store4`.
    Output(Access),
    /// `fn name(address)`, which gives the address itself.
    Position(Name),
    /// The functions of a formula.
    Formula(FormulaBody),
    /// `fn name(a, b)`, which is this step.
    Step(&'static str, Op),
    /// `fn epilogue` and `fn residuals_at`. The steps' constants are parameters, and are zeros here.
    Epilogue(EpilogueSteps),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub mode: GpuMode,
    pub file: File,
    pub declarations: Vec<Declaration>,
    /// The parameters, if they are written in, with zeros for the hidden ones.
    pub fixed: Option<Vec<u32>>,
}

pub struct Launch<'a> {
    gpu: &'a Gpu,
    key: Key,
    parameters: Vec<u32>,
    /// Which parameters are hidden.
    hidden: SmallVec<[usize; 8]>,
    buffers: Vec<&'a wgpu::Buffer>,
}

impl<'a> Launch<'a> {
    pub fn new(gpu: &'a Gpu, file: File) -> Self {
        let key = Key { mode: gpu.mode, file, declarations: Vec::with_capacity(48), fixed: None };
        let (hidden, buffers) = Default::default();
        let mut launch = Self { gpu, key, parameters: Vec::with_capacity(64), hidden, buffers };
        launch.hidden("zero", 0).hidden("other_zero", 0);
        launch
    }

    pub fn declare(&mut self, declaration: Declaration) -> &mut Self {
        self.key.declarations.push(declaration);
        self
    }

    /// Emulated shaders take seconds to compile and gain nothing from knowing their case, so each
    /// is made to serve as many cases as it can.
    pub fn is_general(&self) -> bool {
        self.key.mode == GpuMode::Emulated
    }

    pub fn flag(&mut self, name: &'static str, value: bool) -> &mut Self {
        if self.is_general() {
            self.parameters.push(value.into());
        }
        self.declare(Declaration::Flag(name, (!self.is_general()).then_some(value)))
    }

    pub fn constant(&mut self, name: &'static str, value: usize) -> &mut Self {
        self.declare(Declaration::Constant(name, value as u32))
    }

    /// A constant, except in a general shader.
    pub fn size(&mut self, name: &'static str, value: usize) -> &mut Self {
        if !self.is_general() {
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

    /// The bits of an operand, by which the compiler could simplify the arithmetic.
    pub fn hidden(&mut self, name: impl Into<Name>, bits: u32) -> &mut Self {
        self.hidden.push(self.parameters.len());
        self.parameters.push(bits);
        self.declare(Declaration::Hidden(name.into()))
    }

    pub fn axes(&mut self, name: &'static str, values: [usize; 3]) -> &mut Self {
        self.parameters.extend(values.map(|value| value as u32));
        self.declare(Declaration::Axes(name))
    }

    pub fn layout(&mut self, name: impl Into<Name>, layout: &Layout) -> &mut Self {
        let rank = layout.axes.len().max(if self.is_general() { GENERAL_RANK } else { 0 });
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

    /// Records `groups` workgroups that write `out`. A few more may run, to fill a grid.
    pub fn run(&mut self, out: &'a Allocation, access: Access, groups: usize) -> Result<()> {
        let device = &self.gpu.device;
        let down = groups.div_ceil(device.limits.max_compute_workgroups_per_dimension as usize);
        let across = groups.div_ceil(down);
        self.parameter("groups_across", across).declare(Declaration::Output(access));
        self.buffers.push(&out.buffer);

        let least = match (self.gpu.tape.is_some(), self.key.file) {
            (true, _) => FIXED_IN_REPLAY,
            (false, File::Map | File::Rows | File::ShuffledRows | File::Pool) => FIXED_AT_ONCE,
            _ => u64::MAX,
        };
        if !self.is_general() && self.buffers.iter().any(|buffer| buffer.size() >= least) {
            let fixed = self.key.fixed.insert(self.parameters.clone());
            self.hidden.iter().for_each(|&index| fixed[index] = 0);
        }
        self.gpu.dispatch(&self.key, &self.parameters, &self.buffers, [across as u32, down as u32])
    }
}
