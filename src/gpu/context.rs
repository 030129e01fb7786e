//! wgpu's device and queue, and the guard that turns wgpu's failures into errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use wgpu::Features;

use super::adapter::GpuAdapter;
use crate::error::{KernelError, Result};
use crate::plan::LANES;

/// A shader reaches the bits of an `f64` only through a `u64`.
pub const F64_FEATURES: Features = Features::SHADER_F64.union(Features::SHADER_INT64);

pub struct Context {
    pub(super) handle: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) limits: wgpu::Limits,
    /// The size of the largest tensor that a shader can use.
    pub largest_binding: usize,
    /// How long to poll for the end of work before sleeping, from which waking is slow.
    polling_time: Duration,
    /// Why the device can no longer be used.
    lost: Arc<OnceLock<String>>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn failure(reason: impl std::fmt::Display) -> KernelError {
    KernelError::Device { reason: reason.to_string() }
}

impl Context {
    pub fn open(adapter: &GpuAdapter) -> Result<Arc<Self>> {
        let limits = adapter.handle.limits();
        let info = adapter.handle.get_info();
        let mut required_features = adapter.handle.features()
            & (Features::SUBGROUP | Features::TIMESTAMP_QUERY | F64_FEATURES);
        // Subgroup shuffles are used only where a subgroup is exactly the 32 lanes of a reduction.
        if [info.subgroup_min_size, info.subgroup_max_size] != [LANES as u32; 2] {
            required_features.remove(Features::SUBGROUP);
        }
        let descriptor = wgpu::DeviceDescriptor {
            required_features,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (handle, queue) = pollster::block_on(adapter.handle.request_device(&descriptor))
            .map_err(|error| failure(format_args!("cannot open {adapter}: {error}")))?;

        let lost = Arc::new(OnceLock::new());
        let on_loss = lost.clone();
        let on_error = lost.clone();
        handle.set_device_lost_callback(move |why, message| {
            on_loss.get_or_init(|| format!("{why:?} {message}").trim_end().to_owned());
        });
        handle.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));

        // Shaders address bytes with 31 bits.
        let largest =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64);
        let context = Self {
            largest_binding: largest as usize & !15,

            polling_time: Duration::from_millis(if adapter.is_software() { 0 } else { 5 }),
            handle,
            queue,
            limits,
            lost,
        };
        Ok(Arc::new(context))
    }

    pub(super) fn check(&self) -> Result<()> {
        self.lost
            .get()
            .map_or(Ok(()), |reason| Err(KernelError::DeviceLost { reason: reason.clone() }))
    }

    /// Marks the device as lost. For failures after which queued results will never be computed.
    pub(super) fn abandon(&self, cause: impl std::fmt::Display) -> KernelError {
        KernelError::DeviceLost { reason: self.lost.get_or_init(|| cause.to_string()).clone() }
    }

    /// Runs wgpu calls that ask for about `bytes`. Outside an error scope wgpu reports failures to
    /// no caller, and a lost device makes it panic.
    pub(super) fn guard<T>(&self, bytes: usize, calls: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};

        self.check()?;
        let [validation, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|filter| self.handle.push_error_scope(filter));
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        let [memory, internal, validation] =
            [memory, internal, validation].map(|scope| pollster::block_on(scope.pop()));
        let value = outcome.map_err(|panic| {
            self.abandon(panic.downcast_ref::<String>().map_or("wgpu panicked", String::as_str))
        })?;
        self.check()?;
        match (memory, internal.or(validation)) {
            (Some(_), _) => Err(KernelError::OutOfDeviceMemory { bytes }),
            (None, Some(error)) => Err(failure(error)),
            (None, None) => Ok(value),
        }
    }

    /// What `commands` encodes, ready to be submitted.
    pub(super) fn encoded(
        &self,
        commands: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::CommandBuffer> {
        self.guard(0, || {
            let mut encoder = self.handle.create_command_encoder(&Default::default());
            commands(&mut encoder);
            encoder.finish()
        })
    }

    /// Blocks until `submission` has run.
    pub(super) fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let start = Instant::now();
        loop {
            let timeout = (start.elapsed() < self.polling_time).then_some(Duration::ZERO);
            let wait = wgpu::PollType::Wait { submission_index: Some(submission.clone()), timeout };
            match self.guard(0, || self.handle.poll(wait))? {
                Err(wgpu::PollError::Timeout) if timeout.is_some() => std::thread::yield_now(),
                outcome => return outcome.map(drop).map_err(failure),
            }
        }
    }
}
