//! Listing and copying a folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// What a folder holds, by name. Like omp, this takes one that cannot be read for an empty one.
pub(super) fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Copies the files and folders in `from`, and no link.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    for path in list(from) {
        let (kind, copied) = (
            path.symlink_metadata()?,
            to.join(path.file_name().unwrap_or_default()),
        );
        if kind.is_dir() {
            copy(&path, &copied)?;
        } else if kind.is_file() {
            fs::create_dir_all(to)?;
            fs::copy(&path, copied)?;
        }
    }
    Ok(())
}
