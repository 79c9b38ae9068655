//! How a run or a test process started: its variables, its folder and its id. What was there then is
//! the user's, and what has been set since is the test's own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, io, thread};

use ompkit_protocol::process::is_running;
use serde::{Deserialize, Serialize};

use crate::shared::clock::fingerprint;
use crate::shared::ledger::{Event, own_folders};
use crate::shared::os::{end_with_descendants, variable};
use crate::shared::words::listed;

/// Names of the user's variables that are to reach omp all the same, with commas between.
pub const KEEP_VARIABLE: &str = "OMPKIT_KEEP_ENV";

const FILE: &str = "origin.json";

/// The user's variables that reach omp. They hold no secret and lead to no configuration.
const HARMLESS: &str = "CI COLORTERM COLUMNS FORCE_COLOR LANG LANGUAGE LD_LIBRARY_PATH LINES LOGNAME \
    NO_COLOR PATH PWD SHELL TERM TZ USER";

/// Prefixes of further harmless variables: the locale, and our own.
const HARMLESS_FAMILIES: [&str; 4] = ["LC_", "FAKE_OMP_", "OMPKIT_", "NOLI_BRIDGE_"];

/// Only a parent is told of an exit, so a call asks this often whether its owner is there.
const OWNER_POLL: Duration = Duration::from_millis(200);

static OWN: LazyLock<Vec<Origin>> = LazyLock::new(|| {
    let read = |folder: PathBuf| serde_json::from_slice(&fs::read(folder.join(FILE)).ok()?).ok();
    own_folders().filter_map(read).collect()
});

/// A process as it started.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Start {
    /// Its id, if calls are to end with it.
    pub pid: Option<u32>,
    cwd: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Start {
    /// This process, as it is now.
    pub fn now() -> Self {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let variables = env::vars_os().map(|(name, value)| (text(name), text(value)));
        Self {
            pid: Some(std::process::id()),
            cwd: env::current_dir().unwrap_or_default(),
            variables: variables.collect(),
        }
    }

    /// Leaves what the calls need to know of it in `folder`. `keep` is the value of [`KEEP_VARIABLE`].
    /// Gives a remark that names omp's own variables among those that are held back.
    pub fn save(&self, folder: &Path, keep: &OsStr) -> io::Result<Option<Event>> {
        let private = self.variables.iter().filter(|(name, _)| !is_harmless(name));
        let is_utf8 = |path: &PathBuf| path.to_str().is_some();
        let origin = Origin {
            owner: self.pid.map(|pid| (pid, pid_namespace())),
            temporary: Some(env::temp_dir()).filter(is_utf8),
            protected: self.protected(),
            variables: private
                .map(|(name, value)| (name.clone(), digest(value)))
                .collect(),
        };
        fs::write(folder.join(FILE), serde_json::to_vec(&origin)?)?;
        let names = origin.variables.keys().map(String::as_str);
        let of_omp = names.filter(|name| name.starts_with("PI_") || name.starts_with("OMP_"));
        let dropped: Vec<&str> = of_omp.filter(|name| !is_kept(name, keep)).collect();
        Ok((!dropped.is_empty()).then(|| {
            Event::Remark(format!(
                "kept from omp, since no test set them: {}; {KEEP_VARIABLE} lets a name through",
                dropped.join(", ")
            ))
        }))
    }

    /// Gives a command its folder and its variables, less those that set up a call of omp.
    pub(crate) fn restore(&self, command: &mut Command) {
        let variables = self.variables.iter();
        let kept = variables.filter(|(name, _)| !name.starts_with("FAKE_OMP_"));
        command.env_clear().envs(kept).current_dir(&self.cwd);
    }

    /// Its folder, each repository around that, and the user's home.
    fn protected(&self) -> Vec<OsString> {
        let repositories = ompkit_protocol::file::repositories(&self.cwd);
        let folders = repositories.chain([self.cwd.as_path()]).map(Path::to_owned);
        folders.chain(env::home_dir()).map(Into::into).collect()
    }
}

/// What is saved of a [`Start`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The process that owns the calls, and the namespace in which its id counts.
    owner: Option<(u32, Option<PathBuf>)>,
    /// The system's temporary folder.
    pub(crate) temporary: Option<PathBuf>,
    /// The folders that are the user's, wherever they are.
    pub(crate) protected: Vec<OsString>,
    /// The digest of each variable that is not harmless.
    variables: BTreeMap<String, u32>,
}

/// The origins of this call's run and fixture.
pub(crate) fn own() -> &'static [Origin] {
    &OWN
}

/// Enough to tell that a value has changed, and too little to recover a secret from.
pub(super) fn digest(value: &str) -> u32 {
    // Each language mends text that is not Unicode in its own way, but all agree on the rest.
    let ascii: String = value.chars().filter(char::is_ascii).collect();
    let is_mended = value.contains(char::REPLACEMENT_CHARACTER);
    (fingerprint(if is_mended { &ascii } else { value }) >> 24) as u32
}

pub(super) fn is_harmless(name: &str) -> bool {
    listed(HARMLESS, name) || HARMLESS_FAMILIES.iter().any(|it| name.starts_with(it))
}

/// Whether `keep`, a value of [`KEEP_VARIABLE`], names this variable.
pub fn is_kept(name: &str, keep: &OsStr) -> bool {
    let keep = keep.to_string_lossy();
    keep.split(',').any(|kept| kept.trim() == name)
}

/// Whether a variable of this call is the user's, and so is not for omp.
pub fn is_the_users(name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy();
    was_there_at_start(&name, &value.to_string_lossy())
        && !is_kept(&name, &variable(KEEP_VARIABLE).unwrap_or_default())
}

/// Whether the run or the test process started with this variable, unless it is harmless.
pub(super) fn was_there_at_start(name: &str, value: &str) -> bool {
    let digest = digest(value);
    let has_it = |origin: &Origin| origin.variables.get(name) == Some(&digest);
    own().iter().any(has_it)
}

/// One of omp's own variables, unless it is the user's.
pub(crate) fn omp_variable(name: &str) -> Option<OsString> {
    variable(name).filter(|value| !is_the_users(name.as_ref(), value))
}

fn pid_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/pid").ok()
}

/// Ends this call, with all that it has started, once its run or its test process is gone.
pub fn end_with_owner() {
    let owners = own().iter().filter_map(|origin| origin.owner.as_ref());
    let visible = owners.filter(|(_, namespace)| *namespace == pid_namespace());
    let owners: Vec<u32> = visible.map(|&(pid, _)| pid).collect();
    if owners.is_empty() {
        return;
    }
    // Without the thread the call still ends with its run or its fixture.
    let _ = thread::Builder::new().spawn(move || {
        loop {
            thread::sleep(OWNER_POLL);
            if !owners.iter().all(|&pid| is_running(pid)) {
                end_with_descendants();
            }
        }
    });
}
