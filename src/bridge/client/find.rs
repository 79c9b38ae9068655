//! Finds an omp's socket in the bridge's directory.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use ompkit_protocol::bridge::socket_name;

use super::Error;

/// The socket in `dir` of the omp with this process id, or else of the only omp that is running.
///
/// # Errors
///
/// [`Error::NoSocket`], [`Error::SeveralSockets`], or [`Error::Open`] if `dir` cannot be read.
pub fn find_socket(dir: impl AsRef<Path>, pid: Option<u32>) -> Result<PathBuf, Error> {
    let dir = dir.as_ref();
    let entries = dir.read_dir().map_err(|source| match source.kind() {
        io::ErrorKind::NotFound => Error::NoSocket(dir.to_owned()),
        _ => Error::Open {
            path: dir.to_owned(),
            source,
        },
    })?;
    // By inode, since `ompkit record` gives omp's socket a second name under its own pid.
    let mut sockets = BTreeMap::new();
    for entry in entries.flatten() {
        if let Some(found) = pid_in(&entry.file_name())
            && pid.is_none_or(|pid| pid == found)
            && let Ok(about) = entry.metadata()
            && about.file_type().is_socket()
        {
            let highest = sockets.entry(about.ino()).or_insert(found);
            *highest = found.max(*highest);
        }
    }
    let mut pids: Vec<u32> = sockets.into_values().collect();
    // A socket outlives its omp if the sidecar is killed with it.
    if pids.len() > 1 {
        pids.retain(|&pid| {
            std::os::unix::net::UnixStream::connect(dir.join(socket_name(pid))).is_ok()
        });
    }
    pids.sort_unstable();
    match pids[..] {
        [] => Err(Error::NoSocket(dir.to_owned())),
        [pid] => Ok(dir.join(socket_name(pid))),
        _ => Err(Error::SeveralSockets(pids)),
    }
}

fn pid_in(file_name: &OsStr) -> Option<u32> {
    let pid = file_name.to_str()?.strip_prefix("omp-")?;
    pid.strip_suffix(".sock")?.parse().ok()
}
