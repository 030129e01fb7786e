//! Replaying a program as one submission: copy in, dispatch, copy out.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Gpu;
use super::command_list::CommandList;
use super::context::lock;
use super::dispatch::{Dispatch, encode};
use super::kernels::{self, NO_FAULT};
use super::pool::{Allocation, FOR_READING, FOR_WRITING};
use super::step_by_step::StepByStep;
use crate::error::Result;
use crate::plan::{
    Argument, Check, Execute, Input, InputBuffer, Instruction, Location, OutputBuffer, Plan,
    Program, Replay, Runner,
};
use crate::tensor::Storage;

impl Replay for Gpu {
    fn most_inputs(&self) -> usize {
        self.device.context.limits.max_storage_buffers_per_shader_stage as usize - 1
    }

    fn prepare(&self, program: &Program) -> Result<()> {
        program.constants().try_for_each(|constant| self.upload(constant))
    }

    fn runner(&self, program: Arc<Program>) -> Result<Box<dyn Runner>> {
        Ok(match self.can_record(&program) {
            true => Box::new(Frame::new(self, program)?),
            false => Box::new(StepByStep::new(self, program)),
        })
    }
}

impl Gpu {
    fn can_record(&self, program: &Program) -> bool {
        let runs_here = |Instruction { plan, inputs, .. }: &Instruction| {
            // A shader replaces a bad value by a valid one, which an empty range does not have.
            !matches!(plan, Plan::Check(check) if check.rule.range()[1] == 0)
                && self.can_bind(plan, inputs.iter().map(|argument| program.size_of(argument)))
        };
        let fits_staging = |sizes: &[usize]| {
            let spare = 4 * (sizes.len() + program.instructions.len());
            sizes.iter().fold(spare, |total, &size| total.saturating_add(size))
                <= self.device.largest_binding()
        };
        program.instructions.iter().all(runs_here)
            && program.state.iter().all(|values| values.size() <= self.device.largest_binding())
            && [&program.input_bytes, &program.output_bytes]
                .into_iter()
                .all(|sizes| fits_staging(&sizes[..sizes.len() - program.state.len()]))
    }
}

/// A device buffer, and its range of bytes in a staging buffer.
struct Staged {
    buffer: Arc<Allocation>,
    place: Range<usize>,
}

impl Staged {
    /// Places `len` bytes at `end`, and advances `end` by whole words, as buffer copies require.
    fn new(buffer: Arc<Allocation>, len: usize, end: &mut usize) -> Self {
        let start = std::mem::replace(end, *end + len.next_multiple_of(4));
        Self { buffer, place: start..start + len }
    }

    fn start_and_size(&self) -> [u64; 2] {
        [self.place.start as u64, self.place.len().next_multiple_of(4) as u64]
    }
}

struct Checked {
    check: Check,
    /// The checked values. Their buffer is not reused, so that an error can quote the bad one.
    values: Arc<Allocation>,
    fault: Staged,
}

/// State that stays on the device.
struct State {
    /// What the dispatches read.
    current: Arc<Allocation>,
    /// What they write, unless it is empty. It is copied to `current` once a frame has passed its checks.
    next: Option<Arc<Allocation>>,
}

/// All that one replay uses, made once.
struct Frame {
    gpu: Gpu,
    /// Its constants own buffers that the dispatches read.
    _program: Arc<Program>,
    dispatches: Vec<Dispatch>,
    /// The number of dispatches up to the end of each instruction.
    ends: Vec<usize>,
    /// The next frame's dispatches and copies out, encoded while the device was busy with the last.
    next: Option<wgpu::CommandBuffer>,
    held: Vec<Arc<Allocation>>,
    /// The inputs' staging buffer. Its first word is `NO_FAULT`, from which the checks are reset.
    upload: Allocation,
    download: Allocation,
    inputs: Vec<Staged>,
    /// Each with its index among the outputs.
    outputs: Vec<(usize, Staged)>,
    checks: Vec<Checked>,
    state: Vec<State>,
}

