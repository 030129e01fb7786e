//! A GPU as part of an application: its device, its buffers, and frames in flight.

use samebits::{
    Backend, ConvOptions, CpuBackend, GpuBackend, GpuOptions, KernelError, Pipeline, Recorder,
    Tensor, wgpu,
};

use super::{backends, private};
use crate::compare::{check_each, on_cpu, same_bits};
use crate::golden;
use crate::table::{self, Random};

const SHAPE: [usize; 4] = [1, 5, 6, 3];

fn network(backend: &dyn Backend, x: &Tensor) -> Tensor {
    let kernel = Random::new(0).tensor(&[3, 3, 3, 3]);
    backend.relu(&backend.conv(x, &kernel, None, &ConvOptions::new().padding(1)).unwrap())
}

fn pipeline(backend: &dyn Backend) -> Pipeline {
    let recorder = Recorder::new();
    recorder.output("y", &network(&recorder, &recorder.input("x", SHAPE).unwrap())).unwrap();
    recorder.finish().compile(backend).unwrap()
}

/// A device of the application's own, with the least that WebGPU's compatibility mode promises.
fn modest_device() -> Option<(GpuBackend, wgpu::Queue)> {
    backends().first()?;
    let instance = wgpu::Instance::default();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let required_limits = wgpu::Limits {
        max_compute_invocations_per_workgroup: 128,
        max_compute_workgroup_size_x: 128,
        ..Default::default()
    };
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    Some((GpuBackend::with_options(&GpuOptions::new().device(&adapter, &device)).unwrap(), queue))
}

#[test]
fn a_callers_device_of_128_invocations_runs_each_kind_of_shader_on_its_buffers() {
    let Some((gpu, queue)) = modest_device() else { return };
    let ops = [
        "add",
        "softmax_last_dim",
        "sum_all",
        "matmul_2d",
        "attention",
        "cumsum",
        "top_k",
        "fft",
        "max_pool",
        "integer_conv",
        "scatter",
        "batched_nms",
    ];
    check_each(ops.map(|op| golden::cases().find(|case| case.op == op).unwrap()), |case| {
        same_bits(table::run(&gpu, case), &on_cpu(case))
    });

    let buffer = |size, usage| {
        gpu.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    };
    let both = wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    let (x, source, target) = (Random::new(1).tensor(&SHAPE), buffer(360, both), buffer(360, both));
    queue.write_buffer(&source, 0, bytemuck::cast_slice(x.data()));
    let on_device: Tensor = gpu.tensor_from_buffer(&source, SHAPE).unwrap();
    let outputs =
        pipeline(&gpu).workspace().unwrap().run_on_device(&[(&on_device).into()]).unwrap();
    gpu.copy_to_buffer(&outputs.get::<f32>(0).unwrap(), &target).unwrap();
    assert!(
        gpu.tensor_from_buffer::<f32>(&target, SHAPE).unwrap().same_bits(&network(&CpuBackend, &x))
    );
    assert_eq!(gpu.cpu_fallbacks(), 0);

    let short = gpu.tensor_from_buffer::<f32>(&buffer(356, both), SHAPE).unwrap_err().to_string();
    assert!(short.contains("360"), "{short}");
    let unwritable =
        gpu.copy_to_buffer(&x, &buffer(360, wgpu::BufferUsages::COPY_SRC)).unwrap_err().to_string();
    assert!(unwritable.contains("COPY_DST"), "{unwritable}");
}

#[test]
fn frames_in_flight_and_outputs_on_the_device_stay_apart() {
    let frames: Vec<_> = (1..6).map(|seed| Random::new(seed).tensor(&SHAPE)).collect();
    for backend in backends().iter().map(|gpu| gpu as &dyn Backend).chain([&CpuBackend as _]) {
        let pipeline = pipeline(backend);
        let mut workspaces = [(); 2].map(|()| pipeline.workspace().unwrap());
        let mut y = Tensor::zeros(SHAPE).unwrap();
        assert!(matches!(
            workspaces[0].wait(&mut [(&mut y).into()]),
            Err(KernelError::InvalidArgument { .. })
        ));
        workspaces[0].submit(&[(&frames[0]).into()]).unwrap();
        assert!(
            workspaces[0]
                .submit(&[(&frames[0]).into()])
                .unwrap_err()
                .to_string()
                .contains("`wait` first")
        );
        for (turn, frame) in frames.iter().enumerate() {
            if let Some(next) = frames.get(turn + 1) {
                workspaces[(turn + 1) % 2].submit(&[next.into()]).unwrap();
            }
            workspaces[turn % 2].wait(&mut [(&mut y).into()]).unwrap();
            assert!(y.same_bits(&network(&CpuBackend, frame)), "frame {turn}");
        }
        let kept: Vec<_> = frames
            .iter()
            .map(|frame| workspaces[0].run_on_device(&[frame.into()]).unwrap())
            .collect();
        for (outputs, frame) in kept.iter().zip(&frames) {
            assert!(outputs.get::<f32>(0).unwrap().same_bits(&network(&CpuBackend, frame)));
        }
    }
}

#[test]
fn a_damaged_shader_cache_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let x = Random::new(1).tensor(&SHAPE);
    let run = || {
        let gpu = private(GpuOptions::new().shader_cache(folder.path().join("shaders")))?;
        assert!(network(&gpu, &x).same_bits(&network(&CpuBackend, &x)));
        gpu.wgpu_device().features().contains(wgpu::Features::PIPELINE_CACHE).then_some(())
    };
    let Some(()) = run() else { return };
    let files: Vec<_> = std::fs::read_dir(folder.path().join("shaders")).unwrap().collect();
    let [Ok(file)] = &*files else { panic!("{files:?}") };
    std::fs::write(file.path(), [7; 100]).unwrap();
    run();
    assert_ne!(std::fs::read(file.path()).unwrap(), [7; 100]);

    let refusal = GpuBackend::with_options(&GpuOptions::new().shader_cache(file.path()))
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("cannot keep shaders in"), "{refusal}");
}
