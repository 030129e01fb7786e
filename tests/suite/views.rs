//! Views of the caller's memory give the bits of their copies.

use std::thread;

use proptest::prelude::*;
use samebits::internals::Plan;
use samebits::*;
use samebits_examples::allocations::counted;

use crate::alone::in_own_process;
use crate::backends::{self, ALWAYS_PARALLEL, threaded};
use crate::compare::{check_each, on_cpu, same_bits, tensor};
use crate::golden;
use crate::reference::ReferenceBackend;
use crate::spy::calls_of;
use crate::sweeps::shuffled;
use crate::table::{self, Case, Outcome, Random, Value};

/// A layout for `shape` with its axes in any order, some reversed and some with gaps: the strides, the
/// offset, and the length of the memory. With `repeats`, some strides are 0.
fn scattered(random: &mut Random, shape: &[usize], repeats: bool) -> (Vec<isize>, usize, usize) {
    let (mut strides, mut offset, mut span) = (vec![0; shape.len()], random.size(0..=3), 1);
    let order = if random.coin() {
        shuffled(random, shape.len())
    } else {
        (0..shape.len()).rev().collect()
    };
    for axis in order {
        if repeats && random.size(0..=4) == 0 {
            continue;
        }
        let stride = span + random.pick(&[0, 0, 1, 3]);
        let is_reversed = random.size(0..=3) == 0;
        strides[axis] = if is_reversed { -(stride as isize) } else { stride as isize };
        offset += if is_reversed { stride * shape[axis].saturating_sub(1) } else { 0 };
        span = stride * shape[axis].max(1);
    }
    (strides, offset, span + 3)
}

/// Each element's address, by arithmetic alone.
fn addresses(shape: &[usize], strides: &[isize], offset: usize) -> Vec<usize> {
    let along = |starts: Vec<usize>, (&len, &stride): (&usize, &isize)| {
        let line =
            |start: usize| (0..len as isize).map(move |at| start.wrapping_add_signed(at * stride));
        starts.into_iter().flat_map(line).collect()
    };
    shape.iter().zip(strides).fold(vec![offset], along)
}

/// Runs the case with each input from number `first` on lent from scattered memory.
fn on_views(backend: &dyn BackwardOps, case: &Case, first: usize, random: &mut Random) -> Outcome {
    fn lent<T: Element>(
        own: &TypedTensor<T>,
        random: &mut Random,
        body: &mut dyn FnMut(Value, &mut Random) -> Outcome,
    ) -> Outcome
    where
        Value: From<TypedTensor<T>>,
    {
        let (strides, offset, len) = scattered(random, own.shape(), false);
        let mut memory = TypedTensor::<T>::ones([len])?.into_vec();
        addresses(own.shape(), &strides, offset)
            .into_iter()
            .zip(own.data())
            .for_each(|(at, &value)| memory[at] = value);
        TensorView::strided(&memory, own.shape(), strides, offset)?
            .lend(|view| body(view.clone().into(), random))
    }
    let Some((name, input)) = case.inputs.iter().nth(first) else {
        return table::run(backend, case);
    };
    let body = &mut |view, random: &mut Random| {
        on_views(backend, &case.clone().with(name, view), first + 1, random)
    };
    match input {
        Value::Float(own) => lent(own, random, body),
        Value::Index(own) => lent(own, random, body),
        Value::Byte(own) => lent(own, random, body),
        Value::Mask(own) => lent(own, random, body),
        Value::F16(own) => lent(own, random, body),
        Value::Bf16(own) => lent(own, random, body),
        Value::F64(own) => lent(own, random, body),
        Value::I64(own) => lent(own, random, body),
        Value::C64(own) => lent(own, random, body),
        Value::C128(own) => lent(own, random, body),
    }
}

#[test]
fn every_operation_gives_a_view_the_bits_of_its_copy() {
    let (random, three) = (&mut Random::new(0), threaded(3, ALWAYS_PARALLEL));
    let mut all: Vec<&dyn BackwardOps> = vec![&CpuBackend, &three, &ReferenceBackend];
    all.extend(
        backends::bulk()
            .filter(|named| named.name.contains("GPU"))
            .map(|named| named.backend.as_ref() as &dyn BackwardOps),
    );
    check_each(golden::cases(), |case| {
        let expected = on_cpu(case);
        all.iter().try_for_each(|&backend| same_bits(on_views(backend, case, 0, random), &expected))
    });
}

