//! wgpu's device and queue, and the guard that turns wgpu's failures into errors.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use wgpu::Features;

use super::adapter::GpuAdapter;
use crate::error::{KernelError, Result};
use crate::plan::LANES;

/// A shader reaches the bits of an `f64` only through a `u64`.
pub const F64_FEATURES: Features = Features::SHADER_F64.union(Features::SHADER_INT64);

const MATRIX_FEATURES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);
/// The largest workgroup, and the most of its memory, that `byte_matrix.wgsl` needs.
const MATRIX_INVOCATIONS: usize = 128;
const MATRIX_BYTES: u32 = 40 << 10;

/// The least that a device must allow. Every Vulkan device has these, but for the buffers, which WebGPU promises.
const LEAST_INVOCATIONS: u32 = 128;
const LEAST_WORKGROUP_BYTES: u32 = 16_352;
const LEAST_BUFFERS: u32 = 8;

/// How a device is driven, where that depends on its kind. Tests set these to be those of another kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// The most multiply-adds, or their worth, in one submission.
    pub most_work: Option<u64>,
    /// Whether a submission may fail without a word, as on Metal.
    pub fails_silently: bool,
    /// The start of the name of a file whose native shaders the driver refuses.
    pub refuses: Option<&'static str>,
}

pub struct Context {
    pub handle: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) limits: wgpu::Limits,
    /// The size of the largest tensor that a shader can use.
    pub largest_binding: usize,
    /// The size of a workgroup where any will do: 256, or 128 if that is the limit.
    pub(super) invocations: usize,
    /// Whether every subgroup has exactly the 32 lanes of a reduction.
    pub(super) has_shuffles: bool,
    /// Whether it has cooperative matrices of 16 × 16 `f16`, with sums in `f32`.
    pub has_matrices: bool,
    /// The most multiply-adds, or their worth, in one submission. Windows resets a GPU that spends two seconds on
    /// one, and Linux's drivers have limits too. A slow adapter of this one's kind does so many in about a second.
    pub(super) most_work: u64,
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
    /// What to ask of `adapter`, for all that the shaders can use.
    pub fn descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        let wanted = Features::SUBGROUP
            | Features::TIMESTAMP_QUERY
            | Features::PIPELINE_CACHE
            | F64_FEATURES;
        let has_matrices = Self::suits_matrices(adapter);
        wgpu::DeviceDescriptor {
            required_features: adapter.features()
                & if has_matrices { wanted | MATRIX_FEATURES } else { wanted },
            required_limits: adapter.limits(),
            experimental_features: match has_matrices {
                // SAFETY: the one experimental feature is cooperative matrices, in a size that the adapter lists.
                true => unsafe { wgpu::ExperimentalFeatures::enabled() },
                false => wgpu::ExperimentalFeatures::disabled(),
            },
            ..Default::default()
        }
    }

    fn has_subgroups_of_32(adapter: &wgpu::Adapter) -> bool {
        let info = adapter.get_info();
        [info.subgroup_min_size, info.subgroup_max_size] == [LANES as u32; 2]
    }

    fn suits_matrices(adapter: &wgpu::Adapter) -> bool {
        use wgpu::CooperativeScalarType::{F16, F32};

        let suits = |kind: &wgpu::CooperativeMatrixProperties| {
            [kind.m_size, kind.n_size, kind.k_size] == [16; 3]
                && (kind.ab_type, kind.cr_type) == (F16, F32)
        };
        adapter.features().contains(MATRIX_FEATURES)
            && Self::has_subgroups_of_32(adapter)
            && adapter.cooperative_matrix_properties().iter().any(suits)
    }

    /// On the caller's device, whose callbacks are left as they are, or else on a new one.
    pub fn open(
        adapter: &GpuAdapter,
        given: Option<&wgpu::Device>,
        quirks: Quirks,
    ) -> Result<Arc<Self>> {
        let lost = Arc::new(OnceLock::new());
        let (handle, queue) = match given {
            Some(device) => (device.clone(), device.queue()),
            None => Self::request(adapter, &lost)?,
        };
        let limits = handle.limits();
        let invocations =
            limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        for (found, least, things) in [
            (invocations, LEAST_INVOCATIONS, "invocations in a workgroup"),
            (
                limits.max_compute_workgroup_storage_size,
                LEAST_WORKGROUP_BYTES,
                "bytes of workgroup memory",
            ),
            (limits.max_storage_buffers_per_shader_stage, LEAST_BUFFERS, "storage buffers"),
        ] {
            if found < least {
                return Err(failure(format_args!(
                    "{adapter} allows {found} {things}, and the shaders need {least}"
                )));
            }
        }
        let invocations = if invocations >= 256 { 256 } else { 128 };
        // Shaders address bytes with 31 bits.
        let largest =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64);
        Ok(Arc::new(Self {
            largest_binding: largest as usize & !15,
            invocations,
            has_shuffles: handle.features().contains(Features::SUBGROUP)
                && Self::has_subgroups_of_32(&adapter.handle),
            has_matrices: handle.features().contains(MATRIX_FEATURES)
                && Self::suits_matrices(&adapter.handle)
                && invocations >= MATRIX_INVOCATIONS
                && limits.max_compute_workgroup_storage_size >= MATRIX_BYTES,
            most_work: quirks.most_work.unwrap_or(match handle.adapter_info().device_type {
                wgpu::DeviceType::Cpu => u64::MAX / 2,
                wgpu::DeviceType::DiscreteGpu => 500_000_000_000,
                _ => 50_000_000_000,
            }),
            polling_time: Duration::from_millis(if adapter.is_software() { 0 } else { 5 }),
            queue,
            handle,
            limits,
            lost,
        }))
    }

    fn request(
        adapter: &GpuAdapter,
        lost: &Arc<OnceLock<String>>,
    ) -> Result<(wgpu::Device, wgpu::Queue)> {
        let (handle, queue) =
            pollster::block_on(adapter.handle.request_device(&Self::descriptor(&adapter.handle)))
                .map_err(|error| failure(format_args!("cannot open {adapter}: {error}")))?;
        let (on_loss, on_error) = (lost.clone(), lost.clone());
        handle.set_device_lost_callback(move |why, message| {
            on_loss.get_or_init(|| format!("{why:?} {message}").trim_end().to_owned());
        });
        handle.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        Ok((handle, queue))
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
