//! The gates at which a reply with `hold` waits. A file opens one, and so does an RPC command.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, future, io};

use tokio::sync::watch;

/// How often a waiting reply looks for its file.
const POLL: Duration = Duration::from_millis(5);

pub(crate) struct Gates {
    folder: Option<PathBuf>,
    /// The mode has a command that opens a gate.
    commanded: Cell<bool>,
    reached: watch::Sender<BTreeSet<String>>,
    released: watch::Sender<BTreeSet<String>>,
}

impl Gates {
    pub(crate) fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            commanded: Cell::new(false),
            reached: watch::Sender::default(),
            released: watch::Sender::default(),
        }
    }

    /// Lets a gate wait without a folder, since a command may open it.
    pub(crate) fn allow_commands(&self) {
        self.commanded.set(true);
    }

    /// Waits until the gate is open. In the folder, it creates `<name>.held` and looks for
    /// `<name>.released`.
    pub(crate) async fn pass(&self, name: &str) -> Result<(), String> {
        if self.folder.is_none() && !self.commanded.get() {
            return Err(format!(
                "nothing can open the gate {name}; set FAKE_OMP_GATES to a folder"
            ));
        }
        add(&self.reached, name);
        tokio::select! {
            biased;
            opened = self.opened_by_file(name) => {
                opened.map_err(|error| format!("cannot use FAKE_OMP_GATES: {error}"))
            }
            () = until_in(&self.released, name) => Ok(()),
        }
    }

    /// Opens the gate for good.
    pub(crate) fn release(&self, name: &str) {
        add(&self.released, name);
    }

    /// Waits until something has reached the gate.
    pub(crate) async fn held(&self, name: &str) {
        until_in(&self.reached, name).await;
    }

    async fn opened_by_file(&self, name: &str) -> io::Result<()> {
        let Some(folder) = &self.folder else {
            return future::pending().await;
        };
        fs::create_dir_all(folder)?;
        fs::write(folder.join(format!("{name}.held")), "")?;
        let released = folder.join(format!("{name}.released"));
        while !released.exists() {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

fn add(set: &watch::Sender<BTreeSet<String>>, name: &str) {
    set.send_if_modified(|names| names.insert(name.into()));
}

async fn until_in(set: &watch::Sender<BTreeSet<String>>, name: &str) {
    let _ = set.subscribe().wait_for(|names| names.contains(name)).await;
}
