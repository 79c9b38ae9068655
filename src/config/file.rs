//! Reads a roster from magi's config files, and ignores the rest of them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ompkit_protocol::text::decode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::{AgentKind, AgentSpec, Config};

const MAX_CONFIG_BYTES: u64 = 4 << 20;

const NO_TEMPLATES: &str = "ompkit does not fill in magi's templates, so write the value out";

/// A config file could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file could not be read.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
    /// The file has a mistake.
    #[error("{}, line {line}: {problem}", path.display())]
    #[non_exhaustive]
    Invalid {
        /// The file.
        path: PathBuf,
        /// Where, counted from 1.
        line: usize,
        /// What is wrong. The line itself is not quoted, because it may hold a key.
        problem: String,
    },
}

/// What one file says.
#[derive(Deserialize)]
struct Layer {
    agents: Option<Vec<Spanned<AgentSpec>>>,
    graph: Option<Graph>,
    include: Option<Spanned<IgnoredAny>>,
    /// The likely misspelling of `agents`, which would otherwise pass as one of magi's tables.
    agent: Option<Spanned<IgnoredAny>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a [graph] table")]
struct Graph {
    sessions: Option<bool>,
}

impl Config {
    /// Reads one file. If it lists no agents they are [autodetected](Self::autodetected).
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::layered([path.as_ref().to_owned()])
    }

    /// Reads those of magi's files that exist: the user's `magi/config.toml`, then
    /// `.magi/config.toml` and `magi.toml` of the repository that holds `dir`. A later file's roster
    /// replaces an earlier one's. If none lists agents they are [autodetected](Self::autodetected).
    pub fn discover(dir: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let dir = dir.as_ref();
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
        let user = match std::env::var_os("MAGI_CONFIG_DIR") {
            Some(own) => (!own.is_empty()).then(|| own.into()),
            None => dirs::config_dir(),
        };
        let user = user.map(|dir: PathBuf| dir.join("magi/config.toml"));
        let files = |dir: &Path| [".magi/config.toml", "magi.toml"].map(|name| dir.join(name));
        // A roster names programs to run, so none is taken from above the repository.
        let top = dir.ancestors().position(|dir| dir.join(".git").exists());
        let repository = (dir.ancestors().take(top.unwrap_or(0) + 1))
            .map(files)
            .find(|files| files.iter().any(|file| file.exists()));
        let paths = user.into_iter().chain(repository.into_iter().flatten());
        Self::layered(paths.filter(|path| path.exists()))
    }

