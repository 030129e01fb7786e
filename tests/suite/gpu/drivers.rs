//! What other drivers do, played on this one.

use samebits::internals::{Quirks, drop_a_pass, gpu_counts, gpu_with_quirks};
use samebits::{
    AttentionOptions, Backend, ConvAlgorithm, ConvOptions, CpuBackend, GpuBackend, GpuMode,
    KernelError,
};

use super::backends;
use crate::compare::{ones, same_bits};
use crate::pipelines::Recorded;
use crate::table::{Outcome, Random, Value};

fn with(mode: GpuMode, quirks: Quirks) -> Option<GpuBackend> {
    backends().first().map(|_| gpu_with_quirks(mode, quirks).unwrap())
}

/// Whole numbers, whose products are exact in either mode.
fn factors() -> [Value; 2] {
    [[150, 40], [40, 70]].map(|shape| Random::new(0).whole_numbers(&shape, 5).into())
}

fn product(backend: &dyn samebits::BackwardOps, inputs: &[Value]) -> Outcome {
    Ok(vec![backend.matmul_2d(inputs[0].float(), inputs[1].float())?.into()])
}

#[test]
fn a_long_dispatch_is_cut_into_short_submissions() {
    let quirks = Quirks { most_work: Some(100_000), ..Quirks::default() };
    let Some(gpu) = with(GpuMode::Native, quirks) else { return };
    let (inputs, expected) = (factors(), product(&CpuBackend, &factors()).unwrap());
    let recorded = Recorded::new(&inputs, product).unwrap();
    let mut workspace = recorded.compile(&gpu).workspace().unwrap();
    for run in [&mut || product(&gpu, &inputs), &mut || recorded.run(&mut workspace)]
        as [&mut dyn FnMut() -> Outcome; 2]
    {
        let [before, _] = gpu_counts(&gpu);
        same_bits(run(), &expected).unwrap();
        // It has 420,000 multiply-adds.
        assert!(gpu_counts(&gpu)[0] - before >= 4, "{} submissions", gpu_counts(&gpu)[0] - before);
    }
    let profile = recorded.compile(&gpu).profile(&inputs.each_ref().map(Value::as_input)).unwrap();
    assert!(!profile.steps[0].time.is_zero());
}

#[test]
fn a_submission_that_fails_without_a_word_is_an_error() {
    let Some(gpu) = with(GpuMode::Emulated, Quirks { fails_silently: true, ..Quirks::default() })
    else {
        return;
    };
    assert_eq!(gpu.neg(&ones(&[4])).data(), [-1.0; 4]);
    Recorded::new(&factors(), product)
        .unwrap()
        .replays_as(&gpu, &product(&CpuBackend, &factors()).unwrap())
        .unwrap();
    drop_a_pass(&gpu);
    let lost = gpu.neg(&ones(&[4])).try_data().map(drop);
    assert!(
        matches!(lost, Err(KernelError::Device { .. } | KernelError::DeviceLost { .. })),
        "{lost:?}"
    );
}

#[test]
fn a_native_shader_that_the_driver_refuses_is_emulated_and_reported() {
    let Some(gpu) =
        with(GpuMode::Native, Quirks { refuses: Some("Contraction"), ..Quirks::default() })
    else {
        return;
    };
    assert_eq!(gpu.fallbacks(), [""; 0]);
    let expected = product(&CpuBackend, &factors()).unwrap();
    same_bits(product(&gpu, &factors()), &expected).unwrap();
    Recorded::new(&factors(), product).unwrap().replays_as(&gpu, &expected).unwrap();
    let fallbacks = gpu.fallbacks();
    assert!(
        !fallbacks.is_empty() && fallbacks.iter().all(|line| line.contains("Contraction")),
        "{fallbacks:?}"
    );
    assert_eq!(gpu.cpu_fallbacks(), 0);
}

/// Equal keys give each value the weight 1, and multiples of 24 keep Winograd's transforms exact.
#[test]
fn native_attention_and_winograd_index_correctly_on_any_adapter() {
    let Some(gpu) = with(GpuMode::Native, Quirks::default()) else { return };
    let random = &mut Random::new(0);
    let (query, key) = (random.whole_numbers(&[1, 2, 37, 20], 3), ones(&[1, 2, 128, 20]));
    let value = random.whole_numbers(&[1, 2, 128, 70], 9);
    let attend = |backend: &dyn Backend| {
        backend.attention(&query, &key, &value, &AttentionOptions::new().scale(1.0)).unwrap()
    };
    assert!(attend(&gpu).same_bits(&attend(&CpuBackend)));

    let (image, kernel) = (
        random.whole_numbers(&[2, 7, 9, 12], 4),
        random.tensor_of(&[3, 3, 12, 21], |random| 24.0 * random.size(0..=3) as f32),
    );
    let options = ConvOptions::new().padding(1).algorithm(ConvAlgorithm::Winograd);
    let convolve = |backend: &dyn Backend| backend.conv(&image, &kernel, None, &options).unwrap();
    assert!(convolve(&gpu).same_bits(&convolve(&CpuBackend)));
}
