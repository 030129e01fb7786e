//! 64-bit and complex elements in files and digests, against NumPy and the safetensors package.

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use samebits::StoredType::{self, *};
use samebits::{
    Complex, Element, KernelError, NpyOptions, NpyReader, SafetensorsReader, SafetensorsWriter,
    Tensor, TypedTensor, bf16,
};
use sha2::{Digest, Sha256};

use super::{assert_fails_with, fixture, npy_with};

fn source<T: Element + Pod>() -> TypedTensor<T> {
    let bytes = fixture(&format!("wide source {}", StoredType::of::<T>()));
    TypedTensor::from_vec([2, 3, 4], pod_collect_to_vec(bytes)).unwrap()
}

fn npy(name: &str) -> NpyReader<'static> {
    NpyReader::from_bytes(fixture(name)).unwrap()
}

/// Compares bytes, so that a NaN's sign and payload count.
#[track_caller]
fn assert_is_source<T: Element + Pod>(found: Result<TypedTensor<T>, KernelError>) {
    let found = found.unwrap();
    assert_eq!(found.shape(), [2, 3, 4]);
    assert_eq!(cast_slice::<T, u8>(found.data()), cast_slice::<T, u8>(source::<T>().data()));
}

#[test]
fn npy_files_load_and_save_as_in_numpy() {
    fn check<T: Element + Pod>() {
        for (byte_order, order) in [('<', 'C'), ('<', 'F'), ('>', 'C'), ('>', 'F')] {
            let name = format!("wide {} {byte_order} {order}", StoredType::of::<T>());
            assert_eq!(npy(&name).stored_type(), StoredType::of::<T>());
            assert_is_source(npy(&name).read::<T>());
            assert_is_source(npy(&name).read_lossless::<T>());
            let options =
                NpyOptions::new().big_endian(byte_order == '>').fortran_order(order == 'F');
            assert_eq!(source::<T>().to_npy_bytes(&options).unwrap(), fixture(&name), "{name}");
        }
    }
    check::<i64>();
    check::<f64>();
    check::<Complex<f32>>();
    check::<Complex<f64>>();
    let integers = npy("wide int64 > F").read::<i64>().unwrap();
    assert_eq!(integers.data()[..3], [i64::MIN, i64::MAX, (1 << 53) + 1]);
}

#[test]
fn an_array_of_many_pieces_loads_and_saves_as_in_numpy() {
    let counting = (0..67 * 131).map(|i| Complex::new(f64::from(2 * i), f64::from(2 * i + 1)));
    let tensor = TypedTensor::from_vec([67, 131], counting.collect()).unwrap();
    let file =
        tensor.to_npy_bytes(&NpyOptions::new().big_endian(true).fortran_order(true)).unwrap();
    assert_eq!(Sha256::digest(&file)[..], *fixture("digest of many pieces"));
    assert_eq!(NpyReader::from_bytes(&file).unwrap().read(), Ok(tensor));
}

#[test]
fn safetensors_files_load_and_save_as_in_python() {
    let python = SafetensorsReader::from_bytes(fixture("wide types")).unwrap();
    assert_is_source(python.read::<i64>("int64"));
    assert_is_source(python.read::<f64>("float64"));
    assert_is_source(python.read::<Complex<f32>>("complex64"));

    let mut file = SafetensorsWriter::new();
    file.add("int64", &source::<i64>()).unwrap();
    file.add("float64", &source::<f64>()).unwrap();
    file.add("complex64", &source::<Complex<f32>>()).unwrap();
    file.add("plain", &Tensor::ones([3]).unwrap()).unwrap();
    assert_eq!(file.to_bytes().unwrap(), fixture("wide types"));
}

#[test]
fn safetensors_takes_complex128_only_by_rounding_it() {
    let inexact = npy("inexact complex").read::<Complex<f64>>().unwrap();
    let mut file = SafetensorsWriter::new();
    assert_fails_with(file.add("z", &inexact), "such as complex64, found complex128");
    file.add_as("z", &inexact, Complex64).unwrap();
    let bytes = file.to_bytes().unwrap();
    let saved = SafetensorsReader::from_bytes(&bytes).unwrap().read::<Complex<f32>>("z");
    assert_eq!(saved.unwrap(), npy("rounded complex").read().unwrap());
}

