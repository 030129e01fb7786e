//! What the targets share.

pub mod mutations;

use std::sync::LazyLock;

use samebits::{AnyBackend, CpuBackend, InstructionSet};
use samebits_testing::threads;

#[cfg(feature = "gpu")]
mod gpu {
    use std::sync::LazyLock;

    use samebits::{GpuBackend, GpuMode, GpuOptions};

    /// In emulated mode, since any value may be subnormal here.
    pub fn backends() -> &'static [GpuBackend] {
        static BACKEND: LazyLock<[GpuBackend; 1]> = LazyLock::new(|| {
            [GpuBackend::with_options(&GpuOptions::new().mode(GpuMode::Emulated)).unwrap()]
        });
        &*BACKEND
    }
}

/// The calling thread, and each instruction set with even the smallest work shared out.
pub static BACKENDS: LazyLock<Vec<AnyBackend>> = LazyLock::new(|| {
    let threaded = |set| {
        threads::threaded(2, threads::ALWAYS_PARALLEL).with_instruction_set(set).unwrap().into()
    };
    let all = [CpuBackend.into()]
        .into_iter()
        .chain(InstructionSet::available().into_iter().map(threaded));
    #[cfg(feature = "gpu")]
    let all = all.chain(gpu::backends().iter().cloned().map(AnyBackend::from));
    all.collect()
});

/// A size that cannot be allocated is an error to report, and not a fault. The cap keeps each run short.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"allocator_may_return_null=1:max_allocation_size_mb=300".as_ptr()
}
