//! What omp or an extension leaves in the home of one call, and a later call is to find: plugins,
//! settings and any other file. Each call has a home of its own, so these are linked in and copied out.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use fake_omp::shared::scenario::Scenario;
use ompkit_protocol::file::{self, Mode};
use serde_json::{Value, json};

use crate::host::sandbox::link;

const CONFIG: &str = "config.yml";

/// Entries of an agent folder, by the start of their names, that could hold a key or name a provider.
const NEVER_LINKED: [&str; 5] = ["config.", "models.", "agent.db", "auth.", ".env"];

/// omp's own working files. They are large, belong to one process, or would make a call depend on its
/// neighbours, and the fake has none.
const PASSING: &str = "cache gpu_cache.json history.db last-changelog-version natives profiles \
    puppeteer python-env run stats.db terminal-sessions wt";

/// A folder of omp's, as the calls share it and as one call has it.
pub(super) struct Pair {
    pub(super) shared: PathBuf,
    pub(super) own: PathBuf,
}

impl Pair {
    /// Gives the call each shared entry that it does not have already.
    pub(super) fn link_in(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.shared)? {
            let (entry, is_free) = (entry?, |own: &Path| fs::symlink_metadata(own).is_err());
            let own = self.own.join(entry.file_name());
            if may_last(&entry) && is_free(&own) {
                link(entry.path(), own)?;
            }
        }
        Ok(())
    }

    /// Saves what the call has made or replaced. What it has changed through a link is there already.
    pub(super) fn copy_out(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.own)? {
            let entry = entry?;
            // The agent folder is a pair of its own.
            if may_last(&entry) && !entry.file_type()?.is_symlink() && entry.file_name() != "agent"
            {
                copy(&entry, &self.shared.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    /// Puts the shared settings over the sandbox's and under the scenario's, as the fake has them.
    /// Gives what the call starts with.
    pub(super) fn merge_settings(&self, scenario: &Scenario) -> io::Result<Value> {
        let mut settings = read_settings(&self.own)?;
        let of_scenario = scenario.settings.omp_config().into();
        for layer in [read_settings(&self.shared)?, of_scenario] {
            apply_changes(&mut settings, &json!({}), &layer);
        }
        fs::write(self.own.join(CONFIG), settings.to_string())?;
        Ok(settings)
    }

    /// Saves the settings that have changed since the call's `start`.
    pub(super) fn save_settings(&self, start: &Value) -> io::Result<()> {
        let now = read_settings(&self.own)?;
        if now == *start {
            return Ok(());
        }
        let mut shared = read_settings(&self.shared)?;
        apply_changes(&mut shared, start, &now);
        let text = format!("{shared:#}\n");
        file::replace(&self.shared.join(CONFIG), text.as_bytes(), Mode::Private)
    }
}

fn may_last(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    // SQLite keeps two more files beside a database.
    let database = name.trim_end_matches("-wal").trim_end_matches("-shm");
    !NEVER_LINKED.iter().any(|start| name.starts_with(start))
        && !PASSING.split_whitespace().any(|it| it == database)
}

/// A link stays a link, as that of a linked plugin must.
fn copy(entry: &DirEntry, to: &Path) -> io::Result<()> {
    let kind = entry.file_type()?;
    if kind.is_dir() {
        fs::create_dir_all(to)?;
        let mut entries = fs::read_dir(entry.path())?;
        return entries.try_for_each(|it| it.and_then(|it| copy(&it, &to.join(it.file_name()))));
    }
    // A copy over a link would change the file that it leads to.
    let _ = fs::remove_file(to);
    if kind.is_symlink() {
        link(fs::read_link(entry.path())?, to)?;
    } else if kind.is_file() {
        fs::copy(entry.path(), to)?;
    }
    Ok(())
}

fn read_settings(agent: &Path) -> io::Result<Value> {
    let path = agent.join(CONFIG);
    let unreadable = |why| io::Error::other(format!("cannot read {}: {why}", path.display()));
    match fake_omp::read_settings(&path) {
        Ok(settings @ Value::Object(_)) => Ok(settings),
        Ok(Value::Null) => Ok(json!({})),
        Ok(_) => Err(unreadable("it is no table of settings".into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(json!({})),
        Err(error) => Err(unreadable(error.to_string())),
    }
}

/// Makes the changes to `target` that have turned `old` into `new`.
fn apply_changes(target: &mut Value, old: &Value, new: &Value) {
    let Some(fields) = new.as_object() else {
        return target.clone_from(new);
    };
    if !target.is_object() {
        *target = json!({});
    }
    if let Some(kept) = target.as_object_mut() {
        kept.retain(|name, _| old.get(name).is_none() || fields.contains_key(name));
    }
    for (name, value) in fields.iter().filter(|(name, value)| old[name] != **value) {
        apply_changes(&mut target[name], &old[name], value);
    }
}
