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
        // In a download cache the model and its weights are both links into one other folder.
        let folders = [
            model.with_file_name(".").canonicalize().ok(),
            model.canonicalize().ok().and_then(|model| Some(model.parent()?.into())),
        ];
        if !folders.iter().flatten().any(|folder| target.starts_with(folder)) {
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
