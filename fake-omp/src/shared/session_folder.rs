//! Where omp keeps the sessions of a folder.

use std::path::{Path, PathBuf};

/// The name below `sessions` for those that work in `cwd`.
pub fn name(cwd: &Path, home: Option<PathBuf>) -> String {
    let flat = |path: &Path| path.to_string_lossy().replace(['/', '\\', ':'], "-");
    let below = |root: PathBuf| {
        Some(flat(
            cwd.strip_prefix(dunce::canonicalize(root).ok()?).ok()?,
        ))
    };
    match (home.and_then(below), below(std::env::temp_dir())) {
        (Some(path), _) => format!("-{path}"),
        (None, Some(path)) if path.is_empty() => "-tmp".into(),
        (None, Some(path)) => format!("-tmp-{path}"),
        (None, None) => {
            let path = flat(cwd);
            format!("--{}--", path.strip_prefix('-').unwrap_or(&path))
        }
    }
}
