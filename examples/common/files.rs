//! Writing files so that nothing is lost: not half of the new one, nor an unrelated old one.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::weights::Weights;

/// Makes any missing folders and writes the file. Another process, or this one after a crash, sees
/// the whole file or none of it.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = temporary_file_beside(path)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn temporary_file_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().context("it has no parent folder")?;
    fs::create_dir_all(folder)?;
    // By default `tempfile` makes a file that only its owner can read.
    Ok(tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?)
}

/// A place for a safetensors file, checked before the work that makes the file begins.
pub struct Destination(PathBuf);

impl Destination {
    /// Fails unless a file can be written at `path`. A file that is there may be replaced only if
    /// it is empty or `is_ours`, so that a slip of the hand cannot destroy a picture or a model.
    pub fn new(path: &Path, is_ours: fn(&Weights) -> bool) -> Result<Self> {
        Self::check(path, is_ours).with_context(|| cannot_save(path))
    }

    fn check(path: &Path, is_ours: fn(&Weights) -> bool) -> Result<Self> {
        let text = path.to_string_lossy();
        let last_part = text.rsplit(path::is_separator).next();
        ensure!(!matches!(last_part, Some("" | "." | "..")), "it names a folder, not a file");
        let path = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(!path.is_symlink(), "it is a link to nothing");
                path.to_owned()
            }
            existing => {
                let existing = existing?;
                ensure!(!existing.is_dir(), "it is a folder");
                ensure!(existing.is_file(), "it is not a regular file");
                ensure!(!existing.permissions().readonly(), "it is read-only");
                ensure!(
                    existing.len() == 0 || Weights::read(path).is_ok_and(|file| is_ours(&file)),
                    "it holds another kind of file, or a damaged one; remove it, or choose another \
                     name"
                );
                // If the path is a symbolic link, replace its target and keep the link.
                fs::canonicalize(path)?
            }
        };
        temporary_file_beside(&path)?;
        Ok(Self(path))
    }

    /// Writes the file, atomically.
    pub fn save(&self, weights: &Weights) -> Result<()> {
        write_atomically(&self.0, &weights.to_bytes()?).with_context(|| cannot_save(&self.0))
    }
}

fn cannot_save(path: &Path) -> String {
    format!("cannot save to {}", path.display())
}
