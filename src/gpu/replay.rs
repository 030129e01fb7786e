//! Replaying a script as one submission: copy in, dispatch, copy out.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Gpu;
use super::device::lock;
use super::kernels::{self, NO_FAULT};
use super::memory::{Allocation, FOR_READING, FOR_WRITING};
use super::stream::{Dispatch, encode};
use super::tape::Tape;
use crate::error::Result;
use crate::plan::{
    Argument, Check, Execute, Input, InputBuffer, Instruction, Location, OutputBuffer, Plan,
    Program, Replay, Runner,
};

impl Replay for Gpu {
    fn most_inputs(&self) -> usize {
        self.device.limits.max_storage_buffers_per_shader_stage as usize - 1
    }

    fn prepare(&self, program: &Program) -> Result<()> {
        program.constants().try_for_each(|constant| self.upload(constant))
    }

    fn runner(&self, program: Arc<Program>) -> Result<Box<dyn Runner>> {
        Ok(match self.can_tape(&program) {
            true => Box::new(Frame::new(self, program)?),
            false => Box::new(StepByStep { gpu: self.clone(), program }),
        })
    }
}

impl Gpu {
    fn can_tape(&self, program: &Program) -> bool {
        let runs_here = |Instruction { plan, inputs, .. }: &Instruction| {
            // A check that nothing passes has no safe value to hand on.
            !matches!(plan, Plan::Check(check) if check.rule.range()[1] == 0)
                && self.can_bind(plan, inputs.iter().map(|source| program.size_of(source)))
        };
        let fits_staging = |sizes: &[usize]| {
            let spare = 4 * (sizes.len() + program.instructions.len());
            sizes.iter().fold(spare, |total, &size| total.saturating_add(size))
                <= self.device.largest_binding
        };
        program.instructions.iter().all(runs_here)
            && fits_staging(&program.input_bytes)
            && fits_staging(&program.output_bytes)
    }
}

/// A buffer of the device, and the bytes of a staging buffer that stand for it.
struct Staged {
    buffer: Arc<Allocation>,
    place: Range<usize>,
}

impl Staged {
    /// At `end`, which moves on by whole words, as copies do.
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
    /// Kept from other results, for the error's message.
    values: Arc<Allocation>,
    fault: Staged,
}

/// All that one replay uses, made once.
struct Frame {
    gpu: Gpu,
    /// Its constants own buffers that the dispatches read.
    _script: Arc<Program>,
    dispatches: Vec<Dispatch>,
    /// How many of them there are by the end of each instruction.
    ends: Vec<usize>,
    /// The next frame's dispatches and copies out, encoded while the device was busy with the last.
    next: Option<wgpu::CommandBuffer>,
    held: Vec<Arc<Allocation>>,
    /// It starts with the word that resets the checks.
    upload: Allocation,
    download: Allocation,
    inputs: Vec<Staged>,
    /// Each with its number.
    outputs: Vec<(usize, Staged)>,
    checks: Vec<Checked>,
}

impl Frame {
    fn new(gpu: &Gpu, program: Arc<Program>) -> Result<Self> {
        let tape = Arc::new(Mutex::new(Tape::default()));
        let taping = &Gpu { tape: Some(tape.clone()), ..gpu.clone() };
        let mut uploaded = NO_FAULT.len();
        let mut downloaded = 0;
        let input = |&len: &usize| Ok(Staged::new(taping.scratch(len)?, len, &mut uploaded));
        let inputs: Vec<_> = program.input_bytes.iter().map(input).collect::<Result<_>>()?;

        let mut outputs = Vec::new();
        let mut checks = Vec::new();
        let mut ends = Vec::new();
        let mut results: Vec<Option<Arc<Allocation>>> = Vec::new();
        for Instruction { plan, inputs: sources, location, expiring } in &program.instructions {
            let buffer = |source: &Argument| match source {
                Argument::Input(index) => Ok(inputs[*index].buffer.clone()),
                Argument::Constant(storage) => gpu.device.resident(Input::Stored(storage)),
                Argument::Result(earlier) => Ok(results[*earlier].clone().expect("it is live")),
            };
            let buffers = sources.iter().map(buffer).collect::<Result<Vec<_>>>()?;
            let out = taping.scratch(plan.output_bytes())?;
            if let (Some(fault), Plan::Check(check)) =
                (kernels::run(taping, plan, &buffers, &out)?, plan)
            {
                let fault = Staged::new(fault, NO_FAULT.len(), &mut downloaded);
                checks.push(Checked { check: check.clone(), values: buffers[0].clone(), fault });
            }
            if let Location::Output(index) = *location {
                outputs
                    .push((index, Staged::new(out.clone(), plan.output_bytes(), &mut downloaded)));
            }
            ends.push(lock(&tape).dispatches());
            results.push(Some(out));
            expiring.iter().for_each(|&earlier| results[earlier] = None);
        }

        let (dispatches, held) = std::mem::take(&mut *lock(&tape)).finish(gpu)?;
        let upload = gpu.device.obtain(uploaded, FOR_WRITING, false)?;
        let download = gpu.device.obtain(downloaded, FOR_READING, false)?;
        Ok(Self {
            gpu: gpu.clone(),
            _script: program,
            dispatches,
            ends,
            next: None,
            held,
            upload,
            download,
            inputs,
            outputs,
            checks,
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
        device.submit_before(copy_in, Some(commands))
    }

    /// The dispatches, and the copying out of their results.
    fn commands(&self) -> Result<wgpu::CommandBuffer> {
        self.gpu.device.encoded(|encoder| {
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

    fn run(&mut self, inputs: &[InputBuffer], outputs: &mut [OutputBuffer]) -> Result<()> {
        let commands = self.next.take().map_or_else(|| self.commands(), Ok)?;
        let device = &self.gpu.device;
        let submission = self.submit(inputs, commands)?;
        self.next = Some(self.commands()?);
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
        })
    }

    fn bytes(&self) -> usize {
        let all = self.held.iter().map(Arc::as_ref).chain([&self.upload, &self.download]);
        all.map(|held| held.buffer.size() as usize).sum()
    }
}

/// For scripts with a tensor too large to bind, whose steps go to the CPU as eager ones do.
struct StepByStep {
    gpu: Gpu,
    program: Arc<Program>,
}

impl Runner for StepByStep {
    fn run(&mut self, inputs: &[InputBuffer], outputs: &mut [OutputBuffer]) -> Result<()> {
        self.program.step_through(inputs, |number, inputs| {
            let Instruction { plan, location, .. } = &self.program.instructions[number];
            let result = self.gpu.run(plan, inputs)?;
            if let Location::Output(index) = *location {
                outputs[index].bytes.copy_from_slice(result.host()?.bytes());
            }
            Ok(result)
        })
    }

    fn bytes(&self) -> usize {
        0
    }
}
