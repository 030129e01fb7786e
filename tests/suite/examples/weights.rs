//! Weight files: the kinds that load, and what is said of the rest.

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use samebits::Tensor;
use samebits_examples::resnet::{Architecture, ResNet};
use samebits_examples::weights::Weights;

use super::{assert_fails_with, fixture};

fn file_of_two_values(dtype: Dtype, bytes: &[u8]) -> Vec<u8> {
    safetensors::serialize([("w", TensorView::new(dtype, vec![2], bytes).unwrap())], None).unwrap()
}

#[test]
fn sixteen_bit_floats_are_widened() {
    for (dtype, bytes) in [(Dtype::F16, [0, 0x3e, 0, 0xc0]), (Dtype::BF16, [0xc0, 0x3f, 0, 0xc0])] {
        let weights = Weights::parse(&file_of_two_values(dtype, &bytes)).unwrap();
        assert_eq!(weights.get("w").unwrap().data(), [1.5, -2.0]);
    }
}

#[test]
fn integers_are_an_error_only_when_used() {
    let weights = Weights::parse(&file_of_two_values(Dtype::I8, &[1, 2])).unwrap();
    assert_fails_with(weights.get("w"), "`w` is I8");
}

#[test]
fn other_files_are_named() {
    assert!(Weights::read(&fixture("absent.safetensors")).is_err());
    assert_fails_with(Weights::parse(b""), "empty");
    assert_fails_with(Weights::parse(b"version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
    assert_fails_with(Weights::parse(b"PK\x03\x04\0\0\x08\x08\0\0"), "PyTorch pickle");
    assert_fails_with(Weights::parse(b"\x80\x02\x8a\x0al\xfc\x9cF\xf9"), "PyTorch pickle");
    assert_fails_with(Weights::parse(b"\n<!doctype html>"), "web page");
    assert_fails_with(Weights::read(&fixture("pictures/grey.png")), "not a safetensors file");
    let whole = file_of_two_values(Dtype::F32, &[0; 8]);
    for length in 9..whole.len() {
        assert_fails_with(Weights::parse(&whole[..length]), "truncated");
    }
}

#[test]
fn another_architecture_is_refused() {
    let resnet18 = Architecture::Resnet18.seeded_weights(0).unwrap();
    let load_with = |name, shape: &[usize]| {
        let mut weights = resnet18.clone();
        weights.insert(name, Tensor::zeros(shape).unwrap());
        ResNet::load(&weights)
    };
    assert_fails_with(ResNet::load(&Weights::default()), "not a ResNet-18 or ResNet-50");
    // As in ResNet-34.
    assert_fails_with(load_with("layer1.2.conv1.weight", &[64, 64, 3, 3]), "no tensor `layer1.2");
    assert_fails_with(
        load_with("conv1.weight", &[64, 1, 7, 7]),
        "`conv1.weight` has shape [64, 1, 7, 7]; expected [64, 3, 7, 7]",
    );
}

#[test]
fn a_fine_tuned_head_sets_the_number_of_classes() {
    let mut weights = Architecture::Resnet18.seeded_weights(0).unwrap();
    weights.insert("fc.weight", Tensor::zeros([2, 512]).unwrap());
    weights.insert("fc.bias", Tensor::zeros([2]).unwrap());
    assert_eq!(ResNet::load(&weights).unwrap().classes(), 2);
}
