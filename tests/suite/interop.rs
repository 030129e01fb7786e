//! Files and other crates' types. `tests/fixtures/files.py` writes the expected files.

#[cfg(feature = "approx")]
mod approximate;
#[cfg(feature = "image")]
mod images;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(feature = "ndarray")]
mod ndarrays;
mod npy_files;
mod paths;
mod safetensors_files;
mod wide_types;

use std::fmt::Debug;
use std::sync::Arc;

use safetensors::SafeTensors;
use samebits::StoredType::{self, *};
use samebits::internals::{Execute, Input, Plan, Storage, executor};
use samebits::{Backend, Element, Executor, KernelError, Tensor, TypedTensor};

const FLOATS: [StoredType; 3] = [F16, F32, F64];
const INTEGERS: [StoredType; 8] = [U8, U16, U32, U64, I8, I16, I32, I64];

fn fixture(name: &str) -> &'static [u8] {
    let all = SafeTensors::deserialize(include_bytes!("../fixtures/files.safetensors")).unwrap();
    all.tensor(name).unwrap().data()
}

/// What Python converted to this type.
fn source<T>(stored_type: StoredType) -> TypedTensor<T>
where
    T: Element + bytemuck::CheckedBitPattern,
{
    let values = fixture(&format!("source {stored_type}")).chunks(size_of::<T>());
    let values = values.map(bytemuck::checked::pod_read_unaligned).collect();
    TypedTensor::from_vec([2, 3, 4], values).unwrap()
}

/// Compares with what Python made of this type when it converted it back.
#[track_caller]
fn assert_loaded<T: Element>(found: &TypedTensor<T>, stored_type: StoredType) {
    assert_eq!(found.shape(), [2, 3, 4]);
    let expected = fixture(&format!("loaded {stored_type}"));
    assert_eq!(bytemuck::cast_slice::<T, u8>(found.data()), expected, "{stored_type}");
}

/// A `.npy` file with any header, followed by this many zeros.
fn npy_with(dictionary: &str, zeros: usize) -> Vec<u8> {
    let len = u16::try_from(dictionary.len()).unwrap().to_le_bytes();
    [b"\x93NUMPY\x01\0", &len[..], dictionary.as_bytes(), &vec![0; zeros]].concat()
}

/// A safetensors file with any header, followed by this many zeros.
fn safetensors_with(header: &str, zeros: usize) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; zeros]].concat()
}

/// A tensor that holds an error in place of values, and the error.
fn failed_tensor() -> (Tensor, KernelError) {
    struct Failing(KernelError);
    impl Execute for Failing {
        fn run(&self, _: &Plan, _: &[Input]) -> Result<Arc<Storage>, KernelError> {
            Err(self.0.clone())
        }
    }
    impl Backend for Failing {
        fn executor(&self) -> Executor<'_> {
            executor(self)
        }
    }
    let error = KernelError::DeviceLost { reason: "unplugged".into() };
    let tensor = Failing(error.clone()).relu(&Tensor::scalar(1.0));
    (tensor, error)
}

#[track_caller]
fn assert_fails_with<T: Debug>(result: Result<T, KernelError>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}