    fn layered(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, ConfigError> {
        let (mut roster, mut sessions) = (None, true);
        for path in paths {
            let layer = read(&path)?;
            sessions = (layer.graph.and_then(|graph| graph.sessions)).unwrap_or(sessions);
            roster = layer.agents.map(|agents| (agents, path)).or(roster);
        }
        let (agents, source) = match roster {
            Some((agents, path)) => (
                agents.into_iter().map(Spanned::into_inner).collect(),
                Some(path),
            ),
            None => (Self::autodetected().agents, None),
        };
        Ok(Self {
            agents,
            sessions,
            source,
        })
    }
}

fn read(path: &Path) -> Result<Layer, ConfigError> {
    let bytes = read_bounded(path).map_err(|source| ConfigError::Read {
        path: path.to_owned(),
        source,
    })?;
    let text = decode(&bytes);
    parse(&text).map_err(|(offset, problem)| ConfigError::Invalid {
        path: path.to_owned(),
        line: line_at(&text, offset),
        problem,
    })
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = File::open(path)?
        .take(MAX_CONFIG_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if size as u64 > MAX_CONFIG_BYTES {
        let limit = MAX_CONFIG_BYTES >> 20;
        return Err(io::Error::other(format!(
            "it is over the limit of {limit} MiB for a config file"
        )));
    }
    Ok(bytes)
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
}

fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// A mistake comes with its offset in `text`.
fn parse(text: &str) -> Result<Layer, (usize, String)> {
    let layer: Layer = toml::from_str(text).map_err(|error| {
        // An unclosed string is otherwise blamed on a later line, where its table fails to close.
        let (_, errors) = toml::de::DeTable::parse_recoverable(text);
        let first = errors
            .into_iter()
            .min_by_key(|error| error.span().map(|span| span.start));
        let error = first.unwrap_or(error);
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(line_at(text, offset) - 1);
        if line.is_some_and(is_template) {
            (offset, format!("{}; {NO_TEMPLATES}", error.message()))
        } else {
            (offset, error.message().to_owned())
        }
    })?;
    if let Some(table) = &layer.agent {
        return Err((
            table.span().start,
            "unknown table `agent`, expected `[[agents]]`".into(),
        ));
    }
    if let (Some(include), None) = (&layer.include, &layer.agents) {
        let problem = "ompkit does not follow `include`, and this file lists no agents; \
                       name the file that does with --config";
        return Err((include.span().start, problem.into()));
    }
    let agents = layer.agents.as_deref().unwrap_or_default();
    let mut ids = std::collections::HashSet::new();
    for agent in agents {
        let spec = agent.get_ref();
        let mut values = (spec.model.iter().chain([&spec.id]))
            .chain(spec.command.iter().chain(&spec.extra_args))
            .chain(spec.env.values());
        let problem = if spec.id.trim().is_empty() {
            "needs an id that is not blank".into()
        } else if !ids.insert(&spec.id) {
            "is listed twice; give each agent an id of its own".into()
        } else if spec.kind == AgentKind::Command && spec.command.is_empty() {
            r#"needs `command = ["program", "argument"]`"#.into()
        } else if spec.max_turn_secs == Some(0) {
            "has `max_turn_secs = 0`; leave the key out for no limit of its own".into()
        } else if values.any(|value| is_template(value)) {
            format!("has a template in a value; {NO_TEMPLATES}")
        } else {
            continue;
        };
        return Err((agent.span().start, format!("agent `{}` {problem}", spec.id)));
    }
    Ok(layer)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    const HEAD: &str = "[[agents]]\nid = 'a'\nkind = 'omp'\n";

    #[rstest]
    #[case::kind("[[agents]]\nid = 'b'\nkind = 'opm'", 6, "`codex`, `omp`, `command`")]
    #[case::key(
        "modle = 'm'",
        4,
        "unknown field `modle`, expected one of `id`, `kind`, `model`"
    )]
    #[case::delivery("prompt_delivery = 'pipe'", 4, "`stdin`, `argv`, `file`")]
    #[case::no_kind("[[agents]]\nid = 'b'", 4, "missing field `kind`")]
    #[case::table("[[agent]]\nid = 'b'", 4, "expected `[[agents]]`")]
    #[case::twice(HEAD, 4, "agent `a` is listed twice")]
    #[case::blank_id("[[agents]]\nid = ' '\nkind = 'omp'", 4, "not blank")]
    #[case::no_command("[[agents]]\nid = 'b'\nkind = 'command'", 4, "needs `command")]
    #[case::no_time("max_turn_secs = 0", 1, "leave the key out")]
    #[case::template_value("model = '{{ vars.m }}'", 1, "templates")]
    #[case::template_line("{% if x %}", 4, "templates")]
    #[case::sessions("[graph]\nsessions = 'no'", 5, "expected a boolean")]
    #[case::nesting(&format!("[x]\ny = {}", "[".repeat(100_000)), 5, "recurs")]
    fn a_mistake_names_its_line(#[case] rest: &str, #[case] line: usize, #[case] says: &str) {
        let text = format!("{HEAD}{rest}\n");
        let (offset, problem) = parse(&text).err().unwrap();
        assert!(problem.contains(says), "{problem}");
        assert_eq!(line_at(&text, offset), line);
    }

    #[test]
    fn a_roster_that_may_be_in_an_included_file_is_not_guessed() {
        assert!(parse("include = ['more.toml']").is_err());
        assert!(parse(&format!("include = ['more.toml']\n{HEAD}")).is_ok());
    }

    #[cfg(unix)]
    #[test]
    fn an_endless_file_is_refused() {
        let error = read_bounded(Path::new("/dev/zero")).unwrap_err();
        assert!(error.to_string().contains("limit of 4 MiB"));
    }
}
