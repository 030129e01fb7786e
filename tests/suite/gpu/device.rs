//! Where tensors live, and what happens when the device fails.

use samebits::{
    Backend, ConvOptions, CpuBackend, GpuBackend, GpuOptions, KernelError, PoolOptions, Tensor,
    TensorOps,
};

use super::{backends, exhaustive, private};
use crate::compare::{ones, tensor};
use crate::table::Random;

fn network(backend: &dyn Backend, input: &Tensor, kernel: &Tensor) -> Tensor {
    let features = backend.conv(input, kernel, None, &ConvOptions::new().padding(1)).unwrap();
    let pooled = backend.max_pool(&backend.relu(&features), &PoolOptions::new(2)).unwrap();
    backend.softmax_last_dim(&backend.global_avg_pool(&pooled).unwrap()).unwrap()
}

fn picture(seed: u64) -> Tensor {
    Random::new(seed).tensor(&[1, 4, 7, 3])
}

fn kernel() -> Tensor {
    Random::new(0).tensor(&[3, 3, 3, 5])
}

#[test]
fn a_thousand_inferences_leave_device_memory_flat() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let kernel = kernel();
    let bytes_after = |seed| {
        let input = picture(seed);
        assert!(network(&gpu, &input, &kernel).same_bits(&network(&CpuBackend, &input, &kernel)));
        gpu.allocated_bytes()
    };
    let bytes: Vec<usize> = (0..1000).map(bytes_after).collect();
    assert!(
        bytes[3] > 0 && bytes[3..].iter().all(|&later| later == bytes[3]),
        "{:?}",
        &bytes[..20]
    );
    drop(kernel);
    gpu.release_buffers().unwrap();
    assert_eq!(gpu.allocated_bytes(), 0);
}

#[test]
fn the_same_convolution_gives_the_same_bits_after_other_work() {
    for gpu in backends() {
        let conv = || gpu.conv2d_nhwc(&picture(1), &kernel(), None, 1, 1).unwrap();
        let first = conv().digest();
        // Leaves NaNs in the buffers that the next call will reuse.
        (1..200).step_by(9).for_each(|len| drop(gpu.sqrt(&Tensor::filled([len], -1.0).unwrap())));
        assert_eq!(conv().digest(), first);
    }
}

#[test]
fn an_upload_does_not_overtake_work_that_is_still_queued() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let results: Vec<_> =
        (0..100).map(|value| gpu.neg(&Tensor::filled([8], value as f32).unwrap())).collect();
    for (value, result) in results.iter().enumerate() {
        assert_eq!(result.data(), [-(value as f32); 8]);
    }
}

#[test]
fn tensors_are_uploaded_once_until_they_change() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let settled = || gpu.release_buffers().map(|()| gpu.allocated_bytes()).unwrap();
    let mut weights = gpu.upload(&ones(&[1024])).unwrap();
    assert_eq!(settled(), 4096);
    let mut result = gpu.add(&weights, &weights).unwrap();
    assert_eq!(settled(), 8192);
    weights.data_mut()[0] = 5.0;
    result.data_mut()[0] = 7.0;
    assert_eq!(settled(), 0);
    let sum = gpu.download(&gpu.add(&weights, &result).unwrap()).unwrap();
    assert_eq!((settled(), &sum.data()[..2]), (8192, &[12.0, 3.0][..]));
}

#[test]
fn a_tensor_moves_between_devices_and_outlives_its_backend() {
    let Some(first) = private(GpuOptions::new()) else { return };
    let negated = first.neg(&tensor(&[2], &[1.0, 2.0]));
    drop(first);
    let doubled = backends()[0].add(&negated, &negated).unwrap();
    assert_eq!(CpuBackend.mul(&doubled, &negated).unwrap().data(), [2.0, 8.0]);
}

#[test]
fn threads_share_a_backend() {
    let kernel = &kernel();
    let work = |gpu: &GpuBackend, thread: u64| {
        for input in (0..25).map(|round| picture(thread * 100 + round)) {
            assert!(network(gpu, &input, kernel).same_bits(&network(&CpuBackend, &input, kernel)));
        }
    };
    for gpu in backends() {
        std::thread::scope(|scope| {
            (0..4).for_each(|thread| drop(scope.spawn(move || work(gpu, thread))))
        });
    }
}

#[test]
fn a_bad_index_that_was_computed_on_the_device_is_an_error() {
    for gpu in backends() {
        let lookup = |index: f32| {
            gpu.embedding_lookup(&ones(&[3, 2]), &gpu.neg(&tensor(&[2], &[0.0, -index])))
        };
        assert_eq!(lookup(2.0).unwrap().data(), [1.0; 4]);
        for bad in [-1.0, 1.9, 3.0, f32::NAN, f32::INFINITY, 1e30] {
            let message = lookup(bad).unwrap_err().to_string();
            assert!(message.contains(&format!("{bad} at position 1")), "{message}");
        }
    }
}

#[test]
fn a_bad_integer_that_was_computed_on_the_device_is_an_error() {
    for gpu in backends() {
        let computed = gpu.int_neg(&crate::indexing::indices(&[3], &[-1, 0, -3]));
        let outside = gpu.index_select(&ones(&[3]), 0, &computed).unwrap_err().to_string();
        assert!(outside.contains("3 at position 2"), "{outside}");
        let zero = gpu.int_div(&computed, &computed).unwrap_err().to_string();
        assert!(zero.contains("0 at position 1"), "{zero}");
    }
}

#[test]
fn running_out_of_memory_is_an_error_that_a_plain_tensor_carries() {
    let Some(gpu) = private(GpuOptions::new().memory_limit(3 << 20)) else { return };
    let failed = gpu.relu(&ones(&[1 << 19]));
    let expected = KernelError::OutOfDeviceMemory { bytes: 2 << 20 };
    assert_eq!(failed.try_digest(), Err(expected.clone()));
    assert_eq!(CpuBackend.add(&gpu.exp(&failed), &failed).unwrap_err(), expected);
    assert!(format!("{failed} {failed:?}").contains("out of GPU memory"));
    assert_eq!(gpu.neg(&ones(&[1 << 17])).data()[0], -1.0);
}

/// Takes all of the card's memory for a moment, so it runs only with `SAMEBITS_EXHAUSTIVE`.
#[test]
fn filling_the_card_is_an_error_that_can_be_recovered_from() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    if !exhaustive() || gpu.adapter().is_software() {
        return crate::skip::left_out("it needs SAMEBITS_EXHAUSTIVE=1 and a hardware adapter");
    }
    let (column, row) = (ones(&[1 << 14, 1]), ones(&[1, 1 << 14]));
    let results: Result<Vec<_>, _> = (0..1000).map(|_| gpu.add(&column, &row)).collect();
    assert!(matches!(results, Err(KernelError::OutOfDeviceMemory { .. })), "{:?}", results.err());
    assert_eq!(gpu.neg(&row).data()[0], -1.0);
}

#[test]
fn losing_the_device_is_an_error() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let (read, unread) = (gpu.neg(&ones(&[4])), gpu.neg(&ones(&[4])));
    read.data();
    samebits::internals::lose_device(&gpu);
    let outcomes =
        [unread.try_data().map(drop), gpu.relu(&read).try_data().map(drop), gpu.synchronize()];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(KernelError::DeviceLost { .. })), "{outcome:?}");
    }
    assert_eq!(read.data(), [-1.0; 4]);
}
