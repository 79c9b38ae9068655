//! Reading the user's files as omp shows them, and writing only inside the working directory.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::text::decode;
use xxhash_rust::xxh32::xxh32;

/// Past either of these omp cuts a text for the model, whatever it comes from.
pub(crate) const MAX_OUTPUT_LINES: usize = 3000;
pub(crate) const MAX_OUTPUT_BYTES: usize = 50 << 10;

/// omp sends no larger file for a mention.
pub(crate) const MAX_READ_BYTES: u64 = 5 << 20;

/// A regular file's text. A device or a pipe could block, or never end.
pub(crate) fn read(path: &Path) -> Option<String> {
    path.metadata()
        .ok()
        .filter(|meta| meta.is_file() && meta.len() <= MAX_READ_BYTES)?;
    Some(decode(&fs::read(path).ok()?).into_owned())
}

/// The text without a byte order mark, and with LF for CRLF.
pub(crate) fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// The hash by which omp's default `edit` names one state of a file.
pub(crate) fn tag(text: &str) -> String {
    let text = normalised(text);
    let lines = text
        .split('\n')
        .map(|line| line.trim_end_matches([' ', '\t', '\r']));
    let trimmed = lines.collect::<Vec<_>>().join("\n");
    format!("{:04X}", xxh32(trimmed.as_bytes(), 0) as u16)
}

/// The line with which omp heads a file.
pub(crate) fn heading(name: &str, text: &str) -> String {
    format!("[{name}#{}]", tag(text))
}

/// `path` from `cwd`, unless it or a link on the way leads outside.
pub(crate) fn inside(cwd: &Path, path: &Path) -> io::Result<PathBuf> {
    let full = cwd.join(path);
    let existing = full
        .ancestors()
        .find(|part| part.symlink_metadata().is_ok())
        .unwrap_or(cwd);
    if existing.canonicalize()?.starts_with(cwd.canonicalize()?) {
        Ok(full)
    } else {
        Err(io::Error::other("it leads outside the working directory"))
    }
}

pub(crate) fn write(cwd: &Path, path: &Path, content: &str) -> io::Result<()> {
    let path = inside(cwd, path)?;
    fs::create_dir_all(path.parent().unwrap_or(cwd))?;
    fs::write(path, content)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    fn no_write_follows_a_link_outside(#[values("link/new/a.txt", "dangling")] path: &str) {
        let (cwd, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(outside.path(), cwd.path().join("link")).unwrap();
        std::os::unix::fs::symlink(outside.path().join("a"), cwd.path().join("dangling")).unwrap();
        assert!(write(cwd.path(), Path::new(path), "x").is_err());
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }
}
