//! Reads the roster of one config file and the files that it includes, and ignores the rest of them.
//!
//! magi's library, teravars, gives no line for a wrong agent, reads no UTF-16, and fails on a template that
//! has nothing to do with the roster. So it is called only where the roster depends on a template.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{panic, thread};

use ompkit_protocol::text::{decode, decode_exactly};
use ompkit_protocol::{file, nesting};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::{AgentKind, AgentSpec, ConfigError};

const MAX_CONFIG_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 100;

/// Only reserved. The deepest TOML that the parser takes needs a tenth of it without optimisation.
const TEMPLATE_STACK_BYTES: usize = 128 << 20;

/// What a file and its includes say. As in magi, the includes come first and lists add up.
#[derive(Default)]
pub(super) struct Layer {
    pub(super) agents: Vec<AgentSpec>,
    /// The last file that has `agents`, if any has.
    pub(super) source: Option<PathBuf>,
    pub(super) sessions: Option<bool>,
    ids: HashSet<String>,
    files_read: HashSet<PathBuf>,
}

/// What one file says.
#[derive(Deserialize)]
struct Written {
    agents: Option<Vec<Spanned<AgentSpec>>>,
    graph: Option<Graph>,
    #[serde(default)]
    include: Vec<Spanned<String>>,
    #[serde(default)]
    teravars: Teravars,
    /// The likely misspelling of `agents`, which would otherwise pass as one of magi's tables.
    agent: Option<Spanned<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a [teravars] table")]
struct Teravars {
    include: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a [graph] table")]
struct Graph {
    sessions: Option<bool>,
}

/// What teravars makes of the files.
#[derive(Deserialize)]
struct Rendered {
    agents: Option<Vec<AgentSpec>>,
    graph: Option<Graph>,
}

/// Why the files cannot be read as they are written.
enum Obstacle {
    Mistake(ConfigError),
    /// The place of the first template that matters.
    Template {
        path: PathBuf,
        line: usize,
    },
}

impl Layer {
    /// Reads `layers[at]`. Its templates see the variables of the layers before it.
    pub(super) fn read(layers: &[PathBuf], at: usize) -> Result<Self, ConfigError> {
        let mut layer = Self::default();
        match layer.add_file(&layers[at]) {
            Ok(()) => Ok(layer),
            Err(Obstacle::Mistake(error)) => Err(error),
            Err(Obstacle::Template { path, line }) => {
                Self::render_with_room(layers, at).map_err(|problem| ConfigError::Invalid {
                    path,
                    line,
                    problem: format!("with its templates filled in, {problem}"),
                })
            }
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Obstacle> {
        let bytes = file::read(path, MAX_CONFIG_BYTES).map_err(|source| {
            let path = path.to_owned();
            Obstacle::Mistake(ConfigError::Read { path, source })
        })?;
        self.files_read.insert(canonical(path));
        let text = &decode(&bytes);
        let file = Source { path, text };
        let written = file.parse()?;
        for include in file.includes(&written)? {
            self.add_include(&file, include)?;
        }
        self.sessions = written
            .graph
            .and_then(|graph| graph.sessions)
            .or(self.sessions);
        let Some(agents) = written.agents else {
            return Ok(());
        };
        self.source = Some(path.to_owned());
        // A comment in another encoding does no harm.
        let undecodable = decode_exactly(&bytes).err();
        for agent in agents {
            let (offset, spec) = (agent.span().start, agent.into_inner());
            if values(&spec).any(|value| is_template(value)) {
                return Err(file.template(offset));
            }
            if let Some(error) = undecodable
                && values(&spec).any(|value| value.contains(char::REPLACEMENT_CHARACTER))
            {
                return Err(file.mistake(offset, error));
            }
            self.add_agent(spec)
                .map_err(|problem| file.mistake(offset, problem))?;
        }
        Ok(())
    }

    fn add_include(&mut self, file: &Source, include: &Spanned<String>) -> Result<(), Obstacle> {
        let (offset, name) = (include.span().start, include.get_ref());
        if is_template(name) {
            return Err(file.template(offset));
        }
        let path = file.path.parent().unwrap_or(Path::new("")).join(name);
        if self.files_read.contains(&canonical(&path)) {
            return Err(file.mistake(offset, format!("`{name}` is included twice, or by itself")));
        }
        if self.files_read.len() == MAX_FILES {
            return Err(file.mistake(offset, format!("over {MAX_FILES} files are included")));
        }
        self.add_file(&path).map_err(|obstacle| match obstacle {
            Obstacle::Mistake(ConfigError::Read { path, source }) => {
                let path = path.display();
                file.mistake(offset, format!("cannot read the include {path}: {source}"))
            }
            other => other,
        })
    }

    fn add_agent(&mut self, spec: AgentSpec) -> Result<(), String> {
        let problem = if spec.id.trim().is_empty() {
            "needs an id that is not blank"
        } else if !self.ids.insert(spec.id.clone()) {
            "is listed twice; give each agent an id of its own"
        } else if spec.kind == AgentKind::Command && spec.command.is_empty() {
            r#"needs `command = ["program", "argument"]`"#
        } else if spec.max_turn_secs == Some(0) {
            "has `max_turn_secs = 0`; leave the key out for no limit of its own"
        } else {
            self.agents.push(spec);
            return Ok(());
        };
        Err(format!("agent `{}` {problem}", spec.id))
    }

    /// teravars parses what its templates make, so no limit on nesting can be put before the parser.
    fn render_with_room(layers: &[PathBuf], at: usize) -> Result<Self, String> {
        thread::scope(|scope| {
            let roomy = thread::Builder::new().stack_size(TEMPLATE_STACK_BYTES);
            let rendering = roomy.spawn_scoped(scope, || Self::render(layers, at));
            let outcome = rendering.map_err(|error| error.to_string())?.join();
            outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }

    /// Reads the layer as magi 0.219.0 does, with the same variables.
    fn render(layers: &[PathBuf], at: usize) -> Result<Self, String> {
        let mut context = teravars::system_context();
        let environment: BTreeMap<String, String> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        context.insert("env", &environment);
        if let Some(repo) = layers
            .last()
            .map(|last| canonical(last))
            .as_deref()
            .and_then(Path::parent)
        {
            context.insert("repo", &repo.to_string_lossy());
            let name = repo.file_name().unwrap_or_default();
            context.insert("repo_name", &name.to_string_lossy());
        }
        let load = |layers: &[PathBuf]| -> Result<Rendered, String> {
            let merged = teravars::load_merged(layers, &mut teravars::Engine::new(), &context);
            // The further lines of its errors quote the file, which may hold a key.
            let first_line =
                |error: teravars::Error| error.to_string().lines().take(1).collect::<String>();
            let rendered = merged.map_err(first_line)?.config.try_into();
            rendered.map_err(|error: toml::de::Error| error.message().to_owned())
        };
        // teravars adds up the agents of all layers. A lower layer that it cannot read is left out.
        let (rendered, inherited) = match load(&layers[..at]) {
            Ok(below) => (
                load(&layers[..=at])?,
                below.agents.map_or(0, |agents| agents.len()),
            ),
            Err(_) => (load(&layers[at..=at])?, 0),
        };
        let own = rendered
            .agents
            .filter(|agents| inherited == 0 || agents.len() > inherited);
        let mut layer = Self {
            source: own.is_some().then(|| layers[at].clone()),
            sessions: rendered.graph.and_then(|graph| graph.sessions),
            ..Self::default()
        };
        for spec in own.into_iter().flatten().skip(inherited) {
            layer.add_agent(spec)?;
        }
        Ok(layer)
    }
}

/// A file's text, to which offsets refer.
struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn parse(&self) -> Result<Written, Obstacle> {
        nesting::check_toml(self.text).map_err(|error| self.mistake(error.offset, error))?;
        let written: Written = toml::from_str(self.text).map_err(|error| {
            // An unclosed string is otherwise blamed on a later line, where its table fails to close.
            let (_, errors) = toml::de::DeTable::parse_recoverable(self.text);
            let first = errors
                .into_iter()
                .min_by_key(|error| error.span().map(|span| span.start));
            let error = first.unwrap_or(error);
            let offset = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(self.line_at(offset) - 1);
            if line.is_some_and(is_template) {
                self.template(offset)
            } else {
                self.mistake(offset, error.message())
            }
        })?;
        match &written.agent {
            Some(table) => {
                let problem = "unknown table `agent`, expected `[[agents]]`";
                Err(self.mistake(table.span().start, problem))
            }
            None => Ok(written),
        }
    }

    fn includes<'w>(&self, written: &'w Written) -> Result<&'w [Spanned<String>], Obstacle> {
        match (&*written.include, &*written.teravars.include) {
            (only, []) | ([], only) => Ok(only),
            (_, [second, ..]) => {
                let problem = "both `include` and `[teravars] include` are set; keep one";
                Err(self.mistake(second.span().start, problem))
            }
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        1 + before.filter(|&byte| byte == b'\n').count()
    }

    fn mistake(&self, offset: usize, problem: impl ToString) -> Obstacle {
        Obstacle::Mistake(ConfigError::Invalid {
            path: self.path.to_owned(),
            line: self.line_at(offset),
            problem: problem.to_string(),
        })
    }

    fn template(&self, offset: usize) -> Obstacle {
        Obstacle::Template {
            path: self.path.to_owned(),
            line: self.line_at(offset),
        }
    }
}

fn values(spec: &AgentSpec) -> impl Iterator<Item = &String> {
    spec.model
        .iter()
        .chain([&spec.id])
        .chain(spec.command.iter().chain(&spec.extra_args))
        .chain(spec.env.values())
}

fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

fn canonical(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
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
    #[case::undefined_in_a_template("model = '{{ vars.m }}'", 1, "template")]
    #[case::unclosed_template("{% if x %}", 4, "template")]
    #[case::include_of_one("[teravars]\ninclude = 'a.toml'", 5, "expected a sequence")]
    #[case::include_of_itself("[teravars]\ninclude = ['magi.toml']", 5, "included twice")]
    #[case::absent_include("[teravars]\ninclude = ['no.toml']", 5, "cannot read")]
    #[case::sessions("[graph]\nsessions = 'no'", 5, "expected a boolean")]
    #[case::nesting(&format!("[x]\ny = {}", "[".repeat(100_000)), 5, "nested deeper")]
    fn a_mistake_names_its_line(#[case] rest: &str, #[case] at: usize, #[case] says: &str) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("magi.toml");
        std::fs::write(&path, format!("{HEAD}{rest}\n")).unwrap();
        let Err(ConfigError::Invalid { line, problem, .. }) = Layer::read(&[path], 0) else {
            panic!("no mistake was found");
        };
        assert!(problem.contains(says), "{problem}");
        assert_eq!(line, at);
    }

    #[cfg(unix)]
    #[test]
    fn an_endless_file_is_refused() {
        let Err(ConfigError::Read { source, .. }) = Layer::read(&["/dev/zero".into()], 0) else {
            panic!("it was not refused");
        };
        assert!(source.to_string().contains("limit of 4 MiB"));
    }
}
