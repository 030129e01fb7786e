//! Decoding and preprocessing, against Pillow and timm.

use std::fs;

use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use samebits::{CpuBackend, Picture, Pixels};
use samebits_examples::picture::drawn;
use samebits_examples::preprocess::Preprocessing;
use sha2::{Digest, Sha256};

use super::{assert_fails_with, fixture, from_timm, largest_error, preprocessed_pattern};

fn file(name: &str) -> Vec<u8> {
    fs::read(fixture("pictures").join(name)).unwrap()
}

fn assert_decodes_to(name: &str, bytes: &[u8], rgb: &TensorView) {
    let picture = Picture::from_bytes(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_eq!([picture.height(), picture.width(), 3], rgb.shape(), "{name}");
    // JPEG leaves the rounding of its transform, upsampling and colours to the decoder.
    let tolerance = if bytes.starts_with(b"\x89PNG") { 0 } else { 3 };
    let errors = picture.bytes().iter().zip(rgb.data()).map(|(a, b)| a.abs_diff(*b));
    let error = errors.max().unwrap();
    assert!(error <= tolerance, "{name} is off by {error}");
}

fn position(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).position(|window| window == part).unwrap()
}

#[test]
fn every_kind_of_picture_and_orientation_decodes_as_in_pillow() {
    let bytes = fs::read(fixture("rgb.safetensors")).unwrap();
    let expected = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(expected.len(), fs::read_dir(fixture("pictures")).unwrap().count());
    for (name, rgb) in expected.iter() {
        assert_decodes_to(name, &file(name), &rgb);
    }
    assert_eq!(
        Picture::open(fixture("pictures/png-by-content.jpg")).unwrap(),
        Picture::from_bytes(&file("rgba.png")).unwrap()
    );
}

#[test]
fn faults_that_pillow_passes_over_are_passed_over() {
    let bytes = fs::read(fixture("faulty-pictures.safetensors")).unwrap();
    let cases = SafeTensors::deserialize(&bytes).unwrap();
    assert!(!cases.is_empty());
    for (key, rgb) in cases.iter() {
        let Some(name) = key.strip_prefix("rgb/") else { continue };
        assert_decodes_to(name, cases.tensor(&format!("file/{name}")).unwrap().data(), &rgb);
    }
}

#[test]
fn pixels_are_the_same_on_every_cpu() {
    let mut hash = Sha256::new();
    for name in ["orientation-1.jpg", "progressive.jpg", "grey.jpg", "cmyk.jpg"] {
        hash.update(Picture::from_bytes(&file(name)).unwrap().bytes());
    }
    hash.update(drawn().bytes());
    let hex: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, "4697b267b13d6a1913ae13d77f9d5691b764069827229e3192c2fc9bf06840dd");
}

#[test]
fn a_picture_opens_only_if_it_is_cut_after_its_pixel_data() {
    // A JPEG's end marker has 2 bytes. A PNG's last CRC and its end chunk have 16.
    let cases =
        [("orientation-6.jpg", 2), ("progressive.jpg", 2), ("cmyk.jpg", 2), ("interlaced.png", 16)];
    for (name, ending) in cases {
        let bytes = file(name);
        let whole = Picture::from_bytes(&bytes).unwrap();
        for length in 4..bytes.len() - ending {
            assert_fails_with(Picture::from_bytes(&bytes[..length]), "truncated");
        }
        for length in bytes.len() - ending..bytes.len() {
            assert_eq!(Picture::from_bytes(&bytes[..length]).unwrap(), whole, "{name}, {length}");
        }
    }
}

#[test]
fn anything_may_stand_in_place_of_a_jpegs_end_marker() {
    for name in ["orientation-6.jpg", "progressive.jpg"] {
        let bytes = file(name);
        for trailer in [vec![0; 99], vec![0xff; 99], b"\xff\x42 text".into(), file("grey.jpg")] {
            let unended = [&bytes[..bytes.len() - 2], &trailer].concat();
            assert_eq!(Picture::from_bytes(&unended), Picture::from_bytes(&bytes), "{name}");
        }
    }
}

#[test]
fn padding_does_not_hide_a_truncation() {
    for name in ["orientation-6.jpg", "progressive.jpg", "interlaced.png"] {
        let bytes = file(name);
        for padding in [vec![0; 4096], vec![0xff; 4096], file("grey.jpg")] {
            let padded = [&bytes[..bytes.len() - 24], &padding].concat();
            assert_fails_with(Picture::from_bytes(&padded), "truncated");
        }
    }
}

