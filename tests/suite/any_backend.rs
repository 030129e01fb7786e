//! Backends by name.

use samebits::{AnyBackend, Backend, BackwardOps, CpuBackend, KernelError, Tensor};

fn open(name: &str) -> AnyBackend {
    name.parse().unwrap()
}

fn all_cores() -> String {
    format!("threaded:{}", std::thread::available_parallelism().unwrap())
}

#[test]
fn a_backend_prints_as_a_name_that_opens_its_like() {
    for (name, printed) in
        [("cpu", "cpu"), ("threaded:3", "threaded:3"), ("threaded", &all_cores())]
    {
        assert_eq!(open(name).to_string(), printed);
        assert_eq!(open(printed).to_string(), printed);
    }
    assert!(matches!(open("threaded:3"), AnyBackend::Threaded(inner) if inner.threads() == 3));
    assert!(matches!(CpuBackend.into(), AnyBackend::Cpu(_)));
}

#[test]
fn every_name_computes_forward_and_backward() {
    let x = Tensor::from_vec([2, 2], vec![1.0, -2.0, 3.0, 4.0]).unwrap();
    for name in ["cpu", "threaded", "threaded:2", "auto"] {
        let backend = open(name);
        assert_eq!(backend.matmul_2d(&x, &x).unwrap().data(), [-5.0, -10.0, 15.0, 10.0]);
        assert_eq!(backend.relu_backward(&x, &x).unwrap().data(), [1.0, 0.0, 3.0, 4.0]);
    }
}

#[test]
fn auto_takes_a_native_hardware_gpu_or_all_cores() {
    match open("auto") {
        #[cfg(feature = "gpu")]
        AnyBackend::Gpu(gpu) => {
            assert!(!gpu.adapter().is_software() && gpu.mode() == samebits::GpuMode::Native);
        }
        other => assert_eq!(other.to_string(), all_cores()),
    }
}

#[test]
fn a_bad_name_is_answered_with_the_good_ones() {
    for name in ["", "cuda", "CPU", "cpu:2", "threaded:", "threaded:0", "threaded:x", "threaded:-1"]
    {
        let message = name.parse::<AnyBackend>().unwrap_err().to_string();
        for part in ["`cpu`, `threaded`, `threaded:N`", "`auto`", &format!("found {name:?}")] {
            assert!(message.contains(part), "{message}");
        }
    }
    let too_many = "threaded:5000".parse::<AnyBackend>().unwrap_err();
    assert!(matches!(too_many, KernelError::InvalidArgument { argument: "threads", .. }));
}

#[cfg(not(feature = "gpu"))]
#[test]
fn gpu_needs_its_feature() {
    let message = "gpu".parse::<AnyBackend>().unwrap_err().to_string();
    assert!(message.contains("lacks the `gpu` feature") && message.contains("`auto`"), "{message}");
}

#[cfg(feature = "gpu")]
#[test]
fn gpu_work_runs_on_the_gpu() {
    let backend = match "gpu".parse::<AnyBackend>() {
        Err(error @ KernelError::NoAdapter) => {
            assert!(samebits::GpuBackend::adapters().is_empty());
            return crate::skip::cannot_run(error);
        }
        opened => opened.unwrap(),
    };
    let AnyBackend::Gpu(gpu) = &backend else { panic!("found {backend:?}") };
    assert_eq!(backend.to_string(), "gpu");
    gpu.release_buffers().unwrap();
    let before = gpu.allocated_bytes();
    let result = backend.relu(&Tensor::filled([1 << 16], -1.0).unwrap());
    assert!(gpu.allocated_bytes() > before);
    assert!(result.data().iter().all(|&x| x == 0.0));
}
