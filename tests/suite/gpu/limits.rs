//! Work past an adapter's limits on loops, dispatches and bindings.

use samebits::{
    Backend, ConvOptions, CpuBackend, GpuOptions, Pixels, PoolOptions, ResizeFilter, Tensor,
    TensorOps,
};

use super::{backends, private};
use crate::compare::{ones, same_bits_everywhere};
use crate::sweeps::drawn;
use crate::table::Random;

#[test]
fn sums_of_70_000_products_are_not_cut_short() {
    for gpu in backends() {
        // Few outputs are summed block beside block, and more of them one pass after another.
        for columns in [1, 260] {
            let product = gpu.matmul_2d(&ones(&[1, 70_000]), &ones(&[70_000, columns])).unwrap();
            assert_eq!(product.data(), vec![70_000.0; columns]);
        }
        let (signal, kernel) = (ones(&[1, 70_000, 2]), ones(&[70_000, 1, 2]));
        let depthwise = gpu.conv(&signal, &kernel, None, &ConvOptions::new().groups(2)).unwrap();
        assert_eq!(depthwise.data(), [70_000.0; 2]);
    }
}

#[test]
fn windows_of_70_000_taps_are_not_cut_short() {
    let random = &mut Random::new(0);
    let (signal, bytes) = (random.tensor(&[1, 3, 23_400, 1]), random.bytes(&[70_000]));
    let pixels = Pixels::new(bytes.data(), 1, 70_000, 1).unwrap();
    let options = PoolOptions::new([3, 23_399]).stride(1);
    let results = |backend: &dyn Backend| {
        let shrunk = backend.resize_pixels(pixels, 1, 1, ResizeFilter::Bilinear).unwrap();
        let pooled = [backend.avg_pool(&signal, &options), backend.max_pool(&signal, &options)];
        (shrunk.digest(), pooled.map(|pooled| pooled.unwrap().digest()))
    };
    for gpu in backends() {
        assert_eq!(results(gpu), results(&CpuBackend));
    }
}

#[test]
fn the_last_of_17_million_values_is_reached() {
    let mut input = Tensor::filled([17_000_000], -1.0).unwrap();
    input.data_mut()[16_999_999] = 5.0;
    for gpu in backends() {
        assert_eq!(gpu.relu(&input).data()[16_999_998..], [0.0, 5.0]);
        // A copy has a workgroup for every 256 values: more than one side of a grid holds.
        let moved = gpu.transpose_2d(&input.reshape([2, 8_500_000]).unwrap()).unwrap();
        assert_eq!(moved.data()[16_999_998..], [-1.0, 5.0]);
    }
}

#[test]
fn the_last_of_81_920_matrices_is_reached() {
    let shapes: [(&str, &[usize]); 2] = [("lhs", &[81_920, 2, 3]), ("rhs", &[81_920, 3, 2])];
    let case = drawn(&mut Random::new(0), "batched_matmul", &shapes);
    same_bits_everywhere(&case, &crate::compare::on_cpu(&case)).unwrap();
}

#[test]
fn only_a_tensor_too_large_to_bind_goes_to_the_cpu() {
    let Some(gpu) = private(GpuOptions::new()) else { return };
    let most = gpu.largest_tensor_bytes() / 4;
    for (len, fallbacks) in [(most, 0), (most + 1, 1)] {
        let mut input = Tensor::zeros([len]).unwrap();
        input.data_mut()[len - 1] = 3.0;
        assert_eq!(gpu.neg(&gpu.upload(&input).unwrap()).data()[len - 1], -3.0);
        assert_eq!(gpu.cpu_fallbacks(), fallbacks);
    }
}
