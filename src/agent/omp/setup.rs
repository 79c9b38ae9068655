//! What omp will make of its flags and variables, and where it keeps its files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::parse;
use crate::config::AgentSpec;

/// A session's header follows at most a title.
const MAX_HEAD_BYTES: u64 = 64 << 10;

/// A variable as omp will see it.
pub(super) fn variable(spec: &AgentSpec, name: &str) -> Option<String> {
    let value = spec
        .env
        .get(name)
        .cloned()
        .or_else(|| std::env::var(name).ok());
    value.filter(|value| !value.is_empty())
}

/// The values of `--flag VALUE` and `--flag=VALUE`.
pub(super) fn flag_values<'a>(spec: &'a AgentSpec, flag: &'a str) -> impl Iterator<Item = &'a str> {
    let args = &spec.extra_args;
    args.iter()
        .enumerate()
        .filter_map(move |(at, arg)| match arg.strip_prefix(flag)? {
            "" => args.get(at + 1).map(String::as_str),
            attached => attached.strip_prefix('='),
        })
}

/// `~/.omp/agent`, unless a profile or a variable moves it.
pub(super) fn user_folder(spec: &AgentSpec, cwd: &Path) -> Option<PathBuf> {
    let profile = flag_values(spec, "--profile")
        .last()
        .map(str::to_owned)
        .or_else(|| variable(spec, "OMP_PROFILE"))
        .or_else(|| variable(spec, "PI_PROFILE"))
        .filter(|profile| profile != "default");
    if let (None, Some(folder)) = (&profile, variable(spec, "PI_CODING_AGENT_DIR")) {
        return Some(cwd.join(folder));
    }
    let name = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
    let home = spec
        .env
        .get(name)
        .map(PathBuf::from)
        .or_else(std::env::home_dir)?;
    let mut folder = home.join(variable(spec, "PI_CONFIG_DIR").unwrap_or_else(|| ".omp".into()));
    if let Some(profile) = profile {
        folder.extend(["profiles", &profile]);
    }
    Some(folder.join("agent"))
}

/// The directory in which omp starts a new session.
pub(in crate::agent) fn working_folder(spec: &AgentSpec, cwd: &Path) -> PathBuf {
    let moved = flag_values(spec, "--cwd").last();
    moved.map_or_else(|| cwd.to_owned(), |folder| cwd.join(folder))
}

/// The directory that a saved session belongs to, if its file is where omp usually has it.
pub(in crate::agent) fn session_folder(spec: &AgentSpec, cwd: &Path, id: &str) -> Option<PathBuf> {
    let entries = |folder: PathBuf| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let chosen = flag_values(spec, "--session-dir")
        .last()
        .map(str::to_owned)
        .or_else(|| variable(spec, "PI_CODING_AGENT_SESSION_DIR"));
    let folders: Vec<PathBuf> = match chosen {
        Some(folder) => vec![cwd.join(folder)],
        None => entries(user_folder(spec, cwd)?.join("sessions")).collect(),
    };
    let name = format!("_{id}.jsonl");
    let mut files = folders.into_iter().flat_map(entries);
    let file = files.find(|file| file.to_string_lossy().ends_with(&name) && file.is_file())?;
    let head = BufReader::new(File::open(file).ok()?.take(MAX_HEAD_BYTES));
    head.split(b'\n').map_while(Result::ok).find_map(|line| {
        let folder = parse(&line, |entry| {
            let folder = entry.cwd.string().filter(|_| entry.r#type.is("session"));
            folder.map(|folder| PathBuf::from(&*folder))
        });
        folder.ok().flatten()
    })
}