#[test]
fn complex_widths_convert_as_in_numpy() {
    let options = NpyOptions::new();
    let rounded = npy("inexact complex").read::<Complex<f32>>().unwrap();
    assert_eq!(rounded.to_npy_bytes(&options).unwrap(), fixture("rounded complex"));
    assert_eq!(
        rounded.to_npy_bytes(&options.stored_type(Complex128)).unwrap(),
        fixture("widened complex")
    );
    let widened = npy("rounded complex").read::<Complex<f64>>().unwrap();
    assert_eq!(widened.to_npy_bytes(&options).unwrap(), fixture("widened complex"));
}

#[test]
fn a_value_that_does_not_fit_names_both_types() {
    assert_fails_with(npy("int64 above").read::<i32>(), "fit int32; its type is int64");
    assert_fails_with(npy("uint64 above").read::<i64>(), "fit int64; its type is uint64");
    assert_fails_with(npy("float64 above").read::<f32>(), "fit float32; its type is float64");
    assert_fails_with(
        npy("complex128 above").read::<Complex<f32>>(),
        "1e39, which does not fit complex64; its type is complex128",
    );
    let narrowed = source::<i64>().to_npy_bytes(&NpyOptions::new().stored_type(I32));
    assert_fails_with(
        narrowed,
        "-9223372036854775808, which does not fit int32; its type is int64",
    );
}

#[test]
fn a_lossless_read_refuses_only_what_would_round() {
    assert_fails_with(
        npy("inexact").read_lossless::<f32>(),
        "0.1, which does not fit float32 exactly; its type is float64",
    );
    assert_fails_with(npy("inexact complex").read_lossless::<Complex<f32>>(), "complex64 exactly");
    let file = SafetensorsReader::from_bytes(fixture("every type")).unwrap();
    assert_fails_with(
        file.read_lossless::<bf16>("float32"),
        "bfloat16 exactly; its type is float32",
    );

    // NumPy widened these from float32, among them a NaN, the infinities and a subnormal.
    super::assert_loaded(&npy("float64 > F").read_lossless::<f32>().unwrap(), F64);
    super::assert_loaded(&file.read_lossless::<i32>("int64").unwrap(), I64);
}

#[test]
fn another_kind_names_both_types_and_the_tensor_to_use() {
    assert_fails_with(
        npy("wide complex64 < C").read::<f32>(),
        "is complex64, not float32; read it as a `TypedTensor<Complex<f32>>`",
    );
    assert_fails_with(npy("wide complex128 < C").read::<f64>(), "`TypedTensor<Complex<f64>>`");
    assert_fails_with(
        npy("float64 < C").read::<Complex<f64>>(),
        "is float64, not complex128; read it as a `TypedTensor<f64>`",
    );
    assert_fails_with(npy("int64 < C").read::<f64>(), "read it as a `TypedTensor<i64>`");
    let as_real = source::<Complex<f32>>().to_npy_bytes(&NpyOptions::new().stored_type(F32));
    assert_fails_with(as_real, "a complex type, for a tensor of complex64, found float32");
}

#[test]
fn an_unsupported_type_is_named_beside_the_one_asked_for() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, fixture("long complex")).unwrap();
    let loaded = TypedTensor::<Complex<f64>>::load_npy(&file);
    assert_fails_with(loaded, "(`<c32`); expected a type that converts to complex128");
}

#[test]
fn a_shape_that_only_narrow_elements_could_have_is_refused() {
    let header =
        format!("{{'descr': '<c16', 'fortran_order': False, 'shape': (0, {})}}", 1_u64 << 60);
    let file = npy_with(&header, 0);
    assert_fails_with(NpyReader::from_bytes(&file).unwrap().read::<Complex<f64>>(), "too large");
}

#[test]
fn digests_are_what_the_documented_recipe_gives() {
    fn check<T: Element + Pod>() {
        let name = format!("wide digest {}", StoredType::of::<T>());
        assert_eq!(source::<T>().digest().as_bytes(), fixture(&name), "{name}");
    }
    check::<i64>();
    check::<f64>();
    check::<Complex<f32>>();
    check::<Complex<f64>>();
}
