//! Quantized networks in pipelines, which keep bytes between layers, against eager calls, which go through floats.

use samebits::{
    ConvOptions, CpuBackend, QuantParams, QuantType, QuantizedOps, QuantizedTensor, Tensor,
};
use samebits_testing::quantized_network::recorded;

use crate::backends::{self, Named};
use crate::pipelines::Recorded;
use crate::table::Random;

#[test]
fn a_network_in_bytes_has_its_eager_bits_on_every_unit() {
    for (seed, width, side) in [(0, 16, 4), (1, 7, 6), (2, 70, 12), (3, 33, 18), (4, 144, 4)] {
        let (recorded, expected) = recorded(seed, width, side);
        let codes: std::collections::HashSet<_> = expected[0].index().data().iter().collect();
        assert!(codes.len() > 30, "only {} codes occur", codes.len());
        let all: Vec<_> =
            if seed < 2 { backends::all().iter().collect() } else { backends::bulk().collect() };
        for Named { name, backend, .. } in all {
            recorded
                .replays_as(backend.as_ref(), &expected)
                .unwrap_or_else(|why| panic!("{name}, seed {seed}: {why}"));
        }
    }
}

#[test]
fn only_bytes_pass_between_its_layers() {
    for seed in 0..2 {
        let pipeline = recorded(seed, 16, 4).0.compile(&CpuBackend);
        let steps: Vec<_> = pipeline.steps().iter().map(ToString::to_string).collect();
        let wide = steps.iter().filter(|step| !step.contains("u8"));
        // The first output, and the head's sums and its floats.
        assert_eq!(wide.count(), 3, "{steps:#?}");
        // Seven layers, the head's floats, a pool, a join, a table before each of those two, and a step at each end.
        // Signed codes take one more to leave.
        assert_eq!(steps.len(), 14 + seed as usize, "{steps:#?}");
    }
}

/// An epilogue divides by a reciprocal and a correction, which must round as a division does.
#[test]
fn a_result_beside_a_tie_gets_the_code_that_division_gives() {
    let random = &mut Random::new(0);
    for scale in [0.1, 1.0 / 3.0, 0.999_999_94, 1.000_000_1, 7e-9, 3e9] {
        let nudged = |index: usize| {
            let tie = ((index / 5) as f32 - 127.5) * scale;
            f32::from_bits(tie.to_bits() + index as u32 % 5 - 2)
        };
        let bias = Tensor::from_vec([1275], (0..1275).map(nudged).collect()).unwrap();
        let expected = bias.data().iter().map(|x| (x / scale).round_ties_even() as i32 + 128);
        let expected =
            [samebits::IndexTensor::from_vec([1, 1, 1275], expected.collect()).unwrap().into()];
        let recorded = Recorded::new(&[random.tensor(&[1, 1, 1]).into()], |backend, inputs| {
            let params = QuantParams::per_tensor(QuantType::I8, 1.0, 0)?;
            let zeros = QuantizedTensor::from_bytes([1, 1, 1275], &[0; 1275], &params)?;
            let x = backend.quantize(inputs[0].float(), &params)?;
            let y = backend.quantized_conv(&x, &zeros, Some(&bias), &ConvOptions::new())?;
            let codes =
                backend.quantize(&y, &QuantParams::per_tensor(QuantType::U8, scale, 128)?)?;
            Ok(vec![backend.unpack_codes(&codes)?.into()])
        });
        let recorded = recorded.unwrap();
        assert_eq!(recorded.compile(&CpuBackend).steps().len(), 3);
        for Named { name, backend, .. } in backends::all() {
            recorded
                .replays_as(backend.as_ref(), &expected)
                .unwrap_or_else(|why| panic!("{name}, {scale}: {why}"));
        }
    }
}
