//! What a sandbox needs of Windows.

use std::ffi::OsString;
use std::path::Path;
use std::{env, io};

use tempfile::TempDir;

/// A temporary folder. It is private because the user's `TEMP` is.
pub(crate) fn scratch() -> io::Result<TempDir> {
    let made = tempfile::Builder::new().prefix("ompkit").tempdir();
    made.map_err(|error| io::Error::other(format!("cannot make a sandbox: {error}; see TEMP")))
}

/// The names that `HOME` and `TMPDIR` have here, and those without which programs do not start.
pub(super) fn system_variables(root: &Path) -> Vec<(&'static str, OsString)> {
    let own = [("USERPROFILE", "home"), ("TEMP", "tmp"), ("TMP", "tmp")];
    let own = own.map(|(name, folder)| (name, root.join(folder).into()));
    let kept = ["SystemRoot", "ComSpec", "PATHEXT"].into_iter();
    let kept = kept.filter_map(|name| Some((name, env::var_os(name)?)));
    kept.chain(own).collect()
}
