//! Checkpoints that must go on resuming, and those that must be refused.

use std::fs;

use samebits::{CpuBackend, Tensor};
use samebits_examples::training::Run;
use samebits_examples::training::checkpoint::{HEADER_KEY, decode, encode, resume};
use samebits_examples::training::settings::{SettingFlags, Settings};
use samebits_examples::weights::Weights;
use serde_json::{Value, json};

use super::{assert_fails_with, fixtures};

const SETTINGS: Settings = Settings { seed: 7, dropout: 0.25, batch: 2 };

fn after_one_step() -> Weights {
    let mut run = Run::new(SETTINGS).unwrap();
    run.step(&CpuBackend).unwrap();
    encode(&run).unwrap()
}

/// Version 0.1.0 wrote the file with `train --steps 300 --save`, and printed the digest after
/// `--resume --steps 305`. Users hold such files, so neither may be regenerated.
#[test]
fn a_released_checkpoint_of_format_1_opens_whole_and_resumes_to_the_same_bits() {
    let path = fixtures().join("checkpoint-v1.safetensors");
    let mut run = resume(&path, SettingFlags::default(), 305).unwrap();
    assert_eq!(run.settings(), Settings { seed: 0, dropout: 0.1, batch: 32 });
    assert_eq!(run.steps_done(), 300);
    let saved_again = encode(&run).unwrap().to_bytes().unwrap();
    assert!(saved_again == fs::read(&path).unwrap(), "saving it again gives another file");

    for _ in 300..305 {
        run.step(&CpuBackend).unwrap();
    }
    let released = "e31e02587771e45e8ed02bab3b1318e9a070fbd4964194048be19ef80ecb0dc3";
    assert_eq!(run.weights_digest().unwrap().to_string(), released);
}

#[test]
fn an_edited_header_is_refused() {
    let edits = [
        ("", json!({"version": 2}), "format 2, from a newer program; this one reads format 1"),
        ("/version", json!(0), "from an older program"),
        ("/version", json!("one"), "header is damaged"),
        ("/numerics", json!(99), "numerics version 99"),
        ("/step", json!(-1), "header is damaged"),
        ("/step", json!(2), "checksum"),
        ("/settings", json!({"seed": 7}), "missing field `dropout`"),
        ("/settings/seed", json!(8), "checksum"),
        ("/settings/dropout", json!(0.5), "checksum"),
        ("/settings/batch", json!(3), "checksum"),
        ("/settings/batch", json!(0), "the batch is 0"),
    ];
    let intact = after_one_step();
    for (field, value, cause) in edits {
        let mut header: Value = serde_json::from_str(&intact.metadata[HEADER_KEY]).unwrap();
        *header.pointer_mut(field).unwrap() = value;
        let mut file = intact.clone();
        file.metadata.insert(HEADER_KEY.into(), header.to_string());
        assert_fails_with(decode(&file), cause);
    }
}

#[test]
fn a_change_to_any_tensor_is_noticed() {
    let intact = after_one_step();
    for name in intact.names() {
        let (mut file, mut tensor) = (intact.clone(), intact.get(name).unwrap().clone());
        let last = tensor.data_mut().last_mut().unwrap();
        *last = last.next_up();
        file.insert(name, tensor);
        assert_fails_with(decode(&file), "checksum");
    }
}

#[test]
fn other_tensors_are_refused() {
    let decode_with = |name| {
        let mut file = after_one_step();
        file.insert(name, Tensor::zeros([3]).unwrap());
        decode(&file)
    };
    assert_fails_with(decode_with("head.bias"), "`head.bias` has shape [3]; expected [8]");
    assert_fails_with(decode_with("conv9.kernel"), "no tensor `conv9.kernel`");
    let mut bare = Weights::default();
    assert_fails_with(decode(&bare), "not a checkpoint");
    bare.metadata = after_one_step().metadata;
    assert_fails_with(decode(&bare), "is missing");
}

#[test]
fn a_resume_takes_the_saved_settings_and_refuses_others() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let none = SettingFlags::default();
    assert_fails_with(resume(&path, none, 5), "run.safetensors");
    let bytes = after_one_step().to_bytes().unwrap();
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert_fails_with(resume(&path, none, 5), "truncated");

    fs::write(&path, bytes).unwrap();
    let same = SettingFlags { seed: Some(7), dropout: Some(0.25), batch: Some(2) };
    for flags in [none, same] {
        let run = resume(&path, flags, 1).unwrap();
        assert_eq!((run.settings(), run.steps_done()), (SETTINGS, 1));
    }
    for (flags, cause) in [
        (SettingFlags { seed: Some(0), ..same }, "--seed is 0, but it was trained with 7"),
        (SettingFlags { dropout: Some(0.0), ..none }, "--dropout is 0, but"),
        (SettingFlags { batch: Some(32), ..none }, "--batch is 32, but"),
    ] {
        assert_fails_with(resume(&path, flags, 5), cause);
    }
    assert_fails_with(resume(&path, none, 0), "at step 1, past step 0");
}
