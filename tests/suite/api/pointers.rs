//! References, boxes and `Arc`s of backends.

use std::sync::Arc;

use samebits::{
    AnyBackend, Backend, BackwardOps, CpuBackend, KernelError, Recorder, Tensor, TensorOps,
};

/// Gives answers that no provided method would.
struct Overriding;

impl Backend for Overriding {
    fn relu(&self, _: &Tensor) -> Tensor {
        Tensor::scalar(7.0)
    }
}

impl BackwardOps for Overriding {
    fn relu_backward(&self, _: &Tensor, _: &Tensor) -> Result<Tensor, KernelError> {
        Ok(Tensor::scalar(8.0))
    }
}

// A user's own impls for pointers, with which a blanket impl would clash.
impl Backend for &Overriding {}
impl Backend for Box<Overriding> {}

fn forward(backend: impl Backend) -> f32 {
    backend.relu(&Tensor::scalar(2.0)).data()[0]
}

fn backward(backend: impl BackwardOps) -> f32 {
    backend.relu_backward(&Tensor::scalar(3.0), &Tensor::scalar(2.0)).unwrap().data()[0]
}

#[test]
fn pointers_to_trait_objects_reach_overridden_methods() {
    macro_rules! check {
        ($call:ident gives $expected:literal: $($object:ty),+) => {$(
            assert_eq!($call(&Overriding as &$object), $expected);
            assert_eq!($call(&mut Overriding as &mut $object), $expected);
            assert_eq!($call(Box::new(Overriding) as Box<$object>), $expected);
            assert_eq!($call(Arc::new(Overriding) as Arc<$object>), $expected);
        )+};
    }
    check!(forward gives 7.0: dyn Backend, dyn Backend + Send, dyn Backend + Sync);
    check!(forward gives 7.0: dyn Backend + Send + Sync, dyn BackwardOps);
    check!(backward gives 8.0: dyn BackwardOps, dyn BackwardOps + Send + Sync);
}

#[test]
fn a_users_own_impl_for_a_pointer_is_the_one_used() {
    assert_eq!(forward(&Overriding), 2.0);
    assert_eq!(forward(Box::new(Overriding)), 2.0);
}

#[test]
fn pointers_to_our_backends_are_backends() {
    let any: AnyBackend = "threaded:2".parse().unwrap();
    assert_eq!(forward(Box::new(CpuBackend)), 2.0);
    assert_eq!(backward(&any), 3.0);
    assert_eq!(backward(Arc::new(any)), 3.0);
}

#[test]
fn a_pointer_runs_on_its_targets_executor() {
    fn is_recorded(backend: impl Backend) -> bool {
        let result = backend.abs(&Tensor::scalar(-1.0));
        matches!(result.try_data(), Err(KernelError::OnlyRecorded { .. }))
    }
    let recorder = Recorder::new();
    assert!(is_recorded(&recorder));
    assert!(is_recorded(&recorder as &dyn Backend));
    assert!(is_recorded(Arc::new(recorder)));
    assert!(!is_recorded(Arc::new(CpuBackend)));
}
