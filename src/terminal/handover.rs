//! Hands the token of a launch to the same user's other terminals, through a socket beside the
//! bridge's. omp's descendants are refused it.

use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ompkit_protocol::bridge::{DIR_VARIABLE, TOKEN_VARIABLE, Token, limits};

use super::{ANSWER_LIMIT, no_answer};
use ompkit_protocol::process::table;

const SOCKET_NAME: &str = "token.sock";

/// The socket, which is removed on drop.
pub(super) struct Handover(PathBuf);

impl Handover {
    /// Answers from a thread of its own until this process ends.
    pub(super) fn start(dir: &Path, token: Token) -> Result<Self> {
        let path = dir.join(SOCKET_NAME);
        if path
            .symlink_metadata()
            .is_ok_and(|found| found.file_type().is_socket())
        {
            ensure!(
                UnixStream::connect(&path).is_err(),
                "another launch uses {}; unset {DIR_VARIABLE} to get a fresh directory",
                dir.display()
            );
            std::fs::remove_file(&path)?;
        }
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen at {}", path.display()))?;
        let handover = Self(path);
        std::fs::set_permissions(&handover.0, PermissionsExt::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        // tokio, because std cannot yet tell who is calling.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        std::thread::spawn(move || runtime.block_on(serve(listener, token)));
        Ok(handover)
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Answers each caller with the token, or with nothing.
async fn serve(listener: UnixListener, token: Token) -> io::Result<()> {
    let listener = tokio::net::UnixListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        let trusted = stream.peer_cred().is_ok_and(|peer| {
            let pid = peer.pid().and_then(|pid| pid.try_into().ok());
            peer.uid() == rustix::process::geteuid().as_raw() && pid.is_some_and(is_outsider)
        });
        if trusted && let Ok(mut stream) = stream.into_std() {
            // It fits the socket's buffer, and a caller that has left needs no answer.
            let _ = stream.write_all(token.expose().as_bytes());
        }
    }
}

/// Whether the process is alive and does not descend from this one.
fn is_outsider(pid: u32) -> bool {
    let mut line = std::iter::successors(table::process(pid), |each| {
        table::process(each.parent).filter(|parent| parent.pid != each.pid)
    })
    .peekable();
    line.peek().is_some() && line.all(|ancestor| ancestor.pid != std::process::id())
}

/// Asks the launch that uses `dir` for its token.
pub(super) fn fetch(dir: &Path) -> Result<Token> {
    let stream = UnixStream::connect(dir.join(SOCKET_NAME)).with_context(|| {
        format!(
            "{TOKEN_VARIABLE} is not set; export the value that omp was started with. \
             No `ompkit launch` listens in {}",
            dir.display()
        )
    })?;
    stream.set_read_timeout(Some(ANSWER_LIMIT))?;
    let mut token = String::new();
    match stream
        .take(limits::HELLO_FRAME_BYTES as u64)
        .read_to_string(&mut token)
    {
        Ok(0) => bail!(
            "`ompkit launch` does not give its token to a program that omp started. \
             Run this in another terminal"
        ),
        Ok(_) => Ok(Token::new(token)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(no_answer().into()),
        Err(error) => Err(error).context("cannot get the token from `ompkit launch`"),
    }
}
