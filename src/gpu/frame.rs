//! A program as commands that are recorded once: copy in, dispatch, copy out.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Gpu;
use super::command_list::CommandList;
use super::context::lock;
use super::dispatch::Dispatch;
use super::kernels::{self, NO_FAULT};
use super::pool::{Allocation, FOR_READING, FOR_WRITING};
use super::sharing::Sharing;
use super::stream::Commands;
use super::transfer::{copy_bytes, write_bytes};
use crate::error::Result;
use crate::plan::{
    Argument, Check, Input, InputBuffer, Instruction, Location, OutputBuffer, Plan, Program, Runner,
};
use crate::tensor::Storage;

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
pub struct Frame {
    gpu: Gpu,
    /// Its constants own buffers that the dispatches read.
    program: Arc<Program>,
    dispatches: Vec<Dispatch>,
    /// The number of dispatches up to the end of each instruction.
    ends: Vec<usize>,
    /// The next frame's dispatches, encoded while the device was busy with the last.
    next: Option<Vec<Commands>>,
    /// The submission that ends the latest frame, until it has been waited for.
    running: Option<wgpu::SubmissionIndex>,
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
    pub fn new(gpu: &Gpu, program: Arc<Program>) -> Result<Self> {
        Self::recorded(gpu, program, &HashSet::new())
    }

