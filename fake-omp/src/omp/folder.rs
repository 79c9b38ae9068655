//! Listing a folder.

use std::fs;
use std::path::{Path, PathBuf};

/// What a folder holds, by name. Like omp, this takes one that cannot be read for an empty one.
pub(super) fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
