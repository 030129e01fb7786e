//! Threads whose floating-point mode another library has changed.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::thread;

use samebits::{
    Backend, CpuBackend, KernelError, Recorder, Tensor, ThreadedCpuBackend, relu_inplace,
};

use crate::backends::ALWAYS_PARALLEL;
use crate::table::Random;

/// Bits of MXCSR: flush to zero, denormals are zero, and rounding down, up and towards zero.
const MODES: [(u32, &str); 5] = [
    (0x8000, "subnormal"),
    (0x40, "subnormal"),
    (0x2000, "nearest"),
    (0x4000, "nearest"),
    (0x6000, "nearest"),
];

fn set_mode(bits: u32) {
    let word = 0x1f80 | bits;
    // SAFETY: it is not. This is the fault that the crate has to survive, on a thread that ends soon.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &word) };
}

#[test]
fn a_call_from_such_a_thread_names_the_cause() {
    let (x, recorder) = (Random::new(0).tensor(&[8]), Recorder::new());
    recorder.output("y", &recorder.exp(&recorder.input("x", [8]).unwrap())).unwrap();
    let graph = recorder.finish();
    for (bits, cause) in MODES {
        let (mut workspace, mut y) =
            (graph.compile(&CpuBackend).unwrap().workspace().unwrap(), x.clone());
        let calls = || {
            set_mode(bits);
            let replayed = workspace.run(&[(&x).into()], &mut [(&mut y).into()]).err();
            relu_inplace(&mut y);
            [
                replayed,
                y.try_data().err(),
                CpuBackend.add(&x, &x).err(),
                graph.compile(&CpuBackend).err(),
            ]
        };
        for error in thread::scope(|scope| scope.spawn(calls).join().unwrap()) {
            assert!(
                matches!(&error, Some(KernelError::FloatMode { reason }) if reason.contains(cause)),
                "{bits:#x}: {error:?}"
            );
        }
    }
}

#[test]
fn such_threads_in_a_pool_leave_the_work_to_others() {
    let (x, tiny) = (Random::new(0).tensor(&[1 << 20]), Tensor::scalar(1e-38));
    let (tinier, expected) =
        (CpuBackend.mul(&x, &tiny).unwrap(), CpuBackend.mul(&x, &tiny).unwrap().sqrt());
    for (bits, _) in MODES {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(3).start_handler(move |_| set_mode(bits));
        let backend =
            ThreadedCpuBackend::from_pool(Arc::new(pool.build().unwrap()), ALWAYS_PARALLEL);
        for _ in 0..10 {
            assert!(backend.mul(&x, &tiny).unwrap().same_bits(&tinier));
            assert!(backend.sqrt(&tinier).same_bits(&expected));
        }
    }
}
