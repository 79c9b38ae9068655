//! The bridge's socket is named after omp's pid, but a launcher looks for it under the pid that it
//! spawned, which is ours. A hard link gives it that name too, and is a socket by every test.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use ompkit_protocol::bridge::TOKEN_FILE_VARIABLE;

/// How often the link is compared with the socket, which a restarted sidecar makes anew.
const POLL: Duration = Duration::from_millis(20);

/// The name that a launcher expects, if the bridge is switched on and nothing has that name yet.
pub(super) fn alias() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    variable("NOLI_BRIDGE_TOKEN").or_else(|| variable(TOKEN_FILE_VARIABLE))?;
    let alias = Path::new(&variable("NOLI_BRIDGE_DIR")?).join(name(std::process::id()));
    fs::symlink_metadata(&alias).is_err().then_some(alias)
}

fn name(pid: u32) -> String {
    format!("omp-{pid}.sock")
}

/// Keeps the link in step with the socket, and removes it when dropped.
pub(super) struct Link(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Link {
    pub(super) fn keep(alias: PathBuf, omp: u32) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let (socket, mut linked) = (alias.with_file_name(name(omp)), None);
            loop {
                let goes_on = stopped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout);
                let wanted = inode(&socket).filter(|_| goes_on);
                if wanted != linked {
                    if linked.is_some() && inode(&alias) == linked {
                        let _ = fs::remove_file(&alias);
                    }
                    linked = wanted.filter(|_| fs::hard_link(&socket, &alias).is_ok());
                }
                if !goes_on {
                    return;
                }
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn inode(socket: &Path) -> Option<u64> {
    let found = fs::symlink_metadata(socket).ok()?;
    found.file_type().is_socket().then(|| found.ino())
}
