//! How long omp may stay, silent and on purpose, after its last `agent_end`.
//!
//! Nothing in the stream announces an advisor before it speaks (omp 18.2.3 and 18.3.4), so this looks
//! where omp does: at its flags and its settings files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ompkit_protocol::{file, text};
use yaml_rust2::YamlLoader;

use super::setup::{flag_values, user_folder, variable};
use crate::agent::findings::Advisor;
use crate::config::AgentSpec;

/// How long omp 18.2.3 waits for its advisors.
const ADVISOR_LIMIT: Duration = Duration::from_secs(10 * 60);
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(in crate::agent) struct Waits {
    for_jobs: bool,
    for_advisor: bool,
    /// A `WATCHDOG.yml` can name several advisors, and `advisor_yielded` does not say which is done.
    several_advisors: bool,
}

impl Waits {
    pub(in crate::agent) fn of(spec: &AgentSpec, cwd: &Path) -> Self {
        let has_flag = |flag: &str| spec.extra_args.iter().any(|arg| arg == flag);
        let user = user_folder(spec, cwd);
        let names_advisors = |folder: PathBuf| {
            ["WATCHDOG.yml", "WATCHDOG.yaml"]
                .iter()
                .any(|name| folder.join(name).exists())
        };
        let project = cwd
            .ancestors()
            .flat_map(|folder| [folder.join(".omp"), folder.into()]);
        let mut strongest_first = settings_files(spec, cwd, user.as_deref()).into_iter().rev();
        Self {
            for_jobs: has_flag("--wait-async"),
            for_advisor: has_flag("--advisor")
                || strongest_first.find_map(|file| enables_advisor(&file)) == Some(true),
            several_advisors: project.chain(user).any(names_advisors),
        }
    }

    /// `advisor` is what the stream has shown so far.
    pub(in crate::agent) fn limit(&self, advisor: Advisor) -> Duration {
        let advising = match advisor {
            Advisor::Unseen => self.for_advisor,
            Advisor::Reviewing => true,
            Advisor::Yielded => self.several_advisors,
        };
        if self.for_jobs {
            Duration::MAX
        } else if advising {
            ADVISOR_LIMIT
        } else {
            Duration::ZERO
        }
    }
}

/// A later file overrides an earlier one.
fn settings_files(spec: &AgentSpec, cwd: &Path, user: Option<&Path>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Some(user) = user {
        files.extend(["config.yaml", "config.yml"].map(|name| user.join(name)));
    }
    let project = [
        ".claude/settings.json",
        ".omp/settings.json",
        ".omp/config.yml",
    ];
    files.extend(project.map(|name| cwd.join(name)));
    if let Some(overlays) = variable(spec, "PI_CONFIG_FILES") {
        files.extend(std::env::split_paths(&overlays).map(|overlay| cwd.join(overlay)));
    }
    files.extend(flag_values(spec, "--config").map(|overlay| cwd.join(overlay)));
    files
}

/// `None` if the file does not say. A mistake in it is omp's to report.
fn enables_advisor(path: &Path) -> Option<bool> {
    // Reading a pipe would take its content from omp.
    let regular = path.is_file().then_some(path)?;
    let bytes = file::read(regular, MAX_SETTINGS_BYTES).ok()?;
    let text = text::decode(&bytes);
    // Most settings never name an advisor, and need no parse.
    let documents = YamlLoader::load_from_str(text.contains("advisor").then_some(&text)?).ok()?;
    documents.first()?["advisor"]["enabled"].as_bool()
}
