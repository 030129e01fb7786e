//! Where the examples agree to save, and what they leave there.

use std::fs;
use std::path::Path;

use anyhow::Result;
use samebits::Tensor;
use samebits_examples::files::Destination;
use samebits_examples::weights::Weights;

use super::assert_fails_with;

fn destination(path: &Path) -> Result<Destination> {
    Destination::new(path, |file| file.get("ours").is_ok())
}

fn file_with(name: &str, value: f32) -> Weights {
    let mut file = Weights::default();
    file.insert(name, Tensor::scalar(value));
    file
}

fn value_in(path: &Path) -> f32 {
    Weights::read(path).unwrap().get("ours").unwrap().data()[0]
}

#[test]
fn saving_makes_folders_replaces_our_own_file_and_leaves_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("new");
    let path = folder.join("file");
    for value in [1.0, 2.0] {
        destination(&path).unwrap().save(&file_with("ours", value)).unwrap();
        assert_eq!(value_in(&path), value);
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn a_file_of_another_kind_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    for content in [b"a photograph".to_vec(), file_with("theirs", 1.0).to_bytes().unwrap()] {
        fs::write(&path, &content).unwrap();
        assert_fails_with(destination(&path), "another kind of file");
        assert_eq!(fs::read(&path).unwrap(), content);
    }
}

#[test]
fn a_path_that_cannot_be_written_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    assert_fails_with(destination(folder.path()), "is a folder");
    assert_fails_with(destination(&folder.path().join("new/")), "names a folder");

    let path = folder.path().join("empty");
    fs::write(&path, b"").unwrap();
    destination(&path).unwrap();
    assert_fails_with(destination(&path.join("below")), "cannot save to");
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    assert_fails_with(destination(&path), "read-only");
}

#[cfg(unix)]
#[test]
fn saving_through_a_link_replaces_its_target() {
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink(&target, &link).unwrap();
    assert_fails_with(destination(&link), "a link to nothing");
    fs::write(&target, b"").unwrap();
    destination(&link).unwrap().save(&file_with("ours", 3.0)).unwrap();
    assert_eq!(value_in(&target), 3.0);
}
