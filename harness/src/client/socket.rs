//! The bridge's socket and the modes of its files. Without Unix the checks are listed and skipped.

#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;
    use std::{fs, io};

    pub(crate) use tokio::net::UnixStream as Socket;

    pub(crate) async fn connect(path: &Path) -> io::Result<Socket> {
        Socket::connect(path).await
    }

    /// The process at the other end, if the system names it.
    pub(crate) fn peer(socket: &Socket) -> io::Result<Option<u32>> {
        Ok(socket.peer_cred()?.pid().map(i32::cast_unsigned))
    }

    pub(crate) fn mode(path: &Path) -> io::Result<u32> {
        Ok(fs::metadata(path)?.permissions().mode() & 0o777)
    }

    pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    }
}

#[cfg(windows)]
mod windows {
    use std::io;
    use std::path::Path;

    use ompkit_protocol::process::needs_unix;
    pub(crate) use tokio::io::Empty as Socket;

    pub(crate) async fn connect(_: &Path) -> io::Result<Socket> {
        Err(needs_unix("the bridge"))
    }

    pub(crate) fn peer(_: &Socket) -> io::Result<Option<u32>> {
        Ok(None)
    }

    pub(crate) fn mode(_: &Path) -> io::Result<u32> {
        Err(needs_unix("a file's mode"))
    }

    pub(crate) fn set_mode(path: &Path, _: u32) -> io::Result<()> {
        mode(path).map(drop)
    }
}
