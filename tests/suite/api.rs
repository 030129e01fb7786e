//! The public types, used as a program would use them.

mod pointers;

use std::num::NonZeroUsize;

use samebits::{
    Backend, BackwardOps, ByteTensor, CpuBackend, IndexTensor, KernelError,
    ParallelElementwiseConfig, ParallelMatmulConfig, Pixels, ResizeFilter, Tensor,
    ThreadedCpuBackend, ThreadedCpuBackendConfig,
};

use crate::backends::{ALWAYS_PARALLEL, threaded};
use crate::compare::{check_each, on_cpu, ones, same_bits, tensor};
use crate::golden;
use crate::table::{self, Random};

#[test]
fn a_shape_is_a_vector_an_array_or_a_slice() {
    let shape = vec![2, 3];
    for made in [Tensor::zeros(&shape[..]), Tensor::zeros([2, 3]), Tensor::zeros(shape)] {
        let made = made.unwrap();
        assert_eq!((made.shape(), made.rank(), made.len()), (&[2, 3][..], 2, 6));
        assert_eq!(made.data(), [0.0; 6]);
    }
}

#[test]
fn constructors_fill_as_they_say() {
    assert_eq!(Tensor::ones([2]).unwrap().data(), [1.0, 1.0]);
    assert_eq!(Tensor::filled([2], 2.5).unwrap().try_data().unwrap(), [2.5, 2.5]);
    let scalar = Tensor::scalar(4.0);
    assert_eq!((scalar.rank(), scalar.data(), scalar.is_empty()), (0, &[4.0][..], false));
    assert!(Tensor::zeros([3, 0]).unwrap().is_empty());
    assert_eq!(IndexTensor::from_vec([2], vec![-1, 7]).unwrap().data(), [-1, 7]);
    assert_eq!(ByteTensor::from_vec([1, 2], vec![0, 255]).unwrap().data(), [0, 255]);
}

#[test]
fn zeros_are_zeros_after_other_buffers_were_freed() {
    for len in [5, 5000, 500_000] {
        drop(CpuBackend.exp(&ones(&[len])));
        assert!(Tensor::zeros([len]).unwrap().data().iter().all(|x| x.to_bits() == 0));
    }
}

#[test]
fn from_vec_reshape_and_into_vec_do_not_copy() {
    let values = vec![1.0; 600];
    let address = values.as_ptr();
    let mut tensor = Tensor::from_vec([20, 30], values).unwrap();
    assert_eq!(tensor.data().as_ptr(), address);
    assert_eq!(tensor.data_mut().as_ptr(), address);
    assert_eq!(tensor.reshape([600]).unwrap().data().as_ptr(), address);
    let values = tensor.into_vec();
    assert_eq!((values.as_ptr(), values.len()), (address, 600));
}

#[test]
fn a_result_becomes_a_vector_of_just_its_values() {
    for len in [0, 3, 100_001] {
        assert_eq!(ones(&[len]).neg().into_vec(), vec![-1.0; len]);
    }
}

#[test]
fn clones_share_until_one_is_written() {
    let original = tensor(&[2], &[1.0, 2.0]);
    for mut copy in [original.clone(), original.reshape([1, 2]).unwrap()] {
        assert_eq!(copy.data().as_ptr(), original.data().as_ptr());
        copy.data_mut()[0] = 9.0;
        assert_eq!((original.data(), copy.data()), (&[1.0, 2.0][..], &[9.0, 2.0][..]));
    }
    assert_eq!(original.clone().into_vec(), original.data());
}

#[test]
fn equality_is_numeric_and_same_bits_is_not() {
    let [zero, minus_zero, nan, other_nan] = [0.0, -0.0, f32::NAN, -f32::NAN].map(Tensor::scalar);
    assert!(
        zero == minus_zero && !zero.same_bits(&minus_zero) && zero.digest() != minus_zero.digest()
    );
    assert!(nan != other_nan && nan.same_bits(&other_nan) && nan.digest() == other_nan.digest());
    let (row, column) = (ones(&[1, 2]), ones(&[2, 1]));
    assert!(row != column && !row.same_bits(&column) && row.digest() != column.digest());
}

#[test]
fn shorthands_compute_what_they_name() {
    let matrix = tensor(&[2, 2], &[1.0, 4.0, 16.0, 64.0]);
    assert_eq!(matrix.neg().data(), [-1.0, -4.0, -16.0, -64.0]);
    assert_eq!(matrix.sqrt().data(), [1.0, 2.0, 4.0, 8.0]);
    assert_eq!(matrix.reciprocal().data(), [1.0, 0.25, 0.0625, 0.015625]);
    assert_eq!(matrix.scale(0.5).data(), [0.5, 2.0, 8.0, 32.0]);
    assert_eq!(matrix.div(&tensor(&[2], &[1.0, 4.0])).unwrap().data(), [1.0, 1.0, 16.0, 16.0]);
    assert_eq!(matrix.transpose_2d().unwrap().data(), [1.0, 16.0, 4.0, 64.0]);
    assert_eq!(matrix.sum(), 85.0);
}

