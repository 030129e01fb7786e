//! What both formats do with the file system.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use samebits::{
    KernelError, NpyOptions, NpyReader, SafetensorsReader, SafetensorsWriter, StoredType, Tensor,
};

use super::{assert_fails_with, fixture};

struct Format {
    /// Saves one value as a 16-bit float.
    save: fn(&Path, f32) -> Result<(), KernelError>,
    load: fn(&Path) -> Result<f32, KernelError>,
}

const FORMATS: [Format; 2] = [
    Format {
        save: |path, value| {
            Tensor::scalar(value).save_npy(path, &NpyOptions::new().stored_type(StoredType::F16))
        },
        load: |path| Ok(Tensor::load_npy(path)?.data()[0]),
    },
    Format {
        save: |path, value| {
            let mut file = SafetensorsWriter::new();
            file.add_as("w", &Tensor::scalar(value), StoredType::F16)?;
            file.save(path)
        },
        load: |path| Ok(SafetensorsReader::open(path)?.read("w")?.data()[0]),
    },
];

#[test]
fn a_save_replaces_the_old_file_only_if_it_succeeds() {
    for Format { save, load } in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        save(&path, 1.0).unwrap();
        save(&path, 2.0).unwrap();
        assert_fails_with(save(&path, 1e9), &format!("cannot write {}: ", path.display()));
        assert_eq!(load(&path), Ok(2.0));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn a_path_that_cannot_be_written_is_named() {
    for Format { save, load } in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        assert_fails_with(save(folder.path(), 1.0), "it is a directory");
        assert_fails_with(save(&folder.path().join("new/"), 1.0), "it is a directory");
        assert_fails_with(save(&path.join("below"), 1.0), "its directory does not exist");
        save(&path, 1.0).unwrap();
        let mut permissions = fs::metadata(&path).unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(&path, permissions).unwrap();
        assert_fails_with(save(&path, 2.0), "read-only");
        assert_eq!(load(&path), Ok(1.0));
    }
}

#[test]
fn a_path_that_cannot_be_read_is_named() {
    for Format { load, .. } in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        assert!(matches!(load(&path), Err(KernelError::File { kind: ErrorKind::NotFound, .. })));
        assert_fails_with(load(folder.path()), "it is a directory");
        for (content, cause) in [
            (&b""[..], "the file is empty"),
            (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
            (b"\n<!doctype html>", "it is a web page"),
            (b"\x1f\x8b\x08\x08", "it is compressed with gzip"),
            (b"1.0,2.0\n3.0,4.0\n", "it is not a"),
        ] {
            fs::write(&path, content).unwrap();
            assert_fails_with(load(&path), &format!("cannot read {}: {cause}", path.display()));
        }
    }
}

#[test]
fn a_file_that_shrinks_while_open_is_an_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, fixture("float32 < C")).unwrap();
    let reader = NpyReader::open(&file).unwrap();
    file.as_file().set_len(130).unwrap();
    assert_fails_with(reader.read::<f32>(), "truncated after it was opened");
}

#[cfg(unix)]
#[test]
fn a_save_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    for Format { save, load } in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
        symlink(&target, &link).unwrap();
        assert_fails_with(save(&link, 1.0), "a broken link");
        fs::write(&target, b"").unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
        save(&link, 3.0).unwrap();
        assert_eq!(load(&target), Ok(3.0));
        assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[cfg(unix)]
#[test]
fn a_pipe_can_be_written_and_read() {
    for Format { save, load } in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        std::thread::scope(|scope| {
            scope.spawn(|| save(&path, 4.0).unwrap());
            assert_eq!(load(&path), Ok(4.0));
        });
        assert!(!path.is_file());
    }
}
