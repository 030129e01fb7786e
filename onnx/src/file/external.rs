//! Weights in files beside the model.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use super::{LFS_ADVICE, LFS_MARK, damaged, proto, unreadable};
use crate::error::{Result, invalid, require};

/// The folder from which a model may read external data. The default, for a model in memory,
/// refuses every file.
#[derive(Default)]
pub struct ModelFolder {
    model: Option<PathBuf>,
}

impl ModelFolder {
    pub fn of(model: &Path) -> Self {
        Self { model: Some(model.into()) }
    }

    /// Resolves `location` to two paths: one for error messages, and the canonical one to open.
    fn find(&self, location: &str) -> Result<[PathBuf; 2]> {
        let Some(model) = &self.model else {
            return Err(invalid!(
                "its values are in {location:?}, so the model must be loaded from a file"
            ));
        };
        let outside = || invalid!("its file {location:?} is outside the model's folder");
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(descends) {
            return Err(outside());
        }
        let path = model.with_file_name(location);
        let target = path.canonicalize().map_err(|cause| unreadable(&path, cause))?;
        // A model that is a link may have its weights linked into the same other folder.
        let folders = [
            model.with_file_name(".").canonicalize().ok(),
            model.canonicalize().ok().and_then(|model| Some(model.parent()?.into())),
        ];
        let is_beside_model = folders.iter().flatten().any(|folder| target.starts_with(folder));
        let [folder, _] = &folders;
        if !is_beside_model && !folder.as_ref().is_some_and(|folder| is_hub_blob(folder, &target)) {
            return Err(outside());
        }
        Ok([path, target])
    }

    /// The `len` bytes that `entries` point to.
    pub fn read(&self, entries: &[proto::Entry], len: usize) -> Result<Vec<u8>> {
        let entry = |key| entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key, default: u64| match entry(key) {
            Some(text) => text.parse().map_err(|_| invalid!("its {key} {text:?} is not a number")),
            None => Ok(default),
        };
        let location = entry("location").filter(|location| !location.is_empty());
        let [path, target] =
            self.find(location.ok_or_else(|| invalid!("it names no weight file"))?)?;
        let offset = number("offset", 0)?;
        let length = number("length", len as u64)?;
        require!(length == len as u64, "its shape needs {len} bytes, but its length is {length}");
        if !target.is_file() {
            return Err(damaged(&path, "it is not a regular file"));
        }

        let failed = |cause| unreadable(&path, cause);
        let mut file = File::open(target).map_err(failed)?;
        let mut bytes = Vec::new();
        (&file).take(LFS_MARK.len() as u64).read_to_end(&mut bytes).map_err(failed)?;
        if bytes == LFS_MARK {
            return Err(damaged(&path, LFS_ADVICE));
        }
        let size = file.metadata().map_err(failed)?.len();
        let end = offset.saturating_add(length);
        if size < end {
            return Err(damaged(
                &path,
                format!("it is truncated: it has {size} bytes, and {end} are needed"),
            ));
        }
        bytes.clear();
        bytes.try_reserve_exact(len).map_err(|error| failed(error.into()))?;
        bytes.resize(len, 0);
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(failed)?;
        Ok(bytes)
    }
}

/// Whether `folder` is in a snapshot of a Hugging Face cache, and `target` is among that cache's
/// blobs. Both paths are canonical.
///
/// A file in `CACHE/models--OWNER--NAME/snapshots/REVISION/` links to its repository's
/// `blobs/ETAG`, which may link on to the shared `CACHE/blobs/XX/HASH`. The `blobs` folders are not
/// resolved, so one that is itself a link admits nothing.
fn is_hub_blob(folder: &Path, target: &Path) -> bool {
    let Some(store) = target.parent() else { return false };
    let is_shard = name(store).len() == 2 && name(store).bytes().all(|c| c.is_ascii_hexdigit());
    let is_repository = |folder: &&Path| {
        ["models--", "datasets--", "spaces--"].iter().any(|kind| name(folder).starts_with(kind))
    };
    let snapshots = folder.ancestors().skip(1).filter(|folder| name(folder) == "snapshots");
    // The outermost is the cache's own. A repository's files could imitate the layout further in.
    let repository = snapshots.filter_map(Path::parent).filter(is_repository).last();
    repository.is_some_and(|repository| {
        store == repository.join("blobs")
            || is_shard && store.parent() == Some(&repository.with_file_name("blobs"))
    })
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
