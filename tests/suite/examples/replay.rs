//! The example networks as compiled pipelines.

use samebits::{Backend, BackwardOps, CpuBackend, Pixels, Tensor};
use samebits_examples::backends::{self as example_backends, Comparison};
use samebits_examples::preprocess::Preprocessing;
use samebits_examples::resnet::{Architecture, ResNet};
use samebits_examples::training::network::{self, Dropout};
use samebits_examples::training::shapes::Batch;
use samebits_examples::video::{self, FrameSize, Generated};
use samebits_examples::weights::{Weights, seeded_tensor};
use sha2::{Digest, Sha256};

use super::assert_fails_with;
use crate::alone::in_own_process;
use crate::backends::{self, Named};
use crate::pipelines::Recorded;
use crate::table::{Random, Value};

const SMALL_CROP: Preprocessing =
    Preprocessing { shorter_side: 20, crop: 16, ..Preprocessing::TIMM_RESNET };

fn seeded(architecture: Architecture) -> ResNet {
    ResNet::load(&architecture.seeded_weights(0).unwrap()).unwrap()
}

fn recorded(
    inputs: &[Value],
    network: impl Fn(&dyn BackwardOps, &[Value]) -> Vec<Tensor>,
) -> (Recorded, Vec<Value>) {
    let values = |backend: &dyn BackwardOps, inputs: &[Value]| {
        network(backend, inputs).into_iter().map(Value::from).collect()
    };
    (
        Recorded::new(inputs, |backend, inputs| Ok(values(backend, inputs))).unwrap(),
        values(&CpuBackend, inputs),
    )
}

fn replays_on<'a>(
    backends: impl IntoIterator<Item = &'a Named>,
    (recorded, expected): (Recorded, Vec<Value>),
) {
    for Named { name, backend, .. } in backends {
        recorded
            .replays_as(backend.as_ref(), &expected)
            .unwrap_or_else(|why| panic!("on {name}: {why}"));
    }
}

#[test]
fn plain_resnet50_compiles_to_the_hand_fused_passes_in_12_mb() {
    let (network, input) =
        (&seeded(Architecture::Resnet50), [Random::new(0).tensor(&[1, 224, 224, 3]).into()]);
    let [(plain, expected), (fused, fused_expected)] = [ResNet::forward, ResNet::forward_fused]
        .map(|forward| {
            recorded(&input, |backend, x| vec![forward(network, backend, x[0].float()).unwrap()])
        });
    assert_eq!(expected[0].digest(), fused_expected[0].digest());
    plain.replays_as(&CpuBackend, &expected).unwrap();

    let [plain, fused] = [plain, fused].map(|recorded| recorded.compile(&CpuBackend));
    let shapes = [&plain, &fused].map(|pipeline| {
        pipeline.steps().iter().map(|step| step.shape().to_vec()).collect::<Vec<_>>()
    });
    assert_eq!(shapes[0], shapes[1]);
    println!("the arena has {} bytes", plain.arena_bytes());
    assert!(plain.arena_bytes() <= 12_000_000);
}

#[test]
fn resnet18_replays_on_every_backend() {
    let (network, input) = (
        seeded(Architecture::Resnet18),
        seeded_tensor(0, "input", &[1, 33, 20, 3], 0.0, 2.0).unwrap(),
    );
    let forward = |backend: &dyn Backend, input: &Tensor| network.forward(backend, input);
    replays_on(
        backends::bulk(),
        recorded(&[input.clone().into()], |backend, x| {
            vec![forward(backend, x[0].float()).unwrap()]
        }),
    );

    let comparison =
        Comparison::replay(&example_backends::all(false).unwrap(), &input, forward).unwrap();
    comparison.ensure_same_bits().unwrap();
    assert!(comparison.output().same_bits(&forward(&CpuBackend, &input).unwrap()));
}

#[test]
fn dinov2_replays_on_every_backend() {
    let (network, input) =
        (super::embedding::tiny(), [Random::new(0).tensor(&[1, 8, 12, 3]).into()]);
    replays_on(
        backends::all(),
        recorded(&input, |backend, x| vec![network.forward(backend, x[0].float()).unwrap()]),
    );
}

#[test]
fn a_training_step_replays_with_its_weights_as_inputs() {
    let named =
        [network::initial_parameters(0).unwrap(), network::initial_statistics().unwrap()].concat();
    let parameters =
        Vec::from_iter(network::initial_parameters(0).unwrap().into_iter().map(|(name, _)| name));
    let random = &mut Random::new(0);
    let batch = [random.tensor(&[4, 32, 32, 1]).into(), random.indices(&[4], 8).into()];
    let inputs: Vec<Value> =
        batch.into_iter().chain(named.iter().map(|(_, tensor)| tensor.clone().into())).collect();
    let step = |backend: &dyn BackwardOps, inputs: &[Value]| {
        let mut weights = Weights::default();
        named
            .iter()
            .zip(&inputs[2..])
            .for_each(|((name, _), input)| weights.insert(name, input.float().clone()));
        let batch =
            Batch { pictures: inputs[0].float().clone(), labels: inputs[1].index().clone() };
        let batch_gradients = network::learn(
            backend,
            &weights,
            &parameters,
            &batch,
            Dropout { probability: 0.2, seed: 1 },
        )
        .unwrap();
        batch_gradients
            .gradients
            .into_iter()
            .chain(batch_gradients.statistics.into_iter().map(|(_, tensor)| tensor))
            .chain([batch_gradients.loss])
            .collect()
    };
    replays_on(backends::bulk(), recorded(&inputs, step));
}

#[test]
fn video_gives_the_eager_logits_without_allocating() {
    in_own_process(|| {
        let (network, size) =
            (seeded(Architecture::Resnet18), "47x31".parse::<FrameSize>().unwrap());
        let mut stream = vec![0; 3 * size.bytes()];
        std::io::Read::read_exact(&mut Generated::new(size), &mut stream).unwrap();
        let mut hash = Sha256::new();
        for frame in stream.chunks(size.bytes()) {
            let input =
                SMALL_CROP.apply(&CpuBackend, Pixels::new(frame, 31, 47, 3).unwrap()).unwrap();
            hash.update(network.forward(&CpuBackend, &input).unwrap().digest().as_bytes());
        }
        let digest: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();

        let pipeline = video::compile(&CpuBackend, &network, size, SMALL_CROP).unwrap();
        let report = video::play(&pipeline, &stream[..], usize::MAX).unwrap().to_string();
        assert!(report.starts_with("frames: 3, "), "{report}");
        assert!(
            report.ends_with(&format!("allocations per frame: 0\ndigest logits {digest}")),
            "{report}"
        );
        assert_eq!(video::play(&pipeline, Generated::new(size), 3).unwrap().digest, digest);
        assert_fails_with(
            video::play(&pipeline, &stream[1..], 9),
            "after 2 whole frames the stream ends 4370 bytes into one of 4371",
        );
        assert_fails_with(video::play(&pipeline, &stream[..0], 9), "no frames");
    });
}

#[test]
fn a_frame_size_has_two_sides_within_the_limit() {
    assert_eq!("1920x1080".parse::<FrameSize>().unwrap().bytes(), 6_220_800);
    for text in ["", "640", "0x10", "10x", "16385x2", "-4x4", "4x4x3"] {
        assert!(
            text.parse::<FrameSize>().is_err_and(|error| error.contains("WIDTHxHEIGHT")),
            "{text}"
        );
    }
}
