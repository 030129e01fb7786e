//! `.npy` files, against NumPy's.

use samebits::StoredType::{self, *};
use samebits::{
    ByteTensor, Element, IndexTensor, KernelError, NpyOptions, NpyReader, Tensor, TypedTensor,
    bf16, f16,
};
use sha2::{Digest, Sha256};

use super::{
    FLOATS, INTEGERS, assert_fails_with, assert_loaded, failed_tensor, fixture, npy_with, source,
};

fn load<T: Element>(bytes: &[u8]) -> Result<TypedTensor<T>, KernelError> {
    NpyReader::from_bytes(bytes)?.read()
}

fn with_shape(shape: &str, zeros: usize) -> Vec<u8> {
    npy_with(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"), zeros)
}

fn check_both_ways<T: Element>(stored_type: StoredType) {
    for (byte_order, order) in [('<', 'C'), ('<', 'F'), ('>', 'C'), ('>', 'F')] {
        let name = format!("{stored_type} {byte_order} {order}");
        let file = NpyReader::from_bytes(fixture(&name)).unwrap();
        assert_eq!((file.stored_type(), file.shape()), (stored_type, &[2, 3, 4][..]));
        assert_loaded(&file.read::<T>().unwrap(), stored_type);

        let options = NpyOptions::new().big_endian(byte_order == '>').fortran_order(order == 'F');
        let saved = source::<T>(stored_type).to_npy_bytes(&options.stored_type(stored_type));
        assert_eq!(saved.unwrap(), fixture(&name), "{name}");
    }
}

#[test]
fn every_type_and_order_loads_and_saves_as_in_numpy() {
    FLOATS.into_iter().for_each(check_both_ways::<f32>);
    INTEGERS.into_iter().for_each(check_both_ways::<i32>);
    check_both_ways::<bool>(Bool);

    let bytes = load::<u8>(fixture("uint8 < F")).unwrap();
    assert_eq!(bytes.to_npy_bytes(&NpyOptions::new()).unwrap(), fixture("uint8 < C"));
}

#[test]
fn sixteen_bit_tensors_load_and_save_as_in_numpy() {
    let options = NpyOptions::new();
    for name in ["float16 < C", "float16 > F", "float32 < C", "float64 > F"] {
        let halves = load::<f16>(fixture(name)).unwrap();
        assert_eq!(halves.to_npy_bytes(&options).unwrap(), fixture("float16 < C"), "{name}");
    }
    let halves = load::<bf16>(fixture("float32 < C")).unwrap();
    assert_fails_with(halves.to_npy_bytes(&options), "a type that NumPy has, found bfloat16");
    let widened = halves.to_npy_bytes(&options.stored_type(F32)).unwrap();
    assert_loaded(&load::<f32>(&widened).unwrap(), BF16);
    assert_fails_with(load::<f16>(fixture("float64 above")), "1e39, which does not fit float16");
    assert_fails_with(load::<f16>(fixture("int16 < C")), "is int16, not float16");
}

#[test]
fn later_versions_load_and_save_as_in_numpy() {
    for version in [2, 3] {
        let file = fixture(&format!("version {version}"));
        let tensor = load::<f32>(file).unwrap();
        assert_loaded(&tensor, F32);
        assert_eq!(tensor.to_npy_bytes(&NpyOptions::new().version(version)).unwrap(), file);
    }
}

#[test]
fn every_rank_and_size_loads_and_saves_as_in_numpy() {
    let others = [vec![0], vec![5], vec![1, 7], vec![3, 0, 2], vec![37, 1, 29, 41]];
    let mut digest = Sha256::new();
    for shape in (0..=64).map(|rank| vec![1; rank]).chain(others) {
        let counting = (0..shape.iter().product::<usize>()).map(|i| i as f32).collect();
        let tensor = Tensor::from_vec(&shape, counting).unwrap();
        for fortran in [false, true] {
            let file = tensor.to_npy_bytes(&NpyOptions::new().fortran_order(fortran)).unwrap();
            assert_eq!(load::<f32>(&file).unwrap(), tensor);
            digest.update(file);
        }
    }
    assert_eq!(digest.finalize()[..], *fixture("digest of shapes"));
}

#[test]
fn float64_rounds_as_in_numpy() {
    let found = load::<f32>(fixture("inexact")).unwrap();
    assert_eq!(bytemuck::cast_slice::<_, u8>(found.data()), fixture("loaded inexact"));
}

#[test]
fn other_writers_spellings_load() {
    for dictionary in [
        r#"{"shape":(1,2),"fortran_order":False,"descr":"<f4"}"#,
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1L, 2L), }   \n",
        " { 'descr' : '=f4' ,\n'fortran_order' : True , 'shape' : ( 1 , 2 , ) }",
    ] {
        assert_eq!(load(&npy_with(dictionary, 8)), Tensor::zeros([1, 2]));
    }
    let mut mask = npy_with("{'descr': '|b1', 'fortran_order': False, 'shape': (3,)}", 1);
    mask.extend([1, 255]);
    assert_eq!(load::<bool>(&mask).unwrap().data(), [false, true, true]);
}

