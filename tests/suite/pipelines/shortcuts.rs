//! Copies that are left out, layers that run together, and Winograd's algorithm as an option.

use samebits::{
    Backend, BackwardOps, CompileOptions, ConvAlgorithm, ConvOptions, CpuBackend, KernelError,
    MatmulOptions, Recorder, Tensor, TensorOps,
};

use super::Recorded;
use super::compiler::{compiled, steps};
use crate::backends::{ALWAYS_PARALLEL, threaded};
use crate::table::{Random, Value};

#[test]
fn heads_are_multiplied_where_they_lie() {
    let pipeline = compiled(&[&[2, 5, 2, 3, 4]], |backend, x| {
        let heads = backend.permute(x[0], &[2, 0, 3, 1, 4]).unwrap().reshape([2, 120]).unwrap();
        let [query, key] = [0, 1].map(|part| {
            let own = backend.slice(&heads, &[part, 0], &[part + 1, 120], &[1, 1]).unwrap();
            own.reshape([2, 3, 5, 4]).unwrap()
        });
        let options = MatmulOptions::new().transpose_rhs(true);
        let scores = backend.batched_matmul(&query, &key, &options).unwrap();
        let squares = backend.mul(&scores, &scores).unwrap();
        vec![backend.permute(&squares, &[0, 2, 1, 3]).unwrap()]
    });
    assert_eq!(
        steps(&pipeline),
        ["permute + slice + permute + slice + batched_matmul", "mul + permute"]
    );
}

#[test]
fn runs_of_copies_keep_their_bits() {
    const SHAPES: [[usize; 3]; 5] = [[2, 6, 12], [4, 4, 9], [12, 3, 4], [8, 18, 1], [6, 4, 6]];
    let mut fused = 0;
    for seed in 0..400 {
        let pipeline = compiled(&[&[288]], |backend, x| {
            let random = &mut Random::new(seed);
            let (start, step) = random.pick(&[(0, 1), (144, 1), (1, 2), (5, 1)]);
            let mut y = backend.slice(x[0], &[start], &[start + 143 * step + 1], &[step]).unwrap();
            for _ in 0..random.size(1..=3) {
                y = y.reshape(random.pick(&SHAPES)).unwrap();
                y = match random.size(0..=4) {
                    0 => backend.reverse(&y, &[random.size(0..=2)]),
                    1 => backend.add(&y, &random.tensor(&y.shape()[1..])),
                    _ => backend.permute(&y, &random.pick(&[[1, 0, 2], [0, 2, 1], [2, 0, 1]])),
                }
                .unwrap();
            }
            let y = y.reshape(random.pick(&SHAPES)).unwrap();
            let lhs = random.pick(&[true, false]);
            let options = MatmulOptions::new().transpose_lhs(lhs).transpose_rhs(!lhs);
            vec![backend.batched_matmul(&y, &y, &options).unwrap()]
        });
        fused += usize::from(steps(&pipeline).iter().any(|step| step.contains("permute + ")));
    }
    assert!(fused >= 50, "only {fused} of 400 had a permutation fused");
}

#[test]
fn a_scale_for_each_channel_is_a_stage() {
    for outputs in [3, 20] {
        let pipeline = compiled(&[&[20, 5], &[20, outputs]], |backend, x| {
            let random = &mut Random::new(1);
            let y = backend.linear(x[0], &random.tensor(&[5, outputs]), None).unwrap();
            let y = backend.mul(&random.tensor(&[outputs]), &y).unwrap();
            vec![if outputs == 3 { y } else { backend.add(&y, x[1]).unwrap() }]
        });
        assert_eq!(pipeline.steps().len(), 1);
    }
}

/// Expands, filters and projects, with results too large for the cache in between.
fn inverted_residual(
    backend: &dyn BackwardOps,
    x: &Tensor,
    seed: u64,
) -> Result<Tensor, KernelError> {
    let random = &mut Random::new(seed);
    let (first, taps, stride) =
        (random.pick(&[1, 3]), random.pick(&[1, 2, 3, 5]), random.pick(&[1, 1, 2, 3]));
    let options = ConvOptions::new().padding(first / 2);
    let wide =
        backend.silu(&backend.conv(x, &random.tensor(&[first, first, 4, 100]), None, &options)?);
    let options =
        ConvOptions::new().stride(stride).padding(taps / 2).dilation([random.size(1..=2), 1]);
    let filtered =
        backend.depthwise_conv(&wide, &random.tensor(&[taps, taps, 100, 1]), None, &options)?;
    let y = backend.conv(
        &backend.relu(&filtered),
        &random.tensor(&[1, 1, 100, 4]),
        None,
        &ConvOptions::new(),
    )?;
    if y.shape() == x.shape() { backend.add(&y, x) } else { Ok(y) }
}

