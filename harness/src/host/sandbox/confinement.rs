//! What the kernel refuses real omp, where that takes no privilege: Linux's Landlock. It holds for
//! whatever omp starts, and for code that ignores the proxy variables.

use std::io;
use std::path::PathBuf;

/// The limits for one call.
#[derive(Debug, Clone, Default)]
pub(crate) struct Confinement {
    /// The only TCP ports to which it may connect, if there is such a limit.
    pub(crate) ports: Option<Vec<u16>>,
    /// Files and folders that it may not read. Each has been resolved.
    pub(crate) hidden: Vec<PathBuf>,
    /// Folders that it may read although they are among those.
    pub(crate) needed: Vec<PathBuf>,
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    /// There is nothing to apply, so files are not hidden.
    pub(crate) fn apply_to_thread(&self) -> io::Result<bool> {
        Ok(false)
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::path::Path;

    use landlock::{
        AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
        RulesetCreatedAttr, RulesetError, make_bitflags, path_beneath_rules,
    };

    use super::*;

    /// A rule on files forbids moving them between folders, unless that right is given too.
    const FILE_RIGHTS: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | Refer});

    pub(super) fn abilities() -> (bool, bool) {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let hides = strict().handle_access(FILE_RIGHTS).is_ok();
        (hides, strict().handle_access(AccessNet::ConnectTcp).is_ok())
    }

    impl Confinement {
        /// Confines this thread and what it starts from now on, as far as the kernel can. Says whether
        /// files are hidden.
        pub(crate) fn apply_to_thread(&self) -> io::Result<bool> {
            self.restrict().map_err(|error| {
                io::Error::other(format!("cannot confine omp with Landlock: {error}"))
            })
        }

        fn restrict(&self) -> Result<bool, RulesetError> {
            let hides = !self.hidden.is_empty() && abilities().0;
            if !hides && self.ports.is_none() {
                return Ok(false);
            }
            let mut ruleset = Ruleset::default();
            if hides {
                ruleset = ruleset.handle_access(FILE_RIGHTS)?;
            }
            if self.ports.is_some() {
                ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
            }
            let mut ruleset = ruleset.create()?;
            for &port in self.ports.iter().flatten() {
                ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
            }
            if hides {
                ruleset = ruleset.add_rules(path_beneath_rules(self.readable(), FILE_RIGHTS))?;
            }
            ruleset.restrict_self()?;
            Ok(hides)
        }

        /// Landlock can only allow. So this is all that lies beside the ways to what is hidden.
        fn readable(&self) -> Vec<PathBuf> {
            let holds_hidden = |path: &Path| self.hidden.iter().any(|it| it.starts_with(path));
            let mut readable = self.needed.clone();
            readable.retain(|folder| !holds_hidden(folder));
            let mut ways = vec![PathBuf::from("/")];
            while let Some(folder) = ways.pop() {
                for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                    let path = entry.path();
                    // A link leads to something that has a rule of its own, or is hidden.
                    if entry.file_type().is_ok_and(|it| it.is_symlink()) {
                        continue;
                    }
                    if !holds_hidden(&path) {
                        readable.push(path);
                    } else if !self.hidden.contains(&path) {
                        ways.push(path);
                    }
                }
            }
            readable
        }
    }
}

/// Whether this kernel can hide files from omp, and whether it can refuse its connections.
pub fn can_confine() -> (bool, bool) {
    cfg_select! {
        target_os = "linux" => linux::abilities(),
        _ => (false, false),
    }
}
