//! The private directory and the socket in it.

use std::fs::{self, DirBuilder, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use ompkit_protocol::bridge::{DIR_VARIABLE, socket_name};
use ompkit_protocol::link::Init;
use rustix::fs::Mode;
use rustix::process::{geteuid, umask};
use tokio::net::UnixListener;

/// Removes its socket when dropped.
pub(super) struct Endpoint {
    path: PathBuf,
    identity: String,
}

impl Endpoint {
    pub(super) fn open(init: &Init) -> Result<(Self, UnixListener), String> {
        // A trailing slash would make `lstat` follow a link.
        let dir: PathBuf = Path::new(&init.dir).components().collect();
        private_directory(&dir).map_err(|cause| {
            format!(
                "{} {cause}; set {DIR_VARIABLE} to a directory of your own with mode 0700",
                dir.display()
            )
        })?;
        let path = dir.join(socket_name(init.pid));
        if init.stale_inode.is_some() && identity(&path) == init.stale_inode {
            let _ = fs::remove_file(&path);
        }
        let occupied = || {
            format!(
                "{} already exists and was left alone; remove it if nothing uses it",
                path.display()
            )
        };
        // macOS would bind through a dangling link.
        if path.symlink_metadata().is_ok() {
            return Err(occupied());
        }
        // The socket has its mode from its first moment.
        let mask = umask(Mode::from_raw_mode(0o177));
        let bound = UnixListener::bind(&path);
        umask(mask);
        let listener = bound.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => occupied(),
            ErrorKind::InvalidInput => format!(
                "{} is too long for a socket; set {DIR_VARIABLE} to a shorter path",
                path.display()
            ),
            _ => format!("cannot listen on {}: {error}", path.display()),
        })?;
        let identity =
            identity(&path).ok_or_else(|| format!("{} vanished as it was made", path.display()))?;
        Ok((Self { path, identity }, listener))
    }

    pub(super) fn identity(&self) -> &str {
        &self.identity
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if identity(&self.path).as_deref() == Some(self.identity()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Tells one socket from any other at that path. File systems reuse inode numbers, hence the time.
fn identity(path: &Path) -> Option<String> {
    let found = path
        .symlink_metadata()
        .ok()
        .filter(|found| found.file_type().is_socket())?;
    Some(format!(
        "{}:{}:{}.{}",
        found.dev(),
        found.ino(),
        found.mtime(),
        found.mtime_nsec()
    ))
}

fn private_directory(dir: &Path) -> Result<(), String> {
    let found = dir.symlink_metadata().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        dir.symlink_metadata()
    });
    judge(
        &found.map_err(|error| format!("cannot be created: {error}"))?,
        geteuid().as_raw(),
    )
}

fn judge(dir: &Metadata, user: u32) -> Result<(), String> {
    Err(if dir.is_symlink() {
        "is a symlink".to_owned()
    } else if !dir.is_dir() {
        "is not a directory".to_owned()
    } else if dir.uid() != user {
        "belongs to another user".to_owned()
    } else if dir.mode() & 0o077 != 0 {
        format!(
            "is open to group or others (mode {:04o})",
            dir.mode() & 0o7777
        )
    } else {
        return Ok(());
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The one refusal that an end-to-end test cannot set up without being root.
    #[test]
    fn another_users_directory_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("made/here");
        private_directory(&dir).unwrap();
        let found = dir.metadata().unwrap();
        assert_eq!(
            judge(&found, found.uid() + 1).unwrap_err(),
            "belongs to another user"
        );
    }
}
