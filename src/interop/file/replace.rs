//! Saving a file so that a failure or a crash leaves the old one whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{self, Path};

use super::file_error;
use crate::error::Result;

/// Has `write` fill a file beside `path`, which then takes its place.
pub fn replace_file(path: &Path, write: &dyn Fn(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, write).map_err(|error| file_error("write", Some(path), error))
}

fn replace(path: &Path, write: &dyn Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    let refuse = |kind, reason| Err(io::Error::new(kind, reason));
    if path.is_dir() || path.to_string_lossy().ends_with(path::is_separator) {
        return refuse(ErrorKind::IsADirectory, "it is a directory");
    }
    let (target, permissions) = match fs::metadata(path) {
        // A pipe or a device holds nothing to lose, and must not be replaced by a file.
        Ok(old) if !old.is_file() => return fill(&File::options().write(true).open(path)?),
        Ok(old) if old.permissions().readonly() => {
            return refuse(ErrorKind::PermissionDenied, "it is read-only");
        }
        // Through a link, it is the file that is replaced.
        Ok(old) => (fs::canonicalize(path)?, Some(old.permissions())),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        Err(_) if path.is_symlink() => return refuse(ErrorKind::NotFound, "it is a broken link"),
        Err(_) => (path::absolute(path)?, None),
    };
    let Some(directory) = target.parent().filter(|directory| directory.is_dir()) else {
        return refuse(ErrorKind::NotFound, "its directory does not exist");
    };

    // Left to itself, `tempfile` would hide a new file from other users.
    let new = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        new.as_file().set_permissions(permissions)?;
    }
    fill(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(target).map(drop).map_err(|failure| failure.error)
}
