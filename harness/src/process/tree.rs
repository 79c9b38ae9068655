//! Ends what the programs under test leave behind, even when no parent leads to it any more.

pub(super) use ompkit_protocol::process::{Descendants as Tree, send_signal as send};
use ompkit_protocol::process::{kill_all, table, with_descendants};

/// While it lives, orphans of this process's descendants become its children (on Linux). On drop it
/// ends every descendant, so it belongs in a program's `main` and not in a library or a test.
pub struct Orphanage(());

impl Orphanage {
    pub fn open() -> Self {
        // Without it only the orphans that no `Tree` ever saw are missed.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        Self(())
    }
}

impl Drop for Orphanage {
    fn drop(&mut self) {
        // A child in our own group is inherited, like the `tee` of a shell's process substitution.
        let group = rustix::process::getpgrp().as_raw_nonzero().get() as u32;
        kill_all(|| {
            let members = with_descendants(table::processes(), |process| {
                process.parent == std::process::id() && process.group != group
            });
            members.iter().map(|member| member.pid).collect()
        });
    }
}
