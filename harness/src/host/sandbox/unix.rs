//! What a sandbox needs of a Unix file system.

use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fake_omp::shared::omp_folder::OmpFolder;
use tempfile::TempDir;

pub(crate) use std::os::unix::fs::symlink as link;

/// A longer TMPDIR, such as macOS's, leaves too little of a socket path's 103 bytes.
const MAX_TMPDIR_BYTES: usize = 32;

/// A private temporary folder, with a path that is short enough to hold sockets, and can be on PATH.
pub(crate) fn scratch() -> io::Result<TempDir> {
    let mut parent = std::env::temp_dir();
    if parent.as_os_str().len() > MAX_TMPDIR_BYTES || !OmpFolder(&parent).fits_in_path() {
        parent = "/tmp".into();
    }
    let made = tempfile::Builder::new()
        .prefix("ompkit")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent);
    made.map_err(|error| io::Error::other(format!("cannot make a sandbox: {error}; see TMPDIR")))
}

/// What a program needs beside `HOME`, `TMPDIR` and `PATH`.
pub(super) fn system_variables(_root: &Path) -> Vec<(&'static str, OsString)> {
    Vec::new()
}
