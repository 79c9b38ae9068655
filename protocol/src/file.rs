//! Reading input of a limited size, adding to a log, replacing a file in one step, and finding a repository.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The bytes of a file. It is read once, so it may be a pipe. See [`read_all`] for the limit.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    // A large file is refused unread. A pipe or a device shows a length of 0.
    within_limit(file.metadata()?.len(), max_bytes)?;
    read_all(file, max_bytes)
}

/// All that `source` gives. More than `max_bytes` is an error of the kind `FileTooLarge`, which
/// reads "it is over the limit of 4 MiB".
pub fn read_all(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(max_bytes.saturating_add(1))
        .read_to_end(&mut bytes)?;
    within_limit(bytes.len() as u64, max_bytes)?;
    Ok(bytes)
}

fn within_limit(size: u64, max_bytes: u64) -> io::Result<()> {
    if size <= max_bytes {
        return Ok(());
    }
    let limit = match max_bytes.trailing_zeros() {
        20.. => format!("{} MiB", max_bytes >> 20),
        10.. => format!("{} KiB", max_bytes >> 10),
        _ => format!("{max_bytes} bytes"),
    };
    let message = format!("it is over the limit of {limit}");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

/// The top folder of each git repository that `folder` is in, the nearest first.
pub fn repositories(folder: &Path) -> impl Iterator<Item = &Path> {
    folder.ancestors().filter(|it| it.join(".git").exists())
}

/// Who may use a new file on Unix, before the umask. Windows takes that from the folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Private = 0o600,
    Readable = 0o644,
    Executable = 0o755,
}

/// Adds to a log that only its owner may read. It is one write, so the lines of processes that share
/// the file do not mix.
pub fn append_privately(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, Mode::Private as u32);
    let mut file = options.create(true).append(true).open(path)?;
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        let private = std::os::unix::fs::PermissionsExt::from_mode(Mode::Private as u32);
        // A test may have made the file. If it is another user's, its mode is theirs to choose.
        let _ = file.set_permissions(private);
    }
    file.write_all(bytes)
}

/// Writes a file so that a reader, a kill or a full disk meets the old content or the new. A link at
/// `path` is itself replaced: to write through it, canonicalize `path` first.
pub fn replace(path: &Path, content: &[u8], mode: Mode) -> io::Result<()> {
    Draft::new(path, mode)?.commit(content)
}

/// [`replace`] in two steps, to learn that a folder cannot be written before the content is made.
#[derive(Debug)]
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    #[cfg_attr(not(unix), expect(unused_mut, unused_variables))]
    pub fn new(path: &Path, mode: Mode) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode as u32));
        let file = builder.tempfile_in(path.parent().unwrap_or(&path))?;
        Ok(Self { file, path })
    }

    pub fn commit(mut self, content: &[u8]) -> io::Result<()> {
        self.file.write_all(content)?;
        self.file.as_file().sync_all()?;
        self.file.persist(self.path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(10, "10 bytes")]
    #[case(64 << 10, "64 KiB")]
    #[case(1 << 20, "1 MiB")]
    fn endless_input_is_refused_at_the_limit(#[case] limit: u64, #[case] shown: &str) {
        let error = read_all(io::repeat(0), limit).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
        assert_eq!(
            error.to_string(),
            format!("it is over the limit of {shown}")
        );
        let fits = read_all(io::repeat(0).take(limit), limit).unwrap();
        assert_eq!(fits.len() as u64, limit);
    }

    #[test]
    fn a_file_keeps_its_content_until_the_draft_is_committed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        replace(&path, b"old", Mode::Readable).unwrap();
        drop(Draft::new(&path, Mode::Readable).unwrap());
        assert_eq!(read(&path, 3).unwrap(), b"old");
        replace(&path, b"newer", Mode::Readable).unwrap();
        assert_eq!(read(&path, 5).unwrap(), b"newer");
        assert!(read(&path, 4).is_err());
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