#[test]
fn a_png_with_half_of_its_orientation_is_an_error() {
    let bytes = file("late-exif.png");
    assert_fails_with(Picture::from_bytes(&bytes[..position(&bytes, b"eXIf") + 12]), "eXIf");
}

#[test]
fn unsupported_kinds_are_named() {
    let jpeg = file("grey.jpg");
    let frame = position(&jpeg, &[0xff, 0xc0]);
    for (marker, bits, cause) in [
        (0xc1, 12, "12-bit"),
        (0xc3, 8, "lossless"),
        (0xc5, 8, "hierarchical"),
        (0xc9, 8, "arithmetic"),
    ] {
        let mut bytes = jpeg.clone();
        (bytes[frame + 1], bytes[frame + 4]) = (marker, bits);
        assert_fails_with(Picture::from_bytes(&bytes), cause);
    }
    let png = file("grey.png");
    let apple = [&png[..8], b"\0\0\0\x04CgBI\x50\0\x20\x06\x2c\xb8\x77\x66", &png[8..]].concat();
    assert_fails_with(Picture::from_bytes(&apple), "CgBI");
}

#[test]
fn a_damaged_picture_never_panics_and_a_png_is_never_misread() {
    for name in ["orientation-6.jpg", "progressive.jpg", "cmyk.jpg", "palette.png"] {
        let intact = file(name);
        for index in 0..intact.len() {
            let mut bytes = intact.clone();
            bytes[index] ^= 1 << (index % 4);
            if let Ok(picture) = Picture::from_bytes(&bytes)
                && name.ends_with("png")
            {
                assert_eq!(picture, Picture::from_bytes(&intact).unwrap(), "byte {index}");
            }
        }
    }
}

#[test]
fn other_files_are_named() {
    assert_fails_with(Picture::open(fixture("absent.png")), "absent.png");
    assert_fails_with(Picture::from_bytes(b""), "empty");
    assert_fails_with(Picture::from_bytes(b"RIFF\0\0\0\0WEBPVP8 "), "WebP");
    assert_fails_with(Picture::from_bytes(b"\0\0\0\x18ftypheic"), "HEIC");
    assert_fails_with(Picture::from_bytes(b"BM\x3a\0\0\0\0\0\0\0\x36"), "BMP");
    assert_fails_with(Picture::from_bytes(b"\0\0\0\x0cjP  \r\n"), "JPEG 2000");
    assert_fails_with(Picture::from_bytes(b"\0\0\0\x0cJXL \r\n"), "JPEG XL");
    assert_fails_with(Picture::from_bytes(b"P6\n1 1\n255\nrgb"), "Netpbm");
    assert_fails_with(Picture::from_bytes(b"a cat"), "neither a JPEG nor a PNG");
}

#[test]
fn too_many_pixels_are_refused_on_the_header() {
    let mut png = Vec::new();
    drop(png::Encoder::new(&mut png, 60_000, 50_000).write_header().unwrap());
    assert_fails_with(Picture::from_bytes(&png), "60000x50000; expected 1 to 250000000 pixels");

    let mut jpeg = file("grey.jpg");
    let frame = position(&jpeg, &[0xff, 0xc0]);
    jpeg[frame + 5..frame + 9].fill(0xff);
    assert_fails_with(Picture::from_bytes(&jpeg), "65535x65535");
}

#[test]
fn preprocessing_matches_timm() {
    for (height, width) in [(30, 50), (47, 26), (1, 1), (2, 128)] {
        let small = Preprocessing { shorter_side: 11, crop: 8, ..Preprocessing::TIMM_RESNET };
        let input = preprocessed_pattern(small, height, width);
        let error = largest_error(&input, &from_timm(&format!("{height}x{width}")));
        assert!(error <= 1e-6, "{height}x{width} is off by {error}");
    }
}

#[test]
fn a_thin_strip_gives_its_middle() {
    const LENGTH: usize = 1_000_000;
    let preprocess = |bytes: &[u8], height, width| {
        let pixels = Pixels::new(bytes, height, width, 3).unwrap();
        Preprocessing::TIMM_RESNET.apply(&CpuBackend, pixels).unwrap()
    };
    let mut strip = vec![0; 3 * LENGTH];
    strip[3 * (LENGTH / 2 - 4)..3 * (LENGTH / 2 + 4)].fill(200);
    let plain = preprocess(&[200; 3], 1, 1);
    assert!(preprocess(&strip, 1, LENGTH).same_bits(&plain));
    assert!(preprocess(&strip, LENGTH, 1).same_bits(&plain));
}
