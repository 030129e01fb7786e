//! Parameters, codes and shapes that are refused.

use samebits::{Granularity, IndexTensor, QuantParams, QuantType, QuantizedTensor};

use crate::compare::{ones, tensor};
use crate::errors::{check_error, refused, set, shaped};
use crate::golden;

#[test]
fn scales_that_are_not_positive_and_finite() {
    for scale in [0.0, -0.0, -1.5, f32::INFINITY, f32::NAN] {
        let params = QuantParams::new(
            QuantType::I8,
            Granularity::Channel(0),
            &tensor(&[2], &[1.0, scale]),
            None,
        );
        check_error(
            params,
            "QuantParams::new",
            ["scales", "positive, finite", &format!("{scale} at position 1")],
        )
        .unwrap();
    }
}

#[test]
fn zero_points_that_are_not_codes_or_lack_a_scale() {
    check_error(
        QuantParams::per_tensor(QuantType::U4, 1.0, 16),
        "QuantParams::new",
        ["zero_points", "0..=15", "16"],
    )
    .unwrap();
    let points = IndexTensor::zeros([3]).unwrap();
    let params =
        QuantParams::new(QuantType::I8, Granularity::Channel(0), &ones(&[2]), Some(&points));
    check_error(params, "QuantParams::new", ["zero_points", "[2]", "[3]"]).unwrap();
}

#[test]
fn bytes_that_do_not_fill_the_shape() {
    let params = QuantParams::per_tensor(QuantType::U2, 1.0, 0).unwrap();
    for (shape, expected) in [([3, 3], "3 bytes"), ([1 << 30, 1 << 30], "288230376151711744 bytes")]
    {
        let result = QuantizedTensor::from_bytes(shape, &[0; 2], &params);
        check_error(result, "QuantizedTensor::from_bytes", ["bytes", expected, "2"]).unwrap();
    }
    let spare_bits = QuantizedTensor::from_bytes([5], &[0xff; 2], &params).unwrap();
    assert_eq!(spare_bits.try_bytes().unwrap(), [0xff, 0x03]);
}

#[test]
fn arguments_that_disagree() {
    let indices = |shape: &[usize], value| IndexTensor::filled(shape, value).unwrap();
    let long = golden::case("integer_matmul/u8_i8")
        .with("lhs", indices(&[1, 65_794], 0))
        .with("rhs", indices(&[65_794, 1], 0));
    let not_finite =
        |value| golden::case("calibrate/u8_tensor").with("finite", tensor(&[2], &[1.0, value]));
    let by_column = set("quantized_conv/padded", "input_axis", 2)
        .with("input_scales", ones(&[6]))
        .with("input_zero_points", indices(&[6], 0));
    refused([
        (set("quantize/i8_channel", "output_axis", 3), ["granularity", "an axis", "Channel(3)"]),
        (
            set("quantize/i4_blocks", "output_blocks", [0, 1, 1]),
            ["granularity", "at least 1", "[0, 1, 1]"],
        ),
        (shaped("quantize/i8_channel", "output_scales", &[4]), ["params", "[5]", "[4]"]),
        (
            golden::case("pack_codes/i4").with("input", indices(&[3], 8)),
            ["codes", "-8..8", "8 at position 0"],
        ),
        (not_finite(f32::NAN), ["input", "finite values", "NaN"]),
        (not_finite(f32::NEG_INFINITY), ["input", "finite values", "inf"]),
        (
            golden::case("quantized_select/rows").with("indices", indices(&[1], 4)),
            ["indices", "0..4", "4"],
        ),
        (set("quantized_flip/blocks", "axes", [1, 1]), ["axes", "at most once", "axis 1 twice"]),
        (long, ["rhs", "at most 65793 products", "65794"]),
        (by_column, ["input", "spatial axes", "Channel(2)"]),
    ]);
}

#[test]
fn bad_signed_slices() {
    let name = "quantized_slice_signed/mixed";
    refused([
        (set(name, "strides", [1, 0, -1]), ["strides", "no zeros", "[1, 0, -1]"]),
        (set(name, "strides", [1, -1]), ["strides", "[4, 6, 10]", "[1, -1]"]),
        (set(name, "starts", [0, 0]), ["starts", "[4, 6, 10]", "[0, 0]"]),
        (set(name, "starts", [0, 7, 0]), ["starts", "at most 6", "7"]),
        (set(name, "limits", [4, 6, 11]), ["limits", "at most 10", "11"]),
    ]);
}
