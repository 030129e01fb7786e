//! The random initialisers have their distributions, and dropout's gradient has its mask.

use samebits::{Backend, CpuBackend, Tensor};

use crate::backends::{self, Named};
use crate::compare::{check_each, on_cpu, same_bits};
use crate::equivalences::cases_of;
use crate::errors::{refused, set};

const DRAWS: usize = 1 << 20;

/// Checks a sample's first four moments about `mean` in units of `std`, and that neighbours are
/// uncorrelated, to four standard errors. `moments` are the distribution's, from the 0th to the 8th.
#[track_caller]
fn check_moments(sample: &Tensor, mean: f64, std: f64, moments: [f64; 9]) {
    let z: Vec<_> = sample.data().iter().map(|&x| (f64::from(x) - mean) / std).collect();
    let count = z.len() as f64;
    for order in 1..=4 {
        let found = z.iter().map(|z| z.powi(order as i32)).sum::<f64>() / count;
        let error = ((moments[2 * order] - moments[order].powi(2)) / count).sqrt();
        assert!((found - moments[order]).abs() < 4.0 * error, "moment {order} is {found}");
    }
    let correlation = z.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / count;
    assert!(correlation.abs() < 4.0 / count.sqrt(), "neighbours correlate by {correlation}");
}

#[test]
fn uniform_values_have_the_moments_of_their_distribution() {
    let sample = CpuBackend.random_uniform(&[DRAWS], -1.0, 5.0, 1).unwrap();
    check_moments(&sample, 2.0, 3_f64.sqrt(), [1.0, 0.0, 1.0, 0.0, 1.8, 0.0, 27.0 / 7.0, 0.0, 9.0]);
}

#[test]
fn normal_values_have_the_moments_of_their_distribution() {
    let sample = CpuBackend.random_normal(&[DRAWS], -1.0, 5.0, 1).unwrap();
    check_moments(&sample, -1.0, 5.0, [1.0, 0.0, 1.0, 0.0, 3.0, 0.0, 15.0, 0.0, 105.0]);
}

#[test]
fn a_uniform_value_never_rounds_up_to_the_limit() {
    for low in [1.0_f32, -1.0, -2.0_f32.next_up(), 1e30] {
        for Named { name, backend, .. } in backends::all() {
            let sample = backend.random_uniform(&[100], low, low.next_up(), 0).unwrap();
            assert_eq!(sample.data(), [low; 100], "on {name}");
        }
    }
}

#[test]
fn dropout_s_gradient_drops_what_dropout_did() {
    check_each(cases_of(&["dropout"]), |case| {
        let backward = case.clone().for_op("dropout_backward");
        same_bits(
            Ok(on_cpu(&backward.with("upstream", case.input("input").clone()))),
            &on_cpu(case),
        )
    });
}

#[test]
fn bad_arguments() {
    let (uniform, normal) = ("random_uniform/unit", "random_normal/unit");
    refused([
        (set("dropout_backward/half", "p", 1.5), ["p", "1", "1.5"]),
        (set(uniform, "high", -2.0), ["high", "", "-2"]),
        (set(uniform, "high", 1e39), ["high", "", "inf"]),
        (set(uniform, "low", -1e39), ["low", "", "inf"]),
        (set(normal, "mean", 1e39), ["mean", "", "inf"]),
        (set(normal, "std", -0.5), ["std", "", "-0.5"]),
        // The generator's counter has 32 bits.
        (set(uniform, "shape", [(1_u64 << 32) + 1]), ["shape", "", "4294967297"]),
        (set(normal, "shape", [(1_u64 << 32) + 1]), ["shape", "", "4294967297"]),
    ]);
}
