//! What recording and replaying refuse.

use samebits::{
    Backend, ByteTensor, CpuBackend, IndexTensor, KernelError, Recorder, Tensor, TensorOps,
};

use super::Recorded;
use crate::backends::{self, Named};
use crate::compare::{ones, same_bits, tensor};
use crate::errors::check_error;

#[test]
fn a_recorded_value_cannot_be_read_or_taken_elsewhere() {
    let recorder = Recorder::new();
    let y = recorder.exp(&recorder.input("x", [2]).unwrap());
    let unread = KernelError::OnlyRecorded { operation: "exp" };
    assert_eq!(y.shape(), [2]);
    assert_eq!(y.try_data().unwrap_err(), unread);
    assert!(format!("{y} {y:?}").contains("only being recorded"));
    assert_eq!(Recorder::new().add(&y, &y).unwrap_err(), unread);
    assert_eq!(Recorder::new().output("y", &y).unwrap_err(), unread);
    for Named { backend, .. } in backends::all() {
        assert_eq!(backend.add(&y, &y).unwrap_err(), unread);
    }
    let mut workspace = {
        recorder.output("y", &y).unwrap();
        recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap()
    };
    assert_eq!(workspace.run(&[(&y).into()], &mut [(&mut ones(&[2])).into()]).unwrap_err(), unread);
    assert_eq!(
        workspace.run(&[(&ones(&[2])).into()], &mut [(&mut y.clone()).into()]).unwrap_err(),
        unread
    );
}

#[test]
fn names_are_distinct_and_a_recorder_runs_nothing() {
    let recorder = Recorder::new();
    let x: Tensor = recorder.input("x", [2]).unwrap();
    check_error(recorder.input::<u8>("x", [3]), "Recorder::input", ["name", "new", "\"x\""])
        .unwrap();
    recorder.output("x", &x).unwrap();
    check_error(recorder.output("x", &x), "Recorder::output", ["name", "new", "\"x\""]).unwrap();
    check_error(
        recorder.finish().compile(&Recorder::new()),
        "Graph::compile",
        ["backend", "CPU", "does not run"],
    )
    .unwrap();
}

#[test]
fn a_buffer_that_does_not_fit_is_named() {
    let recorder = Recorder::new();
    let [left, right] = ["left", "right"].map(|name| recorder.input(name, [2, 3]).unwrap());
    recorder.output("sum", &recorder.add(&left, &right).unwrap()).unwrap();
    let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
    let (good, turned, bytes) =
        (&ones(&[2, 3]), &ones(&[3, 2]), &ByteTensor::ones([2, 3]).unwrap());
    for (inputs, expected, found) in [
        (&[good.into(), turned.into()][..], "\"right\": f32 [2, 3]", "f32 [3, 2]"),
        (&[bytes.into(), good.into()], "\"left\": f32 [2, 3]", "u8 [2, 3]"),
        (&[good.into(), good.data()[1..].into()], "\"right\"", "a slice of 5 f32"),
        (&[good.into()], "[\"left\", \"right\"]", "1"),
    ] {
        let blame = ["inputs", expected, found];
        check_error(
            workspace.run(inputs, &mut [(&mut good.clone()).into()]),
            "Workspace::run",
            blame,
        )
        .unwrap();
        check_error(workspace.pipeline().trace(inputs), "Pipeline::trace", blame).unwrap();
    }
    let outcome = workspace.run(&[good.into(), good.into()], &mut [(&mut turned.clone()).into()]);
    check_error(outcome, "Workspace::run", ["outputs", "\"sum\": f32 [2, 3]", "[3, 2]"]).unwrap();
}

#[test]
fn a_bad_index_fails_its_own_frame_alone() {
    let indices =
        |values: [i32; 2]| vec![IndexTensor::from_vec([2], values.to_vec()).unwrap().into()];
    let mut recorded = Recorded::new(&indices([0, 0]), |backend, inputs| {
        let shifted = backend.int_add(inputs[0].index(), &IndexTensor::scalar(1))?;
        let picked = backend.index_select(&tensor(&[3], &[5.0, 6.0, 7.0]), 0, &shifted)?;
        Ok(vec![backend.neg(&backend.reverse(&picked, &[0])?).into()])
    })
    .unwrap();
    for Named { backend, .. } in backends::all() {
        let mut workspace = recorded.compile(backend.as_ref()).workspace().unwrap();
        recorded.inputs = indices([0, 2]);
        check_error(
            recorded.run(&mut workspace),
            "index_select",
            ["indices", "0..3", "3 at position 1"],
        )
        .unwrap();
        recorded.inputs = indices([1, -1]);
        same_bits(recorded.run(&mut workspace), &[tensor(&[2], &[-5.0, -7.0]).into()]).unwrap();
    }
}