#[test]
fn values_that_do_not_fit_are_not_loaded() {
    assert_fails_with(load::<i32>(fixture("int64 above")), "2147483648, which does not fit int32");
    assert_fails_with(load::<i32>(fixture("int64 below")), "holds -2147483649");
    assert_fails_with(load::<i32>(fixture("uint64 above")), "holds 18446744073709551615");
    assert_fails_with(load::<u8>(fixture("int8 < C")), "-128, which does not fit uint8");
    assert_fails_with(load::<f32>(fixture("float64 above")), "1e39, which does not fit float32");
}

#[test]
fn kinds_do_not_mix() {
    assert_fails_with(load::<i32>(fixture("float32 < C")), "is float32, not int32; read it as a");
    assert_fails_with(load::<f32>(fixture("int64 < C")), "`IndexTensor`");
    assert_fails_with(load::<u8>(fixture("bool < C")), "`MaskTensor`");
    assert_fails_with(load::<bool>(fixture("uint8 < C")), "is uint8, not bool");
}

#[test]
fn what_cannot_be_stored_is_not_saved() {
    let (options, one) = (NpyOptions::new(), Tensor::scalar(1.0));
    let to = |stored_type| options.stored_type(stored_type);
    assert_fails_with(one.to_npy_bytes(&to(I32)), "expected a float type");
    assert_fails_with(ByteTensor::scalar(1).to_npy_bytes(&to(Bool)), "expected an integer type");
    assert_fails_with(one.to_npy_bytes(&to(BF16)), "a type that NumPy has, found bfloat16");
    assert_fails_with(Tensor::scalar(65520.0).to_npy_bytes(&to(F16)), "does not fit float16");
    assert_fails_with(IndexTensor::scalar(-1).to_npy_bytes(&to(U64)), "does not fit uint64");
    assert_fails_with(one.to_npy_bytes(&options.version(4)), "1, 2 or 3, found 4");
    assert_fails_with(one.reshape([1; 65]).unwrap().to_npy_bytes(&options), "at most 64 axes");
    let (failed, error) = failed_tensor();
    assert_eq!(failed.to_npy_bytes(&options), Err(error));
}

#[test]
fn other_contents_are_named() {
    for (name, cause) in [
        ("objects", "pickled Python objects"),
        ("structured", "structured array"),
        ("long complex", "complex numbers of an unsupported width (`<c32`)"),
        ("strings", "strings"),
        ("dates", "dates"),
        ("npz", "an .npz"),
        ("pickle", "a pickle"),
        ("every type", "a safetensors file, not a .npy file"),
    ] {
        assert_fails_with(NpyReader::from_bytes(fixture(name)), cause);
    }
}

#[test]
fn a_file_of_any_other_length_is_refused() {
    for whole in ["float32 < C", "version 2"].map(fixture) {
        for len in 1..whole.len() {
            assert_fails_with(NpyReader::from_bytes(&whole[..len]), "truncated");
        }
        assert_fails_with(NpyReader::from_bytes(&whole.repeat(2)), "appended");
    }
}

#[test]
fn a_lying_header_is_refused() {
    for (file, cause) in [
        (with_shape("(1000000, 1000000)", 8), "describes 4000000000"),
        (with_shape("(4294967296, 4294967296)", 0), "too large"),
        (with_shape("(0, 4294967296, 4294967296)", 0), "too large"),
        (with_shape("(99999999999999999999999,)", 0), "the length of an axis"),
        (with_shape("(-1,)", 4), "the length of an axis"),
        (with_shape("(1.5,)", 4), "expected `)`"),
        (with_shape(&format!("({})", "1,".repeat(65)), 4), "65 axes"),
        (with_shape("(), 'shape': ()", 4), "`shape` twice"),
        (with_shape("(), 'order': 'F'", 4), "unknown key `order`"),
        (with_shape("()} {", 4), "expected its end"),
        (npy_with("{'descr': '<f4', 'shape': ()}", 4), "no `fortran_order`"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{".to_vec(), "header needs 4294967307 bytes"),
        (b"\x93NUMPY\x04\0\0\0".to_vec(), "version 4.0"),
    ] {
        assert_fails_with(load::<f32>(&file), cause);
    }
}

#[test]
fn a_changed_header_byte_is_an_error_or_describes_as_many_values() {
    let whole = fixture("float32 < C");
    for (index, byte) in (0..128).flat_map(|index| (0..=255).map(move |byte| (index, byte))) {
        let mut file = whole.to_vec();
        file[index] = byte;
        assert!(load::<f32>(&file).map_or(true, |tensor| tensor.shape() == [2, 3, 4]));
    }
}
