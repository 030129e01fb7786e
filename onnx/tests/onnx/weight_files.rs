//! Weight files in a Hugging Face cache, where every file of a snapshot is a link.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use prost::Message;
use samebits::CpuBackend;
use samebits_onnx::internals::proto;
use samebits_onnx::{Error, Model};
use tempfile::TempDir;

use crate::build::{FLOAT, assert_says, floats, model, node, tensor};

const SNAPSHOT: &str = "hub/models--owner--net/snapshots/0123abcd";

/// A model that adds the two floats in `location` to its input.
fn adder(location: &str) -> Vec<u8> {
    let mut weight = floats("w", &[2], &[]);
    weight.external_data = vec![proto::Entry { key: "location".into(), value: location.into() }];
    weight.data_location = 1;
    model((FLOAT, &[2]), vec![node("Add", &["x", "w"], "y")], vec![weight]).encode_to_vec()
}

fn weights() -> Vec<u8> {
    [1.0_f32, 2.0].map(f32::to_le_bytes).concat()
}

fn assert_adds(loaded: Result<Model, Error>) {
    let session = loaded.unwrap().compile(&CpuBackend).unwrap();
    let sum = session.run(&[("x", tensor(&[2], &[10.0, 20.0]).into())]).unwrap();
    assert_eq!(sum, [tensor(&[2], &[11.0, 22.0]).into()]);
}

/// A temporary folder, with the cache in `hub`.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Makes the folders above `path`.
    fn place(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, content: &[u8]) -> PathBuf {
        let path = self.place(path);
        fs::write(&path, content).unwrap();
        path
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) -> PathBuf {
        let path = self.place(path);
        symlink(target, &path).unwrap();
        path
    }

    /// Stores `file` of the snapshot as huggingface_hub does: in the repository's blobs, or, with
    /// a `shard`, linked on from there to the shared ones.
    fn download(&self, file: &str, content: &[u8], shard: Option<&str>) -> PathBuf {
        let etag = file.replace(['/', '.'], "");
        let blob = format!("hub/models--owner--net/blobs/{etag}");
        if let Some(shard) = shard {
            self.write(&format!("hub/blobs/{shard}/{etag}"), content);
            self.link(&blob, format!("../../blobs/{shard}/{etag}"));
        } else {
            self.write(&blob, content);
        }
        let up = "../".repeat(2 + file.matches('/').count());
        self.link(&format!("{SNAPSHOT}/{file}"), format!("{up}blobs/{etag}"))
    }
}

#[test]
fn weights_load_wherever_the_caches_links_end() {
    for (folder, location) in [("", "weights"), ("onnx/", "weights"), ("onnx/", "data/weights")] {
        for model_shard in [None, Some("0a")] {
            for weight_shard in [None, Some("0a"), Some("f3")] {
                let home = Home::new();
                home.download(&format!("{folder}{location}"), &weights(), weight_shard);
                let file = format!("{folder}model.onnx");
                assert_adds(Model::load(home.download(&file, &adder(location), model_shard)));
            }
        }
    }
}

#[test]
fn a_snapshot_may_be_reached_through_a_link() {
    let home = Home::new();
    home.download("weights", &weights(), Some("f3"));
    home.download("model.onnx", &adder("weights"), Some("0a"));
    assert_adds(Model::load(home.link("current", SNAPSHOT).join("model.onnx")));
}

#[test]
fn a_location_may_not_leave_the_models_folder_even_for_a_blob() {
    let home = Home::new();
    let absolute = home.download("weights", &weights(), None);
    let locations = ["../weights", "../../../blobs/weights", absolute.to_str().unwrap()];
    for (index, location) in locations.into_iter().enumerate() {
        let path = home.download(&format!("onnx/{index}.onnx"), &adder(location), None);
        assert_says(Model::load(path).unwrap_err(), &["outside"]);
    }
}

#[test]
fn a_link_in_a_snapshot_may_lead_only_to_the_caches_blobs() {
    for secret in [
        "token",
        "blobs/f3/secret",
        "hub/secret",
        "hub/blobs/secret",
        "hub/blobs/zz/secret",
        "hub/models--owner--net/refs/main",
        "hub/models--owner--other/blobs/secret",
    ] {
        for by_way_of_a_blob in [false, true] {
            let home = Home::new();
            let mut target = home.write(secret, &weights());
            if by_way_of_a_blob {
                target = home.link("hub/models--owner--net/blobs/etag", target);
            }
            home.link(&format!("{SNAPSHOT}/weights"), target);
            let path = home.download("model.onnx", &adder("weights"), Some("0a"));
            assert_says(Model::load(path).unwrap_err(), &["outside"]);
        }
    }
}

#[test]
fn only_a_snapshot_may_link_to_blobs() {
    for folder in ["hub/net/snapshots/1", "hub/models--owner--net/other/1"] {
        let home = Home::new();
        home.link(&format!("{folder}/weights"), home.write("hub/blobs/f3/hash", &weights()));
        let path = home.write(&format!("{folder}/model.onnx"), &adder("weights"));
        assert_says(Model::load(path).unwrap_err(), &["outside"]);
    }
}

#[test]
fn a_blobs_folder_that_is_a_link_admits_nothing() {
    let home = Home::new();
    home.write("private/f3/secret", &weights());
    home.link("hub/blobs", "../private");
    home.link(&format!("{SNAPSHOT}/weights"), "../../../blobs/f3/secret");
    let path = home.download("model.onnx", &adder("weights"), None);
    assert_says(Model::load(path).unwrap_err(), &["outside"]);
}