/// Readers of each kind: a formula, a reduction, a copy, both sides of a product, and one that needs a copy.
fn readers(backend: &dyn Backend, x: &Tensor) -> Result<Vec<Tensor>, KernelError> {
    let [a, b, c] = x.shape().try_into().unwrap();
    let pairs = DotDimensions::new().batch(0, 0).contracting(2, 2);
    Ok(vec![
        backend.add(&backend.neg(&x.reshape([a * b * c])?), &Tensor::ones([2, 1])?)?,
        backend.reduce_sum(x, &[1])?,
        backend.permute(x, &[2, 0, 1])?,
        backend.dot_general(x, x, &pairs)?,
        backend.cumsum(x, 2, &CumsumOptions::new())?,
        x.clone(),
    ])
}

fn check_layouts(backend: &dyn Backend, shape: [usize; 3], seed: u64) {
    let random = &mut Random::new(seed);
    let recorder = Recorder::new();
    let results = readers(&recorder, &recorder.input("x", shape).unwrap()).unwrap();
    results
        .iter()
        .enumerate()
        .for_each(|(index, result)| recorder.output(&index.to_string(), result).unwrap());
    let mut workspace = recorder.finish().compile(backend).unwrap().workspace().unwrap();
    for round in 0..2 {
        let (strides, offset, len) = scattered(random, &shape, true);
        let memory = random.tensor(&[len]).into_vec();
        let copy = tensor(
            &shape,
            &Vec::from_iter(addresses(&shape, &strides, offset).into_iter().map(|at| memory[at])),
        );
        let view = TensorView::strided(&memory, shape, strides, offset).unwrap();
        assert!(view.to_tensor().unwrap().same_bits(&copy), "{view:?}");
        let expected = readers(&CpuBackend, &copy).unwrap();
        let mut replayed: Vec<_> =
            results.iter().map(|like| Tensor::ones(like.shape()).unwrap()).collect();
        let outputs = &mut Vec::from_iter(replayed.iter_mut().map(OutputBuffer::from));
        match round {
            0 => workspace.run(&[(&view).into()], outputs).unwrap(),
            _ => view.lend(|x| workspace.run(&[x.into()], outputs)).unwrap(),
        }
        for found in [view.lend(|x| readers(backend, x)).unwrap(), replayed.clone()] {
            assert!(found.iter().zip(&expected).all(|(a, b)| a.same_bits(b)), "{view:?}");
        }
    }
}

proptest! {
    #[test]
    fn any_layout_gives_the_bits_of_its_copy(shape in [0..5_usize, 0..20_usize, 0..40_usize], seed: u64) {
        check_layouts(&CpuBackend, shape, seed);
    }
}

#[test]
fn so_it_does_on_every_backend() {
    for named in backends::all() {
        (0..4).for_each(|seed| check_layouts(named.backend.as_ref(), [3, 17, 20], seed));
    }
}

#[test]
fn the_main_readers_take_the_caller_s_memory_in_one_pass() {
    let floats = Random::new(0).tensor(&[8 * 13 - 1]).into_vec();
    let bytes = Random::new(0).bytes(&[8 * 13 - 1]).into_vec();
    let pairs = DotDimensions::new().contracting(1, 1);
    for (strides, offset, is_dense) in
        [([13, 1], 0, true), ([1, 8], 0, true), ([-13, -1], 102, false), ([0, 8], 3, false)]
    {
        let view = TensorView::strided(&floats, [8, 12], strides, offset).unwrap();
        let is_one_pass = |body: &dyn Fn(&dyn Backend, &Tensor) -> Result<Tensor, KernelError>| {
            let calls = calls_of(|spy| view.lend(|x| body(spy, x)));
            calls.len() == 1 && calls[0].1[0].len() != 4 * 96
                || strides == [1, 8] && calls.len() == 1
        };
        assert!(
            is_one_pass(&|backend, x| backend.add(&x.reshape([2, 4, 12])?, &Tensor::ones([12])?)),
            "{view:?}"
        );
        assert!(
            is_one_pass(&|backend, x| backend.broadcast_in_dim(x, &[8, 2, 12], &[0, 2])),
            "{view:?}"
        );
        assert_eq!(
            is_one_pass(&|backend, x| backend.dot_general(x, x, &pairs)),
            is_dense,
            "{view:?}"
        );
    }
    let flipped = TensorView::strided(&bytes, [8, 4, 3], [-13, 3, 1], 91).unwrap();
    let calls = calls_of(|spy| {
        flipped.lend(|x| {
            spy.resample_frame(&Frame::new(x, PixelFormat::Bgr, 8, 4)?, &FrameOptions::new(3, 3))
        })
    });
    assert!(matches!(calls.last(), Some((Plan::Resample(_), inputs)) if inputs[0] == bytes));
}

