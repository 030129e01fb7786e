//! Backends under many callers, in other people's threads, and short of memory.

use std::sync::Arc;
use std::{fs, thread};

use rayon::prelude::*;
use samebits::{
    Backend, ConvOptions, CpuBackend, Digest, KernelError, PoolOptions, Recorder, Tensor,
    TensorOps, ThreadedCpuBackend,
};

use crate::alone::{in_own_process, peak_megabytes};
use crate::backends::{self, ALWAYS_PARALLEL, threaded};
use crate::skip;
use crate::table::Random;

/// Layers that share their weights, and so race to pack them.
struct Layers([Tensor; 2]);

impl Layers {
    fn new() -> Self {
        Self([[1, 12, 12, 8], [3, 3, 8, 20]].map(|shape| Random::new(0).tensor(&shape)))
    }

    fn run(&self, backend: &dyn Backend) -> Result<Digest, KernelError> {
        let convolved =
            backend.conv(&self.0[0], &self.0[1], None, &ConvOptions::new().padding(1))?;
        backend.softmax_last_dim(&backend.silu(&convolved))?.try_digest()
    }
}

#[test]
fn many_threads_share_one_backend() {
    let expected = Layers::new().run(&CpuBackend);
    for named in backends::all() {
        let layers = Layers::new();
        let work = || {
            (0..10)
                .for_each(|_| assert_eq!(layers.run(&*named.backend), expected, "{}", named.name))
        };
        thread::scope(|scope| (0..12).for_each(|_| drop(scope.spawn(work))));
    }
}

