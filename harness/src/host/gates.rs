//! The gates at which the scripted model holds a reply.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use crate::host::process::TimedOut;

/// Gates are files, so that the model and the fake, which is another process, work alike.
#[derive(Clone)]
pub(crate) struct Gates(PathBuf);

impl Gates {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// The side of the reply: says that it has come, and waits.
    pub(crate) async fn pass(&self, name: &str) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        fs::write(self.0.join(format!("{name}.held")), "")?;
        appears(&self.0.join(format!("{name}.released"))).await;
        Ok(())
    }

    pub(crate) async fn held(&self, name: &str, limit: Duration) -> Result<(), TimedOut> {
        let held = self.0.join(format!("{name}.held"));
        tokio::time::timeout(limit, appears(&held))
            .await
            .map_err(|_| TimedOut(limit))
    }

    /// A gate that a reply has reached, and that has not been opened.
    pub(crate) fn holding(&self) -> Option<String> {
        let mut files = fs::read_dir(&self.0)
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        let is_closed = |file: &PathBuf| !file.with_extension("released").exists();
        Some(files.find(is_closed)?.file_stem()?.to_str()?.into())
    }

    pub(crate) fn close_all(&self) -> io::Result<()> {
        let mut files = fs::read_dir(&self.0).into_iter().flatten();
        files.try_for_each(|entry| fs::remove_file(entry?.path()))
    }

    pub(crate) fn release(&self, name: &str) -> io::Result<()> {
        fs::write(self.0.join(format!("{name}.released")), "")
    }
}

/// Waits, with no deadline of its own, until there is a file at `path`.
pub(crate) async fn appears(path: &Path) {
    while !path.exists() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