#[test]
fn tensors_print_readably() {
    let matrix = tensor(&[2, 2], &[1.0, 2.5, -3.0, f32::NAN]);
    assert_eq!(matrix.to_string(), "[[1, 2.5],\n [-3, NaN]]");
    assert_eq!(format!("{matrix:4.1}"), "[[ 1.0,  2.5],\n [-3.0,  NaN]]");
    assert_eq!(Tensor::scalar(1.5).to_string(), "1.5");
    assert!(ones(&[2, 0]).to_string().contains("[2, 0]"));
    let debug = format!("{matrix:?}");
    assert!(debug.contains("[2, 2]") && debug.contains("2.5"), "{debug}");

    let large = ones(&[1000, 1000]);
    assert!(large.to_string().contains("...") && large.to_string().len() < 1000);
    assert!(format!("{large:?}").len() < 1000);
}

#[test]
fn strided_and_cropped_pixels_read_as_their_dense_copy() {
    // Two rows of three one-byte pixels. The last row has no padding after it.
    let strided = Pixels::strided(&[1, 2, 3, 99, 99, 4, 5, 6], 2, 3, 1, 5).unwrap();
    let read =
        |pixels, width| CpuBackend.resize_pixels(pixels, 2, width, ResizeFilter::Nearest).unwrap();
    assert_eq!(read(strided, 3).data(), [1, 2, 3, 4, 5, 6]);
    assert_eq!(read(strided.crop(0, 1, 2, 2).unwrap(), 2).data(), [2, 3, 5, 6]);
    assert_eq!(read(strided.crop(0, 1, 2, 2).unwrap().crop(0, 1, 2, 1).unwrap(), 1).data(), [3, 6]);
}

#[test]
fn a_threaded_backend_reports_its_thresholds() {
    let threads = NonZeroUsize::new(2).unwrap();
    let matmul =
        ParallelMatmulConfig { min_parallel_output_elements: 7, min_parallel_shared_dim: 8 };
    let elementwise = ParallelElementwiseConfig { min_parallel_elements: 9 };
    let configs = |backend: Result<ThreadedCpuBackend, KernelError>| {
        backend.map(|backend| (backend.matmul_config(), backend.elementwise_config())).unwrap()
    };
    assert_eq!(configs(ThreadedCpuBackend::new(threads)), Default::default());
    assert_eq!(
        configs(ThreadedCpuBackend::with_config(threads, matmul)),
        (matmul, Default::default())
    );
    let full = ThreadedCpuBackendConfig { matmul, elementwise };
    assert_eq!(configs(ThreadedCpuBackend::with_full_config(threads, full)), (matmul, elementwise));
}

#[test]
fn install_runs_calls_inside_the_pool_with_the_same_bits() {
    let backend = threaded(3, ALWAYS_PARALLEL);
    backend.install(|| {
        assert_eq!(rayon::current_num_threads(), 3);
        check_each(golden::cases(), |case| same_bits(table::run(&backend, case), &on_cpu(case)));
    });
}

#[test]
fn callers_inside_and_outside_the_pool_can_share_a_backend_and_its_weights() {
    use rayon::prelude::*;

    let backend = threaded(2, ALWAYS_PARALLEL);
    let operands = || [[40, 300], [300, 70]].map(|shape| Random::new(0).tensor(&shape));
    let [lhs, rhs] = operands();
    let expected = CpuBackend.matmul_2d(&lhs, &rhs).unwrap();
    for _ in 0..20 {
        let [lhs, unpacked] = operands();
        let agrees = |_| backend.matmul_2d(&lhs, &unpacked).unwrap().same_bits(&expected);
        std::thread::scope(|scope| {
            scope.spawn(|| assert!((0..4).all(agrees)));
            assert!(backend.install(|| (0..8).into_par_iter().all(agrees)));
        });
    }
}

/// A type from outside the crate that changes one method.
struct Leaky;

impl Backend for Leaky {
    fn relu(&self, input: &Tensor) -> Tensor {
        let values = input.data().iter().map(|&x| if x < 0.0 { x / 2.0 } else { x }).collect();
        Tensor::from_vec(input.shape(), values).unwrap()
    }
}

impl BackwardOps for Leaky {}

#[test]
fn an_outside_backend_overrides_one_method_and_inherits_the_rest() {
    let backends: [Box<dyn Backend>; 2] = [Box::new(CpuBackend), Box::new(Leaky)];
    let outputs = backends.map(|backend| backend.relu(&Tensor::scalar(-4.0)).data()[0]);
    assert_eq!(outputs, [0.0, -2.0]);
    let others = golden::cases().filter(|case| case.op != "relu");
    check_each(others, |case| same_bits(table::run(&Leaky, case), &on_cpu(case)));
}

/// These are checked by compiling.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    const fn plain<T: Copy + Default>() {}
    const fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}
    shareable::<Tensor>();
    shareable::<ThreadedCpuBackend>();
    plain::<CpuBackend>();
    plain::<ThreadedCpuBackendConfig>();
    error::<KernelError>();
};
