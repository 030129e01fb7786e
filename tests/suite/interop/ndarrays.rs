//! Tensors to and from `ndarray`.

use ndarray::{Array, Array0, Array2, ArrayD, Axis, Ix2, Ix3, IxDyn, ShapeBuilder, arr0, array, s};
use samebits::{Complex, Element, IndexTensor, KernelError, Tensor, TensorView, TypedTensor};

use super::{assert_fails_with, failed_tensor};

fn counting() -> Array2<i32> {
    array![[0, 1, 2], [3, 4, 5], [6, 7, 8]]
}

#[test]
fn every_memory_order_becomes_row_major() {
    let column_major = Array::from_shape_vec((2, 3).f(), vec![0, 3, 1, 4, 2, 5]).unwrap();
    let cases: [(Array2<i32>, [usize; 2], &[i32]); 7] = [
        (column_major, [2, 3], &[0, 1, 2, 3, 4, 5]),
        (counting().reversed_axes(), [3, 3], &[0, 3, 6, 1, 4, 7, 2, 5, 8]),
        (counting().slice_move(s![1..2, ..]), [1, 3], &[3, 4, 5]),
        (counting().slice_move(s![..2, ..]), [2, 3], &[0, 1, 2, 3, 4, 5]),
        (counting().slice_move(s![..;-2, 1..]), [2, 2], &[7, 8, 1, 2]),
        (counting().slice_move(s![2.., ..;-1]), [1, 3], &[8, 7, 6]),
        (counting().slice_move(s![1..1, ..]), [0, 3], &[]),
    ];
    for (array, shape, values) in cases {
        let expected = IndexTensor::from_vec(shape, values.to_vec());
        assert_eq!(IndexTensor::from_ndarray(array.view()), expected);
        assert_eq!(IndexTensor::from_ndarray(array), expected);
    }
    let row = array![1, 2];
    let repeated = IndexTensor::from_ndarray(row.broadcast((2, 2)).unwrap());
    assert_eq!(repeated.unwrap().data(), [1, 2, 1, 2]);
}

#[test]
fn every_element_type_goes_there_and_back_without_a_copy() {
    fn check<T: Element>(values: [T; 2]) {
        let array = Array::from_vec(values.to_vec()).insert_axis(Axis(0));
        let address = array.as_ptr();
        let mut tensor = TypedTensor::from_ndarray(array).unwrap();
        assert_eq!((tensor.shape(), tensor.data()), (&[1, 2][..], &values[..]));
        assert_eq!(tensor.as_ndarray::<Ix2>().unwrap().as_ptr(), address);
        assert_eq!(tensor.as_ndarray_mut::<IxDyn>().unwrap().as_ptr(), address);
        let array: Array2<T> = tensor.into_ndarray().unwrap();
        assert_eq!((array.as_ptr(), array[[0, 1]]), (address, values[1]));
    }
    check([1.5_f32, -2.0]);
    check([1_i32, -2]);
    check([1_u8, 255]);
    check([false, true]);
    check([i64::MIN, (1 << 53) + 1]);
    check([0.1_f64, 5e-324]);
    check([Complex::new(1.5_f32, -2.0), Complex::new(0.0, 3.0)]);
    check([Complex::new(0.1_f64, -2.0), Complex::new(0.0, 5e-324)]);
}

#[test]
fn any_rank_converts() {
    let scalar: Array0<f32> = Tensor::from_ndarray(arr0(2.0)).unwrap().into_ndarray().unwrap();
    assert_eq!(scalar, arr0(2.0));
    for shape in [&[2, 1, 2, 1, 2, 1, 2, 3][..], &[4, 0, 2]] {
        let array = ArrayD::from_shape_fn(shape, |index| index[0] as f32 - index[2] as f32);
        assert_eq!(Tensor::from_ndarray(array.view()).unwrap().into_ndarray(), Ok(array));
    }
}

#[test]
fn shared_values_are_not_written_through() {
    let shared = counting().into_shared();
    let original = IndexTensor::from_ndarray(shared.clone()).unwrap();
    let mut copy = original.clone();
    copy.as_ndarray_mut::<Ix2>().unwrap().column_mut(0).fill(9);
    assert_eq!(copy.data(), [9, 1, 2, 9, 4, 5, 9, 7, 8]);
    assert_eq!(original.as_ndarray::<Ix2>().unwrap(), shared);
}

#[test]
fn failures_are_errors() {
    let matrix = Tensor::zeros([2, 3]).unwrap();
    assert_fails_with(matrix.as_ndarray::<Ix3>(), "expected rank 3, found shape [2, 3]");
    let one = arr0(1.0);
    let vast = Tensor::from_ndarray(one.broadcast(1_usize << 60).unwrap());
    assert!(matches!(vast, Err(KernelError::OutOfMemory { .. })));
    let wide = arr0(Complex::new(1.0_f64, 0.0));
    let vast = TypedTensor::from_ndarray(wide.broadcast(1_usize << 60).unwrap());
    assert!(matches!(vast, Err(KernelError::TooLarge { operation: "from_ndarray", .. })));

    let (mut failed, error) = failed_tensor();
    assert_eq!(failed.as_ndarray::<IxDyn>().unwrap_err(), error);
    assert_eq!(failed.as_ndarray_mut::<IxDyn>().unwrap_err(), error);
    assert_eq!(failed.into_ndarray::<IxDyn>().unwrap_err(), error);
}

#[test]
fn a_view_of_any_slice_has_its_elements_and_needs_the_array_that_holds_its_gaps() {
    let (whole, other) = (counting(), counting());
    let slices = [
        whole.t(),
        whole.slice(s![..;-2, 1..]),
        whole.slice(s![1..1, ..]),
        whole.slice(s![..;-1, ..;-1]),
    ];
    for slice in slices {
        let view = TensorView::from_ndarray_slice(whole.view(), slice).unwrap();
        assert_eq!(view.to_tensor(), IndexTensor::from_ndarray(slice));
    }
    let row = array![1, 2];
    let repeated = TensorView::from_ndarray(row.broadcast((2, 2)).unwrap()).unwrap();
    assert_eq!(repeated.to_tensor().unwrap().data(), [1, 2, 1, 2]);
    assert!(
        TensorView::from_ndarray(whole.column(0)).unwrap_err().to_string().contains("without gaps")
    );
    assert!(TensorView::from_ndarray_slice(other.view(), whole.view()).is_err());
}