#[test]
fn a_view_that_leaves_its_slice_is_refused_and_a_last_row_needs_no_padding() {
    let memory = [0.0_f32; 11];
    let is_view = |shape: &[usize], strides: &[isize], offset| {
        TensorView::strided(&memory, shape, strides, offset).is_ok()
    };
    assert!(
        is_view(&[3, 3], &[4, 1], 0)
            && is_view(&[3, 3], &[-4, -1], 10)
            && is_view(&[1 << 20], &[0], 10)
    );
    assert!(
        is_view(&[0, 9], &[99, 99], 99) && is_view(&[1], &[isize::MIN], 0) && is_view(&[], &[], 10)
    );
    assert!(
        !is_view(&[3, 3], &[4, 1], 1) && !is_view(&[3, 3], &[-4, 1], 7) && !is_view(&[], &[], 11)
    );
    assert!(
        !is_view(&[3], &[isize::MIN], 0)
            && !is_view(&[usize::MAX; 2], &[0, 0], 0)
            && !is_view(&[3], &[], 0)
    );
    let error = TensorView::strided(&memory, [3, 4], [4, 1], 0).unwrap_err().to_string();
    assert!(error.contains("slice's 11") && error.contains("0..12"), "{error}");
    assert!(TensorView::new(&memory, [12]).is_err());
    let row = TensorView::new(&[1, 2], [2]).unwrap();
    assert_eq!(row.broadcast([2, 2]).unwrap().to_tensor().unwrap().data(), [1, 2, 1, 2]);
    assert!(row.broadcast([3]).is_err());
}

#[test]
fn a_tensor_that_outlives_its_loan_keeps_its_values_even_on_another_thread() {
    let mut memory = vec![2.0_f32; 1 << 16];
    let view = TensorView::strided(&memory, [1 << 15], [2], 0).unwrap();
    let (kept, reader) = view.lend(|x| {
        let clone = x.clone();
        (
            x.clone(),
            thread::spawn(move || {
                (0..200).all(|_| CpuBackend.sum_all(&clone).data() == [65_536.0])
            }),
        )
    });
    memory.fill(0.0);
    assert!(reader.join().unwrap() && kept.data().iter().all(|&value| value == 2.0));
}

#[test]
fn a_moving_crop_allocates_nothing_and_new_strides_keep_the_state() {
    in_own_process(|| {
        let recorder = Recorder::new();
        let total = recorder.state("total", &Tensor::zeros([2, 2]).unwrap()).unwrap();
        recorder
            .update("total", &recorder.add(&total, &recorder.input("x", [2, 2]).unwrap()).unwrap())
            .unwrap();
        let mut workspace = recorder.finish().compile(&CpuBackend).unwrap().workspace().unwrap();
        let memory: Vec<f32> = (0..20).map(|value| value as f32).collect();
        workspace.run(&[memory[..4].into()], &mut []).unwrap();
        for offset in 0..6 {
            let run = || {
                workspace.run(
                    &[(&TensorView::strided(&memory, [2, 2], [10, 1], offset)?).into()],
                    &mut [],
                )
            };
            let (outcome, allocations) = counted(run);
            assert!(
                outcome.is_ok() && (allocations == 0 || offset < 2),
                "{allocations} at {offset}"
            );
        }
        assert_eq!(workspace.state::<f32>("total").unwrap().data(), [15.0, 22.0, 77.0, 84.0]);
    });
}