impl Frame {
    fn new(gpu: &Gpu, program: Arc<Program>) -> Result<Self> {
        let command_list = Arc::new(Mutex::new(CommandList::default()));
        let recording = &Gpu { command_list: Some(command_list.clone()), ..gpu.clone() };
        let mut uploaded = NO_FAULT.len();
        let mut downloaded = 0;
        let given = &program.input_bytes[..program.input_bytes.len() - program.state.len()];
        let input = |&len: &usize| Ok(Staged::new(recording.scratch(len)?, len, &mut uploaded));
        let inputs: Vec<_> = given.iter().map(input).collect::<Result<_>>()?;
        let state = |initial: &Arc<Storage>| {
            let current = Arc::new(gpu.device.allocate(initial.size())?);
            gpu.device.overwrite(&current, initial)?;
            Ok(State { current, next: None })
        };
        let mut state: Vec<_> = program.state.iter().map(state).collect::<Result<_>>()?;
        let first_state_output = program.output_bytes.len() - state.len();

        let mut outputs = Vec::new();
        let mut checks = Vec::new();
        let mut ends = Vec::new();
        let mut results: Vec<Option<Arc<Allocation>>> = Vec::new();
        for Instruction { plan, inputs: arguments, location, expiring } in &program.instructions {
            let buffer = |argument: &Argument| match argument {
                Argument::Input(index) => Ok(match index.checked_sub(inputs.len()) {
                    Some(index) => state[index].current.clone(),
                    None => inputs[*index].buffer.clone(),
                }),
                Argument::Constant(storage) => gpu.device.resident(Input::Stored(storage)),
                Argument::Result(earlier) => Ok(results[*earlier].clone().expect("it is live")),
            };
            let buffers = arguments.iter().map(buffer).collect::<Result<Vec<_>>>()?;
            let out = recording.scratch(plan.output_bytes())?;
            if let (Some(fault), Plan::Check(check)) =
                (kernels::run(recording, plan, &buffers, &out)?, plan)
            {
                let fault = Staged::new(fault, NO_FAULT.len(), &mut downloaded);
                checks.push(Checked { check: check.clone(), values: buffers[0].clone(), fault });
            }
            match *location {
                Location::Output(index) if index >= first_state_output => {
                    state[index - first_state_output].next = Some(out.clone());
                }
                Location::Output(index) => {
                    outputs.push((
                        index,
                        Staged::new(out.clone(), plan.output_bytes(), &mut downloaded),
                    ));
                }
                _ => {}
            }
            ends.push(lock(&command_list).dispatches());
            results.push(Some(out));
            expiring.iter().for_each(|&earlier| results[earlier] = None);
        }

        let (dispatches, held) = std::mem::take(&mut *lock(&command_list)).finish(gpu)?;
        let upload = gpu.device.obtain(uploaded, FOR_WRITING, false)?;
        let download = gpu.device.obtain(downloaded, FOR_READING, false)?;
        Ok(Self {
            gpu: gpu.clone(),
            _program: program,
            dispatches,
            ends,
            next: None,
            held,
            upload,
            download,
            inputs,
            outputs,
            checks,
            state,
        })
    }

    fn faults(&self) -> impl Iterator<Item = &Staged> {
        self.checks.iter().map(|checked| &checked.fault)
    }