#[test]
fn layers_that_run_in_bands_keep_their_bits_and_need_no_room_between() {
    for seed in 0..24 {
        let inputs = [Random::new(seed).tensor(&[2, 67, 31, 4]).into()];
        let network = |backend: &dyn BackwardOps, x: &[Value]| {
            Ok(vec![inverted_residual(backend, x[0].float(), seed)?.into()])
        };
        let (recorded, expected) =
            (Recorded::new(&inputs, network).unwrap(), network(&CpuBackend, &inputs).unwrap());
        recorded.replays_as(&CpuBackend, &expected).unwrap();
        recorded.replays_as(&threaded(3, ALWAYS_PARALLEL), &expected).unwrap();
        let arena = recorded.compile(&CpuBackend).arena_bytes();
        assert!(arena < 4 * 2 * 67 * 31 * 100, "seed {seed}: {arena} bytes");
    }
}

#[test]
fn the_winograd_option_gives_the_bits_of_the_named_algorithm_where_it_applies() {
    let direct = ConvOptions::new().padding(1);
    let winograd = direct.clone().algorithm(ConvAlgorithm::Winograd);
    let network = |backend: &dyn Backend, x: &Tensor, middle: &ConvOptions| {
        let random = &mut Random::new(0);
        let y = backend.conv(x, &random.tensor(&[3, 3, 3, 8]), None, &direct).unwrap();
        let y =
            backend.relu(&backend.conv(&y, &random.tensor(&[3, 3, 8, 9]), None, middle).unwrap());
        backend.conv(&y, &random.tensor(&[3, 3, 9, 4]), None, &direct.clone().stride(2)).unwrap()
    };
    let (x, recorder) = (Random::new(1).tensor(&[2, 17, 18, 3]), Recorder::new());
    recorder
        .output("y", &network(&recorder, &recorder.input("x", x.shape()).unwrap(), &direct))
        .unwrap();
    let pipeline =
        recorder.finish().compile_with(&CpuBackend, &CompileOptions::new().winograd(true)).unwrap();
    let mut y = Tensor::zeros([2, 9, 9, 4]).unwrap();
    pipeline.workspace().unwrap().run(&[(&x).into()], &mut [(&mut y).into()]).unwrap();
    assert_eq!(y.digest(), network(&CpuBackend, &x, &winograd).digest());
    assert_ne!(y.digest(), network(&CpuBackend, &x, &direct).digest());
}

#[test]
fn winograd_is_refused_where_it_does_not_apply() {
    let (x, winograd) = (
        Tensor::ones([1, 8, 8, 4]).unwrap(),
        ConvOptions::new().algorithm(ConvAlgorithm::Winograd),
    );
    let conv = |kernel: [usize; 4], options| {
        CpuBackend.conv(&x, &Tensor::ones(kernel).unwrap(), None, &options)
    };
    let (kernel, offsets) =
        (Tensor::ones([3, 3, 4, 2]).unwrap(), Tensor::ones([1, 6, 6, 18]).unwrap());
    let refusals = [
        conv([3, 2, 4, 2], winograd.clone()),
        conv([3, 3, 4, 2], winograd.clone().stride([1, 2])),
        conv([3, 3, 4, 2], winograd.clone().dilation(2)),
        conv([3, 3, 2, 2], winograd.clone().groups(2)),
        CpuBackend.deformable_conv(&x, &kernel, &offsets, None, None, &winograd),
    ];
    for refusal in refusals {
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains("algorithm") && message.contains("Winograd"), "{message}");
    }
}

#[test]
fn a_step_takes_in_only_so_many_shared_copies() {
    let pipeline = compiled(&[&[2, 2]], |backend, x| {
        let next = |order: [usize; 2]| move |y: &Tensor| backend.permute(y, &order).ok();
        let chain = |order| std::iter::successors(Some(x[0].clone()), next(order)).take(500);
        let (turned, same): (Vec<_>, Vec<_>) = (chain([1, 0]).collect(), chain([0, 1]).collect());
        let corners = turned.iter().map(|y| backend.slice(y, &[0, 1], &[1, 2], &[1, 1]).unwrap());
        corners.chain(same.iter().map(|y| backend.relu(y))).collect()
    });
    assert!(pipeline.steps().iter().all(|step| step.operations().len() < 300));
}