    /// The instructions in `emulated` have a native shader that does not compile.
    fn recorded(gpu: &Gpu, program: Arc<Program>, emulated: &HashSet<usize>) -> Result<Self> {
        let sharing = Sharing::of(&program);
        let shared = sharing.sizes.iter().map(|&len| gpu.device.allocate(len).map(Arc::new));
        let command_list = Arc::new(Mutex::new(CommandList::new(shared.collect::<Result<_>>()?)));
        let recording = &Gpu { command_list: Some(command_list.clone()), ..gpu.clone() };
        let mut uploaded = NO_FAULT.len();
        let mut downloaded = 0;
        let given = &program.input_bytes[..program.input_bytes.len() - program.state.len()];
        let input =
            |&len: &usize| Ok(Staged::new(gpu.device.allocate(len)?.into(), len, &mut uploaded));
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
        for (number, instruction) in program.instructions.iter().enumerate() {
            let Instruction { plan, inputs: arguments, location, expiring } = instruction;
            let buffer = |argument: &Argument| match argument {
                Argument::Input(index) => Ok(match index.checked_sub(inputs.len()) {
                    Some(index) => state[index].current.clone(),
                    None => inputs[*index].buffer.clone(),
                }),
                Argument::Constant(storage) => gpu.device.resident(Input::Stored(storage)),
                Argument::Result(earlier) => Ok(results[*earlier].clone().expect("it is live")),
            };
            let buffers = arguments.iter().map(buffer).collect::<Result<Vec<_>>>()?;
            let out = lock(&command_list).shared(sharing.buffers[number]);
            let recording =
                &if emulated.contains(&number) { recording.emulated() } else { recording.clone() };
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

        let mut command_list = std::mem::take(&mut *lock(&command_list));
        let failed = command_list.compile(gpu).into_iter();
        let failed: HashSet<_> =
            failed.map(|dispatch| ends.partition_point(|&end| end <= dispatch)).collect();
        if !failed.is_empty() && emulated.is_empty() {
            return Self::recorded(gpu, program, &failed);
        }
        let (dispatches, held) = command_list.finish(gpu)?;
        // Weights that were packed on the way are then ready, and the first frame is like any other.
        gpu.device.synchronize()?;
        let upload = gpu.device.obtain(uploaded, FOR_WRITING, false)?;
        let download = gpu.device.obtain(downloaded, FOR_READING, false)?;
        Ok(Self {
            gpu: gpu.clone(),
            program,
            dispatches,
            ends,
            next: None,
            running: None,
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
    fn submit_with(&mut self, given: &[InputBuffer], commands: Vec<Commands>) -> Result<()> {
        let device = &self.gpu.device;
        let resident: Vec<_> =
            given.iter().map(|given| device.already_resident(given.values)).collect();
        // A result of another device is waited for here, before anything is mapped.
        let from_host = (0..given.len()).filter(|&index| resident[index].is_none());
        let from_host: Vec<_> = from_host
            .map(|index| Ok((self.inputs[index].place.clone(), given[index].values.bytes()?)))
            .collect::<Result<_>>()?;
        if !from_host.is_empty() || !self.checks.is_empty() {
            device.mapped(&self.upload, wgpu::MapMode::Write, self.running.clone(), |buffer| {
                buffer.get_mapped_range_mut(..).map(|mut view| {
                    view.slice(..NO_FAULT.len()).copy_from_slice(&NO_FAULT);
                    from_host
                        .into_iter()
                        .for_each(|(place, bytes)| write_bytes(view.slice(place), bytes));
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
        self.running = Some(device.stream.submit_before(copy_in, commands)?);
        Ok(())
    }

    /// Submits a frame, whose last commands are `copy_out` and the copying out of its checks.
    fn start(
        &mut self,
        inputs: &[InputBuffer],
        copy_out: impl FnOnce(&Self, &mut wgpu::CommandEncoder),
    ) -> Result<()> {
        let stream = &self.gpu.device.stream;
        let mut commands = self.next.take().map_or_else(|| stream.encoded(&self.dispatches), Ok)?;
        let copies = self.gpu.device.context.encoded(|encoder| {
            copy_out(self, encoder);
            self.faults().for_each(|fault| self.stage(encoder, fault));
        });
        commands.push(copies?.into());
        self.submit_with(inputs, commands)?;
        self.next = Some(self.gpu.device.stream.encoded(&self.dispatches)?);
        Ok(())
    }

    fn start_with_download(&mut self, inputs: &[InputBuffer]) -> Result<()> {
        self.start(inputs, |frame, encoder| {
            frame.outputs.iter().for_each(|(_, output)| frame.stage(encoder, output));
        })
    }

    fn stage(&self, encoder: &mut wgpu::CommandEncoder, staged: &Staged) {
        let [start, size] = staged.start_and_size();
        encoder.copy_buffer_to_buffer(&staged.buffer.buffer, 0, &self.download.buffer, start, size);
    }

    /// Fills `outputs`, which are all of them or none, and makes the new state current if the checks have
    /// passed. It waits for the frame only if there is something to read.
    fn finish(&mut self, outputs: &mut [OutputBuffer], waits: bool) -> Result<()> {
        let device = &self.gpu.device;
        let commit = |encoder: &mut wgpu::CommandEncoder| {
            for State { current, next } in &self.state {
                next.iter().for_each(|next| current.copy_from(encoder, next));
            }
        };
        let commit =
            (!self.state.is_empty()).then(|| device.context.encoded(commit)).transpose()?;
        let mut failed = None;
        if waits || !self.checks.is_empty() {
            device.mapped(&self.download, wgpu::MapMode::Read, self.running.take(), |buffer| {
                buffer.get_mapped_range(..).map(|view| {
                    for (index, output) in self.outputs.iter().filter(|_| waits) {
                        copy_bytes(outputs[*index].bytes, &view[output.place.clone()]);
                    }
                    failed = self
                        .checks
                        .iter()
                        .find(|checked| view[checked.fault.place.clone()] != NO_FAULT);
                })
            })?;
        }
        if let Some(Checked { check, values, .. }) = failed {
            check.verify(&device.read(values)?.bytes()[..4 * check.len])?;
        }
        commit.map_or(Ok(()), |commit| {
            device.stream.submit_before(|_| (), vec![commit.into()]).map(drop)
        })
    }
}

impl Runner for Frame {
    fn step_times(&mut self, inputs: &[InputBuffer]) -> Result<Option<Vec<Duration>>> {
        let device = self.gpu.device.clone();
        let Some((submissions, clock)) = device.timed(&self.dispatches)? else { return Ok(None) };
        self.submit_with(inputs, Vec::new())?;
        for commands in submissions {
            self.running = Some(device.stream.submit_before(|_| (), vec![commands.into()])?);
        }
        let times = clock.read(&device)?;
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        Ok(Some(
            starts.zip(&self.ends).map(|(start, &end)| times[start..end].iter().sum()).collect(),
        ))
    }

    fn run(
        &mut self,
        inputs: &[InputBuffer],
        outputs: &mut [OutputBuffer],
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        go_on()?;
        self.start_with_download(inputs)?;
        self.finish(outputs, true)
    }

    fn submit(&mut self, inputs: &[InputBuffer]) -> Result<bool> {
        self.start_with_download(inputs).map(|()| true)
    }

    fn wait(&mut self, outputs: &mut [OutputBuffer]) -> Result<()> {
        self.finish(outputs, true)
    }

    fn run_on_device(&mut self, inputs: &[InputBuffer]) -> Result<Option<Vec<Arc<Storage>>>> {
        let sizes =
            &self.program.output_bytes[..self.program.output_bytes.len() - self.state.len()];
        let copies: Vec<_> =
            sizes.iter().map(|&len| self.gpu.device.allocate(len)).collect::<Result<_>>()?;
        self.start(inputs, |frame, encoder| {
            frame
                .outputs
                .iter()
                .for_each(|(index, output)| copies[*index].copy_from(encoder, &output.buffer));
        })?;
        self.finish(&mut [], false)?;
        Ok(Some(copies.into_iter().map(|copy| self.gpu.storage(copy)).collect()))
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
        let inputs = self.inputs.iter().map(|input| &input.buffer);
        let all =
            self.held.iter().chain(inputs).chain(self.state.iter().map(|state| &state.current));
        let all = all.map(Arc::as_ref).chain([&self.upload, &self.download]);
        all.map(|held| held.buffer.size() as usize).sum()
    }
}
