//! The folders that calls share, and their links in the home of one call.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use super::lasting::Pair;
use super::{AGENT, RealCall};
use crate::host::sandbox::link;

/// What omp writes for a later call to find. `blobs` holds the images of sessions.
const LASTING: [&str; 2] = ["sessions", "blobs"];

impl RealCall<'_> {
    /// What stands for `~/.omp` and for `~/.omp/agent` across calls.
    pub(super) fn shared_folders(&self) -> io::Result<(PathBuf, PathBuf)> {
        let (home, agent) = super::home_and_agent(&self.environment, self.settings)?;
        if let Some(users_home) = &self.users_home {
            users_home.refuse_if_named(&self.line, [&home, &agent])?;
        }
        let folders = LASTING.map(|name| agent.join(name));
        for folder in folders.iter().chain([&home]) {
            fs::create_dir_all(folder).map_err(|error| {
                io::Error::other(format!("cannot make {}: {error}", folder.display()))
            })?;
        }
        Ok((home, agent))
    }

    /// Gives omp the sessions, and whatever else a test or an earlier call has left, such as plugins.
    pub(super) fn link_shared(&self, [home, agent]: &[Pair; 2], root: &Path) -> io::Result<()> {
        home.link_in()?;
        agent.link_in()?;
        // A profile has an agent folder of its own. omp refuses a name that is not plain.
        let is_plain = |name: &&str| Path::new(name).file_name() == Some(name.as_ref());
        if let Some(name) = self.line.value("profile").filter(is_plain) {
            let profile = root.join("home/.omp/profiles").join(name);
            fs::create_dir_all(&profile)?;
            link(&agent.own, profile.join("agent"))?;
        }
        Ok(())
    }

    /// Keeps for later calls what this one has left. A driver's own folder, if it is no workspace,
    /// may be the user's, and gets only the sessions.
    pub(super) fn save_shared(
        &self,
        [home, agent]: &[Pair; 2],
        settings: &Value,
    ) -> io::Result<()> {
        home.copy_out()?;
        if agent.shared.starts_with(&home.shared) || self.workspaces.include(&agent.shared) {
            agent.copy_out()?;
            // omp also saves what an RPC client switches, which on the fake lasts for that call alone.
            if !self.line.runs_a_session() {
                agent.save_settings(settings)?;
            }
        }
        Ok(())
    }
}

/// omp leaves megabytes in its home. The links stay, since a session's path that it printed leads
/// through them.
pub(super) fn clear_all_but_links(root: &Path, shared_agent: &Path) {
    // What cannot be removed now goes with the stand-in's folder.
    let _ = fs::remove_dir_all(root);
    let _ = fs::create_dir_all(root.join(AGENT));
    for name in LASTING {
        let _ = link(shared_agent.join(name), root.join(AGENT).join(name));
    }
}