    /// Submits the copying in of the inputs, followed by `commands`.
    fn submit(
        &self,
        given: &[InputBuffer],
        commands: wgpu::CommandBuffer,
    ) -> Result<wgpu::SubmissionIndex> {
        let device = &self.gpu.device;
        let resident: Vec<_> =
            given.iter().map(|given| device.already_resident(given.values)).collect();
        // A result of another device is waited for here, before anything is mapped.
        let from_host = (0..given.len()).filter(|&index| resident[index].is_none());
        let from_host: Vec<_> = from_host
            .map(|index| Ok((self.inputs[index].place.clone(), given[index].values.bytes()?)))
            .collect::<Result<_>>()?;
        if !from_host.is_empty() || !self.checks.is_empty() {
            device.mapped(&self.upload, wgpu::MapMode::Write, None, |buffer| {
                buffer.get_mapped_range_mut(..).map(|mut view| {
                    view.slice(..NO_FAULT.len()).copy_from_slice(&NO_FAULT);
                    from_host
                        .into_iter()
                        .for_each(|(place, bytes)| view.slice(place).copy_from_slice(bytes));
                })
            })?;
        }
        let copy_in = |encoder: &mut wgpu::CommandEncoder| {
            for (input, resident) in self.inputs.iter().zip(&resident) {
                let [start, size] = input.start_and_size();
                let (source, start) =
                    resident.as_deref().map_or((&self.upload, start), |values| (values, 0));
                encoder.copy_buffer_to_buffer(&source.buffer, start, &input.buffer.buffer, 0, size);
            }
            for fault in self.faults() {
                let size = NO_FAULT.len() as u64;
                encoder.copy_buffer_to_buffer(
                    &self.upload.buffer,
                    0,
                    &fault.buffer.buffer,
                    0,
                    size,
                );
            }
        };
        device.stream.submit_before(copy_in, Some(commands))
    }

    /// The copies that make a frame's new state the current one.
    fn commit(&self) -> Result<wgpu::CommandBuffer> {
        self.gpu.device.context.encoded(|encoder| {
            for State { current, next } in &self.state {
                next.iter().for_each(|next| current.copy_from(encoder, next));
            }
        })
    }

    /// The dispatches, and the copying out of their results.
    fn commands(&self) -> Result<wgpu::CommandBuffer> {
        self.gpu.device.context.encoded(|encoder| {
            encode(encoder, &self.dispatches, None);
            for staged in self.outputs.iter().map(|(_, output)| output).chain(self.faults()) {
                let [start, size] = staged.start_and_size();
                encoder.copy_buffer_to_buffer(
                    &staged.buffer.buffer,
                    0,
                    &self.download.buffer,
                    start,
                    size,
                );
            }
        })
    }
}

impl Runner for Frame {
    fn step_times(&mut self, inputs: &[InputBuffer]) -> Result<Option<Vec<Duration>>> {
        let device = &self.gpu.device;
        let Some((commands, clock)) = device.timed(&self.dispatches, &self.ends)? else {
            return Ok(None);
        };
        self.submit(inputs, commands)?;
        clock.read(device).map(Some)
    }

    fn run(
        &mut self,
        inputs: &[InputBuffer],
        outputs: &mut [OutputBuffer],
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        go_on()?;
        let commands = self.next.take().map_or_else(|| self.commands(), Ok)?;
        let device = &self.gpu.device;
        let submission = self.submit(inputs, commands)?;
        self.next = Some(self.commands()?);
        let commit = (!self.state.is_empty()).then(|| self.commit()).transpose()?;
        let mut failed = None;
        device.mapped(&self.download, wgpu::MapMode::Read, Some(submission), |buffer| {
            buffer.get_mapped_range(..).map(|view| {
                for (index, output) in &self.outputs {
                    outputs[*index].bytes.copy_from_slice(&view[output.place.clone()]);
                }
                failed = self
                    .checks
                    .iter()
                    .find(|checked| view[checked.fault.place.clone()] != NO_FAULT);
            })
        })?;
        failed.map_or(Ok(()), |Checked { check, values, .. }| {
            check.verify(device.read(values)?.bytes())
        })?;
        commit.map_or(Ok(()), |commit| device.stream.submit_before(|_| (), Some(commit)).map(drop))
    }

    fn state(&self, index: usize) -> Result<Arc<Storage>> {
        let current = &self.state[index].current;
        let copy = self.gpu.device.allocate(current.len)?;
        self.gpu.device.stream.submit(|encoder| copy.copy_from(encoder, current))?;
        Ok(self.gpu.storage(copy))
    }

    fn set_state(&mut self, index: usize, values: &Arc<Storage>) -> Result<()> {
        self.gpu.device.overwrite(&self.state[index].current, values)
    }

    fn bytes(&self) -> usize {
        let all = self.held.iter().chain(self.state.iter().map(|state| &state.current));
        let all = all.map(Arc::as_ref).chain([&self.upload, &self.download]);
        all.map(|held| held.buffer.size() as usize).sum()
    }
}