#[test]
fn calls_from_every_thread_of_a_rayon_pool_end() {
    let (layers, pool) =
        (Layers::new(), Arc::new(rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap()));
    let (expected, own) = (layers.run(&CpuBackend), threaded(2, ALWAYS_PARALLEL));
    let adopted = ThreadedCpuBackend::from_pool(pool.clone(), ALWAYS_PARALLEL);
    let (x, sigmoid) = (&layers.0[0], CpuBackend.sigmoid(&layers.0[0]));
    pool.install(|| {
        (0..200).into_par_iter().for_each(|_| {
            for backend in [&own, &adopted] {
                assert_eq!(layers.run(backend), expected);
                assert_eq!(backend.install(|| layers.run(backend)), expected);
            }
            assert_eq!(samebits::sigmoid_with_config(x, ALWAYS_PARALLEL.elementwise), sigmoid);
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_thousand_backends_leave_no_thread_and_no_memory_behind() {
    in_own_process(|| {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let (layers, threads) = (Layers::new(), count("/proc/self/task"));
        let expected = layers.run(&CpuBackend);
        let peak_after = |backends| {
            for _ in 0..backends {
                assert_eq!(layers.run(&threaded(3, ALWAYS_PARALLEL)), expected);
                // A pool's threads end soon after it is dropped. One that never did would hang this.
                while count("/proc/self/task") > threads {
                    thread::yield_now();
                }
            }
            peak_megabytes()
        };
        let (early, late) = (peak_after(100), peak_after(900));
        assert!(late < early + 3.0, "{early} MB grew to {late} MB");
    });
}

#[test]
#[cfg(all(target_os = "linux", feature = "gpu"))]
fn gpu_backends_leave_no_thread_and_no_memory_behind() {
    use samebits::{GpuBackend, GpuMode, GpuOptions};

    if GpuBackend::adapters().is_empty() {
        return skip::cannot_run("there is no GPU adapter");
    }
    in_own_process(|| {
        let x = Random::new(0).tensor(&[1 << 18]);
        let (expected, options) =
            (CpuBackend.neg(&x).digest(), GpuOptions::new().mode(GpuMode::Emulated));
        let after = |backends| {
            for _ in 0..backends {
                assert_eq!(GpuBackend::with_options(&options).unwrap().neg(&x).digest(), expected);
            }
            (peak_megabytes(), fs::read_dir("/proc/self/task").unwrap().count())
        };
        let many = if skip::exhaustive() { 1000 } else { 40 };
        let (early, late) = (after(10), after(many));
        assert!(late.0 < early.0 + 30.0 && late.1 <= early.1, "{early:?} grew to {late:?}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn work_that_outgrows_a_memory_cap_is_an_error() {
    use samebits::{ConvTransposeOptions, InterpolateOptions, Pad, PadMode};

    in_own_process(|| {
        let (backend, pid) = (threaded(2, Default::default()), std::process::id().to_string());
        let capped =
            std::process::Command::new("prlimit").args(["--as=2000000000", "--pid", &pid]).status();
        assert!(capped.unwrap().success());
        let ones = |shape: &[usize]| Tensor::ones(shape).unwrap();
        let (column, row, image) = (ones(&[30_000, 1]), ones(&[1, 30_000]), ones(&[1, 4, 4, 1]));
        let (kernel, padded) = (ones(&[1, 1, 1, 1]), ConvOptions::new().padding(15_000));
        let replayed = || {
            let recorder = Recorder::new();
            let product = recorder.matmul_2d(&recorder.input("x", [30_000, 1])?, &row)?;
            recorder.output("y", &recorder.softmax_last_dim(&product)?)?;
            recorder.finish().compile(&backend)?.workspace().map(|_| image.clone())
        };
        let half = Tensor::zeros([300_000_000]).unwrap();
        let outcomes = [
            Tensor::ones([900_000_000]),
            backend.add(&column, &row),
            backend.matmul_2d(&column, &row),
            backend.conv(&image, &kernel, None, &padded),
            backend.conv_transpose(
                &image,
                &kernel,
                None,
                &ConvTransposeOptions::new().stride(10_000),
            ),
            backend.adaptive_avg_pool(&image, &[1, 600_000_000]),
            backend.interpolate(&image, &InterpolateOptions::to_size([30_000, 30_000])),
            backend.unfold(&image, &[1, 1], &padded),
            backend.pad(&row, &[Pad::new(30_000, 0), Pad::default()], PadMode::Edge),
            backend
                .exp(&half)
                .reshape([1, 300_000_000])
                .and_then(|held| held.try_digest().map(|_| held)),
            replayed(),
        ];
        for (index, outcome) in outcomes.into_iter().enumerate() {
            assert!(
                matches!(outcome, Err(KernelError::OutOfMemory { .. })),
                "{index}: {outcome:?}"
            );
        }
        assert_eq!(Layers::new().run(&backend), Layers::new().run(&CpuBackend));
    });
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn a_result_that_cannot_fit_is_refused_before_its_tables_are_built() {
    use samebits::{BackwardOps, InterpolateOptions, Pad, PadMode, Pixels, ResizeFilter};

    in_own_process(|| {
        // Each result is 2⁴⁸ bytes or more, past any address space.
        let (on, side, channels) = (CpuBackend, 1 << 24, 1 << 16);
        let pixel = Tensor::ones([1, 1, 1, channels]).unwrap();
        let (large, long) = ([1, side, side, channels / 64], Pad::new(1 << 30, 0));
        let (none, narrow) = (Pad::default(), Tensor::ones([1, 1, 1, channels / 64]).unwrap());
        let resize = InterpolateOptions::to_size;
        let bytes = Pixels::new(&[0], 1, 1, 1).unwrap();
        for error in [
            on.pad(&pixel, &[none, none, long, none], PadMode::Edge).err(),
            on.interpolate(&narrow, &resize([side; 2])).err(),
            on.interpolate_backward(&narrow, &large, &resize([1; 2])).err(),
            on.adaptive_avg_pool(&narrow, &[side; 2]).err(),
            on.adaptive_avg_pool_backward(&narrow, &large).err(),
            on.resize_pixels(bytes, side, side, ResizeFilter::Bilinear).err(),
        ] {
            assert!(matches!(error, Some(KernelError::OutOfMemory { .. })), "{error:?}");
        }
        assert!(peak_megabytes() < 60.0);
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_tensor_of_more_than_two_to_the_31_elements_works() {
    if !skip::exhaustive() {
        return skip::left_out("it takes 18 GB; set SAMEBITS_EXHAUSTIVE=1");
    }
    let (backend, shape) = (threaded(2, Default::default()), [1, 8194, 8192, 32]);
    let mut x = Tensor::zeros(shape).unwrap();
    let last = x.len() - 1;
    assert!(last > 1 << 31);
    (x.data_mut()[5], x.data_mut()[last]) = (-2.0, 3.0);
    let ends = |y: Tensor| (y.data()[y.len() - 1], backend.sum_all(&y).data()[0]);
    let (mixing, spatial) =
        (Tensor::ones([1, 1, 32, 1]).unwrap(), Tensor::ones([3, 3, 32, 1]).unwrap());
    assert_eq!(ends(backend.relu(&x)), (3.0, 3.0));
    assert_eq!(ends(backend.max_pool(&x, &PoolOptions::new(2)).unwrap()), (3.0, 3.0));
    assert_eq!(ends(backend.conv(&x, &mixing, None, &ConvOptions::new()).unwrap()), (3.0, 1.0));
    assert_eq!(
        ends(backend.depthwise_conv(&x, &spatial, None, &ConvOptions::new()).unwrap()),
        (3.0, 1.0)
    );
    assert_eq!(ends(backend.reverse(&x, &[1]).unwrap()), (0.0, 1.0));
    assert_eq!(ends(backend.reduce_max(&x, &[3]).unwrap()), (3.0, 3.0));
}
