//! A project's `.env` files. omp takes from them each variable that it does not have already, so it is
//! given a harmless value for each that could lead it to a provider.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{fs, io};

use fake_omp::shared::dotenv::names_in;
use fake_omp::shared::origin::is_kept;

use super::environment::{is_of_a_provider, is_proxy};

/// No value of these is harmless. They are matched by their ends, since omp reads `OMP_X` as `PI_X`.
const LEADING_OUT: [&str; 6] = [
    "_CODING_AGENT_SESSION_DIR",
    "_DAEMON_DIR",
    "_DAEMON_TCP",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];

/// omp fills in a variable that is empty, and takes one that is blank for not set.
const BLANK: &str = " ";

/// The variables that override the files in `folder`. `proxy` is the dead end, and `keep` has the
/// names that the user lets through.
pub(super) fn overrides(
    folder: &Path,
    proxy: &str,
    keep: &OsStr,
) -> io::Result<Vec<(String, OsString)>> {
    let mut overrides = Vec::new();
    for name in names(folder).into_iter().filter(|it| !is_kept(it, keep)) {
        let is_omps = ["PI_", "OMP_", "XDG_"]
            .iter()
            .any(|it| name.starts_with(it));
        if is_omps && LEADING_OUT.iter().any(|end| name.ends_with(end)) {
            return Err(io::Error::other(format!(
                "a .env file in {} sets {name}, which would lead omp out of its sandbox; take it out, \
                 or name it in OMPKIT_KEEP_ENV",
                folder.display()
            )));
        }
        let value = match &name {
            name if is_proxy(name) => proxy,
            name if is_of_a_provider(name) => BLANK,
            _ => continue,
        };
        let other_spelling = name.strip_prefix("OMP_").map(|rest| format!("PI_{rest}"));
        let spellings = other_spelling.into_iter().chain([name]);
        overrides.extend(spellings.map(|name| (name, value.into())));
    }
    Ok(overrides)
}

fn names(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_loaded = |name: &str| {
        let is_sample = [".example", ".sample", ".template"].map(|end| name.ends_with(end));
        (name == ".env" || name.starts_with(".env.")) && !is_sample.contains(&true)
    };
    let files = entries.filter(|entry| is_loaded(&entry.file_name().to_string_lossy()));
    files.flat_map(|file| names_in(&file.path())).collect()
}
