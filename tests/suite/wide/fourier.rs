//! Fourier transforms against their defining sum, at lengths that the golden files are too small for.

use std::f64::consts::TAU;

use samebits::{Complex, CpuBackend, FftNorm, TensorOps, TypedTensor};

use super::vector;
use crate::table::Random;

const NORM: FftNorm = FftNorm::Ortho;

/// Entry `k` of the unitary transform.
fn by_definition(values: &[Complex<f64>], k: usize) -> Complex<f64> {
    let len = values.len();
    let root = |j: usize| Complex::cis(-TAU * (j * k % len) as f64 / len as f64);
    // In blocks, so that this sum's own error stays below the transform's.
    let terms: Vec<_> = values.iter().enumerate().map(|(j, value)| value * root(j)).collect();
    let blocks = terms.chunks(len.isqrt()).map(|block| block.iter().sum::<Complex<f64>>());
    blocks.sum::<Complex<f64>>() / (len as f64).sqrt()
}

#[track_caller]
fn assert_close(
    found: impl Iterator<Item = Complex<f64>>,
    expected: impl Iterator<Item = Complex<f64>>,
    bound: f64,
) {
    for (index, (found, expected)) in found.zip(expected).enumerate() {
        assert!((found - expected).norm() < bound, "{index}: {found}, not {expected}");
    }
}

/// Every short length, the longest single plan, four steps, and Bluestein's algorithm on top of those.
fn lengths() -> impl Iterator<Item = usize> {
    (1..=130).chain([2187, 2401, 4096, 4097, 4116, 8192, 10_007, 44_100, 65_537])
}

#[test]
fn every_length_gives_the_defining_sum_and_inverts() {
    let mut random = Random::new(0);
    for len in lengths() {
        let parts = random.tensor(&[2 * len]);
        let single = vector(parts.data().chunks(2).map(|z| Complex::new(z[0], z[1])));
        let values: TypedTensor<Complex<f64>> = CpuBackend.cast(&single);
        let bins = (0..len).step_by(len / 130 * 11 + 1);
        let expected: Vec<_> = bins.clone().map(|k| by_definition(values.data(), k)).collect();
        let spectrum = CpuBackend.fft(&values, 0, NORM).unwrap();
        let rounded = CpuBackend.cast(&CpuBackend.fft(&single, 0, NORM).unwrap());
        for (found, bound) in [(&spectrum, 4e-15), (&rounded, 1e-6)] {
            assert_close(bins.clone().map(|k| found.data()[k]), expected.iter().copied(), bound);
        }
        let back = CpuBackend.ifft(&spectrum, 0, NORM).unwrap();
        assert_close(back.data().iter().copied(), values.data().iter().copied(), 4e-15);
    }
}

#[test]
fn a_real_transform_is_half_of_the_complex_one_and_inverts() {
    let mut random = Random::new(1);
    for len in lengths() {
        let values: TypedTensor<f64> = CpuBackend.cast(&random.tensor(&[len]));
        let half = CpuBackend.rfft(&values, 0, NORM).unwrap();
        let whole = CpuBackend.fft(&CpuBackend.cast(&values), 0, NORM).unwrap();
        assert!(half.same_bits(&CpuBackend.slice(&whole, &[0], &[len / 2 + 1], &[1]).unwrap()));
        let back = CpuBackend.irfft(&half, len, 0, NORM).unwrap();
        assert_close(
            back.data().iter().map(Complex::from),
            values.data().iter().map(Complex::from),
            4e-15,
        );
    }
}

#[test]
fn a_line_has_the_same_bits_alone_and_along_any_axis() {
    for len in [12, 13, 4200] {
        let lines = Random::new(2).tensor(&[9, len]);
        let rows = CpuBackend.rfft(&lines, 1, NORM).unwrap();
        for count in [1, 3, 9] {
            let some = CpuBackend.slice(&lines, &[0, 0], &[count, len], &[1, 1]).unwrap();
            let columns =
                CpuBackend.rfft(&CpuBackend.permute(&some, &[1, 0]).unwrap(), 0, NORM).unwrap();
            let expected =
                CpuBackend.slice(&rows, &[0, 0], &[count, len / 2 + 1], &[1, 1]).unwrap();
            assert!(CpuBackend.permute(&columns, &[1, 0]).unwrap().same_bits(&expected));
        }
    }
}
